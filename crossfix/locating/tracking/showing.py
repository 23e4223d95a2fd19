"""From what a track believes to the position and the radius that it gives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.fixes import radius95_m
from crossfix.locating.tracking import motion
from crossfix.locating.tracking.barriers import WALK_M_S
from crossfix.locating.tracking.matrices import EYE, length, outer
from crossfix.locating.tracking.motion import POSITION, VELOCITY
from crossfix.locating.tracking.observing import Observer
from crossfix.locating.tracking.packets import Packets
from crossfix.locating.tracking.state import NO_CLOUD, State
from crossfix.radio.heights import usual_height_m

#: A packet with no fix gives no position vaguer than this.
VAGUEST_M = 20.0
#: A cloud that moves this fast has two places in its memory, and is never credited with more.
PLACES_M_S = 1.5
#: The standard deviation, along each axis, of a speed that old levels do not show yet.
UNSEEN_M_S = 0.05
#: The time over which the fixes of levels are averaged, to see whether they move.
SETTLING_S = 10.0


class Shown(NamedTuple):
    """What tracks say after a packet."""

    position_m: np.ndarray  # (tag, xyz): NaN for none
    covariance_m2: np.ndarray  # (tag, xy, xy)
    velocity_m_s: np.ndarray  # (tag, xy)


def show(
    observer: Observer,
    state: State,
    packets: Packets,
    step_s: np.ndarray,
    goes_on: np.ndarray,
    used: np.ndarray,
    above_m: np.ndarray,
) -> tuple[State, Shown]:
    """Give each track's position at its packet's time.

    All arrays are (tag,). A track that `goes_on` has not just started, and one that has `used` its packet took it in.
    `above_m` is its height over the usual one, if known.
    """
    site, noise, course = observer.reported.site, state.noise, state.course
    building = site.building
    mean, covariance_m2 = state.belief.summary()
    wanted_m = mean[:, POSITION] - (course.time_s - packets.time_s)[:, None] * mean[:, VELOCITY]
    # A cloud's spread allows for errors that last. Those of the place, it averages out as far as it moves.
    places = 1 + (course.cloud != NO_CLOUD) * np.minimum(length(mean[:, VELOCITY]) / PLACES_M_S, 1)
    covariance_m2 += (noise.fixed_m2 + observer.reported.learned.shared_error_m**2 * EYE) / places[:, None, None]
    radius_m, floor = radius95_m(covariance_m2), building.floor_of(state.floors.height_m)
    shown_m, pressure = observer.barriers.hold(course.shown_m, wanted_m, floor, radius_m, step_s, course.pressure)
    # A fix that the track has not followed may yet be right, and a second peak does not average away. So the circle
    # grows to hold the fix, and likewise the filter's position behind a barrier: a radius is twice the deviation.
    to_fix_m = packets.position_m[:, :2] - shown_m
    unsure = (course.used_s != packets.time_s) | ~course.unambiguous
    doubt = packets.answered & (unsure | (length(to_fix_m) > np.hypot(packets.radius95_m, radius_m)))
    covariance_m2 += outer(wanted_m - shown_m) / 3
    # A position is shown until the next, so its circle reaches to where a moving tag will be by then.
    covariance_m2 += motion.travel_m2(state.belief, step_s * goes_on, noise.rest) / 4
    if packets.lag_s.any():  # Old levels show where the tag was. If its fixes have been moving, it has gone on since.
        moved_m = (packets.position_m[:, :2] - course.settled_m) * packets.by_levels[:, None]
        course = replace(course, settled_m=course.settled_m - np.expm1(-step_s / SETTLING_S)[:, None] * moved_m)
        speed_m_s = (UNSEEN_M_S + length(moved_m) / SETTLING_S) * ~packets.still
        covariance_m2 += np.square(speed_m_s * packets.lag_s)[:, None, None] * EYE
    if not packets.answered.all():  # Heard by one anchor alone, a tag may walk along its ring or ray unnoticed.
        unseen_m = WALK_M_S * (packets.time_s - course.used_s).clip(0, VAGUEST_M / WALK_M_S) * ~packets.answered
        covariance_m2 += (unseen_m**2 / 6)[:, None, None] * EYE
    if doubt.any():
        covariance_m2[doubt] += outer(to_fix_m[doubt]) / 3 + packets.covariance_m2[doubt]
    height_m = np.maximum(usual_height_m(site, floor) + above_m, building.levels_m[floor])
    height_m = np.where(np.isfinite(height_m) & (building.floor_of(height_m) == floor), height_m, state.floors.height_m)
    position_m = np.column_stack([shown_m, height_m])
    position_m[~(packets.answered | (used & (radius_m < VAGUEST_M)))] = np.nan
    course = replace(course, shown_m=shown_m, pressure=pressure)
    return state._replace(course=course), Shown(position_m, covariance_m2, mean[:, VELOCITY])
