"""Fitting the error model to fixes with no ground truth.

The fit maximises the marginal likelihood, in which each tag's position is integrated out by importance sampling.
Residuals at a best position would be too small, since that position has been fitted to them. Steps are those of Berndt,
Hall, Hall and Hausman, which need only each fix's score: the gradient of its log-likelihood.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp, ndtri

from crossfix.radio.mixture import PATH_KEYS
from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.folds import some_of
from crossfix.survey.learning.guess import Guess


class ErrorPrior(NamedTuple):
    """What is believed of a key of the error model, about its value in the site file."""

    deviation: float  # of its logarithm or, for a share, its log odds
    least: float
    most: float


#: A detour of under half a metre cannot be told from a clear path, and no sample shows that outliers never happen.
PRIORS = {
    "range_m": ErrorPrior(1.2, 0.02, 30),
    "azimuth_deg": ErrorPrior(0.6, 0.5, 45),
    "elevation_deg": ErrorPrior(0.6, 0.5, 45),
    "ranged_angle_factor": ErrorPrior(0.6, 0.05, 3),
    "blocked_excess_m": ErrorPrior(0.5, 0.5, 30),
    "blocked_growth": ErrorPrior(1.0, 0.001, 1),
    "clear_share": ErrorPrior(1.0, 0.1, 0.99),
    "clear_distance_m": ErrorPrior(0.8, 2, 1000),
    "outlier_share": ErrorPrior(0.7, 0.005, 0.6),
}
#: A key that the site file sets was measured against ground truth, and is believed this firmly.
GIVEN_DEVIATION = 0.1
#: The step of the numerical derivatives, and the longest step of the fit.
_NUDGE, _LONGEST = 0.02, 0.7
#: Standard normal draws (point, xyz), spread evenly by Roberts' sequence. They are scaled to be wider than a posterior.
_DRAWS = ndtri((0.5 + np.outer(np.arange(48), 1.220744085 ** -np.arange(1.0, 4))) % 1)
_WIDER = 1.4
_CENTRING = 0.9
MAX_FIXES = 200


class Step(NamedTuple):
    """The outcome of one step."""

    guess: Guess
    #: The logarithm of the posterior before the step, up to a constant.
    log_posterior: float
    #: By key, the variance of its logarithm or log odds.
    variances: dict[str, float]


def improve_error_model(guess: Guess) -> Step:
    """Take one step, on some of the fixes that have ranges or reported angles. Their tags move to their means."""
    having, chosen = np.unique(guess.at.seen.fix[guess.reported]), np.zeros(len(guess.weight), bool)
    chosen[having[some_of(len(having), MAX_FIXES)]] = True
    sample = guess if chosen.all() else guess.of_fixes(chosen)
    site, model, weight = guess.at.site, guess.model, sample.weight * guess.weight[having].sum() / sample.weight.sum()
    measured = dict.fromkeys(quantity for mixture in sample.mixtures for quantity in mixture.values)
    keys = [*dict.fromkeys(key for quantity in measured for key in quantity.error_keys), *PATH_KEYS]
    places_m, log_share = _places(sample)
    points = sample.points(places_m)

    def log_likelihood(model: ErrorModel) -> np.ndarray:
        return np.sum([mixture.under(model).log_likelihood(points) for mixture in sample.mixtures], axis=0)

    values, here = _unbounded(model.model_dump(), keys), log_likelihood(model)
    marginal = logsumexp(log_share + here, axis=1)
    share = np.exp(log_share + here - marginal[:, None])
    nudged = [log_likelihood(_model(model, keys, values + nudge)) for nudge in _NUDGE * np.eye(len(keys))]
    scores = np.vecdot(nudged - here, share) / _NUDGE

    given = site.error_model.model_fields_set
    firmness = np.array([(GIVEN_DEVIATION if key in given else PRIORS[key].deviation) ** -2 for key in keys])
    offset = values - _unbounded(site.error_model.model_dump(), keys)
    # Far from the best model, the scores' mean is large and would pass for curvature. Few fixes do not show that mean.
    total, centring = scores @ weight, _CENTRING * len(weight) / (len(weight) + 10)
    information = (scores * weight) @ scores.T - centring * np.outer(total, total) / weight.sum()
    # A few scores understate the curvature in most directions, so the diagonal is raised, as Marquardt does.
    covariance = np.linalg.inv(information + np.diag(information.diagonal() / 2 + firmness))
    values += (covariance @ (total - firmness * offset)).clip(-_LONGEST, _LONGEST)
    bounds = (_unbounded({key: prior[side] for key, prior in PRIORS.items()}, keys) for side in (1, 2))
    tags_m = guess.at.tags_m.copy()
    tags_m[chosen] = np.vecmat(share, places_m)
    return Step(
        replace(guess, at=replace(guess.at, tags_m=tags_m), model=_model(model, keys, values.clip(*bounds))),
        float(weight @ marginal - firmness @ offset**2 / 2),
        dict(zip(keys, covariance.diagonal().tolist(), strict=True)),
    )


def _places(sample: Guess) -> tuple[np.ndarray, np.ndarray]:
    """Draw places (fix, point, xyz) about each tag. Also return the logarithms of their prior over their density."""
    root_m = _WIDER * np.linalg.cholesky(sample.spread_m2)
    places_m = sample.at.tags_m[:, None] + _DRAWS @ root_m.mT
    return places_m, sample.log_prior(places_m) + np.vecdot(_DRAWS, _DRAWS) / 2 + np.linalg.slogdet(root_m)[1][:, None]


def _unbounded(values: dict[str, float], keys: list[str]) -> np.ndarray:
    return np.array([(logit if key.endswith("share") else np.log)(values[key]) for key in keys])


def _model(model: ErrorModel, keys: list[str], unbounded: np.ndarray) -> ErrorModel:
    values = ((expit if key.endswith("share") else np.exp)(value) for key, value in zip(keys, unbounded, strict=True))
    return model.model_copy(update=dict(zip(keys, map(float, values), strict=True)))
