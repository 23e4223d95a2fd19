"""What every source of reports has in common."""

import math
from abc import ABC, abstractmethod

from crossfix.anchor_node.level_meter import Hearing, hearings_of
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message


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

    def listen(self, messages: list[Message], now_s: float) -> list[Hearing]:
        """Take the place of `read` for a radio that the site does not list, and whose array is therefore unknown."""
        return hearings_of(self.read(messages, now_s))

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
