"""One step of the tracking filter, for many tags at once.

Three Kalman filters (standing, moving straight, turning) run side by side and are mixed by how well each explains
the observations: an interacting multiple model (Blom and Bar-Shalom, 1988).

A state is (x, y, vx, vy, ex, ey), in the world's metres and seconds. The last two are the part of the observations'
error that lasts, as multipath does: a first-order Gauss-Markov process. So an observation is (x + ex, y + ey) plus
noise that is new with each packet, and a hundred packets from one place do not count as a hundred independent ones.

Arguments and results have the tag as their first axis. The arithmetic is on their transposes, in which it is last:
numpy is three times faster along one long axis than over many small matrices. In `einsum`, t is the tag, m and n are
modes, i and j are entries of the state, and a and b are x or y.
"""

from dataclasses import dataclass

import numpy as np

from crossfix.locating.tracking.matrices import determinant, inverse
from crossfix.shared.columns import Columns

STANDING, STRAIGHT, TURNING = range(3)
#: By mode: the spectral densities of acceleration and of a drift in position, and whether the tag moves.
ACCELERATION_M2_S3 = np.array([0.0, 0.002, 0.8])
DRIFT_M2_S = np.array([3e-4, 0.0, 0.0])
MOVES = np.array([0.0, 1.0, 1.0])
#: How often a tag leaves each mode (row) for each other (column).
SWITCH_HZ = np.array([[0.0, 0.0, 0.06], [0.03, 0.0, 0.1], [0.25, 0.4, 0.0]])
#: A tag that has stood for long sets off less often, by this factor.
RESTING_SWITCH_FACTOR = 0.05
#: What is believed of a new track: its modes, and the standard deviation of its speed along each axis.
FIRST_MODES = np.array([0.4, 0.2, 0.4])
FIRST_SPEED_M_S = 1.0
#: The time in which the lasting error forgets its value.
LASTING_S = 1.5
#: The degrees of freedom of the Student's t that innovations are taken to follow.
TAIL_DOF = 20.0
#: A miss counts as at most this many times the part of it that is put down to the observation, in squares.
OWN_FACTOR = 4.0

POSITION, VELOCITY, ERROR = slice(0, 2), slice(2, 4), slice(4, 6)
_STAYING, _LEAVE_HZ = np.eye(len(MOVES))[..., None], SWITCH_HZ.sum(axis=1, keepdims=True)
#: (from, to, 1): how the shares of the modes change if a tag leaves its own.
_SWITCHING = (SWITCH_HZ / _LEAVE_HZ)[..., None] - _STAYING


@dataclass(frozen=True)
class Belief(Columns):
    """What is known of each tag's motion."""

    modes: np.ndarray  # (tag, mode): probabilities
    mean: np.ndarray  # (tag, mode, state)
    covariance: np.ndarray  # (tag, mode, state, state)

    def summary(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean state (tag, state) over the modes, and the covariance of its position (tag, xy, xy)."""
        modes, mean = self.modes.T, self.mean.T
        state = np.einsum("mt,imt->it", modes, mean)
        offset_m = mean[POSITION] - state[POSITION, None]
        spread_m2 = self.covariance.T[POSITION, POSITION] + offset_m * offset_m[:, None]
        return state.T, np.einsum("mt,abmt->abt", modes, spread_m2).T


def first_belief(xy_m: np.ndarray, fresh_m2: np.ndarray, lasting_m2: np.ndarray) -> Belief:
    """Start from single fixes (tag, xy), given the covariances (tag, xy, xy) of the two parts of their errors."""
    mean = np.zeros((len(xy_m), len(MOVES), 6))
    mean[..., POSITION] = xy_m[:, None]
    covariance = np.zeros((*mean.shape, 6))
    covariance[..., POSITION, POSITION] = (fresh_m2 + lasting_m2)[:, None]
    covariance[..., VELOCITY, VELOCITY] = FIRST_SPEED_M_S**2 * MOVES[:, None, None] * np.eye(2)
    covariance[..., ERROR, ERROR] = lasting_m2[:, None]
    covariance[..., POSITION, ERROR] = covariance[..., ERROR, POSITION] = -lasting_m2[:, None]
    return Belief(np.tile(FIRST_MODES, (len(mean), 1)), mean, covariance)


def predict(belief: Belief, step_s: np.ndarray, lasting_m2: np.ndarray, rest: np.ndarray) -> Belief:
    """Move each tag on by some time (tag,), which may be 0.

    `lasting_m2` (tag, mode, xy, xy) is the covariance to which the lasting error settles, and `rest` (tag,) is the
    recent share of time for which the tag has stood.
    """
    modes, mean, covariance = _mix(belief, step_s, rest)
    kept = np.exp(-step_s / LASTING_S)
    for rows in (mean, covariance, covariance.swapaxes(0, 1)):  # With the transition F, this gives F x and F P F'.
        rows[VELOCITY] *= MOVES[:, None]
        rows[POSITION] += step_s * rows[VELOCITY]
        rows[ERROR] *= kept
    speed_m2_s2 = ACCELERATION_M2_S3[:, None] * step_s
    cross_m2_s = speed_m2_s2 * (step_s / 2)
    place_m2 = (cross_m2_s * (2 / 3) + DRIFT_M2_S[:, None]) * step_s
    shaken = np.array([[place_m2, cross_m2_s], [cross_m2_s, speed_m2_s2]])
    covariance[0:4:2, 0:4:2] += shaken  # x and vx
    covariance[1:4:2, 1:4:2] += shaken  # y and vy
    covariance[ERROR, ERROR] += (1 - kept**2) * lasting_m2.T
    return Belief(modes.T, mean.T, covariance.T)


def travel_m2(belief: Belief, step_s: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return (tag, xy, xy) the expected outer product of each tag's way in the next step (tag,) with itself."""
    modes, velocity_m_s = belief.modes.T, belief.mean.T[VELOCITY]
    square_m2_s2 = belief.covariance.T[VELOCITY, VELOCITY] + velocity_m_s * velocity_m_s[:, None]
    square_m2_s2 = np.einsum("mt,abmt->abt", modes, square_m2_s2)
    setting_off = modes[STANDING] * _leaving(step_s, rest)[STANDING]
    return (step_s**2 * (square_m2_s2 + np.eye(2)[..., None] * setting_off * FIRST_SPEED_M_S**2 / 2)).T


def _leaving(step_s: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Return (mode, tag) the chance of leaving each mode during a step (tag,)."""
    leaving = -np.expm1(-_LEAVE_HZ * step_s)
    leaving[STANDING] *= 1 - (1 - RESTING_SWITCH_FACTOR) * rest
    return leaving


def _mix(belief: Belief, step_s: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Let each mode take in those that may have turned into it during a step (tag,). Return the transposed belief."""
    modes, mean, covariance = (np.ascontiguousarray(column.T) for column in vars(belief).values())
    shares = modes[:, None] * (_STAYING + _leaving(step_s, rest)[:, None] * _SWITCHING)  # (from, to, tag)
    modes = shares.sum(axis=0)
    shares /= modes
    centre = mean[:, :1]  # Moments about a point nearby lose no digits, however far away the site's origin is.
    offset = mean - centre
    mean = np.einsum("mnt,imt->int", shares, offset)
    covariance = np.einsum("mnt,ijmt->ijnt", shares, covariance + offset * offset[:, None])
    covariance -= mean * mean[:, None]
    return modes, mean + centre, covariance


def update(belief: Belief, xy_m: np.ndarray, fresh_m2: np.ndarray, lag_s: np.ndarray) -> tuple[Belief, np.ndarray]:
    """Take in observations (tag, xy) that were made `lag_s` (tag,) before the belief's time.

    `fresh_m2` (tag, xy, xy) is the covariance of their new noise. Also return (tag,) the slope of each observation's
    log-likelihood against the logarithm of that covariance's scale: it is positive when the noise seems larger.
    """

    def observed(rows: np.ndarray) -> np.ndarray:
        return rows[POSITION] - lag_s * rows[VELOCITY] + rows[ERROR]

    mean, covariance = belief.mean.T, belief.covariance.T
    innovation_m = xy_m.T[:, None] - observed(mean)
    linked = observed(covariance)  # (xy, state, mode, tag)
    expected_m2 = observed(linked.swapaxes(0, 1)) + fresh_m2.T[:, :, None]
    weights = inverse(expected_m2.T).T
    pull = np.einsum("abmt,bmt->amt", weights, innovation_m)
    distance2 = np.einsum("amt,amt->mt", pull, innovation_m)
    modes = belief.modes.T * (1 + distance2 / TAIL_DOF) ** (-1 - TAIL_DOF / 2) / np.sqrt(determinant(expected_m2.T).T)
    modes = np.maximum(modes / modes.sum(axis=0), 1e-9)
    # An outlier counts as an observation with a wider covariance, unless the tag turns: a sharp turn looks the same.
    # Nor is it one after a long step, when most of a miss is the tag's own way.
    own2 = np.einsum("amt,abt,bmt->mt", pull, fresh_m2.T, pull)
    trust = np.minimum((TAIL_DOF + 2) / (TAIL_DOF + np.minimum(distance2, OWN_FACTOR * own2)), 1)
    trust[TURNING] = 1
    gain = np.einsum("abmt,bimt->aimt", trust * weights, linked)
    mean = mean + np.einsum("aimt,amt->imt", gain, innovation_m)
    covariance = covariance - np.einsum("aimt,ajmt->ijmt", gain, linked)
    covariance = (covariance + covariance.swapaxes(0, 1)) / 2  # Rounding would let it drift from symmetry.
    slope = np.einsum("mt,abmt,abt->t", modes, trust * pull * pull[:, None] - weights, fresh_m2.T) / 2
    return Belief(modes.T, mean.T, covariance.T), slope
