"""Positions, events and alerts as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.record import AlertFilter
from crossfix.fusion_server.api.common import MAX_ID, KindAndLabels, Text, View, problems
from crossfix.fusion_server.api.guard import AuditNote, needs
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.tags.records import Event
from crossfix.fusion_server.view import ServerView

router = APIRouter(tags=["tags"], dependencies=needs("viewer", "live"))

TICK_S = 0.05
#: A stream that has to ask the database for events does so this often.
QUERY_S = 0.25
KEEPALIVE_S = 2.0
EVENTS_PER_TICK = 2000
#: A worker takes this long to subscribe to the positions of the others.
SUBSCRIBING_S = 0.15


@router.get(
    "/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {}}}, **problems(503)},
)
def stream(
    request: Request,
    note: AuditNote,
    server: View,
    assets: KindAndLabels,
    tag: Text = None,
    zone: Text = None,
    floor: Text = None,
    positions: Annotated[bool, Query(description="False sends events alone.")] = True,
    interval_s: Annotated[float, Query(ge=0, le=60, description="Send only each tag's latest, this often.")] = 0,
    after: Annotated[
        int | None, Query(ge=0, le=MAX_ID, description="Begin with the events that follow this id.")
    ] = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_ID)] = None,
) -> Response:
    """Follow the site: `positions` (an array), and `enter`, `exit` and `lost` (each one event, with its id).

    `alert` is an alert that was raised, acknowledged or cleared, and `forget` names a tag that was deleted.
    `press` is a press of a button, and `telemetry` (an array) comes with the positions.
    A client that reads too slowly misses positions, but never events.
    """
    if positions and server.team.follow_all():
        time.sleep(SUBSCRIBING_S)
    start = next((number for number in (last_event_id, after) if number is not None), None)
    feed = _Feed(
        server, Filter(tag, zone, floor=floor, assets=assets), server.events.newest_id() if start is None else start
    )
    note.action = None if start is None else "read"

    def has_ended() -> bool:
        """Whether the server stops, or the caller has lost or changed their rights."""
        return request.app.state.stop.is_set() or request.app.state.gate.caller(request) != request.state.caller

    content = feed.run(interval_s if positions else None, has_ended)
    return StreamingResponse(content, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})


class _Feed:
    """One client's place in the positions and the events. It pulls, so nothing queues up behind a slow client."""

    def __init__(self, server: ServerView, wanted: Filter, event_id: int) -> None:
        self._server, self._wanted = server, wanted
        self._batch, self._event_id = server.recent.number, event_id
        self._query_due_s = 0.0
        self._alert_change = server.alert_book.last_change
        self._told_deletions_s = server.forgotten.deleted_s
        self._press, self._telemetry_change = server.telemetry.presses.number, server.telemetry.changes.number

    async def run(self, interval_s: float | None, has_ended: Callable[[], bool]) -> AsyncIterator[bytes]:
        # Sending the id at once lets a client that has seen no event yet resume without a gap.
        yield b"retry: 1000\nid: %d\n\n" % self._event_id
        positions_due_s, sent_s = 0.0, time.monotonic()
        while not has_ended():
            now_s = time.monotonic()
            events = await self._events(now_s)
            parts = self._deletions()
            parts += [
                b"id: %d\nevent: %s\ndata: %s\n\n" % (event["id"], event["type"].encode(), orjson.dumps(event))
                for event in events
                if not self._server.forgotten.covers(event["tag"], event["time_s"])
            ]
            parts += self._presses() + self._alerts()
            if interval_s is not None:
                self._server.team.follow_all()
            if interval_s is not None and now_s >= positions_due_s:
                positions_due_s = now_s + interval_s
                parts += self._positions(latest_only=interval_s > 0) + self._telemetry()
            if parts or now_s > sent_s + KEEPALIVE_S:
                yield b"".join(parts) or b": keep-alive\n\n"
                sent_s = now_s
            await asyncio.sleep(TICK_S)

    async def _events(self, now_s: float) -> list[Event]:
        follow = partial(self._server.events.follow, self._wanted, self._event_id, EVENTS_PER_TICK)
        events: list[Event] = []
        if not self._server.events.needs_database(self._event_id):
            events, self._event_id = follow()
        elif now_s >= self._query_due_s:
            self._query_due_s = now_s + QUERY_S
            with suppress(SQLAlchemyError):  # They come when the database is back.
                events, self._event_id = await run_in_threadpool(follow)
        return events

    def _alerts(self) -> list[bytes]:
        last_change = self._server.alert_book.last_change  # A limited caller is not given every change.
        changes = self._server.alert_book.changes_after(self._alert_change)
        self._alert_change = changes[-1].number if changes else last_change
        wanted = AlertFilter(tag=self._wanted.tag, zone=self._wanted.zone, floor=self._wanted.floor)
        if assets := self._wanted.assets:  # An alert about no tag is about the whole site, and goes to all.
            changes = [c for c in changes if not c.alert["tag"] or assets.admits(c.alert["tag"], c.alert["time_s"])]
        return [b"event: alert\ndata: %s\n\n" % orjson.dumps(c.alert) for c in changes if wanted.admits(c.alert)]

    def _presses(self) -> list[bytes]:
        new, self._press = self._server.telemetry.presses.after(self._press)
        presses: list[Any] = new
        return [
            b"event: press\ndata: %s\n\n" % orjson.dumps(each) for each in filter(self._wanted.admits_position, presses)
        ]

    def _telemetry(self) -> list[bytes]:
        """It has no place, so a zone or a floor filters nothing."""
        changed, self._telemetry_change = self._server.telemetry.changes.after(self._telemetry_change)
        tag, assets = self._wanted.tag, self._wanted.assets
        found = [each for each in changed if tag in (None, each["tag"]) and (assets is None or each["tag"] in assets)]
        return [b"event: telemetry\ndata: %s\n\n" % orjson.dumps(found)] if found else []

    def _deletions(self) -> list[bytes]:
        """Tell of the tags that were deleted since the last call. Their places are gone, so those filter nothing."""
        told_s, self._told_deletions_s = self._told_deletions_s, self._server.forgotten.deleted_s
        return [
            b"event: forget\ndata: %s\n\n" % orjson.dumps({"tag": tag})
            for tag, time_s in self._told_deletions_s.items()
            if told_s.get(tag) != time_s and self._wanted.tag in (None, tag)
            if self._wanted.assets is None or self._wanted.assets.admits(tag, time_s)
        ]

    def _positions(self, *, latest_only: bool) -> list[bytes]:
        batches = self._server.recent.after(self._batch)
        self._batch = batches[-1].number if batches else self._batch
        found = [position for batch in batches for position in batch.positions]
        if any(self._wanted):
            found = list(filter(self._wanted.admits_position, found))
        if latest_only:
            found = list({position["tag"]: position for position in sorted(found, key=lambda p: p["time_s"])}.values())
        return [b"event: positions\ndata: %s\n\n" % orjson.dumps(found)] if found else []
