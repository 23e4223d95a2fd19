"""Who was in which zone and for how long, and where time is spent."""

import math
from collections import Counter
from operator import itemgetter
from typing import Annotated, Any, Literal, get_type_hints

import numpy as np
from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import Chosen, KindAndLabels, Text, Time, View, json, problems
from crossfix.fusion_server.api.download import DOWNLOAD, Format, download_records, file_name
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.history import history_of
from crossfix.fusion_server.api.paging import Cursor, Limit, key_of_cursor, next_cursor
from crossfix.fusion_server.assets.ledger import UNKNOWN, Period
from crossfix.fusion_server.history.heat import sample_moments
from crossfix.fusion_server.history.last_seen import stored_tags
from crossfix.fusion_server.history.visits import OPEN, VisitFilter, VisitKey, read_visits, visit_totals
from crossfix.fusion_server.view import ServerView
from crossfix.shared.site.schema import Name

router = APIRouter(tags=["visits"], responses=problems(404, 503), dependencies=needs("viewer", "history"))

_KEY = TypeAdapter(tuple[float, Name, Name | Literal[""], float])


class Visit(TypedDict):
    """A tag's stay in a zone, clipped to the period. `end_s` is null while it goes on; `floor` is where it began."""

    tag: str
    name: str | None
    #: Null for the outside.
    zone: str | None
    floor: str
    start_s: float
    end_s: float | None
    duration_s: float
    #: The id of the tag's bearer.
    asset: str | None


class TagTotal(TypedDict):
    """All of one tag's visits with one bearer. Time in zones that overlap counts for each."""

    tag: str
    asset: str | None
    name: str | None
    visits: int
    duration_s: float


class ZoneTotal(TypedDict):
    """All visits to one zone."""

    zone: str | None
    visits: int
    duration_s: float


class Totals(TypedDict):
    """Sums over all pages, the longest time first."""

    by_tag: list[TagTotal]
    by_zone: list[ZoneTotal]


class VisitPage(TypedDict):
    """Visits in order of start. `next` is the `cursor` of the next page. Only the first page has `totals`."""

    visits: list[Visit]
    totals: Totals | None
    next: str | None


class HeatCell(TypedDict):
    """The time that tags spent in the square around a point."""

    floor: str
    x_m: float
    y_m: float
    duration_s: float


class HeatMap(TypedDict):
    """The cells in which any time was spent. Times are estimated, in multiples of `step_s`."""

    cells: list[HeatCell]
    cell_m: float
    step_s: float


def _wanted(
    server: View,
    place: Chosen,
    tag: Text = None,
    is_open: Annotated[bool | None, Query(alias="open", description="True keeps the visits that go on.")] = None,
    outside: Annotated[bool, Query(description="True adds the stays outside, with a null zone.")] = False,
) -> VisitFilter:
    return VisitFilter(*place.period_s, server.utc_s(), tag, place.assets, place.zone, place.floor, is_open, outside)


Wanted = Annotated[VisitFilter, Depends(_wanted)]


@router.get("/visits", response_model=VisitPage)
def get_visits(server: View, wanted: Wanted, cursor: Cursor = None, limit: Limit = 5000) -> Response:
    """Page through the visits that overlap a period, and give their totals by tag and by zone."""
    rows = _read(server, wanted, key_of_cursor(cursor, _KEY), limit + 1)
    following = next_cursor(rows, limit, itemgetter("key"))
    for row in rows:
        del row["key"]
    return json({"visits": rows[:limit], "totals": None if cursor else _totals(server, wanted), "next": following})


@router.get("/visits/export", response_class=StreamingResponse, responses=DOWNLOAD)
def export_visits(server: View, wanted: Wanted, place: Chosen, format: Format = "csv") -> Response:
    """Download all matching visits as one file."""
    return download_records(
        file_name(server, "visits", place._replace(tag=wanted.tag)),
        format,
        {key: kind for key, kind in get_type_hints(Visit).items() if key != "asset"},
        lambda last, rows: _read(server, wanted, last and last["key"], rows),
        server.site.local_time,
    )


@router.get("/heatmap", response_model=HeatMap)
def get_heat_map(
    server: View,
    assets: KindAndLabels,
    tag: Text = None,
    floor: Text = None,
    start: Time = None,
    end: Time = None,
    cell_m: Annotated[float, Query(ge=0.1, le=1000, description="The side of a cell.")] = 1.0,
) -> Response:
    """Estimate how much time tags spent in each cell of a grid on each floor."""
    max_gap_s = server.site.tracking.gone_s + server.site.history.sample_s
    period_s = start.timestamp() if start else -math.inf, end.timestamp() if end else math.inf
    with history_of(server).store.database.reading() as connection:
        if assets:
            periods = assets.periods(tag, *period_s)
        else:
            periods = [Period(each, *period_s) for each in ([tag] if tag else stored_tags(connection))]
        moments = sample_moments(connection, periods, max_gap_s)
    centres_m = ((np.floor(moments.xy_m / cell_m) + 0.5) * cell_m).round(4)
    counts = Counter(zip(moments.floor.tolist(), *centres_m.T.tolist(), strict=True))
    cells = [
        {"floor": name, "x_m": x_m, "y_m": y_m, "duration_s": round(count * moments.step_s, 6)}
        for (name, x_m, y_m), count in sorted(counts.items())
        if floor in (None, name)
    ]
    return json({"cells": cells, "cell_m": cell_m, "step_s": moments.step_s})


def _read(server: ServerView, wanted: VisitFilter, after: VisitKey | None, limit: int) -> list[dict[str, Any]]:
    """Return visits clipped to the period, each with the `key` that the next would follow."""
    with history_of(server).store.database.reading() as connection:
        rows = read_visits(connection, wanted, after, limit)
    return [
        {
            "tag": row["tag"],
            "name": server.assets.at(row["tag"], row["start_s"]).name,
            "zone": row["zone"] or None,
            "floor": row["floor"],
            "start_s": max(row["start_s"], wanted.start_s),
            "end_s": None if row["end_s"] == OPEN and wanted.end_s > wanted.now_s else min(row["end_s"], wanted.end_s),
            "duration_s": round(row["duration_s"], 3),
            "asset": server.assets.ledger.period(row["tag"], row["start_s"]).asset,
            "key": (row["began_s"], row["tag"], row["zone"], row["start_s"]),
        }
        for row in rows
    ]


def _totals(server: ServerView, wanted: VisitFilter) -> dict[str, list[dict[str, Any]]]:
    with history_of(server).store.database.reading() as connection:
        parts = visit_totals(connection, wanted)
    ledger = server.assets.ledger
    by_tag = _summed([((tag, ledger.period(tag, since_s).asset or ""), *sums) for tag, since_s, _, *sums in parts])
    return {
        "by_tag": [
            {"tag": tag, "asset": id or None, "name": ledger.assets.get(id, UNKNOWN).name, **sums}
            for (tag, id), sums in by_tag
        ],
        "by_zone": [{"zone": zone or None, **sums} for zone, sums in _summed([part[2:] for part in parts])],
    }


def _summed(parts: list[tuple[Any, ...]]) -> list[tuple[Any, dict[str, float]]]:
    """Add up the (key, visits, seconds) of each key, and put the longest time first."""
    sums: dict[Any, tuple[int, float]] = {}
    for key, visits, duration_s in parts:
        visits_before, before_s = sums.get(key, (0, 0.0))
        sums[key] = visits_before + visits, before_s + duration_s
    ordered = sorted(sums.items(), key=lambda item: (-item[1][1], item[0]))
    return [(key, {"visits": visits, "duration_s": round(sum_s, 3)}) for key, (visits, sum_s) in ordered]
