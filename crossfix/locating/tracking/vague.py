"""One packet for each of the tracks that keep a cloud of particles."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.likelihood.posterior import OUTSIDE_DENSITY
from crossfix.locating.tracking import motion
from crossfix.locating.tracking.barriers import Barriers
from crossfix.locating.tracking.gateways import Powers
from crossfix.locating.tracking.matrices import length
from crossfix.locating.tracking.packets import Packets
from crossfix.locating.tracking.particles import ANCHOR_PLACES, PARTICLES, Clouds
from crossfix.locating.tracking.reported import Reported
from crossfix.radio.cells import Cells
from crossfix.radio.fix_evidence import FixEvidence
from crossfix.radio.kind import Evidence
from crossfix.radio.levels import GatewayLevels
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined

#: Errors last, so a likelihood counts in full only if its anchors have been silent for well over this time. Otherwise
#: it is raised to a power below 1.
LASTING_S = 0.35
#: Each second, particles drift by this share of a fix's covariance. So a tag that stands still is never known much
#: better than a few fixes would tell, and its particles stay apart.
DRIFT_PER_S = 0.4
#: The same two for levels. Their fixes are so vague that a small share of one is a long way.
LEVEL_LASTING_S, LEVEL_DRIFT_PER_S = 0.25, 0.13
#: For a tag that says it is still, time passes at this share of its pace.
STILL_SHARE = 0.02
#: Each fix draws this many particles anew, this much wider than its covariance. Together they have this weight, so that
#: a track that has lost its tag finds it again.
SEEDS, SEED_WIDTH, SEED_WEIGHT = 32, 1.5, 0.003
#: A particle that has passed through a wall keeps this share of its weight, since the site file may lack a door.
THROUGH_WALL = 0.02


class Followed(NamedTuple):
    """What clouds say after a packet."""

    clouds: Clouds
    belief: motion.Belief
    height_m: np.ndarray  # (tag,)
    powers: Powers


class Known(NamedTuple):
    """What tracks have learned so far."""

    height_m: np.ndarray  # (tag,)
    height_m2: np.ndarray  # (tag,): its variance
    powers: Powers
    usual_m2: np.ndarray  # (tag, xy, xy): the covariance of the recent single fixes


def follow(
    clouds: Clouds,
    packets: Packets,
    reported: Reported,
    barriers: Barriers,
    known: Known,
    step_s: np.ndarray,
) -> Followed:
    """Move clouds by a step (tag,), and weigh them by their packets' likelihoods.

    Either all of the packets are `modelled`, or none is.
    """
    site, powers = reported.site, known.powers
    floor, deviation_m = site.building.floor_of(known.height_m), np.sqrt(known.height_m2, dtype=np.float32)
    moving_s = step_s * np.where(packets.still, STILL_SHARE, 1)
    drift = np.where(packets.by_levels, LEVEL_DRIFT_PER_S, DRIFT_PER_S) * np.minimum(moving_s, 1)
    moved = clouds.moved(moving_s, known.usual_m2 * drift[:, None, None])
    log_weight = np.float32(np.log(THROUGH_WALL)) * barriers.crossed(floor, clouds.origin_m, clouds.xy_m, moved.xy_m)
    evidence: list[Evidence]
    if packets.modelled[0]:
        evidence = [
            FixEvidence(site, np.where(packets.answered[:, None], packets.position_m, np.nan), packets.covariance_m2)
        ]
        power = _power(moved, np.arange(len(packets)), np.full(len(packets), -1), packets)
    else:
        joined = reported.reports(packets.index)
        evidence, power = reported.evidence(joined), _power(moved, *_links(joined), packets)
    seeded = np.flatnonzero(packets.answered)
    seeds = moved.reseed(seeded, SEEDS, packets.position_m[seeded, :2], SEED_WIDTH * packets.covariance_m2[seeded])
    log_weight[seeded[:, None], seeds] = np.log(SEED_WEIGHT * PARTICLES / SEEDS * power[seeded] + 1e-20)

    origin_m = np.column_stack([moved.origin_m, known.height_m])
    centre_m = np.concatenate([moved.xy_m, (deviation_m[:, None] * moved.height)[:, None]], axis=1)
    points = Cells.about(origin_m, centre_m, np.broadcast_to(floor[:, None], log_weight.shape), reported.setting.walls)
    outside = ~site.building.inside(origin_m[:, None] + centre_m.mT)
    log_likelihood = np.float32(np.log(OUTSIDE_DENSITY)) * outside
    sent_dbm = None
    for each in evidence:
        if isinstance(each, GatewayLevels):
            own, sent_dbm = each.given_power(*powers.belief(reported.learned.error_model)).with_powers(points)
            log_likelihood += own
        else:
            log_likelihood += each.repeated().log_likelihood(points)
    log_weight += power * log_likelihood
    weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
    weight /= weight.sum(axis=1, keepdims=True)

    xy_m, velocity_m_s, height, covariance_m2 = moved.summary(weight)
    if sent_dbm is not None:
        powers = powers.learn(np.vecdot(weight, sent_dbm), step_s * packets.by_levels, length(velocity_m_s))
    belief = motion.first_belief(xy_m, covariance_m2, 0 * covariance_m2)
    standing = np.vecdot(weight, moved.mode == motion.STANDING).clip(0.01, 0.99)[:, None]
    belief = replace(belief, modes=np.hstack([standing, (1 - standing) / 2, (1 - standing) / 2]).astype(float))
    belief.mean[..., motion.VELOCITY] = motion.MOVES[:, None] * (velocity_m_s / (1 - standing))[:, None]
    return Followed(moved.resampled(weight, xy_m), belief, origin_m[:, 2] + deviation_m * height, powers)


def _links(joined: Joined) -> tuple[np.ndarray, np.ndarray]:
    """Return (link,) the packet and the anchor of each."""
    reports = joined.reports  # Those of an anchor that does not count are blank.
    rows = np.flatnonzero(reports.has_range_or_azimuth | reports.has_iq | np.isfinite(reports.rssi_dbm))
    links = rows[run_starts(joined.fix[rows], reports.anchor[rows])]
    return joined.fix[links], reports.anchor[links]


def _power(clouds: Clouds, tag: np.ndarray, anchor: np.ndarray, packets: Packets) -> np.ndarray:
    """Return (tag, 1) the power of each packet's likelihood, and note in the clouds when its links were heard."""
    time_s, place = packets.time_s, anchor % ANCHOR_PLACES
    lasting_s = np.where(packets.by_levels, LEVEL_LASTING_S, LASTING_S)[tag]
    new = -np.expm1(-np.abs(time_s[tag] - clouds.heard_s[tag, place]) / lasting_s)
    clouds.heard_s[tag, place] = time_s[tag]
    return (np.bincount(tag, new, len(time_s)) / np.bincount(tag, minlength=len(time_s)).clip(1)).astype(np.float32)[
        :, None
    ]
