"""Fitting the anchors' poses, range biases and scales to a survey, by the bundle adjustment with the tags held fast."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from crossfix.radio.learned import Learned
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.adjustment import terms as columns
from crossfix.survey.adjustment.solver import Adjustment
from crossfix.survey.adjustment.terms import Prediction, Priors, no_terms, stepped
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.sightings import DIRECTION, inlier_weights, sightings_of, typical_errors

#: The terms that can be freed, by name.
COLUMNS: dict[str, slice | int] = {
    "tilt": columns.TILT,
    "turn": columns.TURN,
    "position": columns.SHIFT,
    "angle scales": columns.ANGLE_STRETCHES,
    "range bias": columns.RANGE_TERMS,
}
_TRUTH_ERROR_M = 1e-4
_MAX_STEPS = 12


def _precision(at: Prediction) -> np.ndarray:
    """Return the weights (link, 5) of the residuals.

    Each anchor's errors are judged against its own typical error if that is the larger. Otherwise all sightings of a
    badly placed anchor would count as outliers, and its pose would never move.
    """
    scale = np.maximum(*(typical_errors(at.residual, key) for key in (at.seen.anchor, np.zeros(len(at.seen), int))))
    return inlier_weights(at.residual / scale) / np.square(scale)


def _solve(at: Prediction, weight: np.ndarray, priors: Priors) -> Prediction:
    """Find the best terms, for fixes of some weights (fix,)."""
    held = np.zeros_like(at.tags_m), np.full(at.tags_m.shape, _TRUTH_ERROR_M**-2)
    for _ in range(_MAX_STEPS):
        step = Adjustment(at, _precision(at) * weight[at.seen.fix, None], priors, *held).solve()[1]
        at = replace(at, terms=stepped(at.terms, step))
        if (np.abs(step) <= 0.003 * priors.scale).all():
            break
    return at


def fit_geometry(site: Site, survey: Survey, free: Collection[str]) -> Site:
    """Fit the named `COLUMNS` together."""
    survey = survey.sample
    seen = sightings_of(site, calibrated(site, survey.joined))
    if not len(seen):
        return site
    priors = Priors.usual(site, *(COLUMNS[name] for name in free))
    start = Prediction(site, seen, np.zeros(len(seen)), survey.position_m, no_terms(site))
    at = _solve(start, survey.weight, priors)
    if "tilt" in free:
        # Floor echoes bend bearings as a small tilt would, so an anchor keeps only a tilt that stands out from them.
        error_rad = typical_errors(at.residual, np.zeros(len(seen), int))[0, DIRECTION].max()
        priors.scale[np.linalg.norm(at.terms[:, columns.TILT], axis=1) < 1.5 * error_rad, columns.TILT] = 0
        at = _solve(start, survey.weight, priors)
    return Learned(site.error_model, corrections=at.corrections(at.terms[:-1] + at.terms[-1])).applied(site)
