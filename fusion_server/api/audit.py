"""Searching and exporting the audit. No route changes it."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from crossfix.fusion_server.accounts.callers import Role
from crossfix.fusion_server.api.common import MAX_ID, AssetText, Text, Time, View, json, problems, search_words
from crossfix.fusion_server.api.download import DOWNLOAD, Format, download_records, file_name
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.paging import Cursor, key_of_cursor, next_cursor
from crossfix.fusion_server.assets.ledger import Ledger
from crossfix.fusion_server.audit.entries import Action
from crossfix.fusion_server.audit.trail import AuditFilter, Key
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.view import ServerView

router = APIRouter(tags=["accounts"], dependencies=needs("admin", "site"), responses=problems(503))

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
    #: The id of a tag, or of an asset.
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
    ledger = server.assets.ledger
    words = {word.casefold(): _named(ledger, word) for word in search_words(search or "")}
    ids = None if tag is None else {tag, *_with_companions(ledger, tag)}
    return AuditFilter(who, action, ids, start.timestamp() if start else None, end.timestamp() if end else None, words)


def _named(ledger: Ledger, word: str) -> set[str]:
    """Return the ids that go with a word: a known id, or a whole word of some assets' names."""
    named = (id for id, asset in ledger.assets.items() if word.casefold() in (asset.name or "").casefold().split())
    return {each for id in (word, *named) for each in _with_companions(ledger, id)}


def _with_companions(ledger: Ledger, id: str) -> set[str]:
    """Return a known asset's id with those of its tags, or a known tag's with those of its bearers."""
    periods = [*ledger.by_asset.get(id, ()), *ledger.periods.get(id, ())]
    return {each for period in periods for each in (period.tag, period.asset) if each}


Wanted = Annotated[AuditFilter, Depends(_wanted)]


@router.get("/audit", response_model=AuditPage)
def get_audit(
    server: View, wanted: Wanted, cursor: Cursor = None, limit: Annotated[int, Query(ge=1, le=10_000)] = 1000
) -> Response:
    """Page through the audit. `tag` also gives the readings of many tags, which may have held that one."""
    rows = _read(server, wanted, key_of_cursor(cursor, _KEY), limit + 1)
    following = next_cursor(rows, limit, _key)
    for row in rows:
        del row["nonce"]
    return json({"entries": rows[:limit], "next": following})


@router.get("/audit/export", response_class=StreamingResponse, responses=DOWNLOAD)
def export_audit(server: View, wanted: Wanted, format: Format = "csv") -> Response:
    """Download all matching entries as one file."""
    columns = AuditEntry.__annotations__ | {"status": int}
    name = file_name(server, "audit", Filter(start_s=wanted.start_s, end_s=wanted.end_s))
    return download_records(
        name,
        format,
        columns,
        lambda last, rows: _read(server, wanted, last and _key(last), rows),
        server.site.local_time,
    )


def _read(server: ServerView, wanted: AuditFilter, before: Key | None, limit: int) -> list[dict[str, Any]]:
    rows, ledger = server.audit.read(wanted, before, limit), server.assets.ledger
    return [
        row | {"name": (ledger.assets.get(row["tag"]) or ledger.bearer(row["tag"], row["time_s"])).name} for row in rows
    ]


def _key(row: dict[str, Any]) -> Key:
    return row["time_s"], row["nonce"]
