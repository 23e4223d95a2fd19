"""Trying a rule on the tags as they are now, without raising anything."""

from collections.abc import Collection, Mapping

from typing_extensions import TypedDict

from crossfix.fusion_server.alerts.motion_rules import among, breaking, sides_of
from crossfix.fusion_server.alerts.scopes import Scopes
from crossfix.fusion_server.alerts.telemetry_rules import is_beyond
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.telemetry.records import TagTelemetry
from crossfix.shared.site import Site
from crossfix.shared.site.alerts import COUNTS, MOTION, AlertRule

MAX_LISTED = 200


class MatchedTag(TypedDict):
    """A tag that a rule is about. `now` says that it meets the rule's condition, or is counted, at this moment."""

    tag: str
    name: str | None
    now: bool


class PlaceCount(TypedDict):
    """How many tags a rule counts in one of its places, and whether that is past its limit."""

    zone: str | None
    count: int
    now: bool


class Preview(TypedDict):
    """The first of the `total` tags that a rule is about. The `now` of them that meet its condition come first."""

    tags: list[MatchedTag]
    total: int
    now: int
    #: For a rule that counts.
    counts: list[PlaceCount]
    #: Whether this moment is within the rule's hours.
    on_duty: bool


def preview(
    rule: AlertRule,
    site: Site,
    assets: Registry,
    latest: Mapping[str, Position],
    telemetry: Mapping[str, TagTelemetry],
    refused: Collection[str],
    utc_s: float,
) -> Preview:
    """Say which tags a rule is about. How long a condition has lasted is left aside."""
    scopes = Scopes(assets, site, [rule])
    known = () if rule.when == "anchor" else {*assets.by_tag, *latest, *telemetry}
    tags = {tag for tag in known if scopes.is_about(rule, tag) and scopes.pair_of(rule, tag) is not None}
    within: dict[str | None, set[str]] = {place: set() for place in rule.places}
    for position in among(latest, [*tags]):
        for place in within.keys() & {*position["zones"], *[None] * position["inside"]}:
            within[place].add(position["tag"])
    now: set[str] = set().union(*within.values())
    if rule.when in MOTION:
        own, others = (among(latest, side) for side in sides_of(scopes, rule))
        now = breaking(rule, scopes, site, own, others, (), utc_s)
    elif rule.when in ("battery_low", "temperature"):
        now = {tag for tag in (now if rule.zone else tags) if tag in telemetry and is_beyond(rule, telemetry[tag])}
    elif rule.when == "refused":
        now = (now if rule.zone else tags).intersection(refused)
    elif rule.when == "leaves":
        now = (tags & latest.keys()) - now
    elif rule.when in ("silent", "press"):
        now = tags - latest.keys() if rule.when == "silent" else set()
    sign = 1 if rule.when == "too_many" else -1
    listed = sorted(tags, key=lambda tag: (tag not in now, (assets.of(tag).name or tag).casefold(), tag))[:MAX_LISTED]
    return {
        "tags": [{"tag": tag, "name": assets.names.get(tag), "now": tag in now} for tag in listed],
        "total": len(tags),
        "now": len(now),
        "counts": [
            {"zone": place, "count": len(there), "now": sign * (len(there) - (rule.limit or 0)) > 0}
            for place, there in within.items()
            if rule.when in COUNTS
        ],
        "on_duty": scopes.is_on_duty(rule, utc_s),
    }
