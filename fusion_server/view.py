"""What routes, outputs and commissioning may see of a running server.

They run on other threads. The protocols name just what is safe there, so the type checker refuses a call that belongs
to the fusion thread. A change goes through a request, or through a part that has a lock of its own.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from prometheus_client.core import Metric

from crossfix.fusion_server.accounts.directory import Directory
from crossfix.fusion_server.alerts.book import Change
from crossfix.fusion_server.alerts.desk import Action
from crossfix.fusion_server.alerts.record import Alert, AlertFilter
from crossfix.fusion_server.anchors.health import AnchorHealth
from crossfix.fusion_server.assets.keeper import AssetKeeper
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.assets.registry import Registry
from crossfix.fusion_server.audit.trail import Trail
from crossfix.fusion_server.fusing.recent import Located, RecentBatch
from crossfix.fusion_server.gateways.reader import GatewayReader
from crossfix.fusion_server.history.expiry import Expiry
from crossfix.fusion_server.history.lease import Lease
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.history.writer import Erased
from crossfix.fusion_server.learning.keeper import Standing
from crossfix.fusion_server.tags.heard import Listeners
from crossfix.fusion_server.tags.inspection import Inspections
from crossfix.fusion_server.tags.records import Event, Position, Sample
from crossfix.fusion_server.telemetry.desk import RecentLog
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry
from crossfix.locating.engine import Engine
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Seat
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from crossfix.survey.checks.faults import Fault


class _Revision(Protocol):
    site: Site
    engine: Engine
    refusal: str | None


class TeamView(Protocol):
    """Of `Team`."""

    @property
    def name(self) -> str: ...
    @property
    def leads(self) -> bool: ...
    @property
    def tags(self) -> int: ...
    @property
    def leaders_revision(self) -> str | None: ...
    def latest(self, tags: Collection[str] | None = None) -> dict[str, Position]: ...
    def own_latest(self, tags: Collection[str] | None = None) -> dict[str, Position]: ...
    def owns(self, tags: Sequence[str]) -> np.ndarray: ...
    def follow_all(self) -> bool: ...


class AnchorsView(Protocol):
    """Of `AnchorWatch`."""

    @property
    def faults(self) -> Mapping[str, Fault]: ...
    def health(self, now_s: float, anchor_ids: list[str] | None = None) -> list[AnchorHealth]: ...
    def status(self, name: str, now_s: float) -> Status | None: ...


class LearningView(Protocol):
    """Of `KnowledgeKeeper`."""

    @property
    def standing(self) -> Standing: ...
    def reset(self) -> None: ...


class RecentView(Protocol):
    """Of `Recent`."""

    @property
    def number(self) -> int: ...
    def after(self, number: int) -> list[RecentBatch]: ...
    def last_of(self, tag: str) -> Located | None: ...


class LastSeenView(Protocol):
    """Of `StoredLastSeen` or `RememberedLastSeen`."""

    def tags(self) -> list[str]: ...
    def of(self, tags: Iterable[str]) -> dict[str, Sample]: ...
    def before_ends(self, periods: list[Period]) -> list[Sample]: ...


class EventsView(Protocol):
    """Of `EventLog`."""

    def newest_id(self) -> int: ...
    def needs_database(self, after: int) -> bool: ...
    def read(self, wanted: Filter, after: int, limit: int, *, newest_first: bool = False) -> list[Event]: ...
    def follow(self, wanted: Filter, after: int, limit: int) -> tuple[list[Event], int]: ...


class TelemetryView(Protocol):
    """Of `TelemetryDesk`."""

    @property
    def latest(self) -> Mapping[str, TagTelemetry]: ...
    @property
    def changes(self) -> RecentLog[TagTelemetry]: ...
    @property
    def presses(self) -> RecentLog[Press]: ...


class AlertsView(Protocol):
    """Of `AlertDesk`."""

    def read(self, wanted: AlertFilter, limit: int) -> list[Alert]: ...
    def request(self, alert: Alert, action: Action, by: str) -> "Future[Alert]": ...


class AlertBookView(Protocol):
    """Of `AlertBook`."""

    @property
    def last_change(self) -> int: ...
    def alerts(self) -> list[Alert]: ...
    def changes_after(self, number: int) -> list[Change]: ...


class HistoryView(Protocol):
    """Of `HistoryWriter`."""

    store: Store
    expiry: Expiry
    lease: Lease
    beside: Path
    written: int

    @property
    def healthy(self) -> bool: ...
    @property
    def backlog(self) -> int: ...
    def erase(self, what: str | Period, utc_s: float) -> Erased: ...


class ForgottenView(Protocol):
    """Of `Forgotten`."""

    @property
    def deleted_s(self) -> Mapping[str, float]: ...
    def covers(self, tag: str, time_s: float) -> bool: ...
    def remaining(self, positions: list[Position]) -> list[Position]: ...


@dataclass(frozen=True, eq=False, repr=False)
class ServerView:
    """Any thread may use it."""

    _revision: _Revision
    topics: Topics
    drops: Drops
    utc_s: Callable[[], float]
    #: Each gives some of the server's Prometheus metrics.
    metrics: Sequence[Callable[[], Iterator[Metric]]]

    anchors: AnchorsView
    #: By anchor, the median angle between its recent bearings and the positions.
    bearing_residuals_deg: Callable[[], dict[str, float]]
    learning: LearningView
    #: Its own thread steps it. Any other may use its `keys`, `nearby` and `refusals`.
    gateways: GatewayReader

    team: TeamView
    #: Who hears the tags whose packets give no position.
    heard: Mapping[str, Listeners]
    recent: RecentView
    inspections: Inspections
    last_seen: LastSeenView
    events: EventsView
    telemetry: TelemetryView
    alerts: AlertsView
    alert_book: AlertBookView
    history: HistoryView | None
    assets: Registry
    asset_keeper: AssetKeeper

    accounts: Directory
    audit: Trail

    forgotten: ForgottenView
    #: See `TagStores`.
    request_deletion: Callable[[str | Period], "Future[float]"]

    def may_act(self) -> bool:
        """Say whether the server may send anything just now. It may not once a standby could have taken over."""
        return self.history is None or self.history.lease.is_held()

    def seat(self, letter: str) -> Seat | None:
        """See `Lease.seat`."""
        return self.history.lease.seat(letter) if self.history else None

    @property
    def site(self) -> Site:
        """The revision that the server runs now."""
        return self._revision.site

    @property
    def engine(self) -> Engine:
        """That revision's engine."""
        return self._revision.engine

    @property
    def refusal(self) -> str | None:
        """Why a newer revision was refused, if one was."""
        return self._revision.refusal
