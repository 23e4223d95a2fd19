"""The server as a limited account sees it. Routes are given this view, so they cannot let more through.

A record of the past is seen if its tag's bearer at that time is. What tells where a tag is now must also have a
present bearer that is seen. The history's database is not narrowed: routes choose its rows by `KindAndLabels`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
from fastapi import HTTPException

from crossfix.fusion_server.accounts.callers import Caller
from crossfix.fusion_server.alerts.book import Change
from crossfix.fusion_server.alerts.record import Alert, AlertFilter
from crossfix.fusion_server.assets.changes import Draft
from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.ledger import Ledger, Period
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.fusing.recent import Located, RecentBatch
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.tags.heard import last_heard_s
from crossfix.fusion_server.tags.records import Event, Position, Sample
from crossfix.fusion_server.view import ServerView
from crossfix.shared.reports.identities import identity_of

#: Without history, events and presses this old are still given, so that a stream can resume after a break.
LIVE_S = 60.0

Value = TypeVar("Value")


def narrowed(server: ServerView, caller: Caller) -> ServerView:
    """Return the view for a caller. It follows later changes to the assets, as a stream needs."""
    if caller.kinds is None and caller.history:
        return server
    sight = _Sight(server, caller)
    server = replace(server, events=_Events(sight), alerts=_Alerts(sight), alert_book=_AlertBook(sight))
    if caller.kinds is None:
        return server
    return replace(
        server,
        assets=cast(Registry, _Assets(server.assets, caller.kinds)),
        asset_keeper=cast(Any, _AssetKeeper(sight)),
        team=_Team(sight),
        heard=_Filtered(server.heard, lambda tag, listeners: sight.sees_now(tag, last_heard_s(listeners))),
        recent=_Recent(sight),
        last_seen=_LastSeen(sight),
        telemetry=cast(Any, _Telemetry(sight)),
        forgotten=_Forgotten(sight),
    )


class _Sight:
    """The whole server, and what one caller may see of it."""

    def __init__(self, server: ServerView, caller: Caller) -> None:
        self.server, self.caller = server, caller
        self.choice = None if caller.kinds is None else Choice(server.assets, caller.kinds)

    def sees(self, tag: str, time_s: float) -> bool:
        return self.choice is None or self.choice.admits(tag, time_s)

    def sees_now(self, tag: str, time_s: float) -> bool:
        return self.choice is None or (tag in self.choice and self.choice.admits(tag, time_s))

    def sees_alert(self, alert: Alert) -> bool:
        """An alert that counts tags, or is about two, tells of all of its rule's kinds."""
        if self.choice is None or alert["type"] in ("anchor", "expiry"):
            return True
        if (tag := alert["tag"]) and not (self.sees(tag, alert["time_s"]) and self.sees(tag, alert["since_s"])):
            return False  # Its place is where the condition began, which may have been with an earlier bearer.
        if alert["tag"] is not None and alert["type"] not in ("too_near", "too_far"):
            return True
        rule = next((rule for rule in self.server.site.alerts if rule.name == alert["rule"]), None)
        return rule is not None and self.caller.sees(rule.kind if alert["tag"] is None else rule.other_kind)


class _Part:
    def __init__(self, sight: _Sight) -> None:
        self._sight, self._whole = sight, sight.server


class _Filtered(Mapping[str, Value]):
    """Some items of a dictionary that another thread changes. From the first iteration on, it stands still."""

    def __init__(self, items: Mapping[str, Value], keeps: Callable[[str, Value], bool]) -> None:
        self._items, self._keeps = items, keeps

    def __getitem__(self, tag: str) -> Value:
        if not self._keeps(tag, value := self._items[tag]):
            raise KeyError(tag)
        return value

    def __iter__(self) -> Iterator[str]:
        self._items = {tag: value for tag, value in dict(self._items).items() if self._keeps(tag, value)}
        self._keeps = lambda _tag, _value: True
        return iter(self._items)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _Assets:
    def __init__(self, registry: Registry, kinds: frozenset[str]) -> None:
        self._registry, self._kinds = registry, kinds

    def __getattr__(self, name: str) -> Any:
        return getattr(self._registry.of_kinds(self._kinds), name)


class _AssetKeeper(_Part):
    @contextmanager
    def changing(self) -> Iterator[Draft]:
        """Refuse to take over a tag that may be on a colleague whom nobody has described."""
        whole = self._whole
        with whole.asset_keeper.changing() as draft:
            before = whole.assets.ledger
            yield draft
            taken = [
                tag
                for tag, periods in draft.ledger.periods.items()
                if periods[-1].asset not in (None, before.period(tag).asset) and not self._was_seen_on(before, tag)
            ]
            if taken and self._is_any_in_use(taken, before):
                raise HTTPException(403, "this tag is in use, so only an account that sees every tag may assign it")

    def _is_any_in_use(self, tags: list[str], ledger: Ledger) -> bool:
        """Whether any of some tags has been heard, or is another spelling of one that has been heard or described.

        A new spelling counts, since receivers would report the tag under it from then on.
        """
        whole = self._whole
        heard = {*whole.last_seen.tags(), *whole.team.latest(), *list(whole.heard), *list(whole.telemetry.latest)}
        others = map(identity_of, heard.union(ledger.periods).difference(tags))
        return not heard.isdisjoint(tags) or not set(filter(None, map(identity_of, tags))).isdisjoint(others)

    def _was_seen_on(self, ledger: Ledger, tag: str) -> bool:
        """Whether the caller sees the tag's last bearer."""
        bearers = [period for period in ledger.periods.get(tag, ()) if period.asset]
        return bool(bearers) and self._sight.sees(tag, bearers[-1].start_s)


class _Team(_Part):
    @property
    def name(self) -> str:
        return self._whole.team.name

    @property
    def leads(self) -> bool:
        return self._whole.team.leads

    @property
    def leaders_revision(self) -> str | None:
        return self._whole.team.leaders_revision

    @property
    def tags(self) -> int:
        return len(self.latest())

    def latest(self, tags: Collection[str] | None = None) -> dict[str, Position]:
        return self._seen(self._whole.team.latest(tags))

    def own_latest(self, tags: Collection[str] | None = None) -> dict[str, Position]:
        return self._seen(self._whole.team.own_latest(tags))

    def owns(self, tags: Sequence[str]) -> np.ndarray:
        return self._whole.team.owns(tags)

    def follow_all(self) -> bool:
        return self._whole.team.follow_all()

    def _seen(self, positions: dict[str, Position]) -> dict[str, Position]:
        return {tag: each for tag, each in positions.items() if self._sight.sees_now(tag, each["time_s"])}


class _Recent(_Part):
    @property
    def number(self) -> int:
        return self._whole.recent.number

    def after(self, number: int) -> list[RecentBatch]:
        sees = self._sight.sees_now
        return [
            RecentBatch(batch.number, [each for each in batch.positions if sees(each["tag"], each["time_s"])], None)
            for batch in self._whole.recent.after(number)
        ]

    def last_of(self, tag: str) -> Located | None:
        found = self._whole.recent.last_of(tag)
        return found if found and self._sight.sees_now(tag, float(found.fixes.time_s[0])) else None


class _LastSeen(_Part):
    def tags(self) -> list[str]:
        return list(self.of(tag for tag in self._whole.last_seen.tags() if tag in (self._sight.choice or ())))

    def of(self, tags: Iterable[str]) -> dict[str, Sample]:
        found = self._whole.last_seen.of(list(tags))
        return {tag: each for tag, each in found.items() if self._sight.sees_now(tag, each["time_s"])}

    def before_ends(self, periods: list[Period]) -> list[Sample]:
        found = self._whole.last_seen.before_ends(periods)
        return [each for each in found if self._sight.sees(each["tag"], each["time_s"])]


class _Events(_Part):
    def newest_id(self) -> int:
        return self._whole.events.newest_id()

    def needs_database(self, after: int) -> bool:
        return self._whole.events.needs_database(after)

    def read(self, wanted: Filter, after: int, limit: int, *, newest_first: bool = False) -> list[Event]:
        return self._whole.events.read(self._within(wanted), after, limit, newest_first=newest_first)

    def follow(self, wanted: Filter, after: int, limit: int) -> tuple[list[Event], int]:
        return self._whole.events.follow(self._within(wanted), after, limit)

    def _within(self, wanted: Filter) -> Filter:
        if not self._sight.caller.history:
            wanted = wanted._replace(start_s=max(wanted.period_s[0], self._whole.utc_s() - LIVE_S))
        return wanted._replace(assets=wanted.assets or self._sight.choice)  # `KindAndLabels` is within the limit.


class _Alerts(_Part):
    def read(self, wanted: AlertFilter, limit: int) -> list[Alert]:
        if not self._sight.caller.history:
            wanted = wanted._replace(states=tuple(state for state in wanted.states if state != "cleared"))
        seen: list[Alert] = []
        while wanted.states and len(seen) < limit:
            page = self._whole.alerts.read(wanted, rows := max(limit, 1000))
            seen += filter(self._sight.sees_alert, page)
            if len(page) < rows:
                break
            wanted = wanted._replace(before=page[-1]["id"])
        return seen[:limit]

    def request(self, alert: Alert, *details: Any) -> "Future[Alert]":
        return self._whole.alerts.request(alert, *details)


class _AlertBook(_Part):
    @property
    def last_change(self) -> int:
        return self._whole.alert_book.last_change

    def alerts(self) -> list[Alert]:
        alerts = filter(self._sight.sees_alert, self._whole.alert_book.alerts())
        return [alert for alert in alerts if self._sight.caller.history or alert["state"] != "cleared"]

    def changes_after(self, number: int) -> list[Change]:
        return [each for each in self._whole.alert_book.changes_after(number) if self._sight.sees_alert(each.alert)]


class _Log:
    def __init__(self, log: Any, sight: _Sight) -> None:
        self._log, self._sight = log, sight

    @property
    def number(self) -> int:
        return self._log.number

    def after(self, number: int) -> tuple[list[Any], int]:
        records, last = self._log.after(number)
        return [each for each in records if self._sight.sees(each["tag"], each["time_s"])], last


class _Telemetry:
    def __init__(self, sight: _Sight) -> None:
        whole = sight.server.telemetry
        self.latest = _Filtered(whole.latest, lambda tag, record: sight.sees_now(tag, record["time_s"]))
        self.changes, self.presses = _Log(whole.changes, sight), _Log(whole.presses, sight)


class _Forgotten(_Part):
    @property
    def deleted_s(self) -> Mapping[str, float]:
        return {tag: time_s for tag, time_s in self._whole.forgotten.deleted_s.items() if self._sight.sees(tag, time_s)}

    def covers(self, tag: str, time_s: float) -> bool:
        return self._whole.forgotten.covers(tag, time_s)

    def remaining(self, positions: list[Position]) -> list[Position]:
        return self._whole.forgotten.remaining(positions)
