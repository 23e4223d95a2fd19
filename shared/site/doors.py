"""Closing the doors in a floor's walls, so that rooms and buildings become the faces of a planar graph.

A door is only a gap. It is bridged by carrying each free end of a wall on to whatever it faces.
"""

import numpy as np
import shapely

#: Coordinates are rounded to this grid, so that walls which nearly meet do.
GRID_M = 0.001
#: An end that stops this short of another wall, or runs this far past it, was meant to touch it. That wall may also be
#: beside the end: up to 120 degrees from straight ahead.
_NEAR_MISS_M, _BESIDE_COSINE = 0.15, -0.5
#: The two sides of a door may be out of line by this angle, whose cosine this is (20 degrees).
_FACING_COSINE = 0.94


def with_doors_closed(walls: shapely.Geometry, door_m: float, edge: shapely.Geometry | None = None) -> shapely.Geometry:
    """Return walls, which must be noded on the grid, with their gaps of up to `door_m` bridged.

    A wall may also be carried on to `edge`, which is not part of the result.
    """
    return shapely.union_all([walls, *_bridges(walls, edge, door_m)], grid_size=GRID_M)


def _bridges(walls: shapely.Geometry, edge: shapely.Geometry | None, door_m: float) -> np.ndarray:
    """Return a line from each free end to a wall that it nearly touches, else to what it faces, else to another end."""
    corners_m, part = shapely.get_coordinates(shapely.get_parts(walls), return_index=True)
    pieces_m = np.stack([corners_m[:-1], corners_m[1:]], axis=1)[part[:-1] == part[1:]]  # (piece, end, xy)
    ends_m, ahead = _free_ends(pieces_m)
    ends, obstacles = shapely.points(ends_m), shapely.STRtree([*shapely.linestrings(pieces_m), edge])
    # A wall that ends on the edge has arrived, unless it is one side of an outer door.
    arrived = shapely.dwithin(edge, ends, GRID_M)

    def choices(end: np.ndarray, goal_m: np.ndarray, cosine: float, rank: int, always: bool = False) -> np.ndarray:
        """Tabulate the steps to goals (goal, xy) that lie ahead, as (choice, end and rank and length and xy)."""
        step_m = goal_m - ends_m[end]
        length_m = np.hypot(*step_m.T)
        allowed = (np.vecdot(step_m, ahead[end]) > cosine * length_m) & (always | ~arrived[end])
        return np.column_stack([end, np.full(len(end), rank), length_m, step_m])[allowed]

    near, beside = obstacles.query(ends, "dwithin", _NEAR_MISS_M)
    missed_m = shapely.get_coordinates(shapely.shortest_line(ends[near], obstacles.geometries[beside]))[1::2]
    rays = shapely.linestrings(np.stack([ends_m + GRID_M * ahead, ends_m + (door_m + GRID_M) * ahead], axis=1))
    ray, met = obstacles.query(rays, "intersects")
    hit_m, hit = shapely.get_coordinates(shapely.intersection(obstacles.geometries[met], rays[ray]), return_index=True)
    one, other = shapely.STRtree(ends).query(ends, "dwithin", door_m)
    table = np.concatenate(
        [
            choices(near, missed_m, _BESIDE_COSINE, rank=0),
            choices(ray[hit], hit_m, 0, rank=1),
            choices(one, ends_m[other], _FACING_COSINE, rank=1, always=True),
            choices(one, ends_m[other], 0, rank=2),
        ]
    )
    table = table[np.lexsort(table[:, 2::-1].T)]
    best = table[np.unique(table[:, 0], return_index=True)[1]]
    start_m, step_m = ends_m[best[:, 0].astype(int)], best[:, 3:]
    # It goes a little beyond, so that rounding cannot leave it short of a slanting wall.
    beyond_m = step_m * (1 + 3 * GRID_M / best[:, 2:3])
    return np.asarray(shapely.linestrings(np.stack([start_m, start_m + step_m, start_m + beyond_m], axis=1)))


def _free_ends(pieces_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends (end, xy) that no other piece shares, and the unit vectors (end, xy) in which they point."""
    tips_m, tails_m = pieces_m.reshape(-1, 2), pieces_m[:, ::-1].reshape(-1, 2)
    _, corner, pieces_at = np.unique(tips_m, axis=0, return_inverse=True, return_counts=True)
    at_tip = pieces_at[corner.ravel()]
    at_tail = at_tip.reshape(-1, 2)[:, ::-1].ravel()
    lengths_m = np.linalg.norm(tips_m - tails_m, axis=1)
    overshoots = (at_tail > 2) & (lengths_m < _NEAR_MISS_M)
    free = (at_tip == 1) & ~overshoots
    return tips_m[free], (tips_m - tails_m)[free] / lengths_m[free, None]
