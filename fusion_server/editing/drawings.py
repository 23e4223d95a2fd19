"""What the editor asks of a reader of drawings. The readers are in `crossfix.importers`, and are handed in."""

from collections.abc import Callable
from typing import Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from crossfix.shared.site.building import Material

#: What a layer's walls are made of. A drawing seldom says, and then their thickness is the best sign.
LayerMaterial = Material | Literal["by thickness"]


class Choices(BaseModel):
    """How to read a drawing. The reader guesses whatever is left out."""

    #: By layer, what its walls are made of. Other layers are passed over.
    materials: dict[str, LayerMaterial] | None = None
    #: The length of one unit of the drawing.
    unit_m: float | None = Field(default=None, gt=0, le=1000)


class Layer(TypedDict):
    """A layer of a drawing."""

    name: str
    pieces: int
    #: None if it was passed over.
    material: LayerMaterial | None


class DrawnWall(TypedDict):
    """A wall, as the site file has it."""

    line_m: list[list[float]]
    material: Material


class DrawnWalls(TypedDict):
    """The walls in a drawing, and the choices that gave them."""

    layers: list[Layer]
    #: None for longitudes and latitudes.
    unit_m: float | None
    #: Whether the unit is a guess from the drawing's size.
    unit_guessed: bool
    walls: list[DrawnWall]
    #: Why there are no walls, if other choices might give some.
    problem: str | None


ReadWalls = Callable[[bytes, Choices], DrawnWalls]
