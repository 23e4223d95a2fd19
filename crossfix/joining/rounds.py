"""Deciding which of a tag's reports make one fix. Files and the live server both go through `TagRounds`.

A round is the reports of one fix: those of one packet, or one from each anchor where anchors take turns.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from crossfix.joining.counters import MAX_WINDOW_S, Hearing
from crossfix.joining.numbering import REORDER_S
from crossfix.joining.rhythm import Rhythm, read_rhythm
from crossfix.shared.reports import NO_SEQUENCE
from crossfix.shared.site.service import Joining

#: A rhythm is read from this many hearings, which is several rounds even where dozens of anchors hear a tag.
RHYTHM_HEARINGS = 192
#: Live, fewer are kept for a tag that few anchors hear: this many from each, as if there were at least four.
LIVE_ROUNDS = 12
#: Live, it is read again after this many hearings.
REREAD_HEARINGS = 1024
#: A hearing that does not fit the rhythm counts as up to this many. It counts for less while rereading changes nothing.
MOST_SURPRISE, LEAST_SURPRISE = 256, 8
#: No tag sends faster than this, so the same row again within this time is a copy.
COPY_S = 0.002


@dataclass(eq=False, slots=True)
class Round:
    """The identity of one fix."""

    opened_s: float
    #: The rhythm under which it opened.
    rhythm: Rhythm
    #: The counter that its anchors share, or NO_SEQUENCE.
    counter: int = NO_SEQUENCE
    anchors: set[int] = field(default_factory=set)


class TagRounds:
    """Sorts one tag's rows into rounds. Rows come in order of time, each with its `Reports.row_kind`."""

    def __init__(self, joining: Joining) -> None:
        self._joining = joining
        self._rhythm = Rhythm(False, joining.tuple_deadline_s)
        #: Each anchor's latest hearing, and when each kind of row in it came.
        self._latest: dict[int, tuple[Hearing, dict[int, float]]] = {}
        #: Each anchor's latest round, and the counter that it gave.
        self._placed: dict[int, tuple[Round, int]] = {}
        self._by_counter: dict[int, Round] = {}  # Oldest first.
        self._newest = Round(-math.inf, self._rhythm)
        #: Who was heard last, and when its turn began.
        self._heard = -1
        self._heard_s = self._went_back_s = -math.inf
        self._history: deque[Hearing] = deque(maxlen=4 * LIVE_ROUNDS)
        self._until_reread = self._surprises = 0
        self._surprise = MOST_SURPRISE

    def reconfigure(self, joining: Joining) -> None:
        """Take other settings, from the next hearing on."""
        self._joining, self._until_reread = joining, 0

    def take(self, row: Hearing, kind: int) -> Round:
        """Return a live row's round, by the rhythm of the tag's past."""
        if not self._begins_hearing(row, kind):
            return self._placed[row.anchor][0]
        self._history.append(row)
        self._until_reread -= 1
        due = self._until_reread <= self._surprises * self._surprise
        if due or (row.counter == NO_SEQUENCE and self._rhythm.counted):
            self._reread()
        return self._place(row)

    def take_all(self, rows: Sequence[Hearing], kinds: Iterable[int]) -> tuple[list[Round], list[Rhythm]]:
        """Return the round of each recorded row, and the rhythm of each stretch, which is read from the stretch."""
        begins = list(map(self._begins_hearing, rows, kinds))
        hearings = [row for row, first in zip(rows, begins, strict=True) if first]
        rhythms: list[Rhythm] = []
        placed: list[Round] = []
        for start in range(0, len(hearings), RHYTHM_HEARINGS):
            # Stretches overlap, so that a change near the end of one is seen and the last is not too short.
            around = hearings[max(start - RHYTHM_HEARINGS // 8, 0) : start + RHYTHM_HEARINGS * 9 // 8]
            self._rhythm = read_rhythm(around, self._joining)
            rhythms.append(self._rhythm)
            placed += map(self._place, hearings[start : start + RHYTHM_HEARINGS])
        if len(hearings) == len(rows):
            return placed, rhythms
        following, latest, rounds = iter(placed), {}, []
        for row, first in zip(rows, begins, strict=True):
            if first:
                latest[row.anchor] = next(following)
            rounds.append(latest[row.anchor])
        return rounds, rhythms

    def _reread(self) -> None:
        before, self._rhythm = self._rhythm, read_rhythm(self._history, self._joining)
        same = before.by_time == self._rhythm.by_time and math.isclose(
            before.window_s, self._rhythm.window_s, rel_tol=0.25
        )
        anchors = len({hearing.anchor for hearing in self._history})
        kept = RHYTHM_HEARINGS if self._rhythm.turn_s else min(max(anchors, 4) * LIVE_ROUNDS, RHYTHM_HEARINGS)
        self._history = deque(self._history, kept)
        full = len(self._history) == self._history.maxlen
        false_alarm = same and full and self._surprises
        self._surprise = max(self._surprise // 2, LEAST_SURPRISE) if false_alarm else MOST_SURPRISE
        self._until_reread, self._surprises = REREAD_HEARINGS if full else len(self._history) // 2, 0
        if self._rhythm.by_time and (not before.by_time or (self._rhythm.turn_s and not same)):
            # Where anchors take turns, rounds then begin where they would have if the rhythm had been known all along.
            past = TagRounds(self._joining)
            past._rhythm = self._rhythm
            for hearing in list(self._history)[:-1]:
                past._place(hearing)
            if past._newest.opened_s != self._newest.opened_s or self._rhythm.turn_s:
                self._newest = past._newest

    def _begins_hearing(self, row: Hearing, kind: int) -> bool:
        """Say whether a row is more than another channel or polarisation of the anchor's latest hearing."""
        if latest := self._latest.get(row.anchor):
            first, kinds = latest
            longest_s = self._joining.anchor_window_s if row.counter == NO_SEQUENCE else MAX_WINDOW_S
            until_s = kinds[kind] + COPY_S if kind in kinds else first.time_s + longest_s
            if row.counter == first.counter and row.time_s < until_s:
                kinds.setdefault(kind, row.time_s)
                return False
        self._latest[row.anchor] = (row, {kind: row.time_s})
        return True

    def _place(self, hearing: Hearing) -> Round:
        time_s, anchor, counter = hearing
        if anchor == self._heard and time_s - self._heard_s < self._rhythm.turn_s:
            return self._placed[anchor][0]
        found = self._find_by_time(hearing) if self._rhythm.by_time else self._find_by_counter(hearing)
        if found is None:
            if len(self._newest.anchors) == 1:  # Lone reports may mean that the rhythm has changed.
                self._surprises += 1
            found = self._newest = Round(time_s, self._rhythm)
            if not self._rhythm.by_time:
                self._by_counter[counter] = found
        if found.counter == NO_SEQUENCE and anchor not in self._rhythm.strays:
            found.counter = counter
        found.anchors.add(anchor)
        self._placed[anchor], self._heard, self._heard_s = (found, counter), anchor, time_s
        return found

    def _find_by_time(self, hearing: Hearing) -> Round | None:
        newest, rhythm = self._newest, self._rhythm
        # The margin keeps rounding from joining two packets that are exactly a window apart.
        window_s = min(rhythm.window_s, newest.rhythm.window_s) * (1 - 1e-4)
        if hearing.time_s - newest.opened_s > window_s or hearing.time_s - self._heard_s > rhythm.pause_s:
            return None
        if hearing.anchor in newest.anchors and self._joining.window_s is None:
            self._surprises += 1
            return None
        return newest

    def _find_by_counter(self, hearing: Hearing) -> Round | None:
        time_s, anchor, counter = hearing
        rounds = self._by_counter
        while rounds and (oldest := next(iter(rounds.values()))).opened_s + oldest.rhythm.window_s + REORDER_S < time_s:
            del rounds[next(iter(rounds))]
        if anchor in self._placed and counter < self._placed[anchor][1]:
            self._went_back_s = time_s
        found = rounds.get(counter)
        if found and time_s - found.opened_s > self._joining.prompt_s:
            self._surprises += 1
            # After its window, a count that comes again is late, unless the counter has started again meanwhile.
            if time_s - found.opened_s > found.rhythm.window_s and found.opened_s < self._went_back_s:
                del rounds[counter]
                return None
        return found
