"""Sites with gateways, and the levels that those would report."""

import numpy as np

from crossfix.shared.reports import Reports
from crossfix.shared.site import Site

#: Nine gateways that are only an id and a position, in a hall of 18 x 18 m.
HALL = Site.model_validate(
    {
        "name": "hall",
        "area": {"min_m": [0, 0, 0], "max_m": [18, 18, 3], "tag_height_m": [0.8, 1.6]},
        "anchors": [{"id": f"g{x}{y}", "position_m": [2 + 7 * x, 2 + 7 * y, 2.5]} for x in range(3) for y in range(3)],
    }
)
#: The same, where the site file says what they are.
GATEWAY_HALL = HALL.changed(anchors=[each.model_dump() | {"measures": ["level"]} for each in HALL.anchors])


def levels(site, time_s, points_m, *, anchors=None, tag="t", power_dbm=-56, exponent=2, gains_db=0, error_db=0, seed=0):
    """Every anchor's level of each packet, with no counter."""
    anchors = np.arange(len(site.anchors)) if anchors is None else np.array(anchors)
    time_s, points_m = np.array(time_s, float), np.broadcast_to(np.array(points_m, float), (len(time_s), 3))
    distance_m2 = np.square(points_m[:, None] - site.positions_m[anchors]).sum(axis=2)
    level_dbm = power_dbm + gains_db - 5 * exponent * np.log10(distance_m2 + 1)
    level_dbm += np.random.default_rng(seed).normal(0, error_db, level_dbm.shape)
    packet = np.arange(len(time_s)).repeat(len(anchors))
    columns = {"time_s": time_s[packet], "truth_m": points_m[packet], "anchor": np.tile(anchors, len(time_s))}
    return Reports.build(site, len(packet), tag=tag, rssi_dbm=level_dbm.ravel(), **columns)
