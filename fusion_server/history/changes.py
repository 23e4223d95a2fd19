"""What one transaction adds to the history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from crossfix.fusion_server.alerts.record import Alert
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.tags.records import Event, Sample
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry


@dataclass
class Changes:
    """Rows that are stored together, so that a tag's stored zones always agree with its stored events."""

    samples: list[Sample] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    #: Tags that have come (True) or gone.
    presence: dict[str, bool] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)
    #: Those of the samples at which a tag appeared, or its zones, floor or `inside` changed. They bound visits.
    moved: list[Sample] = field(default_factory=list)
    #: Those of these that follow a gap, in which nobody knows where the tag was.
    resumed: list[Sample] = field(default_factory=list)
    telemetry: list[TagTelemetry] = field(default_factory=list)
    presses: list[Press] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.rows or self.presence or self.moved)

    @property
    def rows(self) -> int:
        """The number of positions, events, alerts, records of telemetry and presses."""
        return len(self.samples) + len(self.events) + len(self.alerts) + len(self.telemetry) + len(self.presses)

    @property
    def tags(self) -> set[str]:
        """Every tag that is named."""
        placed = {
            row["tag"] for rows in (self.samples, self.events, self.moved, self.telemetry, self.presses) for row in rows
        }
        return placed.union(self.presence, (alert["tag"] for alert in self.alerts if alert["tag"]))

    def extend(self, later: "Changes") -> None:
        """Add later changes."""
        self.samples += later.samples
        self.events += later.events
        self.presence |= later.presence
        self.alerts += later.alerts
        self.moved += later.moved
        self.resumed += later.resumed
        self.telemetry += later.telemetry
        self.presses += later.presses

    def without(self, periods: Sequence[Period]) -> "Changes":
        """Leave out the rows of some periods."""

        def kept(rows: list[Any]) -> Any:
            return [row for row in rows if not any(period.holds(row["tag"], row["time_s"]) for period in periods)]

        return replace(self, **{name: kept(rows) for name, rows in vars(self).items() if isinstance(rows, list)})

    def since(self, erased_s: Mapping[str, float], returned: set[str]) -> "Changes":
        """Leave out what is from before each tag's deletion.

        `returned` are the deleted tags that have been stored again. Any other must have a later position here, or
        else nothing of it is kept: a worker that missed the deletion would report it `lost` at its deleted place.
        """
        samples = [row for row in self.samples if row["time_s"] > erased_s.get(row["tag"], -1)]
        absent = erased_s.keys() - returned - {row["tag"] for row in samples}
        return Changes(
            samples,
            [row for row in self.events if row["tag"] not in absent and row["time_s"] > erased_s.get(row["tag"], -1)],
            {tag: here for tag, here in self.presence.items() if tag not in absent},
            [row for row in self.alerts if row["time_s"] > erased_s.get(row["tag"] or "", -1)],
            [row for row in self.moved if row["time_s"] > erased_s.get(row["tag"], -1)],
            [row for row in self.resumed if row["time_s"] > erased_s.get(row["tag"], -1)],
            [row for row in self.telemetry if row["time_s"] > erased_s.get(row["tag"], -1)],
            [row for row in self.presses if row["time_s"] > erased_s.get(row["tag"], -1)],
        )
