"""Where the tags have been, and what happened."""

from typing import Annotated, Any, Literal, get_type_hints

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import MAX_ID, Chosen, TagId, Text, View, json, problems
from crossfix.fusion_server.api.download import DOWNLOAD, Format, PageAfter, download_records, file_name
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.paging import Cursor, Limit, key_of_cursor, next_cursor
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.tags.records import Event, Sample, add_degrees
from crossfix.fusion_server.view import HistoryView, ServerView
from crossfix.shared.site.schema import Name
from crossfix.shared.site.world import DEGREE_KEYS

router = APIRouter(tags=["history"], responses=problems(404, 503))

Order = Literal["oldest", "newest"]
_KEY = TypeAdapter(tuple[float, Name, Annotated[int, Field(ge=0, le=MAX_ID)]])


class Expiring(TypedDict):
    """All that is older than this time is being deleted."""

    before_s: float


class HistoryPage(TypedDict):
    """Stored positions. `next` is the `cursor` of the next page, or null on the last."""

    positions: list[Sample]
    next: str | None


class EventPage(TypedDict):
    """Events in order of id. Ask again with `after` set to `last_id`, at once if `more` is true."""

    events: list[Event]
    last_id: int
    more: bool


class Deleted(TypedDict):
    """How many positions and events were deleted."""

    deleted: int


@router.get("/history", dependencies=needs("viewer", "history"), response_model=HistoryPage)
def get_history(
    server: View,
    wanted: Chosen,
    tag: Text = None,
    order: Order = "oldest",
    cursor: Cursor = None,
    limit: Limit = 5000,
) -> Response:
    """Page through stored positions, by tag, asset, place and time. `start` is included and `end` is not."""
    rows = _stored(server, wanted._replace(tag=tag), key_of_cursor(cursor, _KEY), limit + 1, order)
    add_degrees(server.site.world, rows)
    return json({"positions": rows[:limit], "next": next_cursor(rows, limit, _key)})


@router.get("/tags/{id}/history", dependencies=needs("viewer", "history"), response_model=HistoryPage)
def get_tag_history(
    server: View, id: TagId, wanted: Chosen, order: Order = "oldest", cursor: Cursor = None, limit: Limit = 5000
) -> Response:
    """Page through one tag's stored positions."""
    return get_history(server, wanted, id, order, cursor, limit)


@router.delete(
    "/tags/{id}/history", dependencies=needs("admin", "all"), response_model=Deleted, responses=problems(403)
)
def delete_tag_history(server: View, id: TagId) -> Response:
    """Delete a tag's positions, events, visits, totals and last known place, whoever bore it."""
    return erase(server, [Period(id)])


def erase(server: ServerView, periods: list[Period]) -> Response:
    """Delete all that is recorded in some periods, and answer with `Deleted`."""
    deleted_s = [done.result(timeout=10) for done in list(map(server.request_deletion, periods))]
    if server.history is None:
        return json({"deleted": 0})
    results, file = list(map(server.history.erase, periods, deleted_s)), server.history.store.database.file
    rows, failures = sum(each.rows for each in results), sorted({text for each in results for text in each.failures})
    if file and file.log_holds_deleted:
        raise HTTPException(
            503,
            f"{rows} rows are deleted, but their bytes stay in the file while another program is reading it. "
            "They are overwritten as soon as it has finished; ask again to make sure",
            {"Retry-After": "5"},
        )
    if failures:
        raise HTTPException(
            503, f"{rows} rows are deleted, but not from {'; '.join(failures)}. Mend or remove that, and ask again"
        )
    return json({"deleted": rows})


@router.post(
    "/history/expire",
    dependencies=needs("admin", "all", audit="deleted"),
    response_model=Expiring,
    responses=problems(403, 409),
)
def expire_history(server: View) -> Response:
    """Let an expiry that waits go ahead, within seconds. It cannot be undone."""
    if (before_s := history_of(server).expiry.go_ahead()) is None:
        raise HTTPException(409, "no expiry is waiting: one that does is an alert of the type `expiry`")
    return json({"before_s": round(before_s, 3)})


@router.get(
    "/history/export", dependencies=needs("viewer", "history"), response_class=StreamingResponse, responses=DOWNLOAD
)
def export_history(server: View, wanted: Chosen, tag: Text = None, format: Format = "csv") -> Response:
    """Download all matching positions as one file."""
    matching: Filter = wanted._replace(tag=tag)
    return _export(
        server,
        file_name(server, "positions", matching),
        format,
        Sample,
        lambda last, rows: _stored(server, matching, last and _key(last), rows),
    )


@router.get("/events", dependencies=needs("viewer", "history"), response_model=EventPage)
def get_events(
    server: View,
    wanted: Chosen,
    tag: Text = None,
    after: Annotated[int, Query(ge=0, le=MAX_ID)] = 0,
    order: Order = "oldest",
    limit: Limit = 1000,
) -> Response:
    """Give the events that follow an id: the first of them, or with `order=newest` the last, newest first."""
    found = server.events.read(wanted._replace(tag=tag), after, limit + 1, newest_first=order == "newest")
    events = found[:limit]
    last_id = max((event["id"] for event in events), default=after)
    return json({"events": events, "last_id": last_id, "more": len(found) > limit})


@router.get(
    "/events/export", dependencies=needs("viewer", "history"), response_class=StreamingResponse, responses=DOWNLOAD
)
def export_events(server: View, wanted: Chosen, tag: Text = None, format: Format = "csv") -> Response:
    """Download all matching events as one file."""
    matching: Filter = wanted._replace(tag=tag)
    return _export(
        server,
        file_name(server, "events", matching),
        format,
        Event,
        lambda last, rows: server.events.read(matching, last["id"] if last else 0, rows),
    )


def history_of(server: ServerView) -> HistoryView:
    """Return the server's history, or refuse the request if it keeps none."""
    if server.history is None:
        raise HTTPException(404, "this server keeps no history")
    return server.history


def _export(server: ServerView, name: str, file_format: Format, record: type, page_after: PageAfter) -> Response:
    """Download records. In a site with a `[world]` the last two columns are the latitude and longitude."""
    world, zone = server.site.world, server.site.local_time
    columns = {key: kind for key, kind in get_type_hints(record).items() if key not in DEGREE_KEYS}
    if world is None:
        return download_records(name, file_format, columns, page_after, zone)

    def placed_after(last: Any, limit: int) -> list[Any]:
        page = list(map(dict, page_after(last, limit)))
        add_degrees(world, page)
        return page

    return download_records(name, file_format, columns | dict.fromkeys(DEGREE_KEYS, float), placed_after, zone)


def _stored(
    server: ServerView, wanted: Filter, after: tuple[float, str, int] | None, limit: int, order: Order = "oldest"
) -> list[Sample]:
    rows = history_of(server).store.positions(wanted, after, limit, newest_first=order == "newest")
    for row in rows:
        row["name"] = server.assets.at(row["tag"], row["time_s"]).name
    return rows


def _key(sample: Sample) -> tuple[float, str, int]:
    return sample["time_s"], sample["tag"], sample["sequence"]
