"""Everything in memory that is kept under tags' ids: how it is erased, and how large it may grow.

A tag's id and places are personal data, and ids come off the air in any number. So each store is registered in
`assembly.py`. Those that come after `Admission` hold only the tags that it lets in, or else have one of the limits
here. Those before it (joining, thinning and the checks' samples) serve the anchors or files too, and have their own.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Hashable
from concurrent.futures import Future
from typing import Protocol, TypeVar, runtime_checkable

from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.tags.forgotten import Forgotten
from crossfix.shared.transport.drops import BadMessageError

#: Tags whose rhythm is kept, whether they are present or gone.
MAX_RHYTHMS = 100_000
#: Lost tags whose last place the alert rules keep, so that one that turns up elsewhere is seen to have left.
MAX_LOST = 100_000
#: With no history, tags that are not assets and whose last position is kept.
MAX_STRANGERS = 50_000
#: Tags whose last presses are kept, to know their copies by.
MAX_PRESSING = 20_000
#: Packets of a simulation or a replay whose true places are kept.
MAX_TRUTHS = 50_000
#: Tags that are not known, and whose id stays as it was first spelt.
MAX_SPELLINGS = 100_000

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class TagTable(OrderedDict[Key, Value]):
    """A table of what outlasts a tag's presence. The entry that was put longest ago comes first."""

    def put(self, key: Key, value: Value, limit: int) -> Key | None:
        """Store an entry. If there are then more than `limit`, drop the first and return its key."""
        self[key] = value
        self.move_to_end(key)
        return self.popitem(last=False)[0] if len(self) > limit else None


class TagStore(Protocol):
    """Holds something under tags' ids."""

    def forget(self, tag: str) -> None:
        """Drop all that is held of a tag. The fusion thread calls this."""


@runtime_checkable
class PastStore(Protocol):
    """A store that holds more than a tag's latest state has this too."""

    def forget_period(self, period: Period) -> None:
        """Drop what is held of one bearer of a tag, and keep the rest."""


class TagStores:
    """Deletes a tag from every registered store. Times are UTC."""

    def __init__(self) -> None:
        self.forgotten = Forgotten()
        self._stores: list[TagStore] = []
        self._requests: deque[tuple[str, Future[float]]] = deque()

    def register(self, *stores: TagStore) -> None:
        """Add stores."""
        self._stores += stores

    def request_deletion(self, what: str | Period) -> "Future[float]":
        """From any thread, have the next step delete a tag or a period. It gives the time of the deletion.

        A period that has not ended takes its tag's latest state with it.
        """
        period = Period(what) if isinstance(what, str) else what
        done: Future[float] = Future()
        order = period.tag if period.is_all_time else f"{period.tag}\n{period.start_s}\n{period.end_s}"
        self._requests.append((order, done))
        return done

    def serve_requests(self, utc_s: float) -> list[str]:
        """Delete what was asked for, and return the orders, for the other servers."""
        requests = [self._requests.popleft() for _ in range(len(self._requests))]
        for order, done in requests:
            self.delete(order, utc_s)
            done.set_result(utc_s)
        return [order for order, _ in requests]

    def delete(self, order: str, utc_s: float) -> None:
        """Drop all that is in memory of a tag, or of a period: its tag, start and end, with a line for each."""
        period = _period_of(order)
        if goes_on := period.end_s == math.inf:
            self.forgotten.add(period, utc_s)
        for store in self._stores:
            if isinstance(store, PastStore) and not period.is_all_time:
                store.forget_period(period)
            elif goes_on:
                store.forget(period.tag)


def _period_of(order: str) -> Period:
    if "\n" not in order:
        return Period(order)
    try:
        tag, start, end = order.split("\n")
        return Period(tag, float(start), float(end))
    except ValueError as error:
        raise BadMessageError("it names neither a tag nor a period") from error
