"""From the tiles of a search to a position and its radius."""

from dataclasses import dataclass

import numpy as np

from crossfix.locating.likelihood.arcs import onto_peak_m
from crossfix.locating.likelihood.posterior import Posterior
from crossfix.locating.likelihood.spaces import FLOOR, FLOORS, USUAL
from crossfix.radio.cells import Cells

#: A tag is called outside when that is more likely than not. If the best place inside lies over `APART_M` from the
#: best outside, a wrong call would be a large error, and it takes a higher chance.
OUTSIDE_CHANCE, APART_M, APART_CHANCE = 0.5, 3.0, 0.9
#: With walls drawn, the levels show which side a tag is on, and less will do.
APART_CHANCE_WITH_WALLS = 0.75
#: Echoes bend bearings as a wrong height would. So unusual heights count for less in the position than in the radius.
UNUSUAL_WEIGHT = 0.05
#: A small error in the bearings of a tag just outside lets the prior pull it inside. So places outside count this many
#: times over in the radius.
OUTSIDE_WEIGHT = 3.0
#: A mean that is this much less likely than the densest tile, in log-likelihood, has fallen between peaks.
MOST_DROP = 3.0
#: The radius grows when the anchors disagree more than their error models expect. A few errors say little of that,
#: so they are pooled with this many usual ones.
USUAL_SQUARES = 2.0
#: The variance grows with the disagreement, and the squared radius as this power of it. Where echoes part the anchors
#: they now and then also bend them all one way, so the errors have longer tails than the disagreement shows.
RADIUS_EXPONENT = 1.5


@dataclass(frozen=True)
class Summary:
    """What a posterior says of each fix."""

    position_m: np.ndarray  # (fix, xyz), in the world
    covariance_m2: np.ndarray  # (fix, xy, xy), about the position
    radius95_m: np.ndarray  # (fix,)
    with_height_m2: np.ndarray  # (fix, xyz): see `Estimates`
    support: np.ndarray  # (fix,): see `Evidence.support`


def summarize(
    posterior: Posterior, tiles: np.ndarray, log_mass: np.ndarray, widths: np.ndarray, *, arcs: bool
) -> Summary:
    """Find the middle of each posterior's main peak, and the circle about it that holds 95% of the whole posterior.

    `widths` (fix,) is as in `Effort`. `arcs` says that the fixes rest on a few ranges.
    """
    space, fix = posterior.space, np.arange(len(tiles))
    centre_m, sides_m = space.centres_m(tiles), space.sides_m(tiles)
    mass = _shares(np.exp(np.maximum(log_mass - log_mass.max(axis=1, keepdims=True), -40)))
    per_m2 = 1 / (sides_m[:, 0] * sides_m[:, 1] + 1e-9)
    # The mean squared distance of a tile's points from its centre.
    own_m2 = (np.square(sides_m[:, 0]) + np.square(sides_m[:, 1])) / 12 + 1e-9

    # First decide between inside and outside, and between floors, so that the position lies in one of them.
    outside = posterior.beyond_m(centre_m) > 0
    is_outside = _is_outside(mass, mass * per_m2, centre_m, outside, walled=bool(space.site.walls))
    chosen = mass * (outside == is_outside[:, None]) * (UNUSUAL_WEIGHT + (1 - UNUSUAL_WEIGHT) * tiles[:, USUAL])
    chosen = _shares(_on_likeliest_floor(chosen, tiles[:, FLOOR]) + 1e-30)
    peak_m = centre_m[fix, :, (chosen * per_m2).argmax(axis=1)]
    mean_m, near = _robust_mean_m(centre_m, own_m2, chosen, peak_m, widths)
    about_mean_m = centre_m - mean_m[..., None]
    with_height_m2 = np.matvec(about_mean_m, near * about_mean_m[:, 2])
    with_height_m2[:, 2] += np.vecdot(near, np.square(sides_m[:, 2])) / 12

    points = posterior.points(space.origin_m[:, None] + np.stack([mean_m, peak_m], axis=1))
    fit = sum((evidence.log_likelihood(points) for evidence in posterior.evidence), np.zeros((len(fix), 2)))
    astray = (fit[:, 0] < fit[:, 1] - MOST_DROP) | ((posterior.beyond_m(mean_m[..., None])[:, 0] > 0) != is_outside)
    position_m = np.where(astray[:, None], peak_m, mean_m)
    if arcs:
        position_m = onto_peak_m(posterior, space.origin_m + position_m) - space.origin_m
        points = posterior.points(space.origin_m[:, None] + np.stack([position_m, peak_m], axis=1))
    support, growth = _agreement(posterior, points)

    offset_m = centre_m[:, :2] - position_m[:, :2, None].astype(np.float32)
    distance_m2 = np.square(offset_m).sum(axis=1) + own_m2
    order = np.argsort(distance_m2, axis=1) + fix[:, None] * mass.shape[1]
    wary = _shares(np.where(outside, OUTSIDE_WEIGHT * mass, mass))
    edge = order[fix, (wary.take(order).cumsum(axis=1) < 0.95).sum(axis=1)]
    covariance_m2 = (offset_m * mass[:, None]) @ offset_m.mT + np.eye(2) * np.vecdot(mass, own_m2)[:, None, None] / 2
    radius95_m = np.sqrt(distance_m2.take(edge) * growth**RADIUS_EXPONENT)
    covariance_m2 *= growth[:, None, None]
    return Summary(space.origin_m + position_m, covariance_m2, radius95_m, with_height_m2, support)


def _robust_mean_m(
    centre_m: np.ndarray, own_m2: np.ndarray, mass: np.ndarray, start_m: np.ndarray, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the middle (fix, xyz) of the peak around a start, by an iteratively reweighted mean, and its weights.

    A plain mean would fall between two peaks, and follow far outliers. Here tiles weigh less as they lie further from
    the estimate than the posterior's typical width, which is the harmonic mean of their distances.
    """
    mean_m = start_m[..., None]
    for _ in range(3):
        distance_m2 = np.square(centre_m[:, :2] - mean_m[:, :2]).sum(axis=1) + own_m2
        width_m2 = widths[:, None] ** 2 / (mass / distance_m2).sum(axis=1, keepdims=True)
        weight = _shares(mass / np.square(1 + distance_m2 / width_m2))
        mean_m = centre_m @ weight[..., None]
    return mean_m[..., 0], weight


def _agreement(posterior: Posterior, points: Cells) -> tuple[np.ndarray, np.ndarray]:
    """Return (fix,) the support for the best of each fix's points, and the factor by which its variance grows."""
    support, found, expected = np.zeros((3, *points.floor.shape))
    for evidence in posterior.evidence:
        support += evidence.support(points)
        squares = evidence.disagreement(points)
        found, expected = found + squares[0], expected + squares[1]
    # Fitting x and y takes two errors away.
    growth = (found + USUAL_SQUARES) / (np.maximum(expected - 2, 0) + USUAL_SQUARES)
    return support.max(axis=1), np.maximum(growth.min(axis=1), 1)


def _is_outside(
    mass: np.ndarray, density: np.ndarray, centre_m: np.ndarray, outside: np.ndarray, *, walled: bool
) -> np.ndarray:
    """Decide (fix,) from tiles (fix, tile), of which some lie outside."""
    best_m = [centre_m[np.arange(len(mass)), :2, (density * side).argmax(axis=1)] for side in (outside, ~outside)]
    apart = np.linalg.norm(best_m[0] - best_m[1], axis=1) > APART_M
    return np.vecdot(mass, outside) > np.where(
        apart, APART_CHANCE_WITH_WALLS if walled else APART_CHANCE, OUTSIDE_CHANCE
    )


def _shares(weight: np.ndarray) -> np.ndarray:
    return weight / weight.sum(axis=1, keepdims=True)


def _on_likeliest_floor(mass: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Clear the masses (fix, tile) on all floors but one."""
    above = floor - floor[:, :1]
    if not above.any():
        return mass
    by_floor = np.array([np.vecdot(mass, above == count) for count in range(FLOORS)])
    return mass * (above == by_floor.argmax(axis=0)[:, None])
