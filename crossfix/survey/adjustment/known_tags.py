"""The adjustment with the tags held fast: at their ground truth, or where other anchors put them."""

from dataclasses import replace

import numpy as np

from crossfix.survey.adjustment.solver import Adjustment
from crossfix.survey.adjustment.terms import TURN, Prediction, Priors, stepped
from crossfix.survey.sightings import USUAL_ERRORS, inlier_weights, typical_errors

_HELD_M = 1e-4
_MAX_STEPS = 12
_TURNS_RAD = np.radians(np.arange(-180, 180, 15))


def fit_to_known_tags(at: Prediction, weight: np.ndarray, priors: Priors) -> Prediction:
    """Find the best terms, for fixes of some weights (fix,)."""
    held = np.zeros_like(at.tags_m), np.full(at.tags_m.shape, _HELD_M**-2)
    for _ in range(_MAX_STEPS):
        step = Adjustment(at, _precision(at) * weight[at.seen.fix, None], priors, *held).solve()[1]
        at = replace(at, terms=stepped(at.terms, step))
        if (np.abs(step) <= 0.003 * priors.scale).all():
            break
    return at


def roughly_turned(at: Prediction) -> Prediction:
    """Give each anchor that has directions the best of turns all round, from which steps can find its pose."""
    terms, anchors, costs = at.terms.copy(), np.unique(at.seen.anchor), []
    turns_rad = _TURNS_RAD[np.abs(_TURNS_RAD).argsort()]  # Of equally good turns, the least is taken.
    for turn_rad in turns_rad:
        terms[anchors, TURN] = turn_rad
        square = np.nansum(np.square(replace(at, terms=terms).residual / (2 * USUAL_ERRORS)), axis=1)
        costs.append(np.bincount(at.seen.anchor, np.log1p(square))[anchors].round(6))
    terms[anchors, TURN] = turns_rad[np.argmin(costs, axis=0)]
    return replace(at, terms=terms)


def _precision(at: Prediction) -> np.ndarray:
    """Return the weights (link, 5) of the residuals.

    Each anchor's errors are judged against its own typical error if that is the larger. Otherwise all sightings of a
    badly placed anchor would count as outliers, and its pose would never move.
    """
    scale = np.maximum(*(typical_errors(at.residual, key) for key in (at.seen.anchor, np.zeros(len(at.seen), int))))
    return inlier_weights(at.residual / scale) / np.square(scale)
