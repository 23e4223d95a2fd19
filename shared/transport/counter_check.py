"""Keeping a sender whose counter is its own out of the fixes of a trained model, which are joined by counter alone.

Two senders agree on a tag once they report one counter at the same moment. They clash if they report two different
counters at the same moment and have not agreed. Of senders that clash, only one side is used.
"""

import math
from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np

from crossfix.shared.columns import run_starts
from crossfix.shared.site.service import Joining
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.gather import Closed
from crossfix.shared.transport.wire import Vectors

#: A tag is trusted, and costs nothing more, after this many rows leave no clash open.
EXAMINED_ROWS = 16
#: One trusted tag is examined afresh this often, so the cost does not grow with the number of tags.
REEXAMINE_S = 0.02
#: A fast tag that loses packets clashes now and then. After this many clashes a sender's rows are not even held.
SURE_CLASHES = 3
MAX_TAGS = 100_000

_REASON = "anchors give a tag different counters, so the model uses only those that agree; `crossfix doctor` names them"


@dataclass(slots=True)
class _Examination:
    #: In a new tag's first moments, the rows that would show a clash may still be on their way. So until this time,
    #: two senders are in doubt, and treated as clashing, if they report one counter at different moments.
    wary_until_s: float
    rows: int = 0
    #: The time, sender and counter of the latest rows.
    recent: deque[tuple[float, int, int]] = field(default_factory=lambda: deque(maxlen=2 * EXAMINED_ROWS))
    agreed: set[frozenset[int]] = field(default_factory=set)
    clashes: Counter[frozenset[int]] = field(default_factory=Counter)
    doubts: set[frozenset[int]] = field(default_factory=set)


class CounterCheck:
    """Watches the senders of one gather. Of two sides, the one with `favoured` is used, or else the larger."""

    def __init__(self, joining: Joining, drops: Drops, favoured: int | None = None) -> None:
        self.joining, self._drops, self._favoured = joining, drops, favoured
        self._trusted: dict[str, None] = {}  # Oldest first.
        self._examined: dict[str, _Examination] = {}
        self._known: set[str] = set()  # Trusted at some time.
        self._clashing: set[str] = set()
        self._reexamine_s = 0.0

    def admit(self, rows: Vectors, sender: int, now_s: float) -> Vectors:
        """Look at a sender's new rows, and return those that are worth gathering."""
        if self._trusted and now_s >= self._reexamine_s:
            self._reexamine_s = now_s + REEXAMINE_S
            del self._trusted[next(iter(self._trusted))]
        if max(len(self._known), len(self._examined)) > MAX_TAGS:
            self._trusted, self._examined, self._known, self._clashing = {}, {}, set(), set()
        trusted, refused = self._trusted, []
        for row, tag in [(row, tag) for row, tag in enumerate(rows.tag.tolist()) if tag not in trusted]:
            self._observe(tag, now_s - float(rows.waited_s[row]), sender, int(rows.sequence[row]))
            if tag in self._clashing and self._is_stray(tag, sender, surely=True):
                refused.append(row)
        self._drops.count("other_counter", len(refused), _REASON)
        return rows[np.delete(np.arange(len(rows)), refused)] if refused else rows

    def sift(self, closed: Closed[Vectors] | None) -> Closed[Vectors] | None:
        """Take out of finished fixes the rows of any sender that has clashed, however lately."""
        if closed is None or not self._clashing or self._clashing.isdisjoint(closed.tag.tolist()):
            return closed
        pairs = zip(closed.rows.tag.tolist(), closed.member.tolist(), strict=True)
        kept = np.array(
            [tag not in self._clashing or not self._is_stray(tag, sender, surely=False) for tag, sender in pairs]
        )
        self._drops.count("other_counter", int((~kept).sum()), _REASON)
        if not kept.any():
            return None
        rows, arrived_s, starts = closed.rows[kept], closed.arrived_s[kept], run_starts(closed.fix[kept])
        first = np.flatnonzero(starts)
        return Closed(
            rows,
            starts.cumsum() - 1,
            closed.member[kept],
            arrived_s,
            rows.tag[first],
            rows.sequence[first],
            np.minimum.reduceat(arrived_s, first),
            [closed.keys[fix] for fix in closed.fix[kept][first]],
        )

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        self._trusted.pop(tag, None)
        self._examined.pop(tag, None)
        self._known.discard(tag)
        self._clashing.discard(tag)

    def _observe(self, tag: str, heard_s: float, sender: int, counter: int) -> None:
        if tag not in self._examined:
            wary_until_s = -math.inf if tag in self._known else heard_s + self.joining.tuple_deadline_s
            self._examined[tag] = _Examination(wary_until_s)
        examination, prompt_s = self._examined[tag], self.joining.prompt_s
        for other_s, other, other_counter in examination.recent:
            apart_s = abs(heard_s - other_s)
            near = counter == other_counter or apart_s <= prompt_s / 2
            if other == sender or not near or (pair := frozenset((sender, other))) in examination.agreed:
                continue
            if counter != other_counter:
                examination.clashes[pair] += 1
            elif apart_s <= prompt_s:
                examination.agreed.add(pair)
                examination.clashes.pop(pair, None)
                examination.doubts.discard(pair)
            elif min(heard_s, other_s) < examination.wary_until_s:
                examination.doubts.add(pair)
        examination.recent.append((heard_s, sender, counter))
        examination.rows += 1
        self._clashing.discard(tag)
        if examination.rows >= EXAMINED_ROWS and not examination.clashes:
            del self._examined[tag]
            self._trusted[tag] = None
            self._known.add(tag)
        elif examination.clashes or examination.doubts:
            self._clashing.add(tag)

    def _is_stray(self, tag: str, sender: int, *, surely: bool) -> bool:
        """Say whether a sender has clashed with a stronger side."""
        examination = self._examined[tag]

        def strength(member: int) -> tuple[bool, int, int]:
            side = {member}.union(*(pair for pair in examination.agreed if member in pair))
            return self._favoured in side, len(side), -min(side)

        pairs = [pair for pair, clashes in examination.clashes.items() if clashes >= (SURE_CLASHES if surely else 1)]
        pairs += () if surely else examination.doubts
        return any(strength(other) > strength(sender) for pair in pairs if sender in pair for other in pair - {sender})
