"""Keeping a track on its side of a wall, and of the building's outline, until the evidence says that it is beyond.

The filter itself knows no walls. Its position is shown unless the way there from the last one shown leads through a
barrier; then the position shown slides along the barrier, and pressure builds up. Pressure is the log-likelihood
ratio of "beyond" to "at the barrier", for errors that last a second: a sequential test, so a track that started in
the wrong room, or met a door that the site file lacks, gets through.
"""

import numpy as np
import shapely

from crossfix.locating.tracking.matrices import length
from crossfix.shared.columns import even_slices
from crossfix.shared.site.building import Building

#: The pressure that takes a track through a wall, and over the outline, which is called the edge here.
WALL_PRESSURE = 4.0
EDGE_PRESSURE = 0.5
#: Within this many standard deviations beyond the edge no pressure builds, or a tag that stands there would flap.
EDGE_SLACK = 1.5
#: The most pressure that a second adds. Errors have heavy tails, so even a position far beyond must last a while.
FASTEST_PER_S = 3.0
#: A track's standard deviation counts as within these bounds, so that neither a sharp nor a vague one is stuck.
DEVIATION_M = (0.15, 0.5)
#: One fix counts for no more than this long.
LONGEST_STEP_S = 1.0
#: A way that meets a wall this near to a door, plus the track's deviation and a walk since the last fix, took the door.
JAMB_M = 0.2
WALK_M_S = 1.0
#: A track is held this far from a barrier. It is more than the rounding of positions, so that `inside` agrees.
CLEARANCE_M = 0.02
#: An end of a wall that is this near to another wall is a corner, and no door.
_JOINT_M = 0.15
#: A cloud of particles meets the walls within this distance of its middle, this many pairs of them at a time.
_CLOUD_M, _PAIRS_PER_STEP = 8.0, 128
#: A round Gaussian holds 95% within this many standard deviations.
_DEVIATIONS_IN_RADIUS = 2.45
#: All floors share one tree, side by side: each is shifted in x by this much. A site is at most 5 km wide.
_FLOOR_SHIFT_M = 1e5


class Barriers:
    """A building's walls, doors and edge."""

    def __init__(self, building: Building) -> None:
        self._building = building
        self._beside_edge = [_beside(outline.shape) for outline in building.indoors]
        self._segments_m = building.segments_m + _shift_m(building.segment_floor)[:, None]
        self._walls = shapely.STRtree(shapely.linestrings(self._segments_m))
        ends = shapely.points(self._segments_m.reshape(-1, 2))
        end, wall = self._walls.query(ends, "dwithin", _JOINT_M)
        # The pieces of a finely drawn wall are near its own end, so only a piece that goes on past the end closes it.
        outward_m = (self._segments_m - self._segments_m[:, ::-1]).reshape(-1, 2)[end]
        ahead_m2 = np.vecdot(self._segments_m[wall] - self._segments_m.reshape(-1, 1, 2)[end], outward_m[:, None])
        closes = (wall != end // 2) & (ahead_m2.max(axis=1, initial=-np.inf) >= -1e-6)
        self._jambs = shapely.STRtree(np.delete(ends, end[closes]))

    def hold(
        self,
        shown_m: np.ndarray,
        wanted_m: np.ndarray,
        floor: np.ndarray,
        radius95_m: np.ndarray,
        step_s: np.ndarray,
        pressure: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Move tracks from where they were shown (tag, xy) towards the filter's positions (tag, xy).

        The rest is (tag,). Return the positions to show, and the new pressures.
        """
        was_inside, is_inside = self._inside(np.concatenate([shown_m, wanted_m]), np.tile(floor, 2)).reshape(2, -1)
        over = was_inside != is_inside
        if not len(self._segments_m) and not over.any():
            return wanted_m, np.zeros(len(floor))
        deviation_m = (radius95_m / _DEVIATIONS_IN_RADIUS).clip(*DEVIATION_M)
        held_m, walled = self._at_edge(wanted_m, floor, was_inside, over), np.zeros(len(floor), bool)
        if len(self._segments_m):
            shift_m = _shift_m(floor)
            detour_m = JAMB_M + deviation_m + WALK_M_S * step_s
            tag, stopped_m = self._at_walls(shown_m + shift_m, wanted_m + shift_m, detour_m)
            held_m[tag], walled[tag] = stopped_m - shift_m[tag], True
        depth = length(wanted_m - held_m) / deviation_m - EDGE_SLACK * ~walled
        pressure = (depth > 0) * (
            pressure + np.minimum(depth**2 / 2, FASTEST_PER_S) * np.minimum(step_s, LONGEST_STEP_S)
        )
        holds = pressure < np.where(walled, WALL_PRESSURE, EDGE_PRESSURE)
        return np.where(holds[:, None], held_m, wanted_m), pressure * holds

    def crossed(self, floor: np.ndarray, origin_m: np.ndarray, start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
        """Mark (tag, way) the straight ways (tag, xy, way) that cross a wall. They count from origins (tag, xy)."""
        crossed, origin_m = np.zeros(start_m[:, 0].shape, bool), origin_m + _shift_m(floor)
        if not len(self._segments_m):
            return crossed
        low_m, high_m = (origin_m + edge(end_m, axis=2).clip(-_CLOUD_M, _CLOUD_M) for edge in (np.min, np.max))
        tag, wall = self._walls.query(shapely.box(*low_m.T, *high_m.T))
        for part in even_slices(len(tag), _PAIRS_PER_STEP):
            own = tag[part]
            corner_m, far_m = (self._segments_m[wall[part]] - origin_m[own, None]).astype(np.float32).swapaxes(0, 1)
            # Turn each way into its distances across the wall and along it, in units of the wall's length.
            along_m = (far_m - corner_m) / (np.vecdot(far_m - corner_m, far_m - corner_m)[:, None] + 1e-12)
            axes = np.stack([along_m[:, ::-1] * np.array([-1, 1], "f4"), along_m], axis=1)
            before, after = (axes @ (each[own] - corner_m[..., None]) for each in (start_m, end_m))
            pair, way = np.nonzero(before[:, 0] * after[:, 0] < 0)
            before, after = before[pair, :, way], after[pair, :, way]
            met = before[:, 1] + (after - before)[:, 1] * before[:, 0] / (before - after)[:, 0]
            within = np.abs(met - 0.5) <= 0.5
            crossed[own[pair[within]], way[within]] = True
        return crossed

    def _inside(self, xy_m: np.ndarray, floor: np.ndarray) -> np.ndarray:
        return self._building.inside(np.column_stack([xy_m, self._building.levels_m[floor]]))

    def _at_edge(self, wanted_m: np.ndarray, floor: np.ndarray, was_inside: np.ndarray, over: np.ndarray) -> np.ndarray:
        """Bring the points (tag, xy) that are `over` the edge to the nearest ones on the side where they were."""
        held_m = wanted_m.copy()
        for number, inside in set(zip(floor[over].tolist(), was_inside[over].tolist(), strict=True)):
            own = over & (floor == number) & (was_inside == inside)
            steps = shapely.shortest_line(self._beside_edge[number][inside], shapely.points(wanted_m[own]))
            held_m[own] = shapely.get_coordinates(steps)[::2]
        return held_m

    def _at_walls(self, start_m: np.ndarray, end_m: np.ndarray, detour_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the ways (tag, xy) that a wall stops, with no door within a detour (tag,), and where each gets to."""
        tag, wall = self._crossings(start_m, end_m)
        if not len(tag):
            return tag, end_m[tag]
        corner_m, along_m = self._segments_m[wall, 0], self._segments_m[wall, 1] - self._segments_m[wall, 0]
        normal = along_m[:, ::-1] * [-1, 1] / np.maximum(length(along_m), 1e-9)[:, None]
        before_m, after_m = np.vecdot(start_m[tag] - corner_m, normal), np.vecdot(end_m[tag] - corner_m, normal)
        share = np.abs(before_m) / (np.abs(before_m - after_m) + 1e-12)
        met_m = start_m[tag] + share[:, None] * (end_m - start_m)[tag]
        by_door = self._jambs.query(shapely.points(met_m), "dwithin", detour_m[tag])[0]
        closed = np.setdiff1d(np.arange(len(tag)), by_door)
        closed = closed[np.argsort(share[closed], kind="stable")]
        tag, first = np.unique(tag[closed], return_index=True)
        first = closed[first]
        slid_m = end_m[tag] + (np.sign(before_m) * CLEARANCE_M - after_m)[first, None] * normal[first]
        cornered = self._crossings(start_m[tag], slid_m)[0]
        slid_m[cornered] = start_m[tag[cornered]]
        return tag, slid_m

    def _crossings(self, start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
        """Return (way and wall, crossing) for straight ways between points (way, xy)."""
        return self._walls.query(shapely.linestrings(np.stack([start_m, end_m], axis=1)), "crosses")


def _shift_m(floor: np.ndarray) -> np.ndarray:
    return floor[:, None] * np.array([_FLOOR_SHIFT_M, 0])


def _beside(shape: shapely.Geometry) -> list[shapely.Geometry]:
    """Return the lines just outside a shape's edge, and just inside it."""
    shapes = shapely.buffer(shape, [CLEARANCE_M, -CLEARANCE_M], join_style="mitre")
    return [(shape if each.is_empty else each).boundary for each in shapes]
