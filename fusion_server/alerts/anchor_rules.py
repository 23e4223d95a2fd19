"""Judging the rule for anchors."""

import numpy as np
from scipy.spatial import KDTree

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.record import Condition
from crossfix.fusion_server.alerts.wording import about_anchor
from crossfix.fusion_server.anchors.health import SILENT_S, AnchorHealth
from crossfix.fusion_server.tags.records import Position
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import AlertRule

#: States that a restart or a rollout passes through. Any other is a verdict on much evidence, and is raised at once.
PASSING_STATES = ("offline", "refused", "silent")
#: A sound anchor hears a tag that is this near on its own floor, even through a wall.
EARSHOT_M = 10.0
#: A tag that was located this recently was sending while a silent anchor heard nothing.
RECENT_S = SILENT_S - 1


def judge_anchors(
    book: AlertBook,
    rule: AlertRule,
    site: Site,
    anchors: list[AnchorHealth],
    deaf: set[str],
    utc_s: float,
    *,
    on_duty: bool,
) -> None:
    """Keep one alert for each anchor that is not `up`. A change of state makes a new alert.

    An anchor in an empty corridor hears nothing all night, so silence is trouble only while a tag is located near it,
    as for those that are `deaf`.
    """
    for anchor in anchors:
        condition, state = Condition(rule.name, anchor=anchor["id"]), anchor["state"]
        excused = state == "up" or (state == "silent" and anchor["id"] not in deaf)
        if alert := book.holding.get(condition):
            waiting = alert["state"] == "waiting"
            # An anchor that was found deaf, or wrongly placed, is not mended by the tags going away.
            unproven = state == "silent" and not waiting and alert["cause"] not in ("offline", "refused")
            if (alert["cause"] != state or (excused and waiting)) and not unproven:
                book.end(condition, utc_s)
        if not excused and condition not in book.holding:
            book.begin(about_anchor(rule, site, anchor, utc_s))
            if on_duty and state not in PASSING_STATES:
                book.raise_(condition, utc_s)


def deaf_anchors(site: Site, anchors: list[AnchorHealth], latest: dict[str, Position], utc_s: float) -> set[str]:
    """Return the ids of the silent anchors that have a tag in earshot, which other anchors have just heard."""
    if not (anchor_ids := [anchor["id"] for anchor in anchors if anchor["state"] == "silent"]):
        return set()
    floors_m: dict[str, list[tuple[float, float]]] = {}
    for position in latest.values():
        if abs(utc_s - position["time_s"]) < RECENT_S and position["inside"]:
            floors_m.setdefault(position["floor"], []).append((position["x_m"], position["y_m"]))
    near: set[str] = set()
    for floor, tags_m in floors_m.items():
        own = [index for index in map(site.index_of, anchor_ids) if site.anchor_floors[index] == floor]
        distances_m, _ = KDTree(tags_m, balanced_tree=False).query(site.positions_m[own, :2])
        near.update(site.anchor_ids[own[row]] for row in np.flatnonzero(distances_m <= EARSHOT_M))
    return near
