"""What every source of reports has in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from crossfix.anchor_node.level_meter import SignalLevel, signal_levels_of
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message

#: Takes the tags (packet,) and counters (packet,) of packets, and marks those that are wanted.
Wanted = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Source(ABC):
    """Gives one anchor's uncalibrated reports. It counts bad input and goes on. Times are monotonic."""

    #: What users call it.
    name: str
    #: Filters on the site's broker whose messages the source wants.
    subscriptions: tuple[str, ...] = ()
    #: Whether all rows of a packet always come in one batch, so that the anchor need not wait for more.
    whole_packets = True

    @abstractmethod
    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Return the reports that are new, without blocking. `messages` are all that the anchor has received."""

    def read_wanted(self, messages: list[Message], wanted: Wanted, now_s: float) -> list[Reports]:
        """Take the place of `read` while the site sheds load. A source that can do so skips the work for the rest."""
        return [only_wanted(reports, wanted) for reports in self.read(messages, now_s)]

    def listen(self, messages: list[Message], now_s: float) -> list[SignalLevel]:
        """Take the place of `read` for a radio that the site does not list, and whose array is therefore unknown."""
        return signal_levels_of(self.read(messages, now_s))

    def salvage(self, message: Message) -> None:  # noqa: B027
        """Keep what tags say of themselves in a message that is otherwise dropped unread."""

    def take_messages(self) -> list[Message]:
        """Return the messages about what tags have said of themselves. These are never shed, and need no placing."""
        return []

    def due_s(self, now_s: float) -> float:
        """When `read` should be called even if no message arrives."""
        return math.inf

    def position_s(self, now_s: float) -> float | None:
        """How far a replay has come, in the recording's seconds."""
        return None

    def depends_on(self, site: Site, anchor: int) -> str | None:
        """Name all that the source takes from a site. It is opened anew when that changes."""
        return site.setup_id(anchor)

    def close(self) -> None:  # noqa: B027
        """Release whatever the source holds."""


def only_wanted(reports: Reports, wanted: Wanted) -> Reports:
    """Keep the rows of the packets that are wanted."""
    return reports[wanted_rows(reports.tag, reports.sequence, wanted)]


def wanted_rows(tag: np.ndarray, counter: np.ndarray, wanted: Wanted) -> np.ndarray:
    """Mark (row,) the rows of the packets that are wanted, given each row's tag (row,) and counter (row,)."""
    starts = run_starts(counter, tag)
    return wanted(tag[starts], counter[starts])[starts.cumsum() - 1]
