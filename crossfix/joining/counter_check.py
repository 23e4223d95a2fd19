"""Finding anchors that do not share a tag's packet counter.

A trained model's fixes are joined by that counter alone, so an anchor that counts for itself would mix packets from
different moments into one fix. Its rows are left out instead.

Two senders agree on a tag once they report one counter at the same moment. They clash if they report two different
counters at the same moment and have not agreed. Senders that agree form a side, and of sides that clash one is used.
"""

import math
from collections import Counter, deque
from itertools import compress

import numpy as np

from crossfix.joining.gather import Closed
from crossfix.shared.reports.sequences import counts_between
from crossfix.shared.site.service import Joining
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Vectors

#: A tag is trusted, and no longer examined, after this many packets or rows (whichever comes first) with no clash.
EXAMINED_PACKETS, EXAMINED_ROWS = 3, 24
#: One trusted tag is examined afresh this often, so the cost does not grow with the number of tags.
REEXAMINE_S = 0.02
#: A fast tag that loses packets clashes now and then by chance, so a sender's rows are still gathered in case it
#: agrees later. After this many clashes they are dropped as they arrive.
SURE_CLASHES = 3
MAX_TAGS = 100_000
#: Under load, rows come in large batches, and a row's moment is known no better than the time between two of them.
#: Once a batch of this many rows has taken too long to tell moments apart, or the node sheds packets, they count as
#: blurred for this long.
LARGE_BATCH_ROWS, BLURRED_S = 32, 2.0
#: Counters then clash only if they are further apart than any delay could put them.
BLURRED_COUNTS = 100

_REASON = "anchors give a tag different counters, so the model uses only those that agree; `crossfix doctor` names them"
#: A row's time of hearing, its sender and its counter.
_Row = tuple[float, int, int]


class _Pairs:
    """The agreements and clashes between each pair of senders about one tag, from `start_s` on.

    For a new tag, the rows that would show a clash may still be on their way, so at first two senders are in doubt if
    they report one counter at different moments. A tag that was trusted before is instead given time to agree again.
    """

    def __init__(self, joining: Joining, start_s: float, *, new: bool) -> None:
        self._prompt_s = joining.prompt_s
        self._wary_until_s = start_s + joining.tuple_deadline_s if new else -math.inf
        self._lenient_until_s = -math.inf if new else start_s + joining.tuple_deadline_s
        self._recent: deque[_Row] = deque(maxlen=EXAMINED_ROWS)
        self._agreed: set[frozenset[int]] = set()
        self._doubts: set[frozenset[int]] = set()
        self.clashes: Counter[frozenset[int]] = Counter()

    def observe(self, row: _Row, *, blurred: bool) -> None:
        heard_s, sender, counter = row
        for other_s, other, other_counter in self._recent:
            apart_s = abs(heard_s - other_s)
            related = counter == other_counter or apart_s <= self._prompt_s / 2
            if other == sender or not related or (pair := frozenset((sender, other))) in self._agreed:
                continue
            if counter != other_counter:
                if not blurred or abs(counts_between(counter, other_counter)) > BLURRED_COUNTS:
                    self.clashes[pair] += 1
            elif apart_s <= self._prompt_s or blurred:
                self._agreed.add(pair)
                self.clashes.pop(pair, None)
                self._doubts.discard(pair)
            elif min(heard_s, other_s) < self._wary_until_s:
                self._doubts.add(pair)
        self._recent.append(row)

    def is_stray(self, sender: int, favoured: int | None, *, surely: bool) -> bool:
        """Say whether a sender has clashed with a side that is preferred to its own.

        With `surely` that takes `SURE_CLASHES` clashes. Without it, one clash or a doubt is enough.
        """
        if self._recent[-1][0] < self._lenient_until_s:
            return False

        def strength(member: int) -> tuple[bool, int, int]:
            side = {member}.union(*(pair for pair in self._agreed if member in pair))
            return favoured in side, len(side), -min(side)

        pairs = [pair for pair, clashes in self.clashes.items() if clashes >= (SURE_CLASHES if surely else 1)]
        pairs += () if surely else self._doubts
        return any(strength(other) > strength(sender) for pair in pairs if sender in pair for other in pair - {sender})


class CounterCheck:
    """Watches the senders of one gather. Of two sides, the one with `favoured` is used, or else the larger.

    While a tag's packets come one after another, each at one moment, its rows are only noted. Senders are compared in
    pairs from the first row that breaks that order.
    """

    def __init__(self, joining: Joining, drops: Drops, senders: int, favoured: int | None = None) -> None:
        self.joining, self._drops, self._favoured = joining, drops, favoured
        self._enough_rows = min(EXAMINED_PACKETS * senders, EXAMINED_ROWS)
        self._trusted: dict[str, None] = {}  # Oldest first.
        self._known: set[str] = set()  # Trusted at some time.
        self._noted: dict[str, list[_Row]] = {}
        self._compared: dict[str, _Pairs] = {}
        self._reexamine_s, self._blurred_until_s = 0.0, -math.inf
        self._shed = 0  # How many packets its node has shed.
        self._arrived_s: dict[int, float] = {}  # By sender, when its last batch came.

    def admit(self, rows: Vectors, sender: int, now_s: float) -> Vectors:
        """Look at a sender's new rows, and return those that are worth gathering."""
        trusted, tags = self._trusted, rows.tag.tolist()
        before_s, self._arrived_s[sender] = self._arrived_s.get(sender, -math.inf), now_s
        shed, self._shed = self._shed, self._drops.counts["shed"]
        if self._shed > shed or (len(tags) >= LARGE_BATCH_ROWS and now_s - before_s > self.joining.prompt_s / 2):
            self.blur(now_s)
        if trusted and now_s >= self._reexamine_s:
            self._reexamine_s = now_s + REEXAMINE_S
            del trusted[next(iter(trusted))]
        if not (examined := [row for row, tag in enumerate(tags) if tag not in trusted]):
            return rows
        if len(self._known) + len(self._noted) > MAX_TAGS:
            self._trusted, self._known, self._noted, self._compared = {}, set(), {}, {}
        refused, blurred = [], now_s < self._blurred_until_s
        for row in examined:
            heard = now_s - rows.waited_s.item(row), sender, rows.sequence.item(row)
            pairs = self._observe(tags[row], heard, blurred=blurred)
            if pairs and pairs.is_stray(sender, self._favoured, surely=True):
                refused.append(row)
        self._drops.count("other_counter", len(refused), _REASON)
        return rows[np.delete(np.arange(len(rows)), refused)] if refused else rows

    def blur(self, now_s: float) -> None:
        """Note that the site is under load, so that rows may be delayed."""
        self._blurred_until_s = now_s + BLURRED_S

    def sift(self, closed: Closed[Vectors] | None) -> Closed[Vectors] | None:
        """Take out of finished fixes the rows of any sender that has clashed, however lately."""
        if closed is None or not self._compared or self._compared.keys().isdisjoint(closed.tag.tolist()):
            return closed
        compared = list(zip(map(self._compared.get, closed.rows.tag.tolist()), closed.member.tolist(), strict=True))
        stray = [bool(pairs and pairs.is_stray(sender, self._favoured, surely=False)) for pairs, sender in compared]
        # A doubt with no clash shows only that a row came late. A clash or two can come from a delay as well, so the
        # warning waits until `admit` is sure.
        clashed = sum(bool(pairs and pairs.clashes) for pairs, _ in compress(compared, stray))
        self._drops.count("other_counter", clashed)
        self._drops.count("late", sum(stray) - clashed)
        return closed.where(~np.array(stray))

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        for by_tag in (self._trusted, self._noted, self._compared):
            by_tag.pop(tag, None)
        self._known.discard(tag)

    def _observe(self, tag: str, row: _Row, *, blurred: bool) -> _Pairs | None:
        """Take a row, and return the comparison of its tag's senders if there is one."""
        noted, pairs = self._noted.setdefault(tag, []), self._compared.get(tag)
        if pairs is None and noted and not self._in_order(noted[-1], row, blurred=blurred):
            pairs = self._compared[tag] = _Pairs(self.joining, noted[0][0], new=tag not in self._known)
            for earlier in noted:
                pairs.observe(earlier, blurred=blurred)
        if pairs:
            pairs.observe(row, blurred=blurred)
        if len(noted) < self._enough_rows - 1:
            noted.append(row)
        elif not (pairs and pairs.clashes):
            self.forget(tag)
            self._trusted[tag] = None
            self._known.add(tag)
        return self._compared.get(tag)

    def _in_order(self, before: _Row, row: _Row, *, blurred: bool) -> bool:
        """Say whether a row is of the same packet at the same moment, or of a later packet at a later one."""
        if blurred:
            return abs(counts_between(before[2], row[2])) <= BLURRED_COUNTS
        after_s, moment_s = row[0] - before[0], self.joining.prompt_s / 2
        return abs(after_s) <= moment_s if row[2] == before[2] else row[2] > before[2] and after_s > moment_s
