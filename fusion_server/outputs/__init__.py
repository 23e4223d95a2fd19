"""The one way in which what the server learns leaves the fusion thread."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from crossfix.fusion_server.alerts.record import Alert
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.tags.records import Event, Position
from crossfix.fusion_server.telemetry.records import Press, TagTelemetry
from crossfix.locating.fixes import Fixes
from crossfix.shared.transport.broker import Message


class News(NamedTuple):
    """What has just happened. Outputs share the records, so none may change them."""

    utc_s: float
    positions: Sequence[Position] = ()
    #: The same positions as arrays, with their covariances.
    tracks: Fixes | None = None
    events: Sequence[Event] = ()
    #: Tags that were deleted, or whose present bearers were. An output drops their latest states.
    forgotten: Sequence[str] = ()
    #: All that was deleted, for an output that holds more than the latest. A whole tag is a period of all time.
    forgotten_periods: Sequence[Period] = ()
    #: Alerts that this process has just raised, acknowledged or cleared.
    alerts: Sequence[Alert] = ()
    #: Tags whose first position here follows a gap: they are new, were lost, or went unheard through an outage.
    resumed: Collection[str] = ()
    #: Only the server that leads tells of these two.
    telemetry: Sequence[TagTelemetry] = ()
    presses: Sequence[Press] = ()


class Output:
    """Somewhere that news goes to. It gets each batch of fixes, and news that may be empty a few times a second."""

    def send(self, news: News) -> Iterable[Message]:
        """Take news, and return any MQTT messages to publish.

        This runs on the fusion thread, so it must not wait. Work for a disk or another server goes to a thread of the
        output's own, through a queue with a limit. An output that reads the view at its own pace needs no news.
        """
        return ()

    def problems(self) -> dict[str, str | None]:
        """By the name of each other server that it sends to, say what is wrong, if anything."""
        return {}

    def close(self) -> None:
        """Finish any work that waits. No news follows."""
