"""Reading a tag's rhythm from its reports: how often it sends, and whether the anchors' counters can be trusted."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import attrgetter, eq
from statistics import median
from typing import NamedTuple

from crossfix.joining.counters import MAX_WINDOW_S, STRAY_RUN, Counters, Hearing, interval_of
from crossfix.shared.reports import NO_SEQUENCE
from crossfix.shared.site.service import Joining

#: Fewer steps of the counters than this may all skip a packet by chance.
LEAST_STEPS = 4
#: The rounds that are measured to find a window. More add time and no accuracy.
MAX_ROUNDS = 24


class Rhythm(NamedTuple):
    """How to join a tag's reports."""

    #: Whether to ignore the counters.
    by_time: bool
    #: The reports of one fix come within this time of its first.
    window_s: float
    #: A silence this long lies between two fixes.
    pause_s: float = math.inf
    #: Whether every report has a counter, trusted or not.
    counted: bool = True
    #: The anchors whose counter is not the others', and the number of reports that show it for each.
    strays: dict[int, int] = {}  # noqa: RUF012
    #: Where an anchor measures several times in its turn, the turn ends within this time of its first report.
    turn_s: float = 0.0


def read_rhythm(hearings: Sequence[Hearing], joining: Joining) -> Rhythm:
    """Judge a stretch of one tag's hearings, which are in order of time."""
    firsts, turn_s = _turns(hearings)
    return _rhythm_of(firsts, joining)._replace(turn_s=turn_s)


def _turns(hearings: Sequence[Hearing]) -> tuple[Sequence[Hearing], float]:
    """Where anchors each measure several times in a row (a a b b c c), return each turn's first and `Rhythm.turn_s`.

    Otherwise return all hearings, and 0.
    """
    anchors = list(map(attrgetter("anchor"), hearings))
    if 5 * sum(map(eq, anchors, anchors[1:])) < len(anchors):
        return hearings, 0.0
    turns = [list(turn) for _, turn in groupby(hearings, attrgetter("anchor"))]
    long = [turn for turn in turns if len(turn) > 1 and turn[-1].time_s - turn[0].time_s < MAX_WINDOW_S]
    taken = Counter(turn[0].anchor for turn in turns)
    if sum(2 * count > taken[name] for name, count in Counter(turn[0].anchor for turn in long).items()) < 2:
        return hearings, 0.0
    repeat_s = median(turn[1].time_s - turn[0].time_s for turn in long)
    handover_s = _quantile([two[0].time_s - one[-1].time_s for one, two in pairwise(turns)], 0.25)
    # Anchors that hear the same packets also come in runs, if they miss many or send them in batches.
    several_packets = any(turn[0].counter != turn[-1].counter for turn in long)
    if repeat_s > 1.5 * handover_s or (several_packets and len({each.counter for each in hearings}) < len(hearings)):
        return hearings, 0.0
    return [turn[0] for turn in turns], _quantile(
        [turn[-1].time_s - turn[0].time_s for turn in long], 0.9
    ) + repeat_s / 2


def _rhythm_of(hearings: Sequence[Hearing], joining: Joining) -> Rhythm:
    """Find how to join hearings, each of which is a turn of its own.

    Counters are used unless some report has none, they repeat, an anchor counts on its own, or the anchors keep
    different packets.
    """
    counters = Counters(hearings)
    successive = counters.successive
    if any(hearing.counter == NO_SEQUENCE for hearing in hearings):
        return _by_time(hearings, successive, joining)._replace(counted=False)

    steps = counters.steps()
    repeats = sum(counts == 0 and gap_s > joining.anchor_window_s for counts, gap_s in steps)
    if repeats >= max(STRAY_RUN, len(steps) / 20):
        return _by_time(hearings, successive, joining)
    if (interval_s := interval_of(steps)) is None:
        return Rhythm(False, joining.tuple_deadline_s)  # Counters that do not rise with time cannot be compared to it.

    strays, spread_s = counters.strays(interval_s, joining.prompt_s)
    # Throttled anchors seldom report two packets in a row, and together they report more packets than any one does.
    throttled = len(steps) >= LEAST_STEPS and 10 * sum(counts == 1 for counts, _ in steps) < len(steps)
    packets = len({hearing.counter for hearing in hearings})
    if strays or (throttled and packets > 1.25 * max(map(len, counters.by_anchor.values()))):
        return _by_time(hearings, successive, joining)._replace(strays=strays)
    return Rhythm(False, max(joining.tuple_deadline_s, min(spread_s + joining.transit_s, MAX_WINDOW_S)))


def _by_time(hearings: Sequence[Hearing], successive: list[tuple[Hearing, Hearing]], joining: Joining) -> Rhythm:
    """Find the window. A round runs from an anchor's report to its next, and its longest silence ends a fix.

    The window is the rest of the round and half of that silence. That is half a period if all anchors report at once,
    and nearly a whole one if they take turns.
    """
    if joining.window_s is not None:
        return Rhythm(True, joining.window_s)
    rounds = [(one.time_s, two.time_s) for one, two in successive if two.time_s > one.time_s]
    if not rounds:
        return Rhythm(True, joining.spread_s)
    # A missed packet makes a round twice as long or more, so the period is found among the short ones.
    short_s = _quantile([end_s - start_s for start_s, end_s in rounds], 0.25)
    rounds = [(start_s, end_s) for start_s, end_s in rounds if short_s / 2 < end_s - start_s < 1.5 * short_s]
    times_s = [hearing.time_s for hearing in hearings]
    busy_s, longest_s, second_s = [], [], []
    for start_s, end_s in rounds[:: math.ceil(len(rounds) / MAX_ROUNDS)]:
        within_s = times_s[bisect_left(times_s, start_s) : bisect_left(times_s, end_s) + 1]
        silences_s = sorted([0.0, *(later_s - earlier_s for earlier_s, later_s in pairwise(within_s))])
        busy_s.append(end_s - start_s - silences_s[-1])
        longest_s.append(silences_s[-1])
        second_s.append(silences_s[-2])
    # Missed reports shorten a round's busy part and lengthen its silences, hence the outer quantiles.
    silence_s = _quantile(longest_s, 0.1)
    window_s = min(_quantile(busy_s, 0.9) + min(silence_s / 2, joining.spread_s), MAX_WINDOW_S)
    # Anchors that take turns evenly leave no silence that stands out, and then a round may start anywhere.
    return Rhythm(True, window_s, 0.75 * silence_s if silence_s > 2 * median(second_s) else math.inf)


def _quantile(values: list[float], share: float) -> float:
    return sorted(values)[int(share * len(values))]
