"""What a DXF file and a GeoJSON file have in common: straight pieces, on layers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from crossfix.shared.errors import InputError

MAX_PIECES, MAX_LAYERS = 1_000_000, 2000

Point = tuple[float, float]


@dataclass
class Drawing:
    """Straight pieces by layer, in the drawing's own unit."""

    #: The length of that unit, if the file states it.
    unit_m: float | None = None
    #: Whether the points are longitudes and latitudes.
    geographic: bool = False
    layers: dict[str, list[tuple[Point, Point]]] = field(default_factory=lambda: defaultdict(list))
    _pieces: int = 0

    def add(self, layer: str, corners: Iterable[Sequence[float]]) -> None:
        """Add a polyline. Heights are dropped."""
        for start, end in pairwise((float(corner[0]), float(corner[1])) for corner in corners):
            self._pieces += 1
            if self._pieces > MAX_PIECES or len(self.layers) > MAX_LAYERS:
                raise InputError(
                    f"a drawing may have {MAX_PIECES:,} lines on {MAX_LAYERS:,} layers; export the walls alone"
                )
            if start != end:
                self.layers[layer[:100]].append((start, end))
