"""The use of assets and rooms by day, and the distance travelled."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import KindAndLabels, Text, View, json, problems
from crossfix.fusion_server.api.download import DOWNLOAD, Format, download, file_name
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.history import history_of
from crossfix.fusion_server.api.paging import Limit
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.reports.days import date_of, day_at, midnight_s, number_of
from crossfix.fusion_server.reports.utilisation import Columns, Question, Usage, usage
from crossfix.fusion_server.view import ServerView
from crossfix.shared.errors import suggest

router = APIRouter(
    prefix="/reports", tags=["reports"], dependencies=needs("viewer", "history"), responses=problems(404, 503)
)

USUAL_DAYS, MAX_DAYS = 30, 3660
_FIGURES = ("heard_s", "used_s", "moving_s", "outside_s", "distance_m")
_TIME: TypeAdapter[datetime] = TypeAdapter(AwareDatetime)
Day = Annotated[str | None, Query(max_length=40, description="A date of the site, such as 2027-03-01, or a time.")]


class Use(TypedDict):
    """What assets did. They are in use while they are heard and in no `idle` zone."""

    heard_s: float
    used_s: float
    moving_s: float
    outside_s: float
    distance_m: float


class RoomUse(TypedDict):
    """Visits that began, the sum of all tags' time, and the time for which any was there.

    The last is null if the report is narrowed by labels or to several kinds.
    """

    visits: int
    duration_s: float
    occupied_s: float | None


class DayUse(Use, RoomUse):
    """One day's sums over the assets that were heard, and over the rooms or the one `zone`."""

    day: date
    assets: int


class AssetUse(Use):
    """One asset's sums, or those of a tag while it had none. `tag` is the one that it bears now."""

    asset: str | None
    tag: str | None
    name: str | None
    kind: str | None
    #: On how many it was heard.
    days: int


class ZoneUse(RoomUse):
    """One room's sums."""

    zone: str


class Utilisation(TypedDict):
    """Each day in order; the first `limit` of `total` assets, the most used first; and the rooms, likewise."""

    time_zone: str
    start_s: float
    #: The figures reach up to this time.
    until_s: float
    days: list[DayUse]
    assets: list[AssetUse]
    total: int
    rooms: list[ZoneUse]


def _question(
    server: View,
    assets: KindAndLabels,
    tag: Text = None,
    start: Day = None,
    end: Day = None,
    idle: Annotated[list[str], Query(max_length=1000, description="A zone in which assets are not in use.")] = [],  # noqa: B006
) -> Question:
    zones, today = [zone.name for zone in server.site.zones], day_at(server.utc_s(), server.site.local_time)
    for name in set(idle) - set(zones):
        raise HTTPException(400, f"idle is {name[:100]!r}, which is no zone of the site; {suggest(name, zones)}")
    end_day = today + 1 if end is None else _day(server, "end", end)
    days = range(max(end_day - USUAL_DAYS, 0) if start is None else _day(server, "start", start), end_day)
    if not 0 < len(days) <= MAX_DAYS:
        raise HTTPException(400, f"a report covers 1 to {MAX_DAYS:,} days; `start` is included and `end` is not")
    return Question(days, assets, tag, set(idle))


Asked = Annotated[Question, Depends(_question)]


@router.get("/utilisation", response_model=Utilisation)
def get_utilisation(server: View, question: Asked, zone: Text = None, limit: Limit = 5000) -> Response:
    """Give the use of assets and rooms on whole days of the site, by default the last 30. `zone` narrows the rooms."""
    found, days = _usage(server, question, zone), question.days
    by_day, by_asset = _totals(found, "day", len(days)), _totals(found, "owner", len(found.owners))
    by_day["assets"], by_asset["days"] = by_day.pop("rows"), by_asset.pop("rows")
    by_day |= {name: cells.sum(axis=0) for name, cells in found.by_zone.items()}
    by_room = {name: cells.sum(axis=1) for name, cells in found.by_zone.items()}
    assets: list[Any] = [
        owner | sums for owner, sums in zip(found.owners, _rows(by_asset), strict=True) if sums["days"]
    ]
    rooms: list[Any] = [
        {"zone": name, "occupied_s": None} | sums for name, sums in zip(found.zones, _rows(by_room), strict=True)
    ]
    return json(
        {
            "time_zone": str(server.site.local_time),
            "start_s": midnight_s(days.start, server.site.local_time),
            "until_s": found.until_s,
            "days": [
                {"day": date_of(day), "occupied_s": None} | sums for day, sums in zip(days, _rows(by_day), strict=True)
            ],
            "assets": sorted(assets, key=lambda each: -each["used_s"])[:limit],
            "total": len(assets),
            "rooms": sorted(rooms, key=lambda each: -(each["occupied_s"] or each["duration_s"])),
        }
    )


@router.get("/utilisation/export", response_class=StreamingResponse, responses=DOWNLOAD)
def export_utilisation(
    server: View, question: Asked, zone: Text = None, by: Literal["asset", "room"] = "asset", format: Format = "excel"
) -> Response:
    """Download a row for each day of each asset, or of each room. For people, times are in hours."""
    import pyarrow as pa  # It is large, and most servers never export.

    found, days = _usage(server, question, zone), question.days
    if by == "asset":
        figures = dict(found.by_owner)
        day, which = figures.pop("day"), figures.pop("owner")
        names = pa.Table.from_pylist(
            found.owners, pa.schema(dict.fromkeys(("name", "kind", "tag", "asset"), pa.string()))
        )
    else:
        which, day = np.indices((len(found.zones), len(days))).reshape(2, -1)
        figures = {name: cells.ravel() for name, cells in found.by_zone.items()}
        names = pa.table({"zone": pa.array(found.zones, pa.string())})
    if format == "excel":
        figures = dict(
            (name[:-1] + "h", cells / 3600) if name[-2:] == "_s" else (name, cells) for name, cells in figures.items()
        )
    table = names.take(which).add_column(0, "day", pa.array((day + days.start).astype("datetime64[D]")))
    for name, cells in figures.items():
        table = table.append_column(name, pa.array(_rounded(name, cells)))
    start_s, end_s = (midnight_s(each, server.site.local_time) for each in (days.start, days.stop))
    name = file_name(server, f"use-by-{by}", Filter(question.tag, zone, start_s, end_s, assets=question.assets))
    return download(name, format, [table.sort_by("day")])


def _day(server: ServerView, parameter: str, text: str) -> int:
    """Return the day that a `start` lies in, or the first that begins at or after an `end`."""
    try:
        if len(text) == len("2027-03-01") and text[4] == "-":
            return number_of(date.fromisoformat(text))
        time_s = _TIME.validate_python(text).timestamp()
    except (ValueError, ValidationError) as error:
        raise HTTPException(
            400, f"{parameter} is {text!r}, but must be a date such as 2027-03-01, or a time"
        ) from error
    day = day_at(time_s, server.site.local_time)
    return day + (parameter == "end" and time_s > midnight_s(day, server.site.local_time))


def _usage(server: ServerView, question: Question, zone: str | None) -> Usage:
    """Answer a question, with a row for each room of the site and for each former one that was used."""
    with history_of(server).store.database.reading() as connection:
        found = usage(connection, server.site, server.assets.ledger, question, server.utc_s())
    index = {name: row for row, name in enumerate(found.zones)}
    used = [name for name, cells in zip(found.zones, found.by_zone["duration_s"], strict=True) if cells.any()]
    zones = [zone] if zone else sorted({each.name for each in server.site.zones}.union(used))
    rows = np.array([index.get(name, -1) for name in zones], int)  # The last row is one of zeros.
    return found._replace(
        zones=zones, by_zone={name: np.pad(cells, ((0, 1), (0, 0)))[rows] for name, cells in found.by_zone.items()}
    )


def _totals(found: Usage, key: str, count: int) -> Columns:
    """Add up the assets' figures by day or by owner, and count the `rows`."""
    sums = {name: np.bincount(found.by_owner[key], found.by_owner[name], count) for name in _FIGURES}
    return {"rows": np.bincount(found.by_owner[key], minlength=count)} | sums


def _rows(columns: Columns) -> list[dict[str, Any]]:
    cells = (_rounded(name, column).tolist() for name, column in columns.items())
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _rounded(name: str, column: np.ndarray) -> np.ndarray:
    return column.astype(int) if name == "visits" else column.round(3 if name.endswith("_h") else 1)
