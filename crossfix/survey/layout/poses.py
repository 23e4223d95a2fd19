"""The part of an anchor's pose that a walk finds: its x and y in metres, and its yaw in radians."""

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.shared.geometry import wrap_deg
from crossfix.shared.site import Site
from crossfix.survey.edits import with_anchors

#: The last column of poses (..., x y yaw).
YAW = 2
#: The standard error, along each axis, of a position that is "good to about 2 m".
CLICK_ERROR_M = 1.2


def poses_of(site: Site) -> np.ndarray:
    """Return the poses (anchor, x y yaw) that the site file gives."""
    return np.column_stack([site.positions_m[:, :2], np.radians([anchor.yaw_deg for anchor in site.anchors])])


def turns(yaw_rad: np.ndarray) -> np.ndarray:
    """Return rotations (turn, 3, 3) about the vertical, by angles (turn,)."""
    return Rotation.from_rotvec(yaw_rad[:, None] * [0, 0, 1]).as_matrix()


def origins_m(site: Site, poses: np.ndarray) -> np.ndarray:
    """Return (anchor, xyz) what `Site.path_origins_m` would be with these poses."""
    return with_poses(site, poses, ~site.surveyed).path_origins_m


def with_poses(site: Site, poses: np.ndarray, anchors: np.ndarray) -> Site:
    """Give the anchors of a mask (anchor,) their poses (anchor, x y yaw), and mark them as surveyed."""
    changes = {
        anchor: {
            "position_m": [*poses[anchor, :YAW].round(3), site.positions_m[anchor, 2]],
            "yaw_deg": wrap_deg(np.degrees(poses[anchor, YAW])),
            "surveyed": True,
        }
        for anchor in np.flatnonzero(anchors).tolist()
    }
    return with_anchors(site, changes)
