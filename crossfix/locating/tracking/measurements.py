"""Ranges and angles as observations of a Kalman filter: each is linearised where the track expects its tag.

This is the update of an extended Kalman filter, in information form. One range or one angle is enough for it, and of
two places that fit the same measurements it sees only the one near the track.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.tracking.matrices import EYE, inverse, outer
from crossfix.locating.tracking.reported import Reported
from crossfix.radio.cells import Cells
from crossfix.radio.links import Readings
from crossfix.radio.mixture import QUANTITIES, mixtures, normal_equations

#: This stands in for no information at all, so that every matrix has an inverse: an error of 100 m.
UNKNOWN_PER_M2 = 1e-4 * EYE


class LinkSolution(NamedTuple):
    """What each packet's links say together."""

    xy_m: np.ndarray  # (packet, xy): the place that fits them; if they leave a choice, the one nearest to the track
    information: np.ndarray  # (packet, xy, xy): the inverse of its covariance, in 1 / m^2
    weight: np.ndarray  # (packet,): the mean of the links' weights, which is near 0 if they contradict the track
    residuals: np.ndarray  # (link, quantity): the errors that are left at that place, weighted, in reported units


def fit(
    reported: Reported, links: Readings, biases: np.ndarray, expected_m: np.ndarray, spread_m2: np.ndarray
) -> LinkSolution:
    """Take one step of weighted least squares from each track's prediction: (packet, xyz) and (packet, xyz, xyz).

    `biases` (link, quantity) are taken off first. Every packet has a link.
    """
    site, packets, height_m2 = reported.site, len(expected_m), spread_m2[:, 2, 2:]
    links = replace(links, **{q.column: getattr(links, q.column) - biases[:, n] for n, q in enumerate(QUANTITIES)})
    found = [mixture.wary() for mixture in mixtures(site, reported.learned.error_model, links, packets)]
    points = Cells.at(expected_m[:, None], site.building.floor_of(expected_m[:, 2:]), reported.setting.walls)
    information, pull, linearised = normal_equations(found, points, spread_m2)
    # The height is uncertain too, and is eliminated (a Schur complement).
    coupling, vertical = information[:, :2, 2], information[:, 2, 2:] + 1 / height_m2
    information = information[:, :2, :2] - outer(coupling) / vertical[..., None] + UNKNOWN_PER_M2
    pull = pull[:, :2] - coupling * pull[:, 2:] / vertical
    move_m = np.matvec(inverse(information), pull)

    weight, residuals = np.zeros(len(links)), np.zeros((len(links), len(QUANTITIES)))
    for mixture, at in zip(found, linearised, strict=True):
        left = np.minimum(at.weight, 1)[:, None] * (
            at.residual - np.matvec(at.jacobian[..., :2], move_m[mixture.links.fix])
        )
        weight[mixture.rows] = at.weight
        for quantity, own in zip(mixture.values, left.T, strict=True):
            residuals[mixture.rows, QUANTITIES.index(quantity)] = own * mixture.scale(quantity) / quantity.to_si
    mean_weight = np.bincount(links.fix, weight) / np.bincount(links.fix)
    return LinkSolution(expected_m[:, :2] + move_m, information, mean_weight, residuals)
