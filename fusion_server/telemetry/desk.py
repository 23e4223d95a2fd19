"""Every tag's latest telemetry, and what is new of it."""

import threading
from collections import deque
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.history.pace import DAY_S
from crossfix.fusion_server.tags.forgotten import Forgotten
from crossfix.fusion_server.tags.stores import TagTable
from crossfix.fusion_server.telemetry.inbox import TelemetryInbox
from crossfix.fusion_server.telemetry.presses import PressCounter
from crossfix.fusion_server.telemetry.records import READINGS, Heard, Press, TagTelemetry, nothing_said
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops

#: A tag's telemetry is told and stored when a flag changes or a number has moved this far, or else after `REFRESH_S`.
STEPS = {"battery_percent": 1.0, "battery_v": 0.05, "temperature_c": 0.2}
REFRESH_S = 600.0
EXPIRY_INTERVAL_S = 60.0
#: Memory keeps this many presses, and as many changes of telemetry.
MAX_RECENT = 20_000

_NOBODY = Period("")
Record = TypeVar("Record", Press, TagTelemetry)


class TelemetryNews(NamedTuple):
    """What one step has brought."""

    #: The latest of each tag that has said anything, and of those that have said something new.
    heard: list[TagTelemetry]
    changed: list[TagTelemetry]
    presses: list[Press]


class RecentLog(Generic[Record]):
    """The last records, numbered from 1. The fusion thread writes, and any thread may read."""

    def __init__(self) -> None:
        self.number = 0
        self._records: deque[tuple[int, Record]] = deque(maxlen=MAX_RECENT)
        self._lock = threading.Lock()

    def add(self, records: list[Record]) -> None:
        """Take new records."""
        with self._lock:
            self._records += enumerate(records, self.number + 1)
            self.number += len(records)

    def after(self, number: int) -> tuple[list[Record], int]:
        """Return the records that follow a number, as far as they are still kept, and the number to go on from."""
        with self._lock:
            newest_first = takewhile(lambda pair: pair[0] > number, reversed(self._records))
            return [record for _, record in newest_first][::-1], self.number

    def drop(self, *, period: Period = _NOBODY, before_s: float = 0.0) -> None:
        """Drop a period's records, or those that are older than a time."""
        with self._lock:
            kept = (pair for pair in self._records if pair[1]["time_s"] >= before_s)
            kept = (pair for pair in kept if not period.holds(pair[1]["tag"], pair[1]["time_s"]))
            self._records = deque(kept, MAX_RECENT)


class TelemetryDesk:
    """Each of a site's servers hears all telemetry, so each can answer for any tag, and works out the same presses.

    The fusion thread writes. Any thread may read `latest`, whose records are replaced and never changed, and the logs.
    """

    def __init__(self, inbox: TelemetryInbox, assets: Registry, forgotten: Forgotten, drops: Drops) -> None:
        self.inbox = inbox
        self.latest: dict[str, TagTelemetry] = {}
        self.changes: RecentLog[TagTelemetry] = RecentLog()
        self.presses: RecentLog[Press] = RecentLog()
        self._assets, self._forgotten, self._drops = assets, forgotten, drops
        self._counter = PressCounter()
        self._told: dict[str, TagTelemetry] = {}
        #: The tags in `latest` that are not assets, the longest silent first. Only they are limited in number.
        self._strangers: TagTable[str, None] = TagTable()
        self._expired_s, self._bearers = 0.0, object()

    def restore(self, site: Site, latest: Iterable[TagTelemetry], presses: Iterable[Press]) -> None:
        """Take up what the last run has stored."""
        for record in latest:
            self._keep(site, record)
        self._counter.restore(presses)

    def step(self, site: Site, utc_s: float) -> TelemetryNews:
        """Take all that has come to the inbox."""
        if self._bearers is not self._assets.by_tag:
            self._note_handovers()
        heard: dict[str, TagTelemetry] = {}
        presses: list[Press] = []
        for copy in self.inbox.take():
            tag = copy.said.tag
            if site.tracking.only_listed and tag not in self._assets.by_tag:
                self._drops.count("unlisted_tag")
            elif not self._forgotten.covers(tag, copy.time_s):
                heard[tag] = _updated(heard.get(tag) or self.latest.get(tag), copy, utc_s)
                if press := self._counter.count(self._with_own_place(copy)):
                    presses.append({**press, "name": self._assets.at(tag, copy.time_s).name})
        changed = [record for tag, record in heard.items() if _is_news(self._told.get(tag), record)]
        self._told.update((record["tag"], record) for record in changed)
        for record in heard.values():
            self._keep(site, record)
        if heard:
            self.changes.add(changed)
            self.presses.add(presses)
        if abs(utc_s - self._expired_s) >= EXPIRY_INTERVAL_S:
            self._expired_s = utc_s
            self._expire(utc_s - site.history.retention_days * DAY_S)
        return TelemetryNews([*heard.values()], changed, presses)

    def overhear(self, messages: list[Message], utc_s: float) -> None:
        """Take telemetry that another server has dealt with, only to know later copies of its presses."""
        for record in self.inbox.read(messages):
            self._counter.count(Heard(record, utc_s - record.age_s))

    def still(self, tags: np.ndarray) -> np.ndarray | None:
        """Mark (fix,) the tags whose last word was that they do not move. None if no tag has said anything."""
        if not self.latest:
            return None
        return np.array([bool(said and said["moving"] is False) for said in map(self.latest.get, tags.tolist())], bool)

    def forget(self, tag: str) -> None:
        """Drop a tag."""
        self._release(tag)
        self.forget_period(Period(tag))

    def forget_period(self, period: Period) -> None:
        """Drop what a tag said in one period."""
        if (last := self.latest.get(period.tag)) and period.holds(period.tag, last["time_s"]):
            self._release(period.tag)
        self.changes.drop(period=period)
        self.presses.drop(period=period)

    def _with_own_place(self, copy: Heard) -> Heard:
        """Take away a place that has been deleted, or where the tag was with an earlier bearer."""
        if copy.place is None:
            return copy
        tag, seen_s = copy.said.tag, copy.place["time_s"]
        is_own = self._assets.ledger.period(tag, copy.time_s).holds(tag, seen_s)
        return copy if is_own and not self._forgotten.covers(tag, seen_s) else copy._replace(place=None)

    def _note_handovers(self) -> None:
        """A battery is the tag's own, but a temperature was its last bearer's."""
        self._bearers = self._assets.by_tag
        for tag, record in self.latest.items():
            if record["temperature_c"] is not None and self._assets.has_changed_hands(tag, record["time_s"]):
                self.latest[tag] = {**record, "temperature_c": None}

    def _keep(self, site: Site, record: TagTelemetry) -> None:
        tag, listed = record["tag"], self._assets.by_tag
        self.latest[tag] = record
        oldest = None if tag in listed else self._strangers.put(tag, None, site.tracking.max_tags)
        if oldest is not None and oldest not in listed:
            self._release(oldest)

    def _release(self, tag: str) -> None:
        for table in (self.latest, self._told, self._strangers):
            table.pop(tag, None)
        self._counter.forget(tag)

    def _expire(self, before_s: float) -> None:
        for tag in [tag for tag, record in self.latest.items() if record["time_s"] < before_s]:
            self._release(tag)
        self.changes.drop(before_s=before_s)
        self.presses.drop(before_s=before_s)


def _updated(known: TagTelemetry | None, heard: Heard, utc_s: float) -> TagTelemetry:
    """Lay a record over what is known. One that was held up only fills gaps, unless the clock has been set back."""
    record: Any = known.copy() if known else nothing_said(heard.said.tag, heard.time_s)
    is_newest = not heard.time_s < record["time_s"] <= utc_s
    for key in READINGS:
        if (value := getattr(heard.said, key)) is not None and (is_newest or record[key] is None):
            record[key] = value
    if is_newest:
        record["time_s"] = heard.time_s
    return record


def _is_news(told: Any, record: Any) -> bool:
    if told is None or abs(record["time_s"] - told["time_s"]) >= REFRESH_S:
        return True
    differing = ((key, record[key], told[key]) for key in READINGS if record[key] != told[key])
    return any(None in (new, old) or round(abs(new - old), 6) >= STEPS.get(key, 0) for key, new, old in differing)
