"""The box of surfaces around a point of a building, off which its echoes come."""

import numpy as np

from crossfix.shared.site.building import Building

#: A ceiling is a slab's thickness under the next floor, but always a little above what hangs from it.
_SLAB_THICKNESS_M, _HEADROOM_M = 0.3, 0.15
#: A side that has no wall gets one so far away that its echo is lost.
_OPEN_SIDE_M = 1000.0
#: Points are tested against walls in this many pairs at a time.
_PAIRS_PER_RUN = 1 << 16


def rooms_m(building: Building, points_m: np.ndarray) -> np.ndarray:
    """Return the room (point, low and high, xyz) around each point (point, xyz).

    Its sides are the first walls met along x and along y, so it reaches through a door that is in line with the
    point. NaN stands for the site's own bounds. A point beyond the area has open air behind it.
    """
    box_m = np.full((len(points_m), 2, 3), np.nan)
    floor = building.floor_of(points_m[:, 2])
    if len(building.levels_m) > 1:
        under_slab_m = np.append(building.ceilings_m[:-1] - _SLAB_THICKNESS_M, np.nan)
        box_m[:, 0, 2] = building.levels_m[floor]
        box_m[:, 1, 2] = np.maximum(under_slab_m[floor], points_m[:, 2] + _HEADROOM_M)
    for number in np.intersect1d(floor, building.segment_floor).tolist():
        segments_m, here = building.segments_m[building.segment_floor == number], np.flatnonzero(floor == number)
        step = _PAIRS_PER_RUN // len(segments_m) + 1
        for rows in np.split(here, range(step, len(here), step)):
            for axis in (0, 1):
                box_m[rows, :, axis] = _nearest_walls_m(segments_m, points_m[rows], axis)
    xy_m, (low_m, high_m) = points_m[:, :2], building.tag_box_m[:, :2]
    box_m[:, 0, :2] = np.where(xy_m < low_m, xy_m - _OPEN_SIDE_M, box_m[:, 0, :2])
    box_m[:, 1, :2] = np.where(xy_m > high_m, xy_m + _OPEN_SIDE_M, box_m[:, 1, :2])
    return box_m


def _nearest_walls_m(segments_m: np.ndarray, points_m: np.ndarray, axis: int) -> np.ndarray:
    """Return where (point, low and high) a line along an axis through each point first meets a wall, or NaN."""
    along_m, across_m, point_across_m = segments_m[..., axis], segments_m[..., 1 - axis], points_m[:, 1 - axis]
    point, wall = np.nonzero((across_m[:, 0] > point_across_m[:, None]) != (across_m[:, 1] > point_across_m[:, None]))
    share = (point_across_m[point] - across_m[wall, 0]) / (across_m[wall, 1] - across_m[wall, 0])
    met_m = along_m[wall, 0] + share * (along_m[wall, 1] - along_m[wall, 0])
    behind = met_m < points_m[point, axis]
    nearest_m = np.full((2, len(points_m)), np.nan)
    np.fmax.at(nearest_m[0], point[behind], met_m[behind])
    np.fmin.at(nearest_m[1], point[~behind], met_m[~behind])
    return nearest_m.T
