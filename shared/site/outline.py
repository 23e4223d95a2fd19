"""The shape of a floor, seen from above: `outline_m` in the site file."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
import shapely
from pydantic import AfterValidator, BeforeValidator, Field

from crossfix.shared.site.schema import Point2

MAX_RINGS, MAX_CORNERS, MAX_CORNERS_IN_SITE = 200, 10_000, 200_000
#: Coordinates that differ by less than this were meant to be equal.
_ROUNDING_M = 0.01
#: The table of distances reaches this far beyond the outline. It has at most this many nodes, at least this far apart.
_TABLE_MARGIN_M, _TABLE_NODES, _FINEST_STEP_M = 8.0, 1 << 16, 0.2


def _refuse_bare_ring(rings_m: Any) -> Any:
    match rings_m:
        case [[int() | float(), *_], *_]:
            raise ValueError("it is a list of rings, so one ring needs another pair of brackets: [[[x, y], ...]]")
    return rings_m


def _check_rings(rings_m: tuple[tuple[Point2, ...], ...]) -> tuple[tuple[Point2, ...], ...]:
    if sum(map(len, rings_m)) > MAX_CORNERS:
        raise ValueError(f"an outline may have at most {MAX_CORNERS:,} corners")
    for number, ring_m in enumerate(rings_m, 1):
        if len(set(ring_m)) < 3:
            raise ValueError(f"ring {number} needs at least 3 different corners")
        if not (polygon := shapely.Polygon(ring_m)).is_valid:
            raise ValueError(
                f"ring {number} crosses or touches itself: {shapely.is_valid_reason(polygon)}. "
                "List its corners in the order in which you would walk round it"
            )
    polygons = np.array([shapely.Polygon(ring_m) for ring_m in rings_m])
    # Shrinking them lets rings share a side, as a void does that lies along an outer wall.
    cores = shapely.buffer(polygons, -10 * _ROUNDING_M, join_style="mitre")
    for one, other in shapely.STRtree(cores).query(cores, "intersects").T:
        if one < other and polygons[one].covers(cores[other]) == polygons[other].covers(cores[one]):
            raise ValueError(
                f"rings {one + 1} and {other + 1} overlap. Draw one ring round both, or put one wholly inside the "
                "other for a courtyard or a void"
            )
    return rings_m


#: Closed polylines. A ring inside another is a courtyard or a void, and rings apart are separate buildings.
Rings = Annotated[
    tuple[tuple[Point2, ...], ...],
    Field(min_length=1, max_length=MAX_RINGS),
    BeforeValidator(_refuse_bare_ring),
    AfterValidator(_check_rings),
]


def check_within(outlines: Mapping[str, Rings | None], box_m: np.ndarray) -> None:
    """Refuse a site's outlines, given by their place in the file, if they leave a box (low and high, xy)."""
    corners_m = {place: np.concatenate(rings_m) for place, rings_m in outlines.items() if rings_m}
    if sum(map(len, corners_m.values())) > MAX_CORNERS_IN_SITE:
        raise ValueError(f"the outlines may have at most {MAX_CORNERS_IN_SITE:,} corners in all")
    for place, own_m in corners_m.items():
        for x_m, y_m in own_m[(np.abs(own_m - own_m.clip(*box_m)) > _ROUNDING_M).any(axis=1)]:
            raise ValueError(f"{place}: the corner [{x_m:g}, {y_m:g}] of outline_m is beyond area.min_m or area.max_m")


class Outline:
    """A polygon, or several, perhaps with holes. Its edge counts as within it."""

    def __init__(self, shape: shapely.Geometry) -> None:
        self.shape = shape
        shapely.prepare(shape)
        #: (low and high, xy)
        self.box_m = np.reshape(shape.bounds, (2, 2))
        self._is_box = bool(shape.equals(shape.envelope))

    @classmethod
    def of_rings(cls, rings_m: Sequence[Sequence[Point2]]) -> Self:
        """Return what lies within an odd number of rings."""
        return cls(reduce(shapely.symmetric_difference, map(shapely.Polygon, rings_m)))

    @classmethod
    def of_box(cls, box_m: np.ndarray) -> Self:
        """Return the rectangle between two corners (low and high, xy)."""
        return cls(shapely.box(*box_m.ravel()))

    def union(self, other: "Outline") -> "Outline":
        """Return what lies within either outline. It is one of the two if that covers the other."""
        if self.shape.covers(other.shape):
            return self
        return other if other.shape.covers(self.shape) else Outline(self.shape.union(other.shape))

    def fills(self, box_m: np.ndarray) -> bool:
        """Say whether it is the rectangle between two corners (low and high, xy)."""
        return self._is_box and np.array_equal(self.box_m, box_m)

    @cached_property
    def rings_m(self) -> list[np.ndarray]:
        """Each ring's corners (corner, xy), of which the last is not the first again."""
        return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(self.shape))]

    @cached_property
    def edges_m(self) -> np.ndarray:
        """(edge, start and end, xy)"""
        return np.array([ends_m for ring_m in self.rings_m for ends_m in pairwise([*ring_m, ring_m[0]])])

    def holds(self, position_m: np.ndarray) -> np.ndarray:
        """Mark (...) the positions (..., xy or xyz) that lie within it."""
        if not self._is_box:
            return np.asarray(shapely.intersects_xy(self.shape, position_m[..., 0], position_m[..., 1]))
        within = (position_m[..., :2] >= self.box_m[0]) & (position_m[..., :2] <= self.box_m[1])
        return np.asarray(within[..., 0] & within[..., 1])

    def distance_m(self, position_m: np.ndarray) -> np.ndarray:
        """Return the signed distances (...) of positions (..., xy or xyz) from its edge: negative within it.

        They are interpolated in a table, so their cost does not depend on the shape. Along a straight side they are
        exact, and at a corner they err by up to half the table's step, which is 0.2 m for a building of 35 x 35 m.
        """
        x_m, y_m = position_m[..., 0], position_m[..., 1]
        if self._is_box:
            (left_m, bottom_m), (right_m, top_m) = self.box_m.tolist()
            dx_m, dy_m = np.maximum(left_m - x_m, x_m - right_m), np.maximum(bottom_m - y_m, y_m - top_m)
            return np.asarray(np.where((dx_m > 0) & (dy_m > 0), np.sqrt(dx_m**2 + dy_m**2), np.maximum(dx_m, dy_m)))
        (left_m, bottom_m), step_m, table_m = self._table
        rows, columns = table_m.shape
        x, y = (x_m - left_m) / step_m, (y_m - bottom_m) / step_m
        near_x, near_y = np.fmin(np.fmax(x, 0), columns - 1.01), np.fmin(np.fmax(y, 0), rows - 1.01)
        column, row = np.floor(near_x), np.floor(near_y)
        node, across, up = (row * columns + column).astype(np.intp), near_x - column, near_y - row
        below_m, above_m = (
            table_m.take(first) * (1 - across) + table_m.take(first + 1) * across for first in (node, node + columns)
        )
        beyond_m = step_m * np.sqrt((x - near_x) ** 2 + (y - near_y) ** 2)
        return np.asarray(below_m + up * (above_m - below_m) + beyond_m)

    @cached_property
    def _table(self) -> tuple[list[float], float, np.ndarray]:
        """The first node's xy, the step between nodes, and their signed distances (y, x)."""
        low_m, high_m = self.box_m[0] - _TABLE_MARGIN_M, self.box_m[1] + _TABLE_MARGIN_M
        step_m = max(float(np.sqrt(np.prod(high_m - low_m) / _TABLE_NODES)), _FINEST_STEP_M)
        x_m, y_m = (np.arange(0, extent_m + step_m, step_m, dtype=np.float32) for extent_m in high_m - low_m)
        squared_m2 = np.full((len(y_m), len(x_m)), np.inf, np.float32)
        for start_m, end_m in (Outline(self.shape.simplify(_ROUNDING_M)).edges_m - low_m).astype(np.float32):
            dx_m, dy_m, along_m = x_m - start_m[0], y_m[:, None] - start_m[1], end_m - start_m
            share = ((dx_m * along_m[0] + dy_m * along_m[1]) / max(along_m @ along_m, 1e-12)).clip(0, 1)
            np.minimum(squared_m2, (dx_m - share * along_m[0]) ** 2 + (dy_m - share * along_m[1]) ** 2, out=squared_m2)
        within = shapely.intersects_xy(self.shape, low_m[0] + x_m, low_m[1] + y_m[:, None])
        return low_m.tolist(), step_m, np.where(within, -np.sqrt(squared_m2), np.sqrt(squared_m2))

    def anywhere_m(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw places (count, xy) evenly within it."""
        triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(self.shape))
        chosen = rng.choice(len(triangles), count, p=shapely.area(triangles) / shapely.area(triangles).sum())
        corners_m = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[chosen, :3]
        return np.asarray(np.einsum("pc,pcx->px", rng.dirichlet(np.ones(3), count), corners_m))
