"""One packet for each of many tracks: predict, observe, update or start afresh, and show."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from crossfix.locating.fixes import radius95_m
from crossfix.locating.tracking import floors, motion
from crossfix.locating.tracking.barriers import Barriers
from crossfix.locating.tracking.matrices import EYE, inverse, length, outer
from crossfix.locating.tracking.measurements import UNKNOWN_PER_M2, LinkSolution, Measurements, fit
from crossfix.locating.tracking.motion import ERROR, POSITION, STANDING, VELOCITY
from crossfix.locating.tracking.packets import SHARP_M, Packets
from crossfix.locating.tracking.state import State
from crossfix.shared.columns import Columns
from crossfix.shared.site import Site

#: A track that has taken in nothing for this long, or only one anchor's ring or ray, starts afresh with its next fix.
GAP_S = 5.0
#: A fix contradicts its track beyond this many of their joint 95% radii, plus a sudden change of speed since the last.
GATE_RADII = 1.5
SWERVE_M_S = 3.0
#: A track's support is counted up to this. Fixes that contradict it use the support up, even if they scatter.
MOST_SUPPORT = 6
#: Measurements with a lower mean weight contradict their track.
LEAST_WEIGHT = 0.1
#: Anchors that measure in turn add up to a fix, however slowly they do. So each counts as coming this soon at most.
TURN_S = 0.15
#: After a gap, a fix with this many times the last one's radius says little.
POOR_FACTOR = 3.0
#: A packet with no fix gives no position vaguer than this.
VAGUEST_M = 20.0
#: The covariance of an observation that is to change nothing.
_IGNORED_M2 = 1e8 * EYE


class Shown(NamedTuple):
    """What tracks say after a packet."""

    position_m: np.ndarray  # (tag, xyz): NaN for none
    covariance_m2: np.ndarray  # (tag, xy, xy)
    velocity_m_s: np.ndarray  # (tag, xy)


@dataclass(frozen=True)
class _Observed(Columns):
    xy_m: np.ndarray  # (tag, xy)
    covariance_m2: np.ndarray  # (tag, xy, xy)
    fits: np.ndarray  # (tag,): whether there is an observation, and the track can explain it
    unmeasured: np.ndarray  # (tag,): 1 if it says nothing along one axis, as a single range does, and else 0

    @classmethod
    def by_fixes(cls, packets: Packets, plausible: np.ndarray) -> Self:
        xy_m, covariance_m2 = packets.position_m[:, :2].copy(), packets.covariance_m2.copy()
        return cls(xy_m, covariance_m2, plausible & packets.answered, np.zeros(len(packets)))

    @classmethod
    def by_measurements(cls, found: LinkSolution) -> Self:
        covariance_m2 = inverse(found.information)
        unmeasured = np.einsum("tab,ab->t", covariance_m2, UNKNOWN_PER_M2).round()
        return cls(found.xy_m, covariance_m2, found.weight > LEAST_WEIGHT, unmeasured)


def advance(
    site: Site, barriers: Barriers, state: State, packets: Packets, measurements: Measurements
) -> tuple[State, Shown]:
    """Take one packet into each track. One that was overtaken by a later packet still counts, at its own time.

    `state` is used up: its arrays may be changed.
    """
    course, noise = state.course, state.noise
    gap_s = packets.time_s - course.time_s
    alive = np.abs(packets.time_s - course.used_s) <= GAP_S
    step_s, lag_s = np.minimum(np.maximum([gap_s, -gap_s], 0), GAP_S)
    lag_s *= alive

    belief = motion.predict(state.belief, step_s * alive, noise.lasting_m2, noise.rest)
    mean, spread_m2 = belief.summary()
    expected_m = mean[:, POSITION] - lag_s[:, None] * mean[:, VELOCITY] + mean[:, ERROR]
    gate_m = GATE_RADII * np.hypot(packets.radius95_m, radius95_m(spread_m2 + noise.fixed_m2))
    miss_m = length(packets.position_m[:, :2] - expected_m)
    near = miss_m < gate_m + SWERVE_M_S * (step_s + lag_s) * alive

    # Observe each track by its packet's measurements if they can be used, and else by its fix.
    plausible = alive & (near | ~packets.answered)
    seen = _Observed.by_fixes(packets, plausible)
    if len(rows := np.flatnonzero(plausible & course.unambiguous & (packets.links > 0))):
        links, biases = packets[rows].links_in(measurements), state.biases[rows]
        tag_m = np.column_stack([expected_m, course.height_m])[rows]
        found = fit(site, links, biases.of(links.packet, links.anchor), tag_m, spread_m2[rows])
        seen[rows] = _Observed.by_measurements(found)
        state.biases[rows] = biases.learn(links.packet, links.anchor, found.residuals, step_s[rows])

    contradicts = alive & packets.answered & ~seen.fits
    foreseen = seen.fits & (miss_m < GATE_RADII * packets.radius95_m)
    course.support[:] = np.minimum(course.support + foreseen - contradicts, MOST_SUPPORT).clip(0)
    rivals, jumps = state.rivals.weigh(packets, expected_m, contradicts, course.support <= 0)
    state, used = _update(site, state._replace(belief=belief, rivals=rivals), packets, seen, step_s, lag_s)
    afresh = packets.answered & (jumps | ~alive)
    if afresh.any():
        _start_afresh(site, state, packets, afresh, near & ~alive & np.isfinite(gap_s))
    return _show(site, barriers, state, packets, step_s, used)


def _update(
    site: Site, state: State, packets: Packets, seen: _Observed, step_s: np.ndarray, lag_s: np.ndarray
) -> tuple[State, np.ndarray]:
    """Take observations into predicted tracks. Also mark (tag,) those that were used."""
    belief, noise, biases, course, rivals = state
    height_m, dissent, strays = floors.climb(
        site.building, course.height_m, course.dissent, packets.position_m[:, 2], step_s, seen.fits & packets.answered
    )
    used = seen.fits & ~strays
    # An observation that is not used goes through the same arithmetic, with no weight.
    xy_m = np.where(used[:, None], seen.xy_m, belief.mean[:, STANDING, POSITION])
    covariance_m2 = np.where(used[:, None, None], seen.covariance_m2, _IGNORED_M2)
    belief, slope = motion.update(belief, xy_m, noise.fresh_share[:, None, None] * covariance_m2, lag_s)
    # An axis that was not measured has no innovation, which must not pass for a low noise.
    slope = used * (slope + seen.unmeasured / 2)
    in_turn = (packets.lone_anchor >= 0) & (packets.lone_anchor != course.lone_anchor)
    learning_s = used * np.where(in_turn, np.minimum(step_s, TURN_S), step_s)
    noise = noise.learn(inverse(covariance_m2), slope, belief.modes[:, STANDING], learning_s)
    repeats = (packets.lone_anchor >= 0) & ~in_turn & (seen.unmeasured > 0)
    course = replace(
        course,
        time_s=packets.time_s + lag_s,
        used_s=np.where(used & ~repeats, packets.time_s, course.used_s),
        lone_anchor=np.where(used, packets.lone_anchor, course.lone_anchor),
        unambiguous=course.unambiguous | (used & packets.unambiguous),
        height_m=height_m,
        dissent=dissent,
    )
    return State(belief, noise, biases, course, rivals), used


def _start_afresh(site: Site, state: State, packets: Packets, afresh: np.ndarray, unmoved: np.ndarray) -> None:
    """Restart some tracks (tag,) at their packets' fixes, in place.

    A tag that sends seldom starts afresh with every fix. If it may not have moved (`unmoved`), one fix that is poor
    or on another floor is passed over, so that it throws the tag out of no zone.
    """
    belief, noise, biases, course, _ = state
    floor_of = site.building.floor_of
    poor = packets.radius95_m > np.maximum(POOR_FACTOR * radius95_m(noise.usual_m2), SHARP_M)
    elsewhere = floor_of(packets.position_m[:, 2]) != floor_of(course.height_m)
    doubted = afresh & unmoved & (poor | elsewhere) & (course.dissent < floors.LARGEST_VOTE)
    course.dissent[doubted] = floors.LARGEST_VOTE
    rows = afresh & ~doubted
    first = State.first(packets.time_s[rows], packets.position_m[rows], packets.covariance_m2[rows])
    # No wall holds back a tag that has clearly moved, since nobody saw which way it went.
    shown_m = np.where(unmoved[rows, None], course.shown_m[rows], first.course.shown_m)
    belief[rows], noise[rows], biases[rows] = first.belief, first.noise, first.biases
    course[rows] = replace(
        first.course, unambiguous=packets.unambiguous[rows], shown_m=shown_m, pressure=course.pressure[rows]
    )


def _show(
    site: Site, barriers: Barriers, state: State, packets: Packets, step_s: np.ndarray, used: np.ndarray
) -> tuple[State, Shown]:
    """Give each track's position at its packet's time."""
    belief, noise, _, course, _ = state
    mean, covariance_m2 = belief.summary()
    wanted_m = mean[:, POSITION] - (course.time_s - packets.time_s)[:, None] * mean[:, VELOCITY]
    covariance_m2 = covariance_m2 + noise.fixed_m2
    radius_m = radius95_m(covariance_m2)
    floor = site.building.floor_of(course.height_m)
    shown_m, pressure = barriers.hold(course.shown_m, wanted_m, floor, radius_m, step_s, course.pressure)
    # A fix that the track has not followed may yet be right, and a second peak does not average away. So the circle
    # grows to hold the fix, and likewise the filter's position behind a barrier: a radius is twice the deviation.
    to_fix_m = packets.position_m[:, :2] - shown_m
    unsure = (course.used_s != packets.time_s) | ~course.unambiguous
    doubt = packets.answered & (unsure | (length(to_fix_m) > np.hypot(packets.radius95_m, radius_m)))
    covariance_m2 += outer(wanted_m - shown_m) / 3
    if doubt.any():
        covariance_m2[doubt] += outer(to_fix_m[doubt]) / 3 + packets.covariance_m2[doubt]
    position_m = np.column_stack([shown_m, course.height_m])
    position_m[~(packets.answered | (used & (radius_m < VAGUEST_M)))] = np.nan
    course = replace(course, shown_m=shown_m, pressure=pressure)
    return state._replace(course=course), Shown(position_m, covariance_m2, mean[:, VELOCITY])
