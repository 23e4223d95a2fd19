"""Smoothing recorded tracks with the fixes both before and after each moment."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from crossfix.locating.fixes import Estimates
from crossfix.shared.columns import factorize

#: The spectral densities of a tag's acceleration across the floor, and of the drift in its height.
ACCELERATION_M2_S3, HEIGHT_DRIFT_M2_S = 0.3, 1e-3
#: A track breaks at a longer silence, or at a step that this speed and the radii of its two fixes cannot explain.
MAX_GAP_S, MAX_SPEED_M_S = 2.0, 3.0
#: Fixes that follow each other more closely are taken to be this far apart.
_MIN_GAP_S = 0.02
#: A term that is this many standard deviations off counts half (Cauchy's weights), as at an outlier or a sharp turn.
_HALF_WEIGHT = 2.5
_ROUNDS, _LEAST_VARIANCE_M2 = 4, 1e-4


def smoothed_m(fixes: Estimates, tag: np.ndarray, time_s: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Return the positions (fix, xyz) that best fit answered fixes, for tags that keep their velocity and height.

    This is a Kalman smoother written as sparse least squares, and made robust by reweighting (IRLS). The other
    arguments are (fix,), in any order. A fix with no neighbour on its track stays where it is.
    """
    number = factorize(tag)[1]
    order = np.lexsort((time_s, number))
    fixes, gap_s = fixes[order], np.diff(time_s[order]).clip(min=_MIN_GAP_S)
    reach_m = MAX_SPEED_M_S * gap_s + fixes.radius95_m[1:] + fixes.radius95_m[:-1]
    follows = (np.diff(number[order]) == 0) & (np.diff(floor[order]) == 0) & (gap_s <= MAX_GAP_S)
    follows &= np.linalg.norm(np.diff(fixes.position_m[:, :2], axis=0), axis=1) <= reach_m
    if not follows.any():
        return fixes.position_m[np.argsort(order)]

    velocity = sparse.diags_array(1 / gap_s) @ _differences(len(fixes))
    turn_m_s = np.sqrt(ACCELERATION_M2_S3 * (gap_s[1:] + gap_s[:-1]) / 3)
    turns = sparse.diags_array((follows[1:] & follows[:-1]) / turn_m_s) @ _differences(len(gap_s)) @ velocity
    rises = sparse.diags_array(follows / np.sqrt(HEIGHT_DRIFT_M2_S * gap_s)) @ _differences(len(fixes))
    whitening = sparse.bsr_array((_whitening(fixes), np.arange(len(fixes)), np.arange(len(fixes) + 1)))
    # Each term has three rows, in standard deviations. The unknowns are (fix, xyz), flattened.
    terms = sparse.vstack([whitening, sparse.kron(turns, np.diag([1, 1, 0])), sparse.kron(rises, np.diag([0, 0, 1]))])
    wanted = np.zeros(terms.shape[0])
    wanted[: fixes.position_m.size] = whitening @ fixes.position_m.ravel()
    weights = np.ones(len(wanted))
    for _ in range(_ROUNDS):
        weighted = terms.T @ sparse.diags_array(weights)
        position_m = spsolve((weighted @ terms).tocsc(), weighted @ wanted)
        squares = np.square(terms @ position_m - wanted).reshape(-1, 3).sum(axis=1)
        weights = (1 / (1 + squares / _HALF_WEIGHT**2)).repeat(3)
    return position_m.reshape(-1, 3)[np.argsort(order)]


def _differences(count: int) -> sparse.csr_array:
    """Return the matrix (count - 1, count) that takes each value from the next."""
    identity = sparse.eye_array(count, format="csr")
    return identity[1:] - identity[:-1]


def _whitening(fixes: Estimates) -> np.ndarray:
    """Return the matrices (fix, xyz, xyz) that turn errors into independent ones of unit variance."""
    covariance_m2 = np.zeros((len(fixes), 3, 3))
    covariance_m2[:, :2, :2] = fixes.covariance_m2
    covariance_m2[:, 2] = covariance_m2[:, :, 2] = fixes.with_height_m2
    variances_m2, axes = np.linalg.eigh(covariance_m2)
    return axes.mT / np.sqrt(variances_m2.clip(min=_LEAST_VARIANCE_M2))[..., None]
