"""The ways through a building: round walls and furniture, through doors and up stairs."""

import heapq
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from crossfix.shared.site import Site

#: A walker keeps this far from walls, so a door must be at least twice as wide...
WALL_CLEARANCE_M = 0.2
#: ...and this far from furniture.
FURNITURE_CLEARANCE_M = 0.25
#: A walker turns this far past a door post or a corner, and this far out from the wall.
_TURN_M, _OFF_WALL_M = 0.35, 0.55
#: Places to stop are about this far apart, unless the site is so large that there would be too many.
_STOP_PITCH_M, _MAX_STOPS = 1.8, 8000
#: Each node is joined to those of its nearest neighbours that it sees. With this many, routes are nearly straight.
_NEIGHBOURS = 20
_NODES_PER_RUN = 128


class Roadmap:
    """A graph of places and the clear straight legs between them (a probabilistic roadmap).

    Its nodes are stops, on a jittered grid over each floor; turning points beside every end of a wall and corner of
    furniture, which is how it finds the doors; and the points of the stairs.
    """

    def __init__(self, site: Site, rng: np.random.Generator) -> None:
        self._site = site
        levels_m = site.building.levels_m
        low_m, high_m = site.building.tag_box_m[:, :2]
        self._pitch_m = max(_STOP_PITCH_M, float(np.prod(high_m - low_m) * len(levels_m) / _MAX_STOPS) ** 0.5)
        stops_m = self._free(np.concatenate([self._grid_m(level_m, rng) for level_m in levels_m]))
        flights_m = [self._flight_m(stairs.floor, stairs.line_m) for stairs in site.stairs]
        #: (node, xyz), with z on the floor's surface. The first `stops` of them are the stops.
        self.nodes_m = np.concatenate([stops_m, self._free(self._turning_points_m()), *flights_m])
        self.stops = len(stops_m)
        self._legs: list[dict[int, float]] = [{} for _ in self.nodes_m]
        for level_m in levels_m:
            self._join_neighbours(np.flatnonzero(self.nodes_m[:, 2] == level_m))
        ends = len(self.nodes_m) - np.cumsum([0, *map(len, reversed(flights_m))])
        for last, first in pairwise(ends.tolist()):
            self._join(np.arange(first, last - 1), np.arange(first + 1, last))

    def nearest_stop(self, point_m: np.ndarray) -> int:
        """Return the stop that is nearest to a point (xyz,) on a floor's surface."""
        return int(np.linalg.norm(self.nodes_m[: self.stops] - point_m, axis=1).argmin())

    def route(self, start: int, goal: int) -> list[int] | None:
        """Return the nodes of the shortest way, without `start`, or None if there is no way."""
        previous: dict[int, int] = {}
        found = any(node == goal for node, _ in self._spread(start, previous))
        return _trace_back(previous, start, goal) if found else None

    def stroll(self, start: int, length_m: float) -> list[int]:
        """Return the way, without `start`, to the farthest stop within a walk of some length."""
        previous: dict[int, int] = {}
        goal = start
        for node, distance_m in self._spread(start, previous):
            if distance_m > length_m and goal != start:
                break
            goal = node if node < self.stops else goal
        return _trace_back(previous, start, goal)

    def _spread(self, start: int, previous: dict[int, int]) -> Iterator[tuple[int, float]]:
        """Yield nodes with their walking distances, nearest first (Dijkstra), and note each one's predecessor."""
        queue, best_m = [(0.0, start)], {start: 0.0}
        while queue:
            distance_m, node = heapq.heappop(queue)
            if distance_m > best_m[node]:
                continue
            yield node, distance_m
            for other, leg_m in self._legs[node].items():
                if distance_m + leg_m < best_m.get(other, np.inf):
                    best_m[other], previous[other] = distance_m + leg_m, node
                    heapq.heappush(queue, (distance_m + leg_m, other))

    def _grid_m(self, level_m: float, rng: np.random.Generator) -> np.ndarray:
        low_m, high_m = self._site.building.tag_box_m[:, :2]
        cells = np.ceil((high_m - low_m) / self._pitch_m).astype(int)
        cell = np.argwhere(np.ones(cells, bool))
        xy_m = low_m + (cell + rng.uniform(0.25, 0.75, cell.shape)) * (high_m - low_m) / cells
        return np.column_stack([xy_m, np.full(len(xy_m), level_m)])

    def _turning_points_m(self) -> np.ndarray:
        """Return points (point, xyz) diagonally beyond both ends of each piece of wall, and each furniture corner."""
        building = self._site.building
        along = building.segments_m[:, 1] - building.segments_m[:, 0]
        along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
        across, level_m = along[:, ::-1] * [-1, 1], building.levels_m[building.segment_floor]
        points_m = [
            np.column_stack([building.segments_m[:, end] + past_m * along + aside_m * across, level_m])
            for end, past_m in ((0, -_TURN_M), (1, _TURN_M))
            for aside_m in (-_OFF_WALL_M, _OFF_WALL_M)
        ]
        for box in self._site.furniture:
            x_m, y_m = ((box.min_m[axis] - _TURN_M, box.max_m[axis] + _TURN_M) for axis in (0, 1))
            z_m = building.levels_m[building.floor_of(np.array(box.min_m[2]))]
            points_m.append(np.array([(x, y, z_m) for x in x_m for y in y_m]))
        return np.unique(np.concatenate(points_m).round(9), axis=0)

    def _flight_m(self, floor: str, line_m: tuple[tuple[float, float], ...]) -> np.ndarray:
        """Return the points (point, xyz) of a flight of stairs, which climbs evenly along its line."""
        foot = self._site.building.floor_names.index(floor)
        run_m = np.append(0, np.linalg.norm(np.diff(line_m, axis=0), axis=1) + 1e-6).cumsum()
        return np.column_stack([line_m, np.interp(run_m, run_m[[0, -1]], self._site.building.levels_m[foot:][:2])])

    def _free(self, points_m: np.ndarray) -> np.ndarray:
        """Keep the points (point, xyz) that are inside, with room to stand. Their heights become exact levels."""
        building, step_m = self._site.building, [WALL_CLEARANCE_M, 0, 0]
        points_m[:, 2] = building.levels_m[building.floor_of(points_m[:, 2])]
        points_m = points_m[building.inside(points_m)]
        points_m = points_m[np.lexsort(points_m.T)]
        runs = np.split(points_m, range(_NODES_PER_RUN, len(points_m), _NODES_PER_RUN))
        return np.concatenate([run_m[is_clear(self._site, run_m - step_m, run_m + step_m)] for run_m in runs])

    def _join_neighbours(self, nodes: np.ndarray) -> None:
        """Join one floor's nodes. They are taken in strips along x, so that each is compared only with those nearby."""
        nodes = nodes[self.nodes_m[nodes, 0].argsort()]
        x_m, y_m, _ = self.nodes_m[nodes].T
        for start in range(0, len(nodes), _NODES_PER_RUN):
            run = slice(start, start + _NODES_PER_RUN)
            strip = slice(*x_m.searchsorted([x_m[start] - 2 * self._pitch_m, x_m[run][-1] + 2 * self._pitch_m]))
            apart_m = np.hypot(x_m[run, None] - x_m[strip], y_m[run, None] - y_m[strip])
            count = min(_NEIGHBOURS, apart_m.shape[1])
            first, second = nodes[run].repeat(count), nodes[strip][apart_m.argpartition(count - 1)[:, :count]].ravel()
            clear = is_clear(self._site, self.nodes_m[first], self.nodes_m[second])
            self._join(first[clear], second[clear])

    def _join(self, first: np.ndarray, second: np.ndarray) -> None:
        lengths_m = np.linalg.norm(self.nodes_m[first] - self.nodes_m[second], axis=1)
        for one, other, length_m in zip(first.tolist(), second.tolist(), lengths_m.tolist(), strict=True):
            self._legs[one][other] = self._legs[other][one] = length_m


def is_clear(site: Site, start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
    """Mark (leg,) the level legs, between points (leg, xyz) on a floor's surface, that miss its walls and furniture."""
    building, span_m = site.building, (end_m - start_m)[:, :2] + 1e-9
    clear = np.ones(len(span_m), bool)
    # Three lines stand for the walker's width. They run just above the floor, where the walls are.
    sideways_m = WALL_CLEARANCE_M * span_m[:, ::-1] * [-1, 1] / np.linalg.norm(span_m, axis=1, keepdims=True)
    for side in (-1, 0, 1) if site.walls else ():
        shift_m = np.column_stack([side * sideways_m, np.full(len(span_m), 1e-3)])
        clear[building.crossings(start_m + shift_m, end_m + shift_m)[0]] = False
    floor = building.floor_of(start_m[:, 2])
    for box in site.furniture:
        # The slab method: a leg meets a box if the stretches of it that are level with the box on each axis overlap.
        near = (np.array(box.min_m[:2]) - FURNITURE_CLEARANCE_M - start_m[:, :2]) / span_m
        far = (np.array(box.max_m[:2]) + FURNITURE_CLEARANCE_M - start_m[:, :2]) / span_m
        misses = np.minimum(near, far).max(axis=1, initial=0) > np.maximum(near, far).min(axis=1, initial=1)
        clear &= misses | (floor != building.floor_of(np.array(box.min_m[2])))
    return clear


def _trace_back(previous: dict[int, int], start: int, goal: int) -> list[int]:
    nodes = [goal]
    while nodes[-1] != start:
        nodes.append(previous[nodes[-1]])
    return nodes[-2::-1]
