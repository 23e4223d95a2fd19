"""Comparing the anchors' packet counters. Files, measurements and latents all find a *stray* here: an anchor that
counts for itself, and so gives a packet another count than the others do."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from crossfix.shared.reports.sequences import counts_between

#: The longest that one fix may last. A walking tag moves over a metre in this time.
MAX_WINDOW_S = 1.0
#: One late report is the network's doing. This many in a row, each in its own turn, are the counter's.
STRAY_RUN = 3
#: Reports of one packet that come by different ways differ in time by about this much.
JITTER_S = 0.025


class Hearing(NamedTuple):
    """One anchor's report of one packet, however many rows it has."""

    time_s: float
    anchor: int  # Any number that stays with the anchor.
    counter: int  # Or NO_SEQUENCE.


class Counters:
    """A stretch of one tag's hearings, which are in order of time."""

    def __init__(self, hearings: Iterable[Hearing]) -> None:
        self.by_anchor: dict[int, list[Hearing]] = defaultdict(list)
        for hearing in hearings:
            self.by_anchor[hearing.anchor].append(hearing)
        #: Each hearing, with the same anchor's next.
        self.successive = [pair for own in self.by_anchor.values() for pair in pairwise(own)]

    def steps(self) -> list[tuple[int, float]]:
        """Return the counts and the seconds between `successive` hearings."""
        return [(counts_between(one.counter, two.counter), two.time_s - one.time_s) for one, two in self.successive]

    def strays(
        self, interval_s: float, prompt_s: float, favoured: int | None = None, *, surely: bool = True
    ) -> tuple[dict[int, int], float]:
        """Return the strays with the number of reports that show each, and how far apart anchors report one count.

        An anchor strays if it reports each count a whole interval, and over `prompt_s`, before or after a reference
        anchor. Unless one is `favoured`, up to three references are tried, and the one that most agree with is kept.
        Without `surely`, a single report is enough if it is the anchor's only one.
        """
        limit_s, verdicts = max(interval_s - min(interval_s / 4, JITTER_S), prompt_s), []
        busiest = sorted(self.by_anchor.values(), key=len, reverse=True)[:3]
        for reference in [self.by_anchor[favoured]] if favoured in self.by_anchor else busiest:
            strays, usual_s = {}, [0.0]
            halfway_s = [(one.time_s + two.time_s) / 2 for one, two in pairwise(reference)]
            for anchor, own in self.by_anchor.items():
                if own is not reference and (lags_s := _lags_s(own, reference, halfway_s, interval_s)):
                    usual_s.append(median(lags_s))
                    runs = [len(list(run)) for off, run in groupby(abs(lag_s) > limit_s for lag_s in lags_s) if off]
                    least = min(STRAY_RUN, max(len(lags_s), 2 if surely else 1))
                    if reports := sum(run for run in runs if run >= least):
                        strays[anchor] = reports
            verdicts.append((strays, max(usual_s) - min(usual_s)))
            if not strays:
                break
        # Of two equal sides, the one with the first anchor is kept, so that the choice lasts.
        return min(verdicts, key=lambda verdict: (len(verdict[0]), -min(verdict[0], default=0)))


def interval_of(steps: list[tuple[int, float]]) -> float | None:
    """Return the seconds from one count to the next, given `Counters.steps`; None unless counts rise with time."""
    intervals_s = [gap_s / counts for counts, gap_s in steps if counts > 0]
    return interval_s if 4 * len(intervals_s) > 3 * len(steps) and (interval_s := median(intervals_s)) > 0 else None


def _lags_s(own: list[Hearing], reference: list[Hearing], halfway_s: list[float], interval_s: float) -> list[float]:
    """Say how long after the reference an anchor reported each count, going by the reference's nearest report."""
    lags_s, previous_s = [], -math.inf
    for time_s, _, counter in own:
        nearest_s, _, nearest_counter = reference[bisect_left(halfway_s, time_s)]
        # A backlog that comes all at once is late, and says nothing about the counter.
        if abs(time_s - nearest_s) <= MAX_WINDOW_S and time_s - previous_s > interval_s / 4:
            lags_s.append(time_s - nearest_s - counts_between(nearest_counter, counter) * interval_s)
        previous_s = time_s
    return lags_s
