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
from crossfix.survey.learning.guess import Sample


class Prior(NamedTuple):
    """What is believed of a key of the error model, about its value in the site file."""

    deviation: float  # of its logarithm or, for a share, its log odds
    least: float
    most: float


#: A detour of under half a metre cannot be told from a clear path, and no sample shows that outliers never happen.
PRIORS = {
    "range_m": Prior(1.2, 0.02, 30),
    "azimuth_deg": Prior(0.6, 0.5, 45),
    "elevation_deg": Prior(0.6, 0.5, 45),
    "ranged_angle_factor": Prior(0.6, 0.05, 3),
    "blocked_excess_m": Prior(0.5, 0.5, 30),
    "blocked_growth": Prior(1.0, 0.001, 1),
    "clear_share": Prior(1.0, 0.1, 0.99),
    "clear_distance_m": Prior(0.8, 2, 1000),
    "outlier_share": Prior(0.7, 0.005, 0.6),
}
#: A key that the site file sets was measured against ground truth, and is believed this firmly.
GIVEN_DEVIATION = 0.1
#: The step of the numerical derivatives, and the longest step of the fit.
_NUDGE, _LONGEST = 0.02, 0.7
#: Standard normal draws (point, xyz), spread evenly by Roberts' sequence. They are scaled to be wider than a posterior.
_DRAWS = ndtri((0.5 + np.outer(np.arange(48), 1.220744085 ** -np.arange(1.0, 4))) % 1)
_WIDER = 1.4


class Step(NamedTuple):
    """The outcome of one step."""

    sample: Sample
    #: The logarithm of the posterior before the step, up to a constant.
    log_posterior: float
    #: By key, the variance of its logarithm or log odds.
    variances: dict[str, float]


def improve_error_model(sample: Sample) -> Step:
    """Take one step, and move each tag to the mean of its posterior."""
    site, model, weight = sample.site, sample.learned.error_model, sample.weight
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
    information = (scores * weight) @ scores.T
    # A few scores understate the curvature in most directions, so the diagonal is raised, as Marquardt does.
    covariance = np.linalg.inv(information + np.diag(information.diagonal() / 2 + firmness))
    values += (covariance @ (scores @ weight - firmness * offset)).clip(-_LONGEST, _LONGEST)
    bounds = (_unbounded({key: prior[side] for key, prior in PRIORS.items()}, keys) for side in (1, 2))
    learned = replace(sample.learned, error_model=_model(model, keys, values.clip(*bounds)))
    return Step(
        replace(sample, learned=learned, position_m=np.vecmat(share, places_m)),
        float(weight @ marginal - firmness @ offset**2 / 2),
        dict(zip(keys, covariance.diagonal().tolist(), strict=True)),
    )


def _places(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Draw places (fix, point, xyz) about each tag. Also return the logarithms of their prior over their density."""
    root_m = _WIDER * np.linalg.cholesky(sample.spread_m2)
    places_m = sample.position_m[:, None] + _DRAWS @ root_m.mT
    return places_m, sample.log_prior(places_m) + np.vecdot(_DRAWS, _DRAWS) / 2 + np.linalg.slogdet(root_m)[1][:, None]


def _unbounded(values: dict[str, float], keys: list[str]) -> np.ndarray:
    return np.array([(logit if key.endswith("share") else np.log)(values[key]) for key in keys])


def _model(model: ErrorModel, keys: list[str], unbounded: np.ndarray) -> ErrorModel:
    values = ((expit if key.endswith("share") else np.exp)(value) for key, value in zip(keys, unbounded, strict=True))
    return model.model_copy(update=dict(zip(keys, map(float, values), strict=True)))
