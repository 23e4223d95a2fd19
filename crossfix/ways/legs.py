"""Which straight legs across a floor can be walked."""

import numpy as np
import shapely

from crossfix.shared.site import Site

#: A walker keeps this far from walls, so a door must be at least twice as wide...
WALL_CLEARANCE_M = 0.2
#: ...and this far from furniture.
FURNITURE_CLEARANCE_M = 0.25
#: A leg that starts off its slab, as at the head of a stairwell, may go this far beyond the slab's edge.
_LANDING_M = 1.0


def is_clear(
    site: Site, start_m: np.ndarray, end_m: np.ndarray, *, outdoors: bool = False, reaching: bool = False
) -> np.ndarray:
    """Mark (leg,) the level legs, between points (leg, xyz) on a floor's surface, that nothing is in the way of.

    A leg stays on its floor's slab, except on the ground floor with `outdoors`. One that is `reaching` for a tag keeps
    no distance from walls, and passes the furniture on which it ends.
    """
    building, span_m = site.building, (end_m - start_m)[:, :2] + 1e-9
    floor, clear = building.floor_of(start_m[:, 2]), np.ones(len(span_m), bool)
    if site.walls and len(span_m):
        # Three lines stand for the walker's width. They run just above the floor, where the walls are.
        sideways_m = WALL_CLEARANCE_M * span_m[:, ::-1] * [-1, 1] / np.linalg.norm(span_m, axis=1, keepdims=True)
        for side in (0,) if reaching else (0, -1, 1):
            legs = np.flatnonzero(clear)
            shift_m = np.column_stack([side * sideways_m[legs], np.full(len(legs), 1e-3)])
            clear[legs[building.crossings(start_m[legs] + shift_m, end_m[legs] + shift_m)[0]]] = False
    if site.furniture and len(span_m):
        clear &= _misses_furniture(site, start_m[:, :2], span_m, floor, reaching)
    for number in () if building.is_box else set(floor.tolist()) - ({building.ground_floor} if outdoors else set()):
        legs, outline = np.flatnonzero(clear & (floor == number)), building.outlines[number]
        lines = shapely.linestrings(np.stack([start_m[legs, :2], start_m[legs, :2] + span_m[legs]], axis=1))
        clear[legs] = shapely.covers(outline.shape, lines)
        if (landing := ~(outline.holds(start_m[legs]) & outline.holds(end_m[legs]))).any():
            clear[legs[landing]] = shapely.covers(outline.shape.buffer(_LANDING_M), lines[landing])
    return clear


def _misses_furniture(
    site: Site, start_m: np.ndarray, span_m: np.ndarray, floor: np.ndarray, reaching: bool
) -> np.ndarray:
    boxes_m = np.array([(box.min_m, box.max_m) for box in site.furniture])
    box_floor = site.building.floor_of(boxes_m[:, 0, 2])
    boxes_m = boxes_m[..., :2] + [[-FURNITURE_CLEARANCE_M], [FURNITURE_CLEARANCE_M]]
    ends_m, clear = np.concatenate([start_m, start_m + span_m]), np.ones(len(span_m), bool)
    among = ((boxes_m[:, 1] >= ends_m.min(axis=0)) & (boxes_m[:, 0] <= ends_m.max(axis=0))).all(axis=1)
    for box in np.flatnonzero(among & np.isin(box_floor, floor)):
        legs = np.flatnonzero(floor == box_floor[box])
        # The slab method: a leg meets a box if the stretches of it that are level with the box on each axis overlap.
        shares = (boxes_m[box, :, None] - start_m[legs]) / span_m[legs]
        enters, leaves = shares.min(axis=0).max(axis=1), shares.max(axis=0).min(axis=1)
        meets = (enters <= leaves) & ((enters > 0) & (leaves < 1) if reaching else (enters <= 1) & (leaves >= 0))
        clear[legs[meets]] = False
    return clear
