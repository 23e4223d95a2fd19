"""The alerts that a server holds in memory, and the log of their changes."""

import logging
import threading
from collections import OrderedDict, deque
from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple

from crossfix.fusion_server.alerts.record import Alert, Condition, merged, named, stamped
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.assets.registry import Registry
from crossfix.shared.transport.drops import Drops

log = logging.getLogger(__name__)

#: At most this many conditions hold at once.
MAX_HOLDING = 100_000
#: Memory keeps this many alerts that have ended, and as many changes.
MAX_RECENT = 20_000


class Change(NamedTuple):
    """An alert that has come into a new state. `number` counts the changes that this process has seen."""

    number: int
    utc_s: float
    alert: Alert


class AlertBook:
    """The fusion thread writes. Any thread may call `alerts` and `changes_after`; records are never changed in place.

    Ids are the time in microseconds, or one above the last, so they rise through restarts even with no history.
    Alerts are held without their tags' names, and are handed out with those that the assets have then.
    """

    def __init__(self, drops: Drops, assets: Registry) -> None:
        #: The alerts whose conditions still hold: waiting, open, or cleared by hand.
        self.holding: dict[Condition, Alert] = {}
        self.last_id = self.newest_change = 0
        #: While this is set, readers get no later change. The history does not have those yet.
        self.stored_change: int | None = None
        self._drops, self._assets = drops, assets
        self._ended: OrderedDict[int, Alert] = OrderedDict()
        self._changes: deque[Change] = deque(maxlen=MAX_RECENT)
        self._unstored: list[Alert] = []
        self._untold: list[Alert] = []
        self._lock = threading.Lock()

    @property
    def last_change(self) -> int:
        """The number of the last change that readers get."""
        return self.newest_change if (stored := self.stored_change) is None else stored

    def begin(self, waiting: Alert) -> None:
        """Note that a condition holds, unless that is known."""
        if Condition.of(waiting) in self.holding:
            return
        if len(self.holding) >= MAX_HOLDING:
            self._drops.count("alerts_full", reason=f"{MAX_HOLDING:,} alerts are open, so no more are raised")
            return
        self._put(self._numbered(waiting, waiting["time_s"]), waiting["time_s"])

    def raise_(self, condition: Condition, utc_s: float) -> None:
        """Raise the alert of a condition, if it is waiting. It gets a new id, so that ids are in order of raising."""
        waiting = self.holding.get(condition)
        if waiting and waiting["state"] == "waiting":
            self.end(condition, utc_s)
            self._put(self._numbered({**waiting, "state": "active"}, utc_s), utc_s)
            if waiting["type"] in ("anchor", "expiry"):  # The log is no place for where people are.
                log.warning("alert: %s", waiting["message"])

    def end(self, condition: Condition, utc_s: float) -> None:
        """Note that a condition does not hold, which clears its alert."""
        if alert := self.holding.get(condition):
            self._put(stamped(alert, cleared_s=round(utc_s, 6), ended_s=round(utc_s, 6)), utc_s)

    def merge(self, alert: Alert, utc_s: float, *, own: bool) -> Alert:
        """Take a copy of an alert that this process has stamped (`own`) or another has sent. Return the result."""
        known = self._known(alert)
        alert = merged(known, alert) if known else named(alert, {})
        if alert != known:
            self._put(alert, utc_s, own=own)
        return self.with_name(alert)

    def with_name(self, alert: Alert) -> Alert:
        """Return an alert with the name of its tag's bearer at the time."""
        return named(alert, self._assets.names_at(alert["time_s"]))

    def shift_waiting(self, step_s: float, utc_s: float) -> None:
        """Keep how long the waiting conditions have held, when the clock has been set ahead by some time."""
        for condition, alert in [item for item in self.holding.items() if item[1]["state"] == "waiting"]:
            self.end(condition, utc_s)
            self.begin({**alert, "since_s": round(alert["since_s"] + step_s, 6), "time_s": utc_s})

    def restore(self, alerts: Iterable[Alert], utc_s: float) -> None:
        """Take up stored alerts that have not ended, oldest first. Each ends any other alert of its condition."""
        for alert in alerts:
            if self._known(alert) is None:
                self.end(Condition.of(alert), utc_s)
                self.holding[Condition.of(alert)] = alert

    def forget(self, tag: str) -> None:
        """Drop a tag's alerts."""
        self.forget_period(Period(tag))

    def forget_period(self, period: Period) -> None:
        """Drop the alerts that were raised in one period of a tag."""

        def stays(alert: Alert) -> bool:
            return not period.holds(alert["tag"], alert["time_s"])

        with self._lock:
            self.holding = {condition: alert for condition, alert in self.holding.items() if stays(alert)}
            self._ended = OrderedDict((id, alert) for id, alert in self._ended.items() if stays(alert))
            self._changes = deque((change for change in self._changes if stays(change.alert)), MAX_RECENT)
        self._unstored, self._untold = list(filter(stays, self._unstored)), list(filter(stays, self._untold))

    def has_raised(self, start_s: float, end_s: float) -> bool:
        """Whether any alert in memory is from a period."""
        return any(start_s <= alert["time_s"] < end_s for alert in self.alerts())

    def expire(self, before_s: float, utc_s: float, *, own: bool) -> None:
        """Clear and drop the alerts that are older than a time. With `own`, this process tells of it."""
        for alert in [alert for alert in self.holding.values() if alert["time_s"] < before_s]:
            self._put(stamped(alert, cleared_s=utc_s, ended_s=utc_s), utc_s, own=own)
        with self._lock:
            for id in [id for id, alert in self._ended.items() if alert["time_s"] < before_s]:
                del self._ended[id]

    def take(self) -> tuple[list[Alert], list[Alert]]:
        """Return this process's changes since the last call: all that are to be stored, and those to be told."""
        unstored, untold, self._unstored, self._untold = self._unstored, self._untold, [], []
        return unstored, [*map(self.with_name, untold)]

    def alerts(self) -> list[Alert]:
        """Return all that are in memory, without names."""
        with self._lock:
            return [*self.holding.copy().values(), *self._ended.values()]

    def changes_after(self, number: int) -> list[Change]:
        """Return the changes that follow a number, as far as they are still kept."""
        with self._lock:
            newest_first = list(takewhile(lambda change: change.number > number, reversed(self._changes)))
            changes = [change for change in reversed(newest_first) if change.number <= self.last_change]
        return [change._replace(alert=self.with_name(change.alert)) for change in changes]

    def _known(self, alert: Alert) -> Alert | None:
        holding = self.holding.get(Condition.of(alert))
        return holding if holding and holding["id"] == alert["id"] else self._ended.get(alert["id"])

    def _numbered(self, alert: Alert, utc_s: float) -> Alert:
        self.last_id = max(self.last_id + 1, int(utc_s * 1e6))
        return {**alert, "id": self.last_id, "time_s": round(utc_s, 6)}

    def _put(self, alert: Alert, utc_s: float, *, own: bool = True) -> None:
        condition, known = Condition.of(alert), self._known(alert)
        public = alert["state"] != "waiting"
        new_state = public and (known is None or known["state"] != alert["state"])
        with self._lock:
            holding = self.holding.get(condition)
            # A late copy of an earlier alert must not take the place of the condition's present one.
            current = holding is None or holding["id"] <= alert["id"]
            if current and alert["ended_s"] is None:
                self.holding[condition] = alert
            else:
                if current:
                    self.holding.pop(condition, None)
                if public:
                    self._ended[alert["id"]] = alert
                if len(self._ended) > MAX_RECENT:
                    self._ended.popitem(last=False)
            if new_state:
                self.newest_change += 1
                self._changes.append(Change(self.newest_change, utc_s, alert))
        if own:
            self._unstored.append(alert)
            self._untold += [alert] * new_state
