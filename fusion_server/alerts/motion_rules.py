"""Judging the rules about motion: tags that are too fast, too near to others, or too far from them."""

import math
from collections.abc import Container, Iterable, Mapping
from operator import itemgetter

import numpy as np
from scipy.spatial import KDTree

from crossfix.fusion_server.alerts.book import AlertBook
from crossfix.fusion_server.alerts.record import Condition
from crossfix.fusion_server.alerts.scopes import Scopes
from crossfix.fusion_server.alerts.wording import about_tag
from crossfix.fusion_server.tags.records import Position
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import MOTION, AlertRule
from crossfix.shared.site.building import Building

#: A condition ends only when a tag is back past its limit by this much, or is slower by this share of it.
MARGIN_M, SPEED_MARGIN = 0.5, 0.1
#: Of the tags near one, this many are tried for one with no wall in between.
NEIGHBOURS = 8
#: Tags on different floors, or of different pairs, are set this far apart along a third axis.
_APART_M = 1e6
_XYZ = itemgetter("x_m", "y_m", "z_m")


class MotionRules:
    """Looks at all tags at each sweep, since a distance changes with either tag."""

    def __init__(self, book: AlertBook) -> None:
        self._book = book
        #: By rule, the ids of the assets that it is about and of those that it measures to. None is every tag.
        self._sides: list[tuple[AlertRule, list[str] | None, list[str] | None]] = []

    def reassess(self, scopes: Scopes) -> None:
        """Take changed rules or assets."""
        self._scopes = scopes
        self._sides = [(rule, *sides_of(scopes, rule)) for rule in scopes.of(*MOTION)]

    def sweep(self, site: Site, latest: Mapping[str, Position], utc_s: float, *, settled: bool) -> None:
        """Begin and end conditions. Until the server has listened long enough (`settled`), no tag is missed."""
        holding: dict[str, set[str]] = {rule.name: set() for rule, _, _ in self._sides}
        for condition in self._book.holding:
            if condition.rule in holding and condition.tag is not None:
                holding[condition.rule].add(condition.tag)
        for rule, own, others in self._sides:
            if settled or rule.when != "too_far":
                held = holding[rule.name]
                found = breaking(rule, self._scopes, site, among(latest, own), among(latest, others), held, utc_s)
                for tag in held - found:
                    if settled or (tag in latest and _is_fresh(latest[tag], site, utc_s)):
                        self._book.end(Condition(rule.name, tag), utc_s)
                for tag in sorted(found - held):
                    self._scopes.begin(self._book, about_tag(rule, latest[tag], utc_s, utc_s), utc_s)

    def __bool__(self) -> bool:
        return bool(self._sides)


def sides_of(scopes: Scopes, rule: AlertRule) -> tuple[list[str] | None, list[str] | None]:
    """Return the assets that a rule is about, and those that it measures to. None is every tag, asset or not."""
    paired = [tag for tag in scopes.assets.by_tag if scopes.pair_of(rule, tag) is not None]
    is_any = not (rule.kind or rule.labels or rule.paired_by)
    is_any_other = rule.distance_m is not None and not (rule.other_kind or rule.other_labels or rule.paired_by)
    return (
        None if is_any else [tag for tag in paired if scopes.is_about(rule, tag)],
        None if is_any_other else [tag for tag in paired if scopes.is_other(rule, tag)],
    )


def tags_in_motion_rules(scopes: Scopes) -> set[str] | None:
    """Return the tags that any rule on motion looks at. None is every tag."""
    sides = [side for rule in scopes.of(*MOTION) for side in sides_of(scopes, rule)]
    return None if None in sides else {tag for side in sides for tag in side or ()}


def breaking(
    rule: AlertRule,
    scopes: Scopes,
    site: Site,
    own: Iterable[Position],
    others: Iterable[Position],
    held: Container[str],
    utc_s: float,
) -> set[str]:
    """Return those of some tags that break a rule on motion. Those that did so before (`held`) get a margin.

    Only a fresh position says that a tag is fast or near. A partner stays where it was until it is lost.
    """
    own = [each for each in own if rule.zone is None or rule.zone in each["zones"]]
    if rule.when != "too_far":
        own, others = ([each for each in side if _is_fresh(each, site, utc_s)] for side in (own, others))
    margin = np.array([each["tag"] in held for each in own], bool)
    if rule.speed_m_s is not None:
        speed_m_s = np.array([math.hypot(each["vx_m_s"], each["vy_m_s"]) for each in own])
        broken = speed_m_s > rule.speed_m_s * (1 - SPEED_MARGIN * margin)
    elif rule.when == "too_near":
        broken = _has_company(rule, scopes, own, [*others], (rule.distance_m or 0) + MARGIN_M * margin, site.building)
    else:
        limit_m = rule.distance_m or 0
        broken = ~_has_company(rule, scopes, own, [*others], limit_m - min(MARGIN_M, limit_m / 4) * margin, None)
    return {own[row]["tag"] for row in np.flatnonzero(broken).tolist()}


def _has_company(
    rule: AlertRule,
    scopes: Scopes,
    own: list[Position],
    others: list[Position],
    within_m: np.ndarray,
    walls: Building | None,
) -> np.ndarray:
    """Mark (own,) the tags that have a partner on their floor, within a distance (own,) and behind none of `walls`."""
    company = np.zeros(len(own), bool)
    if not own or not others:
        return company
    groups: dict[tuple[str, str | None], int] = {}

    def points(side: list[Position]) -> tuple[np.ndarray, np.ndarray]:
        """Return the places (tag, xyz), and the same with a group's offset in place of the height."""
        keys = ((each["floor"], rule.paired_by and scopes.pair_of(rule, each["tag"])) for each in side)
        places_m = np.array([*map(_XYZ, side)])
        return places_m, np.column_stack(
            [places_m[:, :2], [_APART_M * groups.setdefault(k, len(groups)) for k in keys]]
        )

    (own_m, own_points), (others_m, other_points) = points(own), points(others)
    tree = KDTree(other_points, balanced_tree=False)
    distance_m, nearest = tree.query(own_points, NEIGHBOURS if walls else 2, distance_upper_bound=within_m.max() + 1e-6)
    row_of = {each["tag"]: row for row, each in enumerate(others)}
    itself = np.array([row_of.get(each["tag"], -1) for each in own])
    for rank in range(nearest.shape[1]):  # The nearest first, so that most tags have just one path tried.
        rows = np.flatnonzero(~company & (distance_m[:, rank] <= within_m) & (nearest[:, rank] != itself))
        company[rows] = True
        if walls and len(rows):
            blocked, _ = walls.crossings(own_m[rows], others_m[nearest[rows, rank]])
            company[rows[blocked]] = False
    return company


def among(latest: Mapping[str, Position], tags: list[str] | None) -> Iterable[Position]:
    """Give the positions of some tags, or with None of all."""
    return latest.values() if tags is None else filter(None, map(latest.get, tags))


def _is_fresh(position: Position, site: Site, utc_s: float) -> bool:
    is_recent = abs(utc_s - position["time_s"]) <= position.get("stale_s", site.tracking.stale_s)
    return is_recent and "settling" not in position and "restored" not in position
