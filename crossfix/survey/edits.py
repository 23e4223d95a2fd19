"""Changed copies of a site. Values are rounded here, so that what is scored is what the site file will say."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from crossfix.shared.geometry import yaw_pitch_roll_deg
from crossfix.shared.site import Anchor, Site
from crossfix.shared.site.calibration import AnchorCalibration


def _rounded(key: str, value: Any) -> Any:
    if isinstance(value, bool):
        return value
    if key.endswith("_scale"):
        value = np.clip(value, 0.5, 2)
    return (np.round(value, 2 if key.endswith("_deg") else 4) + 0.0).tolist()


def with_anchors(site: Site, changes: Mapping[int, Mapping[str, Any]]) -> Site:
    """Set keys of the anchors at some indices. A key may be an anchor's own or one of its calibration."""
    anchors = list(site.anchors)
    for index, keys in changes.items():
        table = anchors[index].model_dump()
        for key, value in keys.items():
            (table["calibration"] if key in AnchorCalibration.model_fields else table)[key] = _rounded(key, value)
        anchors[index] = Anchor.model_validate(table)
    return site.changed(anchors=anchors)


def pose_keys(rotation: np.ndarray, near: Anchor) -> dict[str, float]:
    """Return the yaw, pitch and roll of a rotation (3, 3), written as like an anchor's present ones as can be."""
    angles_deg = yaw_pitch_roll_deg(rotation, [near.yaw_deg, near.pitch_deg, near.roll_deg])
    return dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), angles_deg.tolist(), strict=True))
