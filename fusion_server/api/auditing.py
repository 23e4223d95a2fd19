"""Making an entry in the audit of each request that changes something, downloads, or reads history."""

import time
from collections.abc import Hashable
from urllib.parse import unquote

from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crossfix.fusion_server.accounts.account import NOBODY
from crossfix.fusion_server.api.guard import Need
from crossfix.fusion_server.audit.entries import REFUSALS, Action, Entry, Note
from crossfix.fusion_server.audit.trail import Trail

#: A reading or a refusal that is repeated within this time has one entry. A replay asks for page after page.
REPEAT_S = 300.0
MAX_TEXT_LENGTH = 1000
_PAGING = ("after", "before", "cursor", "limit", "order")


class Auditor:
    """Middleware. An entry is kept before the first byte of its answer is sent."""

    def __init__(self, app: ASGIApp, trail: Trail) -> None:
        self._app, self._trail = app, trail
        #: The requests that have had an entry since `_since_s`, as hashes, so that no deleted tag's id stays in memory.
        self._made: set[int] = set()
        self._since_s = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        answered = False

        async def send_audited(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered, disposition = True, Headers(raw=message["headers"]).get("content-disposition", "")
                await self._record(Request(scope), message["status"], is_download=disposition.startswith("attachment"))
            await send(message)

        try:
            await self._app(scope, receive, send_audited)
        finally:
            if not answered and scope["type"] == "http":  # It failed, perhaps halfway through a change.
                await self._record(Request(scope), 500, is_download=False)

    async def _record(self, request: Request, status: int, *, is_download: bool) -> None:
        if (note := getattr(request.state, "note", None)) is None:  # No route was reached.
            return
        status = note.status or status
        action = note.action or _action_of(request, request.state.need, status, is_download=is_download)
        is_reading = action in ("read", "exported")
        # What was asked wrongly did nothing. A change that failed in the server may have been made in part.
        if action is None or not (status < 400 or status in REFUSALS or (status >= 500 and not is_reading)):
            return
        entry = _entry_of(request, action, note, status)
        if (action == "read" or status in REFUSALS) and self._is_repeat(request, entry):
            return
        await run_in_threadpool(self._trail.record, entry)

    def _is_repeat(self, request: Request, entry: Entry) -> bool:
        if entry.status == 401 and entry.who != NOBODY:  # Each wrong password counts, and they cannot come quickly.
            return False
        if time.monotonic() > self._since_s + REPEAT_S:
            self._made, self._since_s = set(), time.monotonic()
        asked: Hashable = request.scope["route"].path  # However a refused client varies it, it cannot fill the disk.
        if entry.status not in REFUSALS:
            query = sorted((key, _roughly(key, value)) for key, value in request.query_params.multi_items())
            asked = (request.scope["path"], entry.address, *(pair for pair in query if pair[0] not in _PAGING))
        key = hash((entry.who, entry.action, entry.status, entry.detail, request.method, asked))
        is_known = key in self._made
        self._made.add(key)
        return is_known


def _action_of(request: Request, need: Need | None, status: int, *, is_download: bool) -> Action | None:
    if need is None:
        return None
    if need.audit != "auto":
        return need.audit
    if request.method not in ("GET", "HEAD"):
        return "deleted" if request.method == "DELETE" else "changed"
    return "exported" if is_download else "read" if need.about == "history" else None


def _entry_of(request: Request, action: Action, note: Note, status: int) -> Entry:
    caller, need, path = request.state.caller, request.state.need, request.scope["route"].path
    tag = note.tag or request.query_params.get("tag") or request.query_params.get("asset")
    if "/tags/{id}" in path or "/assets/{id}" in path:
        tag = note.tag or unquote(request.path_params["id"])
    # The provider's answer to a sign-on holds a code, which is a secret.
    query = "" if need is None else "&".join(f"{key}={value}" for key, value in request.query_params.multi_items())
    of_tags = need is not None and (action == "read" or need.about == "history") and need.about != "site"
    return Entry(
        round(time.time(), 6),
        note.who or (caller.name if caller else NOBODY),
        caller.role if caller and not note.who else None,
        action,
        _plain(f"{request.method} {request.scope['path']}{'?' * bool(query)}{query}"),
        status,
        _plain(request.client.host[:64]) if request.client else None,
        _plain(tag) if tag else None,
        of_tags and not tag and status < 400,
        _plain(note.detail) if note.detail else None,
    )


def _roughly(key: str, value: str) -> str:
    """Cut a time in Unix seconds to its thousands, since a page that asks for "the last day" never asks the same."""
    seconds = value.partition(".")[0]
    return seconds[:-3] if key in ("start", "end") and seconds.isdigit() else value


def _plain(text: str) -> str:
    return "".join(each if each.isprintable() else "\ufffd" for each in text[:MAX_TEXT_LENGTH])
