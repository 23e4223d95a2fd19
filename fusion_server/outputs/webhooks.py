"""Events and alerts as Standard Webhooks (standardwebhooks.com): signed, in order, and at least once."""

import base64
import hashlib
import heapq
import hmac
import logging
import math
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx
import orjson
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.alerts.record import Alert, named, states_since
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.history.alerts import alerts_changed_since
from crossfix.fusion_server.history.database import describe
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.outputs import News, Output
from crossfix.fusion_server.outputs.endpoint import Endpoint, Remote, iso_time
from crossfix.fusion_server.outputs.mail import Mailer
from crossfix.fusion_server.outputs.outbox import Letter, Outbox
from crossfix.fusion_server.outputs.progress import Progress
from crossfix.fusion_server.outputs.settings import Email, Webhook
from crossfix.fusion_server.tags.records import Event
from crossfix.fusion_server.view import ServerView

log = logging.getLogger(__name__)

POLL_S = 0.1
PRUNE_S = 10.0
EVENTS_PER_POLL = 5000
#: A message that could not be delivered for this long is given up, as the standard suggests.
GIVE_UP_DAYS = 3.0
#: How long a stopping server waits for requests that are under way. One that is cut short is sent again.
CLOSE_S = 1.0

EVENT_TYPES = {"enter": "zone.entered", "exit": "zone.exited", "lost": "tag.lost"}
ALERT_TYPES = {"active": "alert.raised", "acknowledged": "alert.acknowledged", "cleared": "alert.cleared"}


def signature(key: bytes, message_id: str, timestamp_s: int, body: bytes) -> str:
    """Return the header `webhook-signature`."""
    signed = f"{message_id}.{timestamp_s}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


class _Owed(NamedTuple):
    """What earlier servers may not have delivered: the events from some time up to an id, and some alerts."""

    since_s: float
    last_event_id: int
    alerts: list[Alert]


class Webhooks(Output):
    """One thread copies the site's events and alerts into the outbox, and one for each receiver delivers them.

    Events are read by id from the log, so those of every worker come in one order, and a crash loses none.
    A receiver may also be some people's e-mail.
    """

    def __init__(self, receivers: Sequence[Webhook | Email], server: ServerView, outbox_file: Path | None) -> None:
        self._server, self._stop = server, threading.Event()
        self._types = {kind for receiver in receivers for kind in receiver.types}
        self._outbox = Outbox(outbox_file, [_mark_name(receiver) for receiver in receivers], server.may_act)
        types = {_mark_name(receiver): receiver.types for receiver in receivers}
        self._progress = Progress(server.history, self._outbox, types) if server.history else None
        if self._progress:
            self._outbox.on_delivered = self._progress.store
        self._remotes: list[Remote] = []
        self._senders: list[threading.Thread] = []
        for number, hook in enumerate((each for each in receivers if isinstance(each, Webhook)), 1):
            self._remotes.append(endpoint := Endpoint(f"webhook {number}", httpx.URL(hook.url.get_secret_value())))
            self._add_sender(partial(self._deliver, hook, endpoint))
        for number, email in enumerate((each for each in receivers if isinstance(each, Email)), 1):
            self._remotes.append(mailer := Mailer(f"e-mail {number}", email, server))
            self._add_sender(partial(mailer.run, self._outbox, _mark_name(email), self._stop))
        self._forgotten: deque[Period] = deque()
        self._event_id: int | None = None
        self._alert_change = 0
        self._pruned_s = 0.0
        self._problem: str | None = None
        if (owed := self._owed()) is None:
            self._collect()
        self._collector = threading.Thread(target=self._run, args=[owed], name="webhooks", daemon=True)
        self._collector.start()

    def send(self, news: News) -> tuple[()]:
        """Note the deleted tags."""
        self._forgotten += news.forgotten_periods
        return ()

    def problems(self) -> dict[str, str | None]:
        """Say how each receiver is doing."""
        return {remote.name: self._problem or remote.problem for remote in self._remotes}

    def close(self) -> None:
        """Put the last news into the outbox, and stop."""
        self._stop.set()
        deadline_s = time.monotonic() + CLOSE_S
        for thread in (self._collector, *self._senders):
            if thread.is_alive():
                thread.join(max(deadline_s - time.monotonic(), 0))
        self._outbox.close()

    def _add_sender(self, deliver: Callable[[], None]) -> None:
        self._senders.append(threading.Thread(target=deliver, name="delivery", daemon=True))

    def _run(self, owed: _Owed | None) -> None:
        if owed and self._progress:  # After a receiver's long absence this takes a while.
            with suppress(SQLAlchemyError):  # The outbox then goes on from its own marks.
                self._progress.take_up(self._letters_of(owed), {"events": owed.last_event_id})
                self._event_id = owed.last_event_id
        for thread in self._senders:
            thread.start()
        stopping = False
        while not stopping:
            stopping = self._stop.wait(POLL_S)
            self._collect()

    def _collect(self) -> None:
        if not self._server.may_act():
            return
        try:
            self._fill_outbox()
            self._tidy_outbox()
        except SQLAlchemyError as error:
            if self._problem is None:
                log.error("cannot write the webhooks' outbox; they wait: %s", describe(error))
            self._problem = describe(error)
        else:
            self._problem = None

    def _fill_outbox(self) -> None:
        changes = self._server.alert_book.changes_after(self._alert_change)  # First, so each follows its event.
        alerts = [change.alert for change in changes]
        events, event_id = self._new_events()
        letters = [*map(self._event_letter, events), *map(self._alert_letter, alerts)]
        marks = {} if event_id is None else {"events": event_id}
        if letters or any(self._outbox.mark(name) != number for name, number in marks.items()):
            deleted = self._server.forgotten.covers
            wanted = [each for each in letters if each.type in self._types and not deleted(each.tag or "", each.time_s)]
            self._outbox.add(wanted, marks)
            if self._progress and self._progress.is_behind(wanted):
                self._pruned_s = -math.inf
        self._event_id = event_id
        self._alert_change = changes[-1].number if changes else self._alert_change

    def _tidy_outbox(self) -> None:
        if deleted := list(self._forgotten):
            self._outbox.erase(deleted)
            for _ in deleted:
                self._forgotten.popleft()
        if time.monotonic() >= self._pruned_s + PRUNE_S:
            self._pruned_s = time.monotonic()
            days = min(GIVE_UP_DAYS, self._server.site.history.retention_days)
            utc_s = self._server.utc_s()
            stored = min(self._progress.advance(utc_s).values()) if self._progress else math.inf
            lost = self._outbox.prune(days * 86_400, self._pruned_s, utc_s, stored)
            self._server.drops.count("webhook_given_up", lost, "a webhook's receiver is too far behind")

    def _new_events(self) -> tuple[list[Event], int | None]:
        """Return the next events and the id to go on from. While the history is away they wait, but alerts do not."""
        events, after = self._server.events, self._event_id
        with suppress(SQLAlchemyError):
            if after is None:  # A mark beyond the newest event is from a history that has since been replaced.
                newest_id, marked_id = events.newest_id(), self._outbox.mark("events")
                after = newest_id if marked_id is None else min(marked_id, newest_id)
            return events.follow(Filter(), after, EVENTS_PER_POLL)
        return [], after

    def _owed(self) -> _Owed | None:
        """Read how far the last server got, whether it stopped, crashed or ran on another machine."""
        server = self._server
        with suppress(SQLAlchemyError):
            if server.history and self._progress and (since_s := self._progress.load()) is not None:
                states = states_since(alerts_changed_since(server.history.store.database, since_s), since_s)
                alerts = [named(alert, server.assets.names_at(alert["time_s"])) for _, alert in states]
                return _Owed(since_s, server.events.newest_id(), alerts)
        return None

    def _letters_of(self, owed: _Owed) -> list[Letter]:
        letters, after = [], 0
        while events := self._server.events.read(Filter(start_s=owed.since_s), after, EVENTS_PER_POLL):
            letters += [self._event_letter(event) for event in events if event["id"] <= owed.last_event_id]
            after = events[-1]["id"]
        # An alert follows its event, although their times may have been rounded apart.
        in_order = heapq.merge(
            letters,
            map(self._alert_letter, owed.alerts),
            key=lambda letter: letter.time_s + 1e-3 * (letter.type in ALERT_TYPES.values()),
        )
        return [letter for letter in in_order if letter.type in self._types]

    def _event_letter(self, event: Event) -> Letter:
        return self._letter(f"event_{event['id']}", EVENT_TYPES[event["type"]], event["tag"], event["time_s"], event)

    def _alert_letter(self, alert: Alert) -> Letter:
        time_s = alert["cleared_s"] or alert["acknowledged_s"] or alert["time_s"]
        name = f"alert_{alert['id']}_{alert['state']}"
        return self._letter(name, ALERT_TYPES[alert["state"]], alert["tag"], time_s, alert)

    def _letter(self, name: str, kind: str, tag: str | None, time_s: float, data: Mapping[str, object]) -> Letter:
        site = self._server.site.name
        body = orjson.dumps({"type": kind, "timestamp": iso_time(time_s), "data": {"site": site, **data}})
        return Letter(f"msg_{zlib.crc32(site.encode()):08x}_{name}", kind, tag, time_s, body)

    def _deliver(self, receiver: Webhook, endpoint: Endpoint) -> None:
        """Send one receiver its letters, each only after the one before it was accepted."""
        name, key, wait_s = _mark_name(receiver), receiver.key, 0.0
        while not endpoint.gone and not self._stop.wait(wait_s):
            wait_s = POLL_S
            with suppress(SQLAlchemyError):  # The collector reports a failing outbox.
                for number, letter in self._outbox.waiting_for(name, receiver.types, 1):
                    now_s = int(time.time())
                    headers = {
                        "webhook-id": letter.id,
                        "webhook-timestamp": str(now_s),
                        "webhook-signature": signature(key, letter.id, now_s, letter.body),
                    }
                    if endpoint.send("POST", letter.body, headers):
                        self._outbox.delivered(name, number)
                    wait_s = endpoint.wait_s
        endpoint.close()


def _mark_name(receiver: Webhook | Email) -> str:
    """A receiver is known by a digest of its address, so a new secret or place in the file loses no letters."""
    return hashlib.sha256(receiver.address.encode()).hexdigest()
