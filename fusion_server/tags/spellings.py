"""Giving a tag one id, however each receiver spells it."""

import threading
from collections.abc import Callable, Collection, Iterable
from itertools import compress, repeat
from operator import not_

from crossfix.fusion_server.gateways.identify import known_identities
from crossfix.fusion_server.tags import stores
from crossfix.shared.reports.identities import identity_of
from crossfix.shared.reports.rows import MAX_TAG_LENGTH


class Spellings:
    """A known tag keeps the id under which it is known. Any other keeps the one under which it was first heard.

    So a site with one make of anchor never sees an id change. `known` gives a new object after each change.
    Any thread may use it.
    """

    def __init__(self, known: Callable[[], Collection[str]]) -> None:
        self._current, self._known = known, known()
        self._known_ids = known_identities(self._known)
        #: By identity, the id of each tag that is not known.
        self._first: stores.TagTable[str, str] = stores.TagTable()
        #: Spellings that have been found to be ids. Each is handed out as one object, which speeds every later look-up.
        self._settled: dict[str, str] = {}
        self._lock = threading.Lock()

    def of(self, spelling: str) -> str:
        """Return the id of a tag."""
        return self.respelt([spelling])[0]

    def respelt(self, spellings: list[str]) -> list[str]:
        """Return the ids of some tags."""
        with self._lock:
            if (known := self._current()) is not self._known:
                self._known, self._known_ids, self._settled = known, known_identities(known), {}
            if len(self._settled) > stores.MAX_SPELLINGS:
                self._settled.clear()
            ids = list(map(self._settled.get, spellings, repeat("")))
            if not all(ids):
                new = {each: self._id(each) for each in dict.fromkeys(compress(spellings, map(not_, ids)))}
                self._settled.update(
                    (tag, tag) for each, tag in new.items() if each == tag and len(tag) <= MAX_TAG_LENGTH
                )
                ids = list(map(new.get, spellings, ids))
            return ids

    def restore(self, tags: Iterable[str]) -> None:
        """Take up the ids that an earlier run followed."""
        self.respelt(list(tags))

    def forget(self, tag: str) -> None:
        """Drop how a tag was spelt."""
        with self._lock:
            self._first.pop(identity_of(tag) or "", None)
            self._settled.pop(tag, None)

    def _id(self, spelling: str) -> str:
        if spelling in self._known or (identity := identity_of(spelling)) is None:
            return spelling
        if tag := self._known_ids.get(identity):
            return tag
        self._first.put(identity, tag := self._first.get(identity, spelling), stores.MAX_SPELLINGS)
        return tag
