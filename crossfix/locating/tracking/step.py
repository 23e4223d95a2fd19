"""One packet for each of many tracks: predict, observe, update or start afresh, and show."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from crossfix.locating.fixes import radius95_m
from crossfix.locating.tracking import motion, vague
from crossfix.locating.tracking.barriers import WALK_M_S, Barriers
from crossfix.locating.tracking.floors import STRAY_M, Floors
from crossfix.locating.tracking.matrices import EYE, inverse, length, minor_variance, outer
from crossfix.locating.tracking.measurements import UNKNOWN_PER_M2, fit
from crossfix.locating.tracking.motion import ERROR, POSITION, STANDING, VELOCITY
from crossfix.locating.tracking.packets import SHARP_M, Packets
from crossfix.locating.tracking.particles import Clouds
from crossfix.locating.tracking.reported import Reported
from crossfix.locating.tracking.state import NO_CLOUD, Pool, State
from crossfix.radio.heights import usual_height_m
from crossfix.shared.columns import Columns, even_slices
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
#: A track turns to particles when its recent fixes have this radius, and this standard deviation even in their best
#: direction: a thin arc is better followed by the Kalman filters. It turns back under a share of either.
VAGUE_RADIUS_M, VAGUE_DEVIATION_M, STAYS_VAGUE = 1.5, 0.3, 0.65
#: A fix whose radius is this many times its least standard deviation is a piece of an arc, however sharp it is.
ARC_DEVIATIONS = 4.5
#: Measurements have heavy tails, and links that only seem clear. Their fit's covariance is too small by this factor.
TAILS_FACTOR = 2.2
#: A cloud that moves this fast has two places in its memory, and is never credited with more.
PLACES_M_S = 1.5
#: The most clouds that are worked on together, which keeps their particles in the processor's cache.
CLOUDS_PER_STEP = 32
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
    lone_anchor: np.ndarray  # (tag,): the anchor of a packet that has one link and no fix, and else -1

    @classmethod
    def by_fixes(cls, packets: Packets, plausible: np.ndarray) -> Self:
        xy_m, covariance_m2, tags = packets.position_m[:, :2].copy(), packets.covariance_m2.copy(), len(packets)
        return cls(xy_m, covariance_m2, plausible & packets.answered, np.zeros(tags), np.full(tags, -1))


class Step:
    """Takes one packet into each of some tracks. One that was overtaken by a later packet counts at its own time."""

    def __init__(self, site: Site, barriers: Barriers, pool: Pool[Clouds], reported: Reported) -> None:
        self._site, self._barriers, self._pool, self._reported = site, barriers, pool, reported

    def __call__(self, state: State, packets: Packets) -> tuple[State, Shown]:
        """`state` is used up: its arrays may be changed."""
        site, course, noise = self._site, state.course, state.noise
        gap_s = packets.time_s - course.time_s
        alive = np.abs(packets.time_s - course.used_s) <= GAP_S
        step_s, lag_s = np.minimum(np.maximum([gap_s, -gap_s], 0), GAP_S)
        lag_s *= alive

        belief = motion.predict(state.belief, step_s * alive, noise.lasting_m2, noise.rest)
        mean, spread_m2 = belief.summary()
        expected_m = mean[:, POSITION] - lag_s[:, None] * mean[:, VELOCITY] + mean[:, ERROR]
        speed_m_s = length(mean[:, VELOCITY])
        above_m, heights = np.full(len(packets), np.nan), state.heights
        if packets.with_height_m2.any():
            heights, above_m = heights.take(self._reported.setting, packets, state.floors.height_m, step_s, speed_m_s)
        gate_m = GATE_RADII * np.hypot(packets.radius95_m, radius95_m(spread_m2 + noise.fixed_m2))
        miss_m = length(packets.position_m[:, :2] - expected_m)
        near = miss_m < gate_m + SWERVE_M_S * (step_s + lag_s) * alive

        # Observe each track by its packet's fix, or by its measurements if the fix says too little.
        plausible = alive & (near | ~packets.answered)
        seen = _Observed.by_fixes(packets, plausible)
        tag_m = np.column_stack([expected_m, state.floors.height_m])
        followed = self._observe_closer(state, seen, packets, alive, plausible, tag_m, spread_m2, step_s)

        contradicts = alive & packets.answered & ~seen.fits
        foreseen = seen.fits & (miss_m < GATE_RADII * packets.radius95_m)
        course.support[:] = np.minimum(course.support + foreseen - contradicts, MOST_SUPPORT).clip(0)
        rivals, jumps = state.rivals.weigh(packets, expected_m, contradicts, course.support <= 0)
        # After a gap, a tag that is still about where it was is as unlikely as ever to have changed floor.
        resumed = ~alive & np.isfinite(gap_s)
        stayed = resumed & (miss_m < gate_m + STRAY_M)
        voting = packets.answered & (seen.fits | stayed)
        floors, strays = state.floors.vote(site.building, packets.position_m[:, 2], step_s, speed_m_s * alive, voting)
        seen.fits[strays] = False
        state = state._replace(belief=belief, rivals=rivals, floors=floors, heights=heights)
        state, used = _update(state, packets, seen, step_s, lag_s)
        for rows, (_, own, height_m) in followed:
            state.belief[rows] = own
            above_m[rows] = height_m - usual_height_m(site, site.building.floor_of(height_m))
        afresh = packets.answered & (jumps | ~alive)
        if afresh.any():
            self._drop_clouds(state, afresh)
            _start_afresh(state, packets, afresh, resumed & near, stayed)
        return self._show(state, packets, step_s, used, np.where(used, above_m, np.nan))

    def _observe_closer(
        self,
        state: State,
        seen: _Observed,
        packets: Packets,
        alive: np.ndarray,
        plausible: np.ndarray,
        tag_m: np.ndarray,
        spread_m2: np.ndarray,
        step_s: np.ndarray,
    ) -> list[tuple[np.ndarray, vague.Followed]]:
        """Use the reports of the packets whose fixes say too little. Return the rows and outcomes of the clouds."""
        says_little, followed = packets.radius95_m > SHARP_M, []
        if self._reported.has_likelihoods:
            usual_m2, hysteresis = state.noise.usual_m2, np.where(state.course.cloud == NO_CLOUD, 1, STAYS_VAGUE)
            is_vague = alive & (minor_variance(usual_m2) > np.square(hysteresis * VAGUE_DEVIATION_M))
            if is_vague.any():
                is_vague &= radius95_m(usual_m2) > hysteresis * VAGUE_RADIUS_M
            self._drop_clouds(state, ~is_vague)
            rows = np.flatnonzero(plausible & is_vague)
            parts = (rows[part] for part in even_slices(len(rows), CLOUDS_PER_STEP))
            followed = [(own, self._by_clouds(state, seen, packets, own, step_s)) for own in parts]
            says_little |= packets.radius95_m**2 > ARC_DEVIATIONS**2 * minor_variance(packets.covariance_m2)
            says_little &= ~is_vague
        else:
            self._drop_clouds(state, np.ones(len(packets), bool))
        if len(rows := np.flatnonzero(plausible & state.course.unambiguous & says_little)):
            self._by_measurements(state, seen, packets, rows, tag_m, spread_m2, step_s)
        return followed

    def _by_measurements(
        self,
        state: State,
        seen: _Observed,
        packets: Packets,
        rows: np.ndarray,
        tag_m: np.ndarray,
        spread_m2: np.ndarray,
        step_s: np.ndarray | None,
    ) -> None:
        """Observe those of some tracks (row,) whose packets have ranges or angles by them, in place.

        The rest is (tag, ...). With `step_s`, the links' lasting errors are taken off and learned.
        """
        links = self._reported.readings(packets.index[rows])
        if not len(links):
            return
        heard, first, fix, counts = np.unique(links.fix, return_index=True, return_inverse=True, return_counts=True)
        rows, links = rows[heard], replace(links, fix=fix)
        biases = state.biases[rows]
        taken_off = None if step_s is None else biases.of(fix, links.anchor)
        found = fit(self._reported, links, taken_off, tag_m[rows], spread_m2[rows])
        if step_s is not None:
            state.biases[rows] = biases.learn(fix, links.anchor, found.residuals, step_s[rows])
        covariance_m2 = inverse(found.information)
        unmeasured = np.einsum("tab,ab->t", covariance_m2, UNKNOWN_PER_M2).round()
        lone_anchor = np.where((counts == 1) & ~packets.answered[rows], links.anchor[first], -1)
        seen[rows] = _Observed(
            found.xy_m, TAILS_FACTOR * covariance_m2, found.weight > LEAST_WEIGHT, unmeasured, lone_anchor
        )

    def _by_clouds(
        self, state: State, seen: _Observed, packets: Packets, rows: np.ndarray, step_s: np.ndarray
    ) -> vague.Followed:
        """Follow some tracks (row,) by their particles. `seen` learns how much their packets said where they are."""
        course, pool = state.course, self._pool
        if len(new := rows[course.cloud[rows] == NO_CLOUD]):
            course.cloud[new] = pool.take(len(new))
            pool.table[course.cloud[new]] = Clouds.about(state.belief[new])
        floor = self._site.building.floor_of(state.floors.height_m[rows])
        followed = vague.follow(
            pool.table[course.cloud[rows]],
            packets[rows],
            self._reported,
            self._barriers,
            floor,
            step_s[rows],
            state.noise.usual_m2[rows],
        )
        pool.table[course.cloud[rows]] = followed.clouds
        tag_m, spread_m2 = np.zeros((len(packets), 3)), np.zeros((len(packets), 2, 2))
        tag_m[rows] = np.column_stack([followed.clouds.origin_m, followed.height_m])
        spread_m2[rows] = followed.belief.covariance[:, STANDING, POSITION, POSITION]
        self._by_measurements(state, seen, packets, rows, tag_m, spread_m2, None)
        seen.fits[rows] |= packets.answered[rows]
        return followed

    def _drop_clouds(self, state: State, tags: np.ndarray) -> None:
        """Have some tracks (tag,) go on with their Kalman filters."""
        cloud = state.course.cloud
        if (tags := tags & (cloud != NO_CLOUD)).any():
            self._pool.free(cloud[tags])
            cloud[tags] = NO_CLOUD

    def _show(
        self, state: State, packets: Packets, step_s: np.ndarray, used: np.ndarray, above_m: np.ndarray
    ) -> tuple[State, Shown]:
        """Give each track's position at its packet's time. `above_m` is its height over the usual one, if known."""
        building, noise, course = self._site.building, state.noise, state.course
        mean, covariance_m2 = state.belief.summary()
        wanted_m = mean[:, POSITION] - (course.time_s - packets.time_s)[:, None] * mean[:, VELOCITY]
        # A cloud's spread allows for errors that last. Those of the place, it averages out as far as it moves.
        places = 1 + (course.cloud != NO_CLOUD) * np.minimum(length(mean[:, VELOCITY]) / PLACES_M_S, 1)
        covariance_m2 += (noise.fixed_m2 + self._reported.learned.shared_error_m**2 * EYE) / places[:, None, None]
        radius_m, floor = radius95_m(covariance_m2), building.floor_of(state.floors.height_m)
        shown_m, pressure = self._barriers.hold(course.shown_m, wanted_m, floor, radius_m, step_s, course.pressure)
        # A fix that the track has not followed may yet be right, and a second peak does not average away. So the circle
        # grows to hold the fix, and likewise the filter's position behind a barrier: a radius is twice the deviation.
        to_fix_m = packets.position_m[:, :2] - shown_m
        unsure = (course.used_s != packets.time_s) | ~course.unambiguous
        doubt = packets.answered & (unsure | (length(to_fix_m) > np.hypot(packets.radius95_m, radius_m)))
        # A position is shown until the next, and by then a moving tag has gone on.
        covariance_m2 += outer(wanted_m - shown_m) / 3 + outer(mean[:, VELOCITY] * step_s[:, None]) / 12
        if not packets.answered.all():  # Heard by one anchor alone, a tag may walk along its ring or ray unnoticed.
            unseen_m = WALK_M_S * (packets.time_s - course.used_s).clip(0, GAP_S) * ~packets.answered
            covariance_m2 += (unseen_m**2 / 6)[:, None, None] * EYE
        if doubt.any():
            covariance_m2[doubt] += outer(to_fix_m[doubt]) / 3 + packets.covariance_m2[doubt]
        height_m = np.maximum(usual_height_m(self._site, floor) + above_m, building.levels_m[floor])
        height_m = np.where(
            np.isfinite(height_m) & (building.floor_of(height_m) == floor), height_m, state.floors.height_m
        )
        position_m = np.column_stack([shown_m, height_m])
        position_m[~(packets.answered | (used & (radius_m < VAGUEST_M)))] = np.nan
        course = replace(course, shown_m=shown_m, pressure=pressure)
        return state._replace(course=course), Shown(position_m, covariance_m2, mean[:, VELOCITY])


def _update(
    state: State, packets: Packets, seen: _Observed, step_s: np.ndarray, lag_s: np.ndarray
) -> tuple[State, np.ndarray]:
    """Take observations into predicted tracks. Also mark (tag,) those that were used."""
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
    noise = noise.learn(inverse(covariance_m2), slope, belief.modes[:, STANDING], learning_s)
    repeats = (seen.lone_anchor >= 0) & ~in_turn & (seen.unmeasured > 0)
    course = replace(
        course,
        time_s=packets.time_s + lag_s,
        used_s=np.where(used & ~repeats, packets.time_s, course.used_s),
        lone_anchor=np.where(used, seen.lone_anchor, course.lone_anchor),
        unambiguous=course.unambiguous | (used & packets.unambiguous),
    )
    return state._replace(belief=belief, noise=noise, course=course), used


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
        first.course, unambiguous=packets.unambiguous[rows], shown_m=shown_m, pressure=course.pressure[rows]
    )
