"""One packet for each of the tracks that keep a cloud of particles."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.likelihood.posterior import OUTSIDE_DENSITY
from crossfix.locating.tracking import motion
from crossfix.locating.tracking.barriers import Barriers
from crossfix.locating.tracking.packets import Packets
from crossfix.locating.tracking.particles import ANCHOR_PLACES, PARTICLES, Clouds
from crossfix.locating.tracking.reported import Reported
from crossfix.radio.cells import Cells
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined

#: Errors last, so a likelihood counts in full only if its anchors have been silent for well over this time. Otherwise
#: it is raised to a power below 1.
LASTING_S = 0.35
#: Each second, particles drift by this share of a fix's covariance. So a tag that stands still is never known much
#: better than a few fixes would tell, and its particles stay apart.
DRIFT_PER_S = 0.6
#: Each fix draws so many particles anew, this much wider than its covariance. Together they have this weight, so that
#: a track that has lost its tag finds it again.
SEEDS, SEED_WIDTH, SEED_WEIGHT = 32, 1.5, 0.003
#: A particle that has passed through a wall keeps this share of its weight, since the site file may lack a door.
THROUGH_WALL = 0.02


class Followed(NamedTuple):
    """What clouds say after a packet."""

    clouds: Clouds
    belief: motion.Belief
    height_m: np.ndarray  # (tag,)


def follow(
    clouds: Clouds,
    packets: Packets,
    reported: Reported,
    barriers: Barriers,
    heights: tuple[np.ndarray, np.ndarray],
    step_s: np.ndarray,
    usual_m2: np.ndarray,
) -> Followed:
    """Move clouds by a step (tag,), and weigh them by their packets' likelihoods.

    `heights` (tag,) are the mean and the variance that each track has learned, and `usual_m2` (tag, xy, xy) is the
    covariance of its recent single fixes.
    """
    site, joined = reported.site, reported.reports(packets.index)
    floor, deviation_m = site.building.floor_of(heights[0]), np.sqrt(heights[1], dtype=np.float32)
    moved = clouds.moved(step_s, usual_m2 * (DRIFT_PER_S * np.minimum(step_s, 1))[:, None, None])
    log_weight = np.float32(np.log(THROUGH_WALL)) * barriers.crossed(floor, clouds.origin_m, clouds.xy_m, moved.xy_m)
    power = _power(moved, joined, packets.time_s)
    seeded = np.flatnonzero(packets.answered)
    seeds = moved.reseed(seeded, SEEDS, packets.position_m[seeded, :2], SEED_WIDTH * packets.covariance_m2[seeded])
    log_weight[seeded[:, None], seeds] = np.log(SEED_WEIGHT * PARTICLES / SEEDS * power[seeded] + 1e-20)

    origin_m = np.column_stack([moved.origin_m, heights[0]])
    centre_m = np.concatenate([moved.xy_m, (deviation_m[:, None] * moved.height)[:, None]], axis=1)
    points = Cells.about(origin_m, centre_m, np.broadcast_to(floor[:, None], log_weight.shape), reported.setting.walls)
    outside = ~site.building.inside(origin_m[:, None] + centre_m.mT)
    log_likelihood = np.float32(np.log(OUTSIDE_DENSITY)) * outside
    for evidence in reported.evidence(joined):
        log_likelihood += evidence.repeated().log_likelihood(points)
    log_weight += power * log_likelihood
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    weight /= weight.sum(axis=1, keepdims=True)

    xy_m, velocity_m_s, height, covariance_m2 = moved.summary(weight)
    belief = motion.first_belief(xy_m, covariance_m2, 0 * covariance_m2)
    standing = np.vecdot(weight, moved.mode == motion.STANDING).clip(0.01, 0.99)[:, None]
    belief = replace(belief, modes=np.hstack([standing, (1 - standing) / 2, (1 - standing) / 2]).astype(float))
    belief.mean[..., motion.VELOCITY] = motion.MOVES[:, None] * (velocity_m_s / (1 - standing))[:, None]
    return Followed(moved.resampled(weight, xy_m), belief, origin_m[:, 2] + deviation_m * height)


def _power(clouds: Clouds, joined: Joined, time_s: np.ndarray) -> np.ndarray:
    """Return (tag, 1) the power of each packet's likelihood, and note in the clouds when its anchors were heard."""
    reports = joined.reports  # Those of an anchor that does not count are blank.
    rows = np.flatnonzero(reports.has_range_or_azimuth | reports.has_iq | np.isfinite(reports.rssi_dbm))
    links = rows[run_starts(joined.fix[rows], reports.anchor[rows])]
    tag, place = joined.fix[links], reports.anchor[links] % ANCHOR_PLACES
    new = -np.expm1(-np.abs(time_s[tag] - clouds.heard_s[tag, place]) / LASTING_S)
    clouds.heard_s[tag, place] = time_s[tag]
    return (np.bincount(tag, new, len(time_s)) / np.bincount(tag, minlength=len(time_s)).clip(1)).astype(np.float32)[
        :, None
    ]
