"""What one transaction adds to the history."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from crossfix.fusion_server.records import Event, Sample


@dataclass
class Changes:
    """Rows that are stored together, so that a tag's stored zones always agree with its stored events."""

    samples: list[Sample] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    #: Tags that have come (True) or gone.
    presence: dict[str, bool] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.samples or self.events or self.presence)

    @property
    def rows(self) -> int:
        """The number of positions and events."""
        return len(self.samples) + len(self.events)

    @property
    def tags(self) -> set[str]:
        """Every tag that is named."""
        return {row["tag"] for rows in (self.samples, self.events) for row in rows}.union(self.presence)

    def extend(self, later: "Changes") -> None:
        """Add later changes."""
        self.samples += later.samples
        self.events += later.events
        self.presence |= later.presence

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
        )
