"""Keeping stray anchors out of a trained model's fixes. Those are joined by counter alone, so would mix moments."""

import math
from collections.abc import Collection
from itertools import compress, count, filterfalse
from typing import NamedTuple

import numpy as np

from crossfix.joining.counters import STRAY_RUN, Counters, Hearing, interval_of
from crossfix.joining.gather import Closed
from crossfix.shared.site.service import Joining
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import Vectors

#: A tag is trusted, and no longer examined, after `STRAY_RUN` packets or this many rows that show no stray.
EXAMINED_ROWS = 24
#: One trusted tag is examined afresh this often, so the cost does not grow with the number of tags.
REEXAMINE_S = 0.02
MAX_TAGS = 100_000
#: Under load, a row's moment is known no better than the time between two batches. After a slow batch of this many
#: rows, or while packets are shed, times count as blurred for `BLURRED_S`, and a stray must be off by as much.
LARGE_BATCH_ROWS, BLURRED_S = 32, 2.0

_REASON = "anchors give a tag different counters, so the model uses only those that agree; `crossfix doctor` names them"


class _Verdict(NamedTuple):
    """The senders that surely stray, whose rows are dropped on arrival, and all that may, whose rows are not used."""

    strays: Collection[int]
    doubted: Collection[int]


_SOUND = _Verdict((), ())


class StrayFilter:
    """Watches the senders of one gather. Of two sides, the one with `favoured` is used, or else the larger."""

    def __init__(self, joining: Joining, drops: Drops, senders: int, favoured: int | None = None) -> None:
        self.joining, self._drops, self._favoured = joining, drops, favoured
        self._enough_rows = min(STRAY_RUN * senders, EXAMINED_ROWS)
        self._trusted: dict[str, None] = {}  # Oldest first.
        #: By tag: the rows of an examination under way, and what the last one found.
        self._noted: dict[str, list[Hearing]] = {}
        self._verdicts: dict[str, _Verdict] = {}
        #: The examined tags whose packets have not come one after another, each at one moment. Only they are compared.
        self._suspects: set[str] = set()
        self._reexamine_s, self._blurred_until_s, self._shed = 0.0, -math.inf, 0
        self._arrived_s: dict[int, float] = {}  # By sender, when its last batch came.

    def admit(self, rows: Vectors, sender: int, now_s: float) -> Vectors:
        """Look at a sender's new rows, and return those that are worth gathering."""
        trusted, tags, moment_s = self._trusted, rows.tag.tolist(), self.joining.prompt_s / 2
        before_s, self._arrived_s[sender] = self._arrived_s.get(sender, -math.inf), now_s
        shed, self._shed = self._shed, self._drops.counts["shed"]
        if self._shed > shed or (len(tags) >= LARGE_BATCH_ROWS and now_s - before_s > moment_s):
            self.blur(now_s)
        if trusted and now_s >= self._reexamine_s:
            self._reexamine_s = now_s + REEXAMINE_S
            del trusted[next(iter(trusted))]
        if not (untrusted := set(filterfalse(trusted.__contains__, tags))):
            return rows
        examined = list(compress(count(), map(untrusted.__contains__, tags)))
        if len(self._verdicts) + len(self._noted) > MAX_TAGS:
            self._trusted, self._noted, self._verdicts, self._suspects = {}, {}, {}, set()
        for row in examined:
            self._note(tags[row], Hearing(now_s - rows.waited_s.item(row), sender, rows.sequence.item(row)), moment_s)
        refused = [row for row in examined if sender in self._verdicts.get(tags[row], _SOUND).strays]
        self._drops.count("other_counter", len(refused), _REASON)
        return rows[np.delete(np.arange(len(rows)), refused)] if refused else rows

    def blur(self, now_s: float) -> None:
        """Note that the site is under load, so that rows may be delayed."""
        self._blurred_until_s = now_s + BLURRED_S

    def sift(self, closed: Closed[Vectors] | None) -> Closed[Vectors] | None:
        """Take the strays' rows out of finished fixes. A tag that has not been judged yet gets no benefit of doubt."""
        if closed is None or not (tags := self._suspects.intersection(closed.tag.tolist())):
            return closed
        judged = self._verdicts
        doubted = {tag: judged[tag].doubted if tag in judged else self._compare(tag, surely=False) for tag in tags}
        rows = zip(closed.rows.tag.tolist(), closed.member.tolist(), strict=True)
        stray = np.array([sender in doubted.get(tag, ()) for tag, sender in rows])
        self._drops.count("other_counter", int(stray.sum()))  # It may be a delay, so the warning waits for `admit`.
        return closed.where(~stray)

    def forget(self, tag: str) -> None:
        """Drop what has been learnt of a tag."""
        for by_tag in (self._trusted, self._noted, self._verdicts):
            by_tag.pop(tag, None)
        self._suspects.discard(tag)

    def _note(self, tag: str, hearing: Hearing, moment_s: float) -> None:
        if noted := self._noted.setdefault(tag, []):
            counts, after_s = hearing.counter - noted[-1].counter, hearing.time_s - noted[-1].time_s
            if not (counts > 0 and after_s > moment_s if counts else abs(after_s) <= moment_s):
                self._suspects.add(tag)
        noted.append(hearing)
        if len(noted) < self._enough_rows:
            return
        if tag in self._suspects and len(noted) < STRAY_RUN * len({each.anchor for each in noted}):
            return
        # A stray that has missed these packets is not cleared by that.
        doubted = set(self._verdicts.get(tag, _SOUND).strays).difference(each.anchor for each in noted)
        if tag in self._suspects and (doubted := doubted.union(self._compare(tag, surely=False))):
            self._verdicts[tag] = _Verdict(self._compare(tag, surely=True), doubted)
        else:
            self._verdicts[tag], self._trusted[tag] = _SOUND, None
            self._suspects.discard(tag)
        del self._noted[tag]

    def _compare(self, tag: str, *, surely: bool) -> Collection[int]:
        counters = Counters(noted := sorted(self._noted[tag]))
        prompt_s = BLURRED_S if noted[0].time_s < self._blurred_until_s else self.joining.prompt_s
        # Until a tag's interval shows, it is taken for that of the common 10 Hz tag.
        interval_s = interval_of(counters.steps()) if counters.successive else self.joining.spread_s
        return tuple(counters.strays(interval_s, prompt_s, self._favoured, surely=surely)[0]) if interval_s else ()
