"""What a DXF file and a GeoJSON file have in common: straight pieces on layers, and perhaps levels and rooms."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import shapely

from crossfix.shared.errors import InputError

MAX_PIECES, MAX_LAYERS = 1_000_000, 2000
TOO_LARGE = f"a drawing may have {MAX_PIECES:,} lines on {MAX_LAYERS:,} layers; export the walls alone"

#: Takes points (point, 2) from one system of coordinates to another.
Transform = Callable[[np.ndarray], np.ndarray]
#: A slab is a level's outline, and a void a hole in it. Units are the parts of a level that lacks an outline.
Role = Literal["room", "opening", "slab", "stairs", "unit", "void"]


class Level(NamedTuple):
    """A storey of an indoor map. The ground is 0, and basements are negative."""

    storey: int
    name: str


class Shape(NamedTuple):
    """Something in an indoor map that is more than lines."""

    role: Role
    geometry: shapely.Geometry
    #: Of a room.
    name: str = ""
    #: Of an opening that is only a point.
    width_m: float = 0.9


@dataclass
class Drawing:
    """A file's contents, in its own coordinates. The level None holds what is on every level, or in a file of none."""

    #: The length of the drawing's unit, if the file states it.
    unit_m: float | None = None
    #: Gives longitudes and latitudes in WGS 84, if the file says where on the earth it is.
    to_degrees: Transform | None = None
    #: By layer and level, arrays (piece, end, xy).
    layers: dict[str, dict[Level | None, list[np.ndarray]]] = field(default_factory=dict)
    #: By layer, whether it holds walls, where the format says so. Otherwise its name must tell.
    is_wall: dict[str, bool] = field(default_factory=dict)
    shapes: dict[Level | None, list[Shape]] = field(default_factory=lambda: defaultdict(list))
    #: What the user should know of how the file was read.
    notes: list[str] = field(default_factory=list)
    _pieces: int = 0

    def add(self, layer: str, pieces: np.ndarray, level: Level | None = None) -> None:
        """Add straight pieces (piece, end, xy or xyz). Heights are dropped."""
        self._pieces += len(pieces)
        if self._pieces > MAX_PIECES or len(self.layers) > MAX_LAYERS:
            raise InputError(TOO_LARGE)
        if not np.isfinite(pieces := pieces[..., :2]).all():
            raise InputError("the drawing holds a coordinate that is not a number")
        if len(pieces := pieces[(pieces[:, 0] != pieces[:, 1]).any(axis=1)]):
            self.layers.setdefault(layer[:100], {}).setdefault(level, []).append(pieces)

    def pieces_on(self, *layers: str) -> np.ndarray:
        """Return the pieces (piece, end, xy) of some layers, on all levels."""
        return np.concatenate([part for layer in layers for parts in self.layers[layer].values() for part in parts])
