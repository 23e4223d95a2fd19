"""The one way in which what the server learns leaves the fusion thread."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crossfix.fusion_server.records import Event, Position
from crossfix.locating.fixes import Fixes
from crossfix.shared.transport.broker import Message


class News(NamedTuple):
    """What has just happened. Outputs share the records, so none may change them."""

    utc_s: float
    positions: Sequence[Position] = ()
    #: The same positions as arrays, with their covariances.
    tracks: Fixes | None = None
    events: Sequence[Event] = ()
    #: Tags that were deleted. An output drops what it holds of them.
    forgotten: Sequence[str] = ()


class Output(ABC):
    """Somewhere that news goes to. It gets each batch of fixes, and news that may be empty a few times a second."""

    @abstractmethod
    def send(self, news: News) -> Iterable[Message]:
        """Take news, and return any MQTT messages to publish.

        This runs on the fusion thread, so it must not wait. Work for a disk or another server goes to a thread of the
        output's own, through a queue with a limit.
        """

    def close(self) -> None:  # noqa: B027
        """Finish any work that waits. No news follows."""
