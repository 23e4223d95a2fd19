"""Changed copies of a site. Values are rounded here, so that what is scored is what the site file will say."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crossfix.shared.geometry import yaw_pitch_roll_deg
from crossfix.shared.reports import Reports
from crossfix.shared.site import Anchor, Site
from crossfix.shared.site.calibration import AnchorCalibration
from crossfix.shared.site.profiles import PROFILE_KEYS

#: A per-axis angle is at most 90 degrees, and the azimuth made from one is at most this.
MAX_PER_AXIS_DEG = 91


def _rounded(key: str, value: Any) -> Any:
    if isinstance(value, bool | str):
        return value
    if key.endswith("_scale"):
        value = np.clip(value, 0.5, 2)
    return (np.round(value, 2 if key.endswith("_deg") else 4) + 0.0).tolist()


def with_anchors(site: Site, changes: Mapping[int, Mapping[str, Any]]) -> Site:
    """Set keys of the anchors at some indices. A key may be an anchor's own or one of its calibration.

    An anchor with phases, coupling or a scale of its own takes no profile, so setting one copies the others in.
    """
    anchors = list(site.anchors)
    for index, keys in changes.items():
        table = anchors[index].model_dump()
        if not keys.keys().isdisjoint(PROFILE_KEYS):
            table["calibration"] = site.calibrations[index].model_dump()
        for key, value in keys.items():
            (table["calibration"] if key in AnchorCalibration.model_fields else table)[key] = _rounded(key, value)
        anchors[index] = Anchor.model_validate(table)
    return site.changed(anchors=anchors)


def other_angle_reading(site: Site, reports: Reports) -> dict[int, dict[str, str]]:
    """Return, by anchor index, the key that reads its two angles the other way: as per-axis, or as spherical.

    The reports are uncalibrated. Only a flat board can mean either, so an anchor that looks behind itself is left out.
    """
    changes, paired = {}, np.isfinite(reports.azimuth_deg) & np.isfinite(reports.elevation_deg)
    for anchor in np.unique(reports.anchor[paired]).tolist():
        rows = paired & (reports.anchor == anchor)
        if np.abs(reports.azimuth_deg[rows]).max() <= MAX_PER_AXIS_DEG:
            reading = site.anchors[anchor].calibration.angles
            per_axis = reports.from_per_axis[rows].any() if reading is None else reading == "per_axis"
            changes[anchor] = {"angles": "spherical" if per_axis else "per_axis"}
    return changes


def pose_keys(rotation: np.ndarray, near: Anchor) -> dict[str, float]:
    """Return the yaw, pitch and roll of a rotation (3, 3), written as like an anchor's present ones as can be."""
    angles_deg = yaw_pitch_roll_deg(rotation, [near.yaw_deg, near.pitch_deg, near.roll_deg])
    return dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), angles_deg.tolist(), strict=True))
