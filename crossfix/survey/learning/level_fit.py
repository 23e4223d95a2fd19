"""Fitting the gateways' gains, the path loss, the tags' powers and the size of the errors to a sample of levels.

Levels place a tag only to metres, so a fit to best positions would explain their errors away. This one maximises the
marginal likelihood: each tag's power is integrated out exactly, and its position over a grid about its track.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from crossfix.radio.cells import Cells
from crossfix.radio.learned import Learned
from crossfix.radio.level_map import level_tables
from crossfix.radio.levels import SKEW_PER_DB, WALL_ERROR_SHARE
from crossfix.radio.links import Links
from crossfix.radio.propagation import spreading_db
from crossfix.radio.walls import wall_losses
from crossfix.shared.site import Site
from crossfix.survey.learning.level_sample import LevelSample

#: Fixes in one square of this side share their errors, and together count as one.
PLACE_M = 4.0
#: The standard deviations of a gateway's gain: as it comes, and about one that the site file gives.
GAIN_DB, GIVEN_GAIN_DB = 3.0, 1.0
#: A grid has this many points along x and y, and reaches this many radii from the track, up to a limit.
GRID_POINTS, GRID_RADII, MOST_REACH_M = 13, 1.8, 11.0
#: The prior odds of a place with no floor to stand on, against a place with one.
OFF_SLAB = 0.02
#: The power with which an anchor sends is known only to this.
ANCHOR_POWER_DB = 15.0
#: A fix that is less likely than this, in the logarithm and for each link, is of a sender that the model does not fit.
OUTLIER_PER_LINK = -4.5
#: With fewer places, nothing is learned.
MIN_PLACES = 3


class KeyPrior(NamedTuple):
    """What is believed of a key of the error model, about its value in the site file."""

    deviation: float  # For a scale, that of its logarithm.
    least: float
    most: float


#: The last two are scales. No sample shows that errors are smaller than fading alone makes them, or that the next tag
#: will send as the others do.
KEYS = {
    "power_dbm": KeyPrior(12.0, -110, 10),
    "loss_exponent": KeyPrior(0.25, 1.2, 5),
    "wall_loss_factor": KeyPrior(0.35, 0.2, 3),
    "level_db": KeyPrior(0.12, 3.0, 15),
    "power_spread_db": KeyPrior(1.5, 0.7, 20),
}
_SCALES = slice(3, 5)


class LevelProblem:
    """A sample, laid out on its grids. The unknowns are the `KEYS`, with the scales as logarithms, and the gains."""

    def __init__(self, site: Site, sample: LevelSample) -> None:
        self.sample, self.links = sample, Links(site, sample.fix, sample.anchor, len(sample))
        side = np.linspace(-1, 1, GRID_POINTS if sample.radius95_m.any() else 1)
        grid = np.stack(np.meshgrid(side, side, [0]), axis=-1).reshape(-1, 3)
        reach_m = np.minimum(GRID_RADII * sample.radius95_m, MOST_REACH_M)
        places_m = sample.position_m[:, None] + reach_m[:, None, None] * grid
        floor = np.broadcast_to(site.building.floor_at(sample.position_m)[:, None], places_m.shape[:2])
        prior = np.where(site.building.on_slab(places_m, floor), 1, OFF_SLAB)
        self._log_prior = np.log(prior / prior.sum(axis=1, keepdims=True), dtype=np.float32)

        lines = Cells.at(places_m, floor, wall_losses(site)).seen_by(self.links)
        #: (link, point).
        self._level_dbm, self._spreading_db = sample.level_dbm.astype("f4")[:, None], spreading_db(lines.distance_m2)
        self._walls_db = np.zeros_like(self._level_dbm) if lines.loss_db is None else lines.loss_db
        if tables := level_tables(site):
            self._level_dbm = self._level_dbm - tables.extra_db(sample.anchor, lines.offset_m, floor[sample.fix])
        self._weight = 1 / (1 + np.square(self._walls_db * (WALL_ERROR_SHARE / site.error_model.level_db)))
        self._weights, self._count = self.links.per_fix(self._weight), np.bincount(sample.fix)[:, None]
        self._log_prior += 0.5 * np.log(self._weights / self._count)  # As in `Levels`.

        squares = np.column_stack([sample.position_m[:, :2] // PLACE_M, floor[:, 0], sample.from_anchor])
        place = np.unique(squares, axis=0, return_inverse=True)[1]
        #: (fix,): how much each counts.
        self.share, self.places = 1 / np.bincount(place)[place], int(place.max()) + 1

    def residuals_db(self, unknowns: np.ndarray) -> np.ndarray:
        """Return (link, point) by how much levels are higher than those of a tag with the usual power."""
        power_dbm, exponent, wall_factor = unknowns[:3].tolist()
        expected_dbm = (power_dbm + unknowns[len(KEYS) :][self.sample.anchor, None]).astype(np.float32)
        return self._level_dbm - expected_dbm + exponent * self._spreading_db + wall_factor * self._walls_db

    def log_likelihood(self, unknowns: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the marginal log-likelihood and its gradient."""
        links, fix, weights = self.links, self.sample.fix, self._weights
        error_db2, spread_db2 = np.exp(2 * unknowns[_SCALES]).tolist()
        of_tag = ~self.sample.from_anchor[:, None]
        mean_db2 = np.where(of_tag, spread_db2, ANCHOR_POWER_DB**2) + error_db2 / weights
        residual_db = self.residuals_db(unknowns)
        mean_db = links.per_fix(self._weight * residual_db) / weights
        scatter_db = residual_db - mean_db[fix]
        squares = links.per_fix(self._weight * scatter_db * scatter_db) / error_db2
        log_joint = self._log_prior - 0.5 * (squares + mean_db**2 / mean_db2 + np.log(mean_db2))
        log_joint -= 0.5 * (self._count - 1) * np.log(error_db2)
        log_marginal = np.logaddexp(np.logaddexp.reduce(log_joint, axis=1), OUTLIER_PER_LINK * self._count[:, 0])
        posterior = (np.exp(log_joint - log_marginal[:, None]) * self.share[:, None]).astype(np.float32)

        # The slope of the log-likelihood against each link's expected level.
        pull = posterior[fix] * self._weight * (scatter_db / error_db2 + (mean_db / mean_db2 / weights)[fix])
        by_link, by_variance = pull.sum(axis=1), posterior * (mean_db**2 / mean_db2 - 1) / mean_db2
        keys = [
            by_link.sum(),
            -np.sum(pull * self._spreading_db),
            -np.sum(pull * self._walls_db),
            np.sum(posterior * (squares - self._count + 1) + by_variance * error_db2 / weights),
            np.sum(by_variance * of_tag) * spread_db2,
        ]
        gains = np.bincount(self.sample.anchor, by_link, len(unknowns) - len(KEYS))
        return float(self.share @ log_marginal), np.concatenate([keys, gains])

    def solved(self, site: Site, start: np.ndarray | None = None) -> np.ndarray:
        """Return the likeliest unknowns under their priors."""
        usual = unknowns_of(site, Learned(site.error_model))
        deviation = np.concatenate([[each.deviation for each in KEYS.values()], _gain_deviations_db(site)])
        bounds = np.array([each[1:] for each in KEYS.values()] + [(-40, 40)] * len(site.anchors), float)
        bounds[_SCALES] = np.log(bounds[_SCALES])
        # In these units the unknowns are about equally well determined.
        unit = np.concatenate([[1, 0.1, 0.15, 0.04, 0.5], np.ones(len(site.anchors))])

        def cost(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            (value, gradient), offset = self.log_likelihood(scaled * unit), (scaled * unit - usual) / deviation
            return offset @ offset / 2 - value, (offset / deviation - gradient) * unit

        if start is None:
            start = usual.copy()
            start[0] += np.median(self.residuals_db(usual)[:, self._spreading_db.shape[1] // 2])
        options = {"maxfun": 40, "gtol": 0.02, "ftol": 1e-6}
        return minimize(cost, start / unit, jac=True, bounds=bounds / unit[:, None], options=options).x * unit


def unknowns_of(site: Site, learned: Learned) -> np.ndarray:
    """Return what has been learned as the unknowns of a `LevelProblem`."""
    keys = np.array([getattr(learned.error_model, key) for key in KEYS])
    keys[_SCALES] = np.log(keys[_SCALES])
    keys[0] -= _skew_db(learned.error_model.level_db)
    return np.concatenate([keys, [learned.gains_db.get(name, 0) for name in site.anchor_ids]])


def with_unknowns(site: Site, learned: Learned, problem: LevelProblem, unknowns: np.ndarray) -> Learned:
    """Put the outcome of a fit into what has been learned. A gateway keeps its gain while the traffic is elsewhere."""
    values, sample = unknowns[: len(KEYS)].copy(), problem.sample
    values[_SCALES] = np.exp(values[_SCALES])
    keys = dict(zip(KEYS, values.tolist(), strict=True))
    keys["power_dbm"] += _skew_db(keys["level_db"])
    # What is still unknown of the gains is an error too. Unknown positions take about half of what a place says.
    places = np.bincount(sample.anchor, problem.share[sample.fix], len(site.anchors))
    unknown_db2 = 1 / (_gain_deviations_db(site) ** -2 + places / 2 / keys["level_db"] ** 2)
    keys["level_db"] = float(np.sqrt(keys["level_db"] ** 2 + unknown_db2[places > 0].mean()))
    gains_db = {site.anchor_ids[each]: round(unknowns[len(KEYS) + each].item(), 2) for each in places.nonzero()[0]}
    model = learned.error_model.model_copy(update={key: round(value, 3) for key, value in keys.items()})
    return replace(learned, error_model=model, gains_db=learned.gains_db | gains_db)


def learn_levels(site: Site, learned: Learned, sample: LevelSample) -> Learned:
    """Fit a sample, starting from the site file, so that errors do not add up from one fit to the next."""
    sample = sample.of_anchors(site.anchor_ids)
    if not len(sample) or (problem := LevelProblem(site, sample)).places < MIN_PLACES:
        return learned
    return with_unknowns(site, learned, problem, problem.solved(site))


def _gain_deviations_db(site: Site) -> np.ndarray:
    return np.array([GIVEN_GAIN_DB if each.calibration.gain_db else GAIN_DB for each in site.anchors])


def _skew_db(error_db: float) -> float:
    """Return by how much the power of `Levels` lies above the mean of the levels in dB, which is what is fitted."""
    return SKEW_PER_DB * error_db**2 / 2
