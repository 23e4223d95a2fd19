"""What the editor asks of a reader of drawings. The readers are in `crossfix.importers`, and are handed in."""

from collections.abc import Callable
from typing import Literal, NotRequired

from pydantic import BaseModel, Field, FiniteFloat
from typing_extensions import TypedDict

from crossfix.shared.site.building import Material
from crossfix.shared.site.schema import Point2
from crossfix.shared.site.world import World

#: What a layer's walls are made of. A drawing seldom says, and then their thickness is the best sign.
LayerMaterial = Material | Literal["by thickness"]


class Choices(BaseModel):
    """How to read a drawing. The reader guesses whatever is left out."""

    #: By layer, what its walls are made of. Other layers are passed over.
    materials: dict[str, LayerMaterial] | None = None
    #: The length of one unit of the drawing.
    unit_m: float | None = Field(default=None, gt=0, le=1000)
    #: How far to move the drawing from where it would go.
    shift_m: Point2 = (0, 0)
    #: The site's `[world]`, which places a drawing that says where on the earth it is.
    world: World | None = None
    #: For a site without one, the direction of +x.
    x_bearing_deg: float | None = Field(default=None, ge=-360, le=360)
    #: The site's `area.drawing_origin_m`, which places a drawing on a surveyor's grid.
    origin_m: tuple[FiniteFloat, FiniteFloat] | None = None


class DrawingLayer(TypedDict):
    """A layer of a drawing."""

    name: str
    pieces: int
    #: None if it was passed over.
    material: LayerMaterial | None


class DrawnWall(TypedDict):
    """A wall, as the site file has it."""

    line_m: list[list[float]]
    material: Material
    #: The name of its level, if the drawing has levels.
    floor: NotRequired[str]


class DrawnZone(TypedDict):
    """A room, as the site file has it."""

    name: str
    polygon_m: list[list[float]]
    floor: NotRequired[str]


class DrawnStairs(TypedDict):
    """A stairwell or a lift, as the site file has a lift."""

    line_m: list[list[float]]
    floor: str


class DrawnLevel(TypedDict):
    """A storey. A drawing that names no level has one, without a name."""

    name: str | None
    #: The ground is 0, and basements are negative.
    storey: int
    outline_m: list[list[list[float]]] | None


class DrawnWalls(TypedDict):
    """The building in a drawing, and the choices that gave it."""

    layers: list[DrawingLayer]
    #: None if the drawing says where on the earth it is.
    unit_m: float | None
    #: Whether the unit is a guess from the drawing's size.
    unit_guessed: bool
    #: For such a drawing, the site's `[world]`: the one that was given, or a new one.
    world: dict[str, float] | None
    #: For one on a surveyor's grid, where on that grid the site's origin is.
    origin_m: list[float] | None
    #: The lowest first.
    levels: list[DrawnLevel]
    walls: list[DrawnWall]
    zones: list[DrawnZone]
    stairs: list[DrawnStairs]
    #: Sentences on what was left out or guessed.
    notes: list[str]
    #: Why there are no walls, if other choices might give some.
    problem: str | None


ReadWalls = Callable[[bytes, Choices], DrawnWalls]
