"""The ways through a building: round walls and furniture, through doors and up stairs."""

import heapq
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from crossfix.shared.columns import rank_in_run
from crossfix.shared.site import Site
from crossfix.ways.legs import WALL_CLEARANCE_M, is_clear

#: A walker turns this far past a door post or a corner, and this far out from the wall.
_TURN_M, _OFF_WALL_M = 0.35, 0.55
#: One who looks for the shortest way cuts both this fine.
_TIGHT_M = 0.25
#: Places to stop are about this far apart, unless the site is so large that there would be too many.
_STOP_PITCH_M, _MAX_STOPS = 1.8, 8000
#: Each node is joined to those of its nearest neighbours that it sees. With this many, routes are nearly straight.
_NEIGHBOURS = 20
_NODES_PER_RUN = 128
#: Along a wall, turning points are up to this many times as far apart as stops.
_ALONG_PITCHES = 1.5
#: Outdoors, ways lead this far beyond the area.
_AROUND_M = 2.0


class Roadmap:
    """A graph of places and the clear straight legs between them (a probabilistic roadmap).

    Its nodes are stops, on a jittered grid over each floor; turning points beside walls and furniture; and the
    points of the stairs.
    """

    def __init__(self, site: Site, rng: np.random.Generator, *, shortest: bool = False) -> None:
        """For the `shortest` ways it cuts corners, and also covers the ground between and around the buildings."""
        self._site, self._outdoors = site, shortest
        self._turn_m, self._off_wall_m = (_TIGHT_M, _TIGHT_M) if shortest else (_TURN_M, _OFF_WALL_M)
        levels_m = site.building.levels_m
        boxes_m2 = sum(np.ptp(self._box_m(floor), axis=0).prod() for floor in range(len(levels_m)))
        self._pitch_m = max(_STOP_PITCH_M, float(boxes_m2 / _MAX_STOPS) ** 0.5)
        stops_m = self._free(np.concatenate([self._grid_m(floor, rng) for floor in range(len(levels_m))]))
        flights_m = [self._flight_m(stairs.floor, stairs.line_m) for stairs in site.stairs]
        #: (node, xyz), with z on the floor's surface. The first `stops` of them are the stops.
        self.nodes_m = np.concatenate([stops_m, self._free(self._turning_points_m()), *flights_m])
        self.stops = len(stops_m)
        legs = [np.empty((2, 0), int)]
        for level_m in levels_m:
            legs += self._neighbours(np.flatnonzero(self.nodes_m[:, 2] == level_m))
        ends = len(self.nodes_m) - np.cumsum([0, *map(len, reversed(flights_m))])
        legs += [np.add.outer([0, 1], np.arange(first, last - 1)) for last, first in pairwise(ends.tolist())]
        one, other = self._distinct(np.hstack([np.hstack(legs), np.hstack(legs)[::-1]]))
        lengths_m = np.linalg.norm(self.nodes_m[one] - self.nodes_m[other], axis=1)
        #: The legs as compressed sparse rows: their lengths, their far ends, and where each node's begin.
        self.graph = lengths_m, other, one.searchsorted(np.arange(len(self.nodes_m) + 1))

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
        (lengths_m, others, first), queue, best_m = self.graph, [(0.0, start)], {start: 0.0}
        while queue:
            distance_m, node = heapq.heappop(queue)
            if distance_m > best_m[node]:
                continue
            yield node, distance_m
            own = slice(first[node], first[node + 1])
            for other, leg_m in zip(others[own].tolist(), lengths_m[own].tolist(), strict=True):
                if distance_m + leg_m < best_m.get(other, np.inf):
                    best_m[other], previous[other] = distance_m + leg_m, node
                    heapq.heappush(queue, (distance_m + leg_m, other))

    def _grid_m(self, floor: int, rng: np.random.Generator) -> np.ndarray:
        low_m, high_m = self._box_m(floor)
        cells = np.ceil((high_m - low_m) / self._pitch_m).astype(int)
        cell = np.argwhere(np.ones(cells, bool))
        xy_m = low_m + (cell + rng.uniform(0.25, 0.75, cell.shape)) * (high_m - low_m) / cells
        return np.column_stack([xy_m, np.full(len(xy_m), self._site.building.levels_m[floor])])

    def _box_m(self, floor: int) -> np.ndarray:
        """Return the corners (low and high, xy) of the box around all that can be walked on a floor."""
        building = self._site.building
        if self._outdoors and floor == building.ground_floor:
            return building.tag_box_m[:, :2] + [[-_AROUND_M], [_AROUND_M]]
        return building.outlines[floor].box_m

    def _turning_points_m(self) -> np.ndarray:
        """Return points (point, xyz) on both sides of walls and outlines, and off each corner of furniture.

        They lie diagonally beyond the ends of each straight piece, which finds the doors, and along the long ones,
        which finds the corridors that are narrower than the grid.
        """
        building = self._site.building
        edges_m = [] if building.is_box else [outline.edges_m for outline in building.outlines]
        pieces_m = np.concatenate([building.segments_m, *edges_m])
        floor = np.concatenate([building.segment_floor, *(np.full(len(own), n) for n, own in enumerate(edges_m))])
        span_m = pieces_m[:, 1] - pieces_m[:, 0]
        length_m = np.linalg.norm(span_m, axis=1) + 1e-9
        counts = (length_m / (_ALONG_PITCHES * self._pitch_m)).astype(int) + 2
        piece = np.arange(len(counts)).repeat(counts)
        from_start_m = rank_in_run(piece) / (counts - 1)[piece] * (length_m + 2 * self._turn_m)[piece] - self._turn_m
        along = (span_m / length_m[:, None])[piece]
        on_line_m, level_m = pieces_m[piece, 0] + from_start_m[:, None] * along, building.levels_m[floor[piece]]
        points_m = [
            np.column_stack([on_line_m + self._off_wall_m * along[:, ::-1] * [-n, n], level_m]) for n in (-1, 1)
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
        """Keep the points (point, xyz) that are on a floor, with room to stand. Their heights become exact levels."""
        building, step_m = self._site.building, [WALL_CLEARANCE_M, 0, 0]
        floor = building.floor_of(points_m[:, 2])
        points_m[:, 2] = building.levels_m[floor]
        points_m = points_m[building.on_slab(points_m, floor) | (self._outdoors & (floor == building.ground_floor))]
        points_m = points_m[np.lexsort(points_m.T)]
        runs = np.split(points_m, range(_NODES_PER_RUN, len(points_m), _NODES_PER_RUN))
        clear = [is_clear(self._site, run_m - step_m, run_m + step_m, outdoors=self._outdoors) for run_m in runs]
        return points_m[np.concatenate(clear)]

    def _neighbours(self, nodes: np.ndarray) -> Iterator[np.ndarray]:
        """Yield one floor's legs (end, leg). Nodes are taken in strips along x, so only near ones are compared."""
        nodes = nodes[self.nodes_m[nodes, 0].argsort()]
        x_m, y_m, _ = self.nodes_m[nodes].T
        for start in range(0, len(nodes), _NODES_PER_RUN):
            run = slice(start, start + _NODES_PER_RUN)
            strip = slice(*x_m.searchsorted([x_m[start] - 2 * self._pitch_m, x_m[run][-1] + 2 * self._pitch_m]))
            apart_m2 = np.square(x_m[run, None] - x_m[strip]) + np.square(y_m[run, None] - y_m[strip])
            count = min(_NEIGHBOURS, apart_m2.shape[1])
            ends = np.array(
                [nodes[run].repeat(count), nodes[strip][apart_m2.argpartition(count - 1)[:, :count]].ravel()]
            )
            ends = self._distinct(np.sort(ends, axis=0))
            yield ends[:, is_clear(self._site, *self.nodes_m[ends], outdoors=self._outdoors)]

    def _distinct(self, ends: np.ndarray) -> np.ndarray:
        """Sort legs (end, leg), and keep each once."""
        return np.array(np.divmod(np.unique(ends[0] * len(self.nodes_m) + ends[1]), len(self.nodes_m)))


def _trace_back(previous: dict[int, int], start: int, goal: int) -> list[int]:
    nodes = [goal]
    while nodes[-1] != start:
        nodes.append(previous[nodes[-1]])
    return nodes[-2::-1]
