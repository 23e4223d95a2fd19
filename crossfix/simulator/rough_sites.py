"""Site files as an installer leaves them before a walk: a few anchors measured, and the rest clicked on a plan."""

import numpy as np

from crossfix.shared.site import Site

SURVEYED_PER_FLOOR = 3
#: A click misses by up to this much along each axis, and so by up to 2 m in all.
CLICK_M = 1.4


def roughly_placed(site: Site, rng: np.random.Generator) -> Site:
    """Keep the poses of three anchors on each floor that stand far apart. The others move, and lose their yaws."""
    floors, anchors = np.array(site.anchor_floors), list(site.anchors)
    for floor in dict.fromkeys(site.anchor_floors):
        rough, surveyed = np.flatnonzero(floors == floor).tolist(), list[int]()
        while len(rough) > 1 and len(surveyed) < SURVEYED_PER_FLOOR:
            others_m = site.positions_m[surveyed or rough[:1]]
            apart_m = np.linalg.norm(site.positions_m[rough, None] - others_m, axis=-1).min(axis=1)
            surveyed.append(rough.pop(int(apart_m.argmax())))
        for index in rough:
            position_m = site.positions_m[index] + [*rng.uniform(-CLICK_M, CLICK_M, 2), 0]
            keys = {"position_m": tuple(position_m.round(3).tolist()), "yaw_deg": 0.0, "surveyed": False}
            anchors[index] = anchors[index].model_copy(update=keys)
    return site.changed(anchors=anchors)
