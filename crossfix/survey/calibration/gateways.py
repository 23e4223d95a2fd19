"""Calibrating the receivers that give only levels: their gains, the path loss and, from a survey, a map for each.

A map is a Gaussian process over what distance and walls leave unexplained (kriging).
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from crossfix.locating.fixes import Estimates, Fixes
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.seen import SeenReports
from crossfix.locating.tracking import Tracker
from crossfix.locating.trusted import Trusted
from crossfix.radio.heights import usual_height_m
from crossfix.radio.learned import Learned
from crossfix.radio.level_map import SQUARE_M, SQUARES, LevelMap
from crossfix.shared.columns import factorize, run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.calibration.held_out import FittedSite
from crossfix.survey.folds import some_of
from crossfix.survey.learning.level_fit import KEYS, LevelProblem, with_unknowns
from crossfix.survey.learning.level_sample import LevelCollector, LevelSample, sample_of

#: A fit needs this many places, and a map this many of one gateway on one floor.
MIN_PLACES = 8
#: Without ground truth, this many fixes are tracked, and again under what that has shown.
MAX_TRACKED, ROUNDS = 6000, 2
#: With it, this many are used.
MAX_SURVEYED = 40_000
#: A map averages the levels within squares of this side, and takes at most this many of those.
SQUARE_OF_SURVEY_M, MAX_SQUARES = 0.7, 500
#: The shares and lengths of `_Kernel` that are tried, on this many gateways' tables.
SHARES, LENGTHS_M, JUDGED_TABLES = (0.0, 0.2, 0.4, 0.6), (2.0, 5.0), 12
#: What belongs to a direction stays alike over this angle, and this far along it.
DIRECTION_RAD, DIRECTION_M = 0.5, 20.0


@dataclass(frozen=True)
class GatewayFit:
    """What a recording has shown of the gateways."""

    learned: Learned
    places: int
    has_truth: bool
    level_map: LevelMap | None = None
    #: The root mean square of the levels' errors at surveyed points that were left out, without and with the map.
    errors_db: tuple[float, float] | None = None

    def added_to(self, fit: FittedSite) -> FittedSite:
        """Write it into a site whose other anchors may have been calibrated meanwhile."""
        keys = {key: getattr(self.learned.error_model, key) for key in KEYS}
        site = replace(self.learned, error_model=fit.site.error_model.model_copy(update=keys)).applied(fit.site)
        if not self.has_truth:
            return replace(fit, site=site)
        return replace(fit, site=site.changed(level_map=None), level_map=self.level_map)


def fit_gateways(site: Site, joined: Joined) -> GatewayFit | None:
    """Fit uncalibrated fixes. None if their levels come from too few places."""
    having = np.bincount(joined.fix, joined.reports.is_level) > 0
    if not having.any():
        return None
    surveyed = np.flatnonzero(having & np.isfinite(joined.truth_m[:, :2]).all(axis=1))
    if len(surveyed) and (fit := _from_survey(site, joined[surveyed[some_of(len(surveyed), MAX_SURVEYED)]])):
        return fit
    joined = calibrated(site, joined[some_of(len(joined), MAX_TRACKED)])
    joined = joined.in_order(np.argsort(joined.time_s, kind="stable"))
    engine, learned, seen = LikelihoodEngine(site), Learned(site.error_model), SeenReports(joined)
    for _ in range(ROUNDS):
        fixes = Fixes.of(Trusted(engine, learned=learned).locate(joined), joined.tag, joined.sequence, joined.time_s)
        if not (problem := _problem(site, sample_of(site, Tracker(site).update(fixes, seen, learned), seen))):
            return None
        learned = with_unknowns(site, learned, problem, problem.solved(site))
    return GatewayFit(learned, problem.places if problem else 0, has_truth=False)


def _problem(site: Site, everything: LevelSample) -> LevelProblem | None:
    sample = LevelCollector(site, everything).sample()
    return problem if sample and (problem := LevelProblem(site, sample)).places >= MIN_PLACES else None


def _from_survey(site: Site, joined: Joined) -> GatewayFit | None:
    site, joined = site.changed(level_map=None), calibrated(site, joined)
    joined = joined.where(joined.reports.is_level & site.surveyed[joined.reports.anchor])
    # These are the fixes that a sample keeps, so the two stay in step.
    if not (joined := joined[np.bincount(joined.fix, run_starts(joined.fix, joined.reports.anchor)) >= 2]):
        return None
    known = replace(Estimates.unanswered(len(joined), 0), position_m=joined.truth_m, radius95_m=np.zeros(len(joined)))
    known.position_m[np.isnan(known.position_m[:, 2]), 2] = usual_height_m(site, site.building.ground_floor)
    sample = sample_of(site, Fixes.of(known, joined.tag, joined.sequence, joined.time_s), SeenReports(joined))
    if not (problem := _problem(site, sample)):
        return None
    unknowns = problem.solved(site)
    fit = GatewayFit(with_unknowns(site, Learned(site.error_model), problem, unknowns), problem.places, has_truth=True)
    residual_db = LevelProblem(site, sample).residuals_db(unknowns)[:, 0]
    # Each tag's own power is no part of the map.
    tag = factorize(joined.tag)[1][sample.fix]
    model = fit.learned.error_model
    own_share = model.power_spread_db**2 / (model.power_spread_db**2 + model.level_db**2)
    residual_db -= own_share * (np.bincount(tag, residual_db) / np.bincount(tag).clip(1))[tag]
    return _with_map(site, fit, sample, residual_db)


def _with_map(site: Site, fit: GatewayFit, sample: LevelSample, residual_db: np.ndarray) -> GatewayFit:
    """Add a map of the residuals (link,), if they are more alike nearby than afar."""
    offset_m = (sample.position_m[sample.fix] - site.positions_m[sample.anchor])[:, :2]
    floor = site.building.floor_at(sample.position_m)[sample.fix]
    keys = np.column_stack([sample.anchor, floor, offset_m // SQUARE_OF_SURVEY_M]).astype(int)
    keys, square = np.unique(keys, axis=0, return_inverse=True)
    means = np.array([np.bincount(square, each) / np.bincount(square) for each in (*offset_m.T, residual_db)]).T
    tables, first, counts = np.unique(keys[:, :2], axis=0, return_index=True, return_counts=True)
    parts = [part[some_of(len(part), MAX_SQUARES)] for part in np.split(means, first[1:]) if len(part) >= MIN_PLACES]
    if not len(tables := tables[counts >= MIN_PLACES]):
        return fit

    def left_out_db(kernel: _Kernel) -> float:
        errors_db = [np.divide(*kernel.weights(parts[each])) for each in some_of(len(parts), JUDGED_TABLES)]
        return float(np.sqrt(np.mean(np.square(np.concatenate(errors_db)))))

    kernels = [_Kernel(*each) for each in product(SHARES, SHARES, LENGTHS_M) if each[0] + each[1] < 0.9]
    if (kernel := min(kernels, key=left_out_db)) == kernels[0]:
        return fit
    side_m = (np.arange(1, SQUARES - 1) - SQUARES // 2) * SQUARE_M
    grid_m = np.stack(np.meshgrid(side_m, side_m, indexing="ij"), axis=-1).reshape(-1, 2)
    mapped_db = [kernel.between(grid_m, part[:, :2]) @ kernel.weights(part)[0] for part in parts]
    extra_db = np.pad(np.reshape(mapped_db, (-1, SQUARES - 2, SQUARES - 2)).round(1), ((0, 0), (1, 1), (1, 1)))
    names = np.array(site.anchor_ids)[tables[:, 0]], np.array(site.building.floor_names)[tables[:, 1]]
    level_map = LevelMap(names[0], names[1], site.positions_m[tables[:, 0]], extra_db.astype(np.float16))
    return replace(fit, level_map=level_map, errors_db=(left_out_db(kernels[0]), left_out_db(kernel)))


class _Kernel(NamedTuple):
    """The shares of the residuals' variance that are alike in nearby places, and in like directions from a gateway.

    The second is the pattern of its antenna, and the shadows of what stands around it.
    """

    place_share: float
    direction_share: float
    length_m: float

    def between(self, one_m: np.ndarray, other_m: np.ndarray) -> np.ndarray:
        """Return the correlation (one, other) of places (place, xy), which count from the gateway."""
        apart_m = cdist(one_m, other_m)
        turn = cdist(*(each / np.sqrt(np.vecdot(each, each) + 0.5)[:, None] for each in (one_m, other_m)))
        by_direction = np.exp(-turn / DIRECTION_RAD - apart_m / DIRECTION_M)
        return self.place_share * np.exp(-apart_m / self.length_m) + self.direction_share * by_direction

    def weights(self, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the kriging weights (square,) of some squares (square, x y residual), and the inverse's diagonal.

        Their ratio is each square's error when it is left out.
        """
        correlation = self.between(part[:, :2], part[:, :2])
        np.fill_diagonal(correlation, 1)
        inverse = np.linalg.inv(correlation)
        return inverse @ part[:, 2], inverse.diagonal()
