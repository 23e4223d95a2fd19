"""One packet for each of many tracks: predict, observe, update or start afresh, and show."""

from dataclasses import replace

import numpy as np

from crossfix.joining.levels import WINDOW_S
from crossfix.locating.fixes import radius95_m
from crossfix.locating.tracking import motion
from crossfix.locating.tracking.floors import STRAY_M, Floors
from crossfix.locating.tracking.gateways import SHARPER_SHARE
from crossfix.locating.tracking.matrices import EYE, inverse, length
from crossfix.locating.tracking.motion import ERROR, POSITION, STANDING, VELOCITY
from crossfix.locating.tracking.observing import Expected, Observed, Observer
from crossfix.locating.tracking.packets import SHARP_M, Packets
from crossfix.locating.tracking.showing import Shown, show
from crossfix.locating.tracking.state import State
from crossfix.radio.heights import usual_height_m

#: A track that has taken in nothing for this long, or only one anchor's ring or ray, starts afresh with its next fix.
GAP_S = 5.0
#: The same for a packet of levels, and for a tag that says it is still.
LEVEL_GAP_S, STILL_GAP_S = 12.0, 600.0
#: The chances of such a tag's modes before each packet.
STILL_MODES = (1 - 2e-5, 1e-5, 1e-5)
#: A fix contradicts its track beyond this many of their joint 95% radii, plus a sudden change of speed since the last.
GATE_RADII = 1.5
SWERVE_M_S = 3.0
#: A track's support is counted up to this. Fixes that contradict it use the support up, even if they scatter.
MOST_SUPPORT = 6
#: Anchors that measure in turn add up to a fix, however slowly they do. So each counts as coming this soon at most.
TURN_S = 0.15
#: After a gap, a fix with this many times the last one's radius says little.
POOR_FACTOR = 3.0
#: The covariance of an observation that is to change nothing.
_IGNORED_M2 = 1e8 * EYE


def advance(observer: Observer, state: State, packets: Packets) -> tuple[State, Shown]:
    """Take one packet into each track. One that was overtaken by a later packet still counts, at its own time.

    `state` and `packets` are used up: their arrays may be changed.
    """
    site, course, noise = observer.reported.site, state.course, state.noise
    gap_s = packets.time_s - course.time_s
    # Gateways may each report only every few seconds, and a still tag stays where it is for any time.
    longest_s = np.where(packets.still, STILL_GAP_S, np.where(packets.by_levels, LEVEL_GAP_S, GAP_S))
    alive = np.abs(packets.time_s - course.used_s) <= longest_s
    step_s, lag_s = np.minimum(np.maximum([gap_s, -gap_s], 0), np.where(packets.by_levels, LEVEL_GAP_S, GAP_S))
    lag_s *= alive
    if packets.still.any():
        state.belief.modes[packets.still], noise.rest[packets.still] = STILL_MODES, 1

    belief = motion.predict(state.belief, step_s * alive, noise.lasting_m2, noise.rest)
    mean, spread_m2 = belief.summary()
    expected_m = mean[:, POSITION] - lag_s[:, None] * mean[:, VELOCITY] + mean[:, ERROR]
    speed_m_s, above_m, heights = length(mean[:, VELOCITY]), np.full(len(packets), np.nan), state.heights
    if packets.with_height_m2.any():
        heights, above_m = heights.take(observer.reported.setting, packets, state.floors.height_m, step_s, speed_m_s)
    gate_m = GATE_RADII * np.hypot(packets.radius95_m, radius95_m(spread_m2 + noise.fixed_m2))
    miss_m = length(packets.position_m[:, :2] - expected_m)
    near = miss_m < gate_m + SWERVE_M_S * (step_s + lag_s) * alive
    # A sharp fix owes nothing to the levels before it.
    overtakes = (
        course.by_levels & ~packets.by_levels & (packets.radius95_m < SHARPER_SHARE * radius95_m(noise.usual_m2))
    )
    plausible = alive & (near | ~packets.answered) & ~overtakes
    seen, followed = observer.observe(state, packets, Expected(expected_m.copy(), spread_m2, step_s, alive, plausible))

    contradicts = alive & packets.answered & ~seen.fits & ~overtakes
    foreseen = seen.fits & (miss_m < GATE_RADII * packets.radius95_m)
    course.support[:] = np.minimum(course.support + foreseen - contradicts, MOST_SUPPORT).clip(0)
    rivals, jumps = state.rivals.weigh(packets, expected_m, contradicts, course.support <= 0)
    # After a gap, a tag that is still about where it was is as unlikely as ever to have changed floor.
    resumed = ~alive & np.isfinite(gap_s)
    stayed = resumed & (miss_m < gate_m + STRAY_M)
    voting = packets.answered & (seen.fits | stayed)
    floors, strays = state.floors.vote(site.building, packets.position_m[:, 2], step_s, speed_m_s * alive, voting)
    seen.fits[strays] = False
    state = _update(State(belief, noise, state.biases, course, rivals, floors, heights), packets, seen, step_s, lag_s)
    for rows, (_, own, height_m, _) in followed:
        state.belief[rows] = own
        above_m[rows] = height_m - usual_height_m(site, site.building.floor_of(height_m))
    afresh = packets.answered & (jumps | ~alive | overtakes)
    if afresh.any():
        observer.drop_clouds(state, afresh)
        _start_afresh(state, packets, afresh, resumed & near, stayed)
    return show(observer, state, packets, step_s, alive & ~afresh, seen.fits, np.where(seen.fits, above_m, np.nan))


def _update(state: State, packets: Packets, seen: Observed, step_s: np.ndarray, lag_s: np.ndarray) -> State:
    """Take observations into predicted tracks."""
    belief, noise, course = state.belief, state.noise, state.course
    used = seen.fits
    # An observation that is not used goes through the same arithmetic, with no weight.
    xy_m = np.where(used[:, None], seen.xy_m, belief.mean[:, STANDING, POSITION])
    covariance_m2 = np.where(used[:, None, None], seen.covariance_m2, _IGNORED_M2)
    belief, slope = motion.update(belief, xy_m, noise.fresh_share[:, None, None] * covariance_m2, lag_s)
    # An axis that was not measured has no innovation, which must not pass for a low noise.
    slope = used * (slope + seen.unmeasured / 2)
    in_turn = (seen.lone_anchor >= 0) & (seen.lone_anchor != course.lone_anchor)
    learning_s = used * np.where(in_turn, np.minimum(step_s, TURN_S), step_s)
    # Levels come just after the arrays' fix of the same packet, yet stand for a window of their own.
    learning_s = np.where(used & packets.by_levels & ~course.by_levels, np.maximum(step_s, WINDOW_S), learning_s)
    noise = noise.learn(inverse(covariance_m2), slope, belief.modes[:, STANDING], learning_s)
    repeats = (seen.lone_anchor >= 0) & ~in_turn & (seen.unmeasured > 0)
    course = replace(
        course,
        time_s=packets.time_s + lag_s,
        used_s=np.where(used & ~repeats, packets.time_s, course.used_s),
        lone_anchor=np.where(used, seen.lone_anchor, course.lone_anchor),
        unambiguous=course.unambiguous | (used & packets.unambiguous),
        by_levels=np.where(used, packets.by_levels, course.by_levels),
    )
    return state._replace(belief=belief, noise=noise, course=course)


def _start_afresh(state: State, packets: Packets, afresh: np.ndarray, unmoved: np.ndarray, stayed: np.ndarray) -> None:
    """Restart some tracks (tag,) at their packets' fixes, in place.

    A tag that sends seldom starts afresh with every fix. If it may not have moved (`unmoved`), one poor fix is passed
    over, so that it throws the tag out of no zone. So are strays to another floor, if it has `stayed` nearby.
    """
    belief, noise, biases, course = state.belief, state.noise, state.biases, state.course
    poor = packets.radius95_m > np.maximum(POOR_FACTOR * radius95_m(noise.usual_m2), SHARP_M)
    doubted = afresh & ((unmoved & poor & ~course.passed_over) | (stayed & (state.floors.run > 0)))
    course.passed_over[doubted] = True
    rows = afresh & ~doubted
    state.floors[afresh & ~stayed] = Floors.first(packets.position_m[afresh & ~stayed, 2])
    first = State.first(packets.time_s[rows], packets.position_m[rows], packets.covariance_m2[rows])
    # No wall holds back a tag that has clearly moved, since nobody saw which way it went.
    shown_m = np.where(unmoved[rows, None], course.shown_m[rows], first.course.shown_m)
    belief[rows], noise[rows], biases[rows] = first.belief, first.noise, first.biases
    course[rows] = replace(
        first.course,
        unambiguous=packets.unambiguous[rows],
        by_levels=packets.by_levels[rows],
        shown_m=shown_m,
        pressure=course.pressure[rows],
    )
