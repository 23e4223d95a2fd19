"""The outline that follows from a floor's outer walls, where the site file gives none."""

from functools import lru_cache

import numpy as np
import shapely

from crossfix.shared.site.doors import GRID_M, with_doors_closed
from crossfix.shared.site.outline import Outline

#: The widest gap in an outer wall that counts as a door: a gate for a lorry.
MAX_GATE_M = 5.0
#: An anchor or a wall this near to the outer walls is on them, and so is the area's edge.
_ON_WALL_M = 0.3
#: Outer walls hold at least this share of the floor's walls, by length. The rest may be fences.
_MIN_WALL_SHARE = 0.8
#: Walls that reach all four sides of the area need hold only this share of the anchors. The rest may watch a yard.
_MIN_ANCHOR_SHARE, _REACH_M = 0.75, 1.0


def outline_within(segments_m: np.ndarray, box_m: np.ndarray, anchors_m: np.ndarray) -> Outline | None:
    """Return what a floor's walls (segment, end, xy) enclose of the area (low and high, xy), if they are outer walls.

    Many files draw an office in a hall, and leave the hall's own walls out. Such walls close too, but the floor's
    anchors (anchor, xy) and its other walls are not within them. None stands for the whole area.
    """
    if len(segments_m) < 3:
        return None
    shape, area = _enclosed(segments_m.tobytes()), shapely.box(*box_m.ravel())
    generous = shape.buffer(_ON_WALL_M, join_style="mitre")
    if not shape.intersection(area).area or generous.covers(area):
        return None
    lengths_m = np.linalg.norm(segments_m[:, 1] - segments_m[:, 0], axis=1)
    walls_held = np.average(shapely.intersects_xy(generous, segments_m.mean(axis=1)), weights=lengths_m)
    parts = shapely.get_parts(shape.intersection(area))
    outline = Outline(shapely.union_all(parts[shapely.area(parts) > 0]))
    spans_area = np.abs(outline.box_m - box_m).max() <= _REACH_M
    anchors_needed = len(anchors_m) * (_MIN_ANCHOR_SHARE if spans_area else 1)
    outer = walls_held >= _MIN_WALL_SHARE and shapely.intersects_xy(generous, anchors_m).sum() >= anchors_needed
    return outline if outer else None


@lru_cache(256)
def _enclosed(segments: bytes) -> shapely.Geometry:
    """Return all that walls shut in. Floors are often alike, and most changes of a site leave its walls alone."""
    walls = shapely.union_all(shapely.linestrings(np.frombuffer(segments).reshape(-1, 2, 2)), grid_size=GRID_M)
    if walls.is_empty:
        return walls
    faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(with_doors_closed(walls, MAX_GATE_M))))
    return shapely.union_all(faces).simplify(3 * GRID_M)
