"""What tags say of themselves: their latest telemetry, its history, and their presses."""

from operator import itemgetter
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import Chosen, KindAndLabels, TagId, Text, Time, View, json, problems
from crossfix.fusion_server.api.guard import Asker, needs
from crossfix.fusion_server.api.history import history_of
from crossfix.fusion_server.api.paging import Cursor, Limit, key_of_cursor, next_cursor
from crossfix.fusion_server.api.tags import PAGE_TAGS, TagLimit, page_of_tags
from crossfix.fusion_server.history.schema import presses, telemetry
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.history.telemetry import newest_rows
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry
from crossfix.fusion_server.view import ServerView
from crossfix.shared.site.schema import Name

router = APIRouter(tags=["telemetry"], responses=problems(503))

_KEY = TypeAdapter(tuple[float, Name])


class TelemetryPage(TypedDict):
    """Records of telemetry. `next` leads to the next page, or is null on the last."""

    telemetry: list[TagTelemetry]
    next: str | None


class PressPage(TypedDict):
    """Presses, newest first. `next` is the `cursor` of the next page, or null on the last."""

    presses: list[Press]
    next: str | None


@router.get("/telemetry", dependencies=needs("viewer", "live"), response_model=TelemetryPage)
def list_telemetry(
    server: View, asker: Asker, described: KindAndLabels, after: Text = None, limit: TagLimit = PAGE_TAGS
) -> Response:
    """List the latest telemetry of every tag that has sent any, by id. `next` is the `after` of the next page."""
    latest = dict(server.telemetry.latest)
    ids = [tag for tag in latest if (described is None or tag in described) and asker.sees(server.assets.of(tag).kind)]
    page, _, following = page_of_tags(server, ids, None, after, limit)
    return json({"telemetry": [latest[tag] for tag in page], "next": following})


@router.get(
    "/tags/{id}/telemetry", dependencies=needs("viewer", "live"), response_model=TagTelemetry, responses=problems(404)
)
def get_telemetry(server: View, asker: Asker, id: TagId) -> Response:
    """Give one tag's latest telemetry. It needs no position."""
    if (record := server.telemetry.latest.get(id)) is None or not asker.sees(server.assets.of(id).kind):
        raise HTTPException(404, "this tag has sent no telemetry")
    return json(record)


@router.get(
    "/tags/{id}/telemetry/history",
    dependencies=needs("viewer", "history"),
    response_model=TelemetryPage,
    responses=problems(404),
)
def get_telemetry_history(
    server: View,
    assets: KindAndLabels,
    id: TagId,
    start: Time = None,
    end: Time = None,
    cursor: Cursor = None,
    limit: Limit = 5000,
) -> Response:
    """Page through one tag's stored telemetry, newest first. `next` is the `cursor` of the next page."""
    wanted = Filter(id, None, start.timestamp() if start else None, end.timestamp() if end else None, assets=assets)
    with history_of(server).store.database.reading() as connection:
        conditions = wanted.conditions(connection, telemetry)
        rows = newest_rows(connection, telemetry, conditions, key_of_cursor(cursor, _KEY), limit + 1)
    return json({"telemetry": rows[:limit], "next": next_cursor(rows, limit, itemgetter("time_s", "tag"))})


@router.get("/presses", dependencies=needs("viewer", "history"), response_model=PressPage)
def list_presses(
    server: View,
    where: Chosen,
    tag: Text = None,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> Response:
    """List the presses of tags' buttons."""
    found = _presses(server, where._replace(tag=tag), key_of_cursor(cursor, _KEY), limit + 1)
    named = [{**press, "name": server.assets.at(press["tag"], press["time_s"]).name} for press in found[:limit]]
    return json({"presses": named, "next": next_cursor(found, limit, itemgetter("time_s", "id"))})


def _presses(server: ServerView, wanted: Filter, before: tuple[float, str] | None, limit: int) -> list[Any]:
    """Return the newest presses. Memory has those that wait to be written, and with no history it serves alone."""
    start_s, end_s = wanted.period_s
    recent: list[Any] = server.telemetry.presses.after(0)[0]
    found = {
        press["id"]: press
        for press in recent
        if wanted.admits_position(press)
        and start_s <= press["time_s"] < end_s
        and (before is None or (press["time_s"], press["id"]) < before)
    }
    if server.history and not server.team.leads:  # The stored times are by the clock of the server that leads.
        found = {}
    if server.history and (server.history.healthy or not server.team.leads):
        with server.history.store.database.reading() as connection:
            stored = newest_rows(connection, presses, wanted.conditions(connection, presses), before, limit)
        found |= {press["id"]: press for press in stored}
    return sorted(found.values(), key=lambda press: (press["time_s"], press["id"]), reverse=True)[:limit]
