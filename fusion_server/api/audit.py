"""Searching and exporting the audit. No route changes it."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from crossfix.fusion_server.accounts.callers import Role
from crossfix.fusion_server.api.common import MAX_ID, AssetText, Text, Time, View, json, problems
from crossfix.fusion_server.api.download import DOWNLOAD, Format, download_records
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.history import Cursor, cursor_of, key_of_cursor
from crossfix.fusion_server.audit.entries import Action
from crossfix.fusion_server.audit.trail import AuditFilter, Key
from crossfix.fusion_server.view import ServerView

router = APIRouter(tags=["accounts"], dependencies=needs("admin", "site"), responses=problems(503))

MAX_WORDS = 10
_KEY = TypeAdapter(tuple[float, Annotated[int, Field(ge=0, le=MAX_ID)]])


class AuditEntry(TypedDict):
    """One thing that someone did. With a `status` of 400 or more it was refused, or failed."""

    time_s: float
    who: str
    role: Role | None
    action: Action
    request: str
    status: int | None
    address: str | None
    tag: str | None
    #: Of the asset that bore the tag then, unless that has been deleted.
    name: str | None
    #: Whether it read or exported the past of whichever tags matched its query.
    any_tag: bool
    detail: str | None


class AuditPage(TypedDict):
    """Entries, newest first. `next` is the `cursor` of the next page, or null on the last."""

    entries: list[AuditEntry]
    next: str | None


def _wanted(
    server: View,
    search: AssetText = None,
    who: AssetText = None,
    action: Action | None = None,
    tag: Text = None,
    start: Time = None,
    end: Time = None,
) -> AuditFilter:
    words = (search or "").casefold().split()[:MAX_WORDS]
    named = {word: [tag for tag, name in server.assets.names.items() if word in name.casefold()] for word in words}
    return AuditFilter(who, action, tag, start.timestamp() if start else None, end.timestamp() if end else None, named)


Wanted = Annotated[AuditFilter, Depends(_wanted)]


@router.get("/audit", response_model=AuditPage)
def get_audit(
    server: View, wanted: Wanted, cursor: Cursor = None, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> Response:
    """Page through the audit. `tag` also gives the readings of many tags, which may have held that one."""
    rows = _read(server, wanted, key_of_cursor(cursor, _KEY), limit + 1)
    following = cursor_of(_key(rows[limit - 1])) if len(rows) > limit else None
    for row in rows:
        del row["nonce"]
    return json({"entries": rows[:limit], "next": following})


@router.get("/audit/export", response_class=StreamingResponse, responses=DOWNLOAD)
def export_audit(server: View, wanted: Wanted, format: Format = "csv") -> Response:
    """Download all matching entries as one file."""
    columns = AuditEntry.__annotations__ | {"status": int}
    return download_records(
        "audit", format, columns, lambda last, rows: _read(server, wanted, last and _key(last), rows)
    )


def _read(server: ServerView, wanted: AuditFilter, before: Key | None, limit: int) -> list[dict[str, Any]]:
    return [row | {"name": server.assets.names.get(row["tag"])} for row in server.audit.read(wanted, before, limit)]


def _key(row: dict[str, Any]) -> Key:
    return row["time_s"], row["nonce"]
