"""Putting positions on the side of the outline that the model names."""

import numpy as np
import shapely

from crossfix.shared.site.building import Building

#: A position that is moved comes to lie this far within its floor's outline, or this far outside it.
_JUST_INSIDE_M, _JUST_OUTSIDE_M = 0.01, 0.05


class Sides:
    """The lines just within each floor's outline, and the one just outside the ground floor's."""

    def __init__(self, building: Building) -> None:
        self._building = building
        shapes = [outline.shape for outline in building.outlines]
        margins_m = [*[-_JUST_INSIDE_M] * len(shapes), _JUST_OUTSIDE_M]
        self._lines = shapely.boundary(shapely.buffer([*shapes, shapes[building.ground_floor]], margins_m))

    def put(self, position_m: np.ndarray, floor: np.ndarray, outside: np.ndarray) -> None:
        """Move positions (fix, xyz) the shortest way onto their floors (fix,), or off them where `outside` (fix,)."""
        wrong = (self._building.on_slab(position_m, floor) == outside) & np.isfinite(
            position_m[:, 0] + position_m[:, 1]
        )
        if wrong.any():
            lines = self._lines[np.where(outside, -1, floor)[wrong]]
            ways = shapely.shortest_line(lines, shapely.points(position_m[wrong, :2]))
            position_m[wrong, :2] = shapely.get_coordinates(ways)[::2]
