"""Plain least squares on azimuths, as the multi-view paper uses it."""

from types import ModuleType
from typing import Any

#: A faint pull towards the origin, which keeps the answer finite when the bearings are parallel.
RIDGE = 1e-4
#: How unsure a position is along parallel bearings.
UNKNOWN_M = 100.0


def cross_azimuths(xp: ModuleType, anchors_m: Any, bearings: Any, used: Any, sigma_rad: Any) -> tuple[Any, Any]:
    """Return the points (fix, xy) nearest to the bearings' lines on the floor, and their covariances (fix, xy, xy).

    `xp` is numpy or torch. `anchors_m` (anchor, xy) is relative to the middle of the area, `bearings`
    (fix, anchor, xyz) are in the world and `used` (fix, anchor) is 1 or 0. All lines weigh the same. In the
    covariance, each is off by `sigma_rad` at the tag's distance, and also by as much as it misses the point.
    """
    normals = xp.stack([bearings[..., 1], -bearings[..., 0]], -1)
    normals = normals * (used / ((normals * normals).sum(-1) + 1e-12) ** 0.5)[..., None]
    gram = normals.swapaxes(1, 2) @ normals
    xx, xy, yy = gram[:, 0, 0] + RIDGE, gram[:, 0, 1], gram[:, 1, 1] + RIDGE
    inverse = xp.stack([yy, -xy, -xy, xx], -1).reshape(-1, 2, 2) / (xx * yy - xy * xy)[:, None, None]
    gain = normals @ inverse
    position_m = (gain * (normals * anchors_m).sum(-1)[..., None]).sum(1)
    offset_m = position_m[:, None] - anchors_m
    variance_m2 = sigma_rad**2 * (offset_m * offset_m).sum(-1) + (normals * offset_m).sum(-1) ** 2
    covariance_m2 = gain.swapaxes(1, 2) @ (gain * variance_m2[..., None])
    return position_m, covariance_m2 + (RIDGE * UNKNOWN_M) ** 2 * (inverse @ inverse)
