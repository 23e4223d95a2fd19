"""How each track takes its packet: by the fix, by the linearised ranges and angles, or by weighing particles."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.fixes import radius95_m
from crossfix.locating.tracking import vague
from crossfix.locating.tracking.barriers import Barriers
from crossfix.locating.tracking.gateways import Powers
from crossfix.locating.tracking.matrices import inverse, minor_variance
from crossfix.locating.tracking.measurements import UNKNOWN_PER_M2, fit
from crossfix.locating.tracking.motion import POSITION, STANDING
from crossfix.locating.tracking.packets import SHARP_M, Packets
from crossfix.locating.tracking.particles import Clouds
from crossfix.locating.tracking.reported import Reported
from crossfix.locating.tracking.state import NO_CLOUD, Pool, State
from crossfix.radio.heights import usual_height_m
from crossfix.shared.columns import Columns, even_slices

#: A track turns to particles when its recent fixes have this radius, and this standard deviation even in their best
#: direction: a thin arc is better followed by the Kalman filters. It turns back under a share of either.
VAGUE_RADIUS_M, VAGUE_DEVIATION_M, STAYS_VAGUE = 1.5, 0.3, 0.65
#: A fix whose radius is this many times its least standard deviation is a piece of an arc, however sharp it is.
ARC_DEVIATIONS = 4.5
#: Measurements have heavy tails, and links that only seem clear. Their fit's covariance is too small by this factor.
TAILS_FACTOR = 2.2
#: Where blocked paths leave a fix in doubt, the next packets from that place do not lift it. So the error that a cloud
#: allows for is this share of what the measurements leave near it, and this share of the whole fix's.
NEAR_SHARE, FIX_SHARE = 0.5, 0.3
#: Measurements with a lower mean weight contradict their track.
LEAST_WEIGHT = 0.1
#: The most clouds that are worked on together, which keeps their particles in the processor's cache.
CLOUDS_PER_STEP = 32


@dataclass(frozen=True)
class Expected(Columns):
    """What tracks foresee of their packets."""

    xy_m: np.ndarray  # (tag, xy)
    spread_m2: np.ndarray  # (tag, xy, xy)
    step_s: np.ndarray  # (tag,): the time since the last packet
    alive: np.ndarray  # (tag,): whether the track goes on
    plausible: np.ndarray  # (tag,): whether it also can explain the fix, if there is one


@dataclass(frozen=True)
class Observed(Columns):
    """Each packet as an observation of the position."""

    xy_m: np.ndarray  # (tag, xy)
    covariance_m2: np.ndarray  # (tag, xy, xy)
    fits: np.ndarray  # (tag,): whether there is an observation, and the track can explain it
    unmeasured: np.ndarray  # (tag,): 1 if it says nothing along one axis, as a single range does, and else 0
    lone_anchor: np.ndarray  # (tag,): the anchor of a packet that has one link and no fix, and else -1


class Observer(NamedTuple):
    """Observes the packets of one batch. Its methods change the clouds, the powers and the links' biases in place."""

    reported: Reported
    barriers: Barriers
    pool: Pool[Clouds]
    #: The powers of all tracks, and each packet's row (packet,) in them.
    powers: Powers
    track: np.ndarray

    def observe(
        self, state: State, packets: Packets, expected: Expected
    ) -> tuple[Observed, list[tuple[np.ndarray, vague.Followed]]]:
        """Return the observations, and for the tracks (row,) that keep particles, what those now say."""
        tags, plausible = len(packets), expected.plausible
        xy_m, covariance_m2 = packets.position_m[:, :2].copy(), packets.covariance_m2.copy()
        seen = Observed(xy_m, covariance_m2, plausible & packets.answered, np.zeros(tags), np.full(tags, -1))
        # However vague a model's fix is, it says more than its bearings: the model knows of walls and floors.
        says_little = ~packets.answered | (~packets.modelled & (packets.radius95_m > SHARP_M))
        is_vague = np.zeros(tags, bool)
        # A model's fixes start no cloud, but one that levels have started goes on through them.
        if (may_be := ~packets.modelled | (state.course.cloud != NO_CLOUD)).any():
            is_arc = packets.radius95_m**2 > ARC_DEVIATIONS**2 * minor_variance(packets.covariance_m2)
            says_little |= is_arc & ~packets.modelled
            usual_m2, share = state.noise.usual_m2, np.where(state.course.cloud == NO_CLOUD, 1, STAYS_VAGUE)
            is_vague = may_be & (minor_variance(usual_m2) > np.square(share * VAGUE_DEVIATION_M))
            is_vague = expected.alive & (packets.by_levels | is_vague & (radius95_m(usual_m2) > share * VAGUE_RADIUS_M))
            self.drop_clouds(state, ~is_vague)

        rows, followed = np.flatnonzero(plausible & is_vague), []
        groups = [rows[packets.modelled[rows] == modelled] for modelled in (False, True)] if len(rows) else ()
        for own in (group[part] for group in groups for part in even_slices(len(group), CLOUDS_PER_STEP)):
            found = self._by_cloud(state, packets[own], own, expected.step_s[own])
            # The radius still needs to know how much a single packet says, there where the cloud now is.
            expected.xy_m[own] = found.clouds.origin_m
            expected.spread_m2[own] = found.belief.covariance[:, STANDING, POSITION, POSITION]
            followed.append((own, found))
        if len(linearised := np.flatnonzero(plausible & (is_vague | (state.course.unambiguous & says_little)))):
            self._by_measurements(state, seen, packets, expected, linearised)
        seen.fits[rows] |= packets.answered[rows]
        if len(rows):
            _keep_doubt(seen, packets, rows)
        return seen, followed

    def drop_clouds(self, state: State, tags: np.ndarray) -> None:
        """Have some tracks (tag,) go on with their Kalman filters."""
        cloud = state.course.cloud
        if (tags := tags & (cloud != NO_CLOUD)).any():
            self.pool.free(cloud[tags])
            cloud[tags] = NO_CLOUD

    def _heights(self, state: State, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the heights (row,) that some tracks have learned, and their variances."""
        site, (above_m, variance_m2) = self.reported.site, state.heights[rows].belief(self.reported.setting)
        floor = site.building.floor_of(state.floors.height_m[rows])
        return np.maximum(usual_height_m(site, floor) + above_m, site.building.levels_m[floor]), variance_m2

    def _by_cloud(self, state: State, packets: Packets, rows: np.ndarray, step_s: np.ndarray) -> vague.Followed:
        """Follow some tracks (row,) by their particles. Those that have none draw them from their filters."""
        cloud, pool = state.course.cloud, self.pool
        if len(new := rows[cloud[rows] == NO_CLOUD]):
            cloud[new] = pool.take(len(new))
            pool.table[cloud[new]] = Clouds.about(state.belief[new])
        clouds, heights = pool.table[cloud[rows]], self._heights(state, rows)
        track = self.track[packets.index]
        known = vague.Known(*heights, self.powers[track], state.noise.usual_m2[rows])
        found = vague.follow(clouds, packets, self.reported, self.barriers, known, step_s)
        pool.table[cloud[rows]], self.powers[track] = found.clouds, found.powers
        return found

    def _by_measurements(
        self, state: State, seen: Observed, packets: Packets, expected: Expected, rows: np.ndarray
    ) -> None:
        """Observe those of some tracks (row,) whose packets have ranges or angles by them, in place."""
        links = self.reported.readings(packets.index[rows])
        if not len(links):
            return
        heard, first, fix, counts = np.unique(links.fix, return_index=True, return_inverse=True, return_counts=True)
        rows, links = rows[heard], replace(links, fix=fix)
        biases, expected = state.biases[rows], expected[rows]
        height_m, height_m2 = self._heights(state, rows)
        tag_m, spread_m2 = np.column_stack([expected.xy_m, height_m]), np.zeros((len(rows), 3, 3))
        spread_m2[:, :2, :2], spread_m2[:, 2, 2] = expected.spread_m2, height_m2
        found = fit(self.reported, links, biases.of(fix, links.anchor), tag_m, spread_m2)
        # A cloud's likelihoods are of the reports as they are.
        residuals = found.residuals * (state.course.cloud[rows] == NO_CLOUD)[fix, None]
        state.biases[rows] = biases.learn(fix, links.anchor, residuals, expected.step_s)
        covariance_m2 = inverse(found.information)
        unmeasured = np.einsum("tab,ab->t", covariance_m2, UNKNOWN_PER_M2).round()
        lone_anchor = np.where((counts == 1) & ~packets.answered[rows], links.anchor[first], -1)
        fits = found.weight > LEAST_WEIGHT
        seen[rows] = Observed(found.xy_m, TAILS_FACTOR * covariance_m2, fits, unmeasured, lone_anchor)


def _keep_doubt(seen: Observed, packets: Packets, rows: np.ndarray) -> None:
    """Widen the observations of some clouds (row,) by their fixes, in place. See `FIX_SHARE`."""
    # Precise ranges on a long arc are left as they are, so that they hand their track back to the Kalman filters.
    coarse = minor_variance(seen.covariance_m2[rows]) > np.square(STAYS_VAGUE * VAGUE_DEVIATION_M)
    rows = rows[coarse & packets.answered[rows] & ~packets.by_levels[rows]]
    seen.covariance_m2[rows] = NEAR_SHARE * seen.covariance_m2[rows] + FIX_SHARE * packets.covariance_m2[rows]
