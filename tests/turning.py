"""The same building, drawn at an angle to the axes."""

import numpy as np

from crossfix.shared.geometry import world_from_anchor
from crossfix.shared.site import Site


def turned_m(points_m, angle_deg):
    """Turn points (..., xy or xyz), such as a recording's truth, anticlockwise about the origin."""
    points_m = np.asarray(points_m, float)
    axes = points_m.shape[-1]
    return points_m @ world_from_anchor(angle_deg, 0, 0)[:axes, :axes].T


def turned_site(site: Site, angle_deg: float) -> Site:
    """Turn a site likewise. Each floor keeps its shape as an outline. Furniture cannot turn, and is left out."""
    values = site.model_dump(exclude_defaults=True, exclude={"furniture"})
    area = values["area"]
    area.pop("outline_m", None)
    for table, outline in zip(values.get("floors", [area]), site.building.outlines, strict=True):
        table["outline_m"] = [turned_m(ring_m, angle_deg).tolist() for ring_m in outline.rings_m]
    (left_m, bottom_m, floor_m), (right_m, top_m, roof_m) = area["min_m"], area["max_m"]
    corners_m = turned_m([[x_m, y_m] for x_m in (left_m, right_m) for y_m in (bottom_m, top_m)], angle_deg)
    area.update(min_m=[*corners_m.min(axis=0), floor_m], max_m=[*corners_m.max(axis=0), roof_m])
    for kind, key in {"anchors": "position_m", "walls": "line_m", "stairs": "line_m", "zones": "polygon_m"}.items():
        for table in values.get(kind, ()):
            table[key] = turned_m(table[key], angle_deg).tolist()
    for anchor in values["anchors"]:
        anchor["yaw_deg"] = anchor.get("yaw_deg", 0) + angle_deg
    return Site.model_validate(values)
