"""Ranges and angles as observations of a track: each is linearised at the place where the track expects its tag.

This is the update of an extended Kalman filter, in information form. One range or one angle is enough for it, and of
two places that fit the same measurements it sees only the one near the track.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from crossfix.locating.tracking.matrices import EYE, inverse, outer
from crossfix.radio.links import links_of
from crossfix.shared.columns import Columns
from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: A link's weight falls to a quarter at this many standard deviations from its track, and steeply beyond.
DOUBTFUL_DEVIATIONS = 2.5
#: The standard deviation of a track's height, beside the spread of the heights that the site file gives.
HEIGHT_ERROR_M = 0.1
#: This stands in for no information at all, so that every matrix has an inverse: an error of 100 m.
UNKNOWN_PER_M2 = 1e-4 * EYE
#: Nearer than this to an anchor's z axis, the azimuth turns too fast to be linearised.
_NEAREST_M = 0.3
#: Longer ranges are absurd, and all alike.
_LONGEST_M = 1e5


@dataclass(frozen=True)
class Measurements(Columns):
    """One row to a link (a packet and an anchor that heard it), in order of packet."""

    packet: np.ndarray  # (link,)
    anchor: np.ndarray  # (link,)
    #: (link, quantity): range in metres, then azimuth and elevation in radians, in the anchor's frame.
    values: np.ndarray
    #: (link, quantity): the inverses of their standard deviations. 0 is "not measured".
    precision: np.ndarray

    @classmethod
    def of(cls, site: Site, packet: np.ndarray, anchor: np.ndarray, *values: np.ndarray) -> Self:
        """Take ranges in metres, and azimuths and elevations in degrees. All is (link,), and NaN is "not measured"."""
        model, to_si = site.error_model, np.array([1, np.pi / 180, np.pi / 180])
        given = np.isfinite(values).T
        deviations = model.radius_scale * to_si * [model.range_m, model.azimuth_deg, model.elevation_deg]
        precision = given / deviations
        precision[given[:, 0], 1:] /= model.ranged_angle_factor
        return cls(
            packet, anchor, np.where(given, np.transpose(values) * to_si, 0).clip(-_LONGEST_M, _LONGEST_M), precision
        )

    @classmethod
    def reported(cls, site: Site, joined: Joined, wanted: np.ndarray) -> Self:
        """Return the ranges and angles that anchors reported for some packets (packet,)."""
        links = links_of(joined[wanted])
        packet = np.flatnonzero(wanted)[links.fix]
        return cls.of(site, packet, links.anchor, links.range_m, links.azimuth_deg, links.elevation_deg)

    @classmethod
    def along(cls, site: Site, bearings: np.ndarray, wanted: np.ndarray) -> Self:
        """Return the angles of a model's bearings (packet, anchor, xyz) in the world, for some packets (packet,)."""
        row, anchor = np.nonzero(np.isfinite(bearings[wanted, :, 0]))
        packet = np.flatnonzero(wanted)[row]
        local = np.einsum("lx,lxa->la", bearings[packet, anchor], site.rotations[anchor])
        return cls.of(site, packet, anchor, np.full(len(row), np.nan), *angles_deg(local))


NO_MEASUREMENTS = Measurements(*np.empty((2, 0), int), *np.empty((2, 0, 3)))


class LinkSolution(NamedTuple):
    """What each packet's links say together."""

    xy_m: np.ndarray  # (packet, xy): the place that fits them; if they leave a choice, the one nearest to the track
    information: np.ndarray  # (packet, xy, xy): the inverse of its covariance, in 1 / m^2
    weight: np.ndarray  # (packet,): the mean of the links' weights, which is near 0 if they contradict the track
    residuals: np.ndarray  # (link, quantity): the errors that are left at that place, weighted


def fit(
    site: Site, links: Measurements, biases: np.ndarray, expected_m: np.ndarray, spread_m2: np.ndarray
) -> LinkSolution:
    """Take one step of weighted least squares from each track's prediction: (packet, xyz) and (packet, xy, xy).

    `biases` (link, quantity) are in standard deviations. Every packet has a link.
    """
    errors, slopes = _linearise(site, links, expected_m[links.packet])
    errors -= biases * (links.precision > 0)
    low_m, high_m = site.area.tag_height_m
    height_m2 = (high_m - low_m) ** 2 / 12 + HEIGHT_ERROR_M**2
    level = slopes[..., :2]
    variances = 1 + np.vecdot(level @ spread_m2[links.packet], level) + height_m2 * slopes[..., 2] ** 2
    misfit = (errors**2 / variances).sum(axis=1) / (links.precision > 0).sum(axis=1)
    weight = (1 + misfit / DOUBTFUL_DEVIATIONS**2) ** -2  # Geman and McClure's, which gives an outlier no pull.
    first = np.searchsorted(links.packet, np.arange(len(expected_m)))
    weighted = (weight[:, None, None] * slopes).mT
    information = np.add.reduceat(weighted @ slopes, first)
    pull = np.add.reduceat(np.vecdot(weighted, errors[:, None]), first)
    # The height is uncertain too, and is eliminated (a Schur complement).
    coupling, vertical = information[:, :2, 2], information[:, 2, 2:] + 1 / height_m2
    information = information[:, :2, :2] - outer(coupling) / vertical[..., None] + UNKNOWN_PER_M2
    pull = pull[:, :2] - coupling * pull[:, 2:] / vertical
    move_m = np.vecdot(inverse(information), pull[:, None])
    residuals = weight[:, None] * (errors - np.vecdot(level, move_m[links.packet, None]))
    mean_weight = np.add.reduceat(weight, first) / np.bincount(links.packet)
    return LinkSolution(expected_m[:, :2] + move_m, information, mean_weight, residuals)


def _linearise(site: Site, links: Measurements, tag_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the errors (link, quantity) for tags at places (link, xyz), and their slopes (link, quantity, xyz).

    Both are in standard deviations, and are 0 for what was not measured.
    """
    axes = site.rotations[links.anchor]
    x_m, y_m, z_m = np.einsum("lx,lxa->al", tag_m - site.positions_m[links.anchor], axes)
    flat_m = np.hypot(x_m, y_m)
    distance_m = np.hypot(flat_m, z_m)
    errors = links.values - np.transpose([distance_m, np.arctan2(y_m, x_m), np.arctan2(z_m, flat_m)])
    errors[:, 1] = (errors[:, 1] + np.pi) % (2 * np.pi) - np.pi
    flat_m, distance_m = np.maximum([flat_m, distance_m], _NEAREST_M)
    tilt = z_m / flat_m
    directions = np.array([[x_m, y_m, z_m], [-y_m, x_m, 0 * z_m], [-x_m * tilt, -y_m * tilt, flat_m]])
    slopes = directions * (links.precision.T / [distance_m, flat_m**2, distance_m**2])[:, None]
    return errors * links.precision, slopes.transpose(2, 0, 1) @ axes.mT
