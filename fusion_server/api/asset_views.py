"""Assets as the routes give them."""

import math
from typing import Any, Literal

from typing_extensions import TypedDict

from crossfix.fusion_server.api.tags import as_tag
from crossfix.fusion_server.assets.ledger import UNKNOWN, Period
from crossfix.fusion_server.assets.similar import similar_ids
from crossfix.fusion_server.tags.records import Sample, add_degrees
from crossfix.fusion_server.telemetry.records import TagTelemetry
from crossfix.fusion_server.view import ServerView
from crossfix.shared.site.world import DEGREE_KEYS

_SAMPLE_KEYS = [key for key in Sample.__annotations__ if key not in DEGREE_KEYS]


class PeriodView(TypedDict):
    """When an asset bore a tag. A null start is "always", and a null end "still"."""

    tag: str
    start_s: float | None
    end_s: float | None


class AssetView(TypedDict):
    """An asset, or a tag that has none, and its last position: null if it is `unseen`."""

    #: Null for a tag that has no asset.
    id: str | None
    #: Null for an asset that bears none now.
    tag: str | None
    name: str | None
    kind: str | None
    labels: dict[str, str]
    state: Literal["fresh", "stale", "gone", "unseen"]
    last_seen: Sample | None
    telemetry: TagTelemetry | None
    periods: list[PeriodView]
    #: The known tags whose ids differ from `tag` only in letter case or colons.
    similar: list[str]


def similar_tags(server: ServerView, tags: list[str]) -> dict[str, list[str]]:
    """Hold some ids against those that are described or being heard: see `similar_ids`."""
    return similar_ids(tags, [*server.assets.by_tag, *server.team.latest(), *list(server.heard)])


def asset_views(server: ServerView, keys: list[str]) -> list[dict[str, Any]]:
    """Describe assets, each given by its own id or by its tag's."""
    ledger, utc_s = server.assets.ledger, server.utc_s()
    ids = [key if ledger.has(key) else ledger.period(key).asset for key in keys]
    tags = [ledger.tag_of(key) if key == id else key for key, id in zip(keys, ids, strict=True)]
    periods = [ledger.by_asset.get(id, []) if id else [ledger.period(key)] for key, id in zip(keys, ids, strict=True)]
    borne = list(filter(None, tags))
    latest = server.team.latest({period.tag for own in periods for period in own})
    live = {tag: as_tag(server, position, utc_s) for tag, position in latest.items()}
    seen, similar = _last_seen(server, live, periods), similar_tags(server, borne)
    views = []
    for id, tag, own, last in zip(ids, tags, periods, seen, strict=True):
        name, kind, labels = ledger.assets.get(id or "", UNKNOWN)
        views.append(
            {
                "id": id,
                "tag": tag,
                "name": name,
                "kind": kind,
                "labels": dict(labels),
                "state": "unseen" if not last else last.get("state", "gone") if last["tag"] == tag else "gone",
                "last_seen": last and {key: last.get(key) for key in _SAMPLE_KEYS} | {"name": name},
                "telemetry": server.telemetry.latest.get(tag or ""),
                "periods": [_period_view(period) for period in own if id],
                "similar": similar.get(tag or "", []),
            }
        )
    add_degrees(server.site.world, [view["last_seen"] for view in views if view["last_seen"]])
    return views


def _last_seen(server: ServerView, live: dict[str, Any], periods: list[list[Period]]) -> list[Any]:
    """For each list of periods, return the last position in any of them, or None."""
    ledger, every = server.assets.ledger, [period for own in periods for period in own]
    silent = [period.tag for period in every if period.end_s == math.inf and period.tag not in live]
    ended = [period for period in every if period.end_s < math.inf]
    found = [*(server.last_seen.before_ends(ended) if ended else ()), *live.values()]
    found += server.last_seen.of(silent).values() if silent else ()
    by_period = {ledger.period(each["tag"], each["time_s"]): each for each in found}
    return [next(filter(None, map(by_period.get, reversed(own))), None) for own in periods]


def _period_view(period: Period) -> PeriodView:
    start_s, end_s = (time_s if math.isfinite(time_s) else None for time_s in (period.start_s, period.end_s))
    return {"tag": period.tag, "start_s": start_s, "end_s": end_s}
