"""Everything in memory that is kept under tags' ids: how it is erased, and how large it may grow.

A tag's id and places are personal data, and ids come off the air in any number. So each store is registered in
`assembly.py`. Those that come after `Admission` hold only the tags that it lets in, or else have one of the limits
here. Those before it (joining, thinning and the checks' samples) serve the anchors or files too, and have their own.
"""

from collections import OrderedDict, deque
from collections.abc import Hashable
from concurrent.futures import Future
from typing import Protocol, TypeVar

from crossfix.fusion_server.tags.forgotten import Forgotten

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


class TagStores:
    """Deletes a tag from every registered store. Times are UTC."""

    def __init__(self) -> None:
        self.forgotten = Forgotten()
        self._stores: list[TagStore] = []
        self._requests: deque[tuple[str, Future[float]]] = deque()

    def register(self, *stores: TagStore) -> None:
        """Add stores."""
        self._stores += stores

    def request_deletion(self, tag: str) -> "Future[float]":
        """From any thread, have the next step delete a tag. It gives the time of the deletion."""
        done: Future[float] = Future()
        self._requests.append((tag, done))
        return done

    def serve_requests(self, utc_s: float) -> list[str]:
        """Delete the tags that were asked for, and return them."""
        requests = [self._requests.popleft() for _ in range(len(self._requests))]
        for tag, done in requests:
            self.delete(tag, utc_s)
            done.set_result(utc_s)
        return [tag for tag, _ in requests]

    def delete(self, tag: str, utc_s: float) -> None:
        """Drop all that is in memory of a tag."""
        self.forgotten.add(tag, utc_s)
        for store in self._stores:
            store.forget(tag)
