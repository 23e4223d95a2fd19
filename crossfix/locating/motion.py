"""One step of the tracking filter, for many tags at once.

Three Kalman filters (standing, walking straight, turning) run side by side and are mixed by how well each explains
the fixes: an interacting multiple model. A state is (x, y, vx, vy), in metres and seconds.
"""

from dataclasses import dataclass

import numpy as np

from crossfix.shared.columns import Columns

#: By mode: the spectral densities of acceleration and of a drift in position.
ACCELERATION_M2_S3 = np.array([0.0, 0.004, 0.8])
DRIFT_M2_S = np.array([3e-4, 0.0, 0.0])
MOVES = np.array([0.0, 1.0, 1.0])
#: How often a tag leaves each mode (row) for each other (column).
SWITCH_HZ = np.array([[0.0, 0.0, 0.03], [0.03, 0.0, 0.06], [0.4, 0.2, 0.0]])
FIRST_MODES = np.array([0.4, 0.2, 0.4])
FIRST_SPEED_M_S = 1.0
#: The share of a fix's covariance that is new with each fix. The rest is multipath, which averaging does not remove.
FRESH_SHARE = 0.3
#: The degrees of freedom of the Student's t that innovations are taken to follow.
TAIL_DOF = 20.0

_LEAVE_HZ = SWITCH_HZ.sum(axis=1)
_EYE2, _EYE3 = np.eye(2), np.eye(3)
_POSITION, _CROSS, _VELOCITY = (
    np.kron(block, _EYE2) for block in ([[1, 0], [0, 0]], [[0, 1], [0, 0]], [[0, 0], [0, 1]])
)
_FLIP = np.array([[1, -1], [-1, 1]])


@dataclass(frozen=True)
class Belief(Columns):
    """What is known of each tag's motion."""

    modes: np.ndarray  # (tag, mode): probabilities
    mean: np.ndarray  # (tag, mode, state)
    covariance: np.ndarray  # (tag, mode, state, state)


def first_belief(position_m: np.ndarray, covariance_m2: np.ndarray) -> Belief:
    """Start from single fixes, (tag, xy) and (tag, xy, xy)."""
    mean = np.zeros((len(position_m), len(MOVES), 4))
    mean[..., :2] = position_m[:, None]
    covariance = np.zeros((*mean.shape, 4)) + FIRST_SPEED_M_S**2 * MOVES[:, None, None] * _VELOCITY
    covariance[..., :2, :2] = covariance_m2[:, None]
    return Belief(np.tile(FIRST_MODES, (len(mean), 1)), mean, covariance)


def predict(belief: Belief, step_s: np.ndarray) -> Belief:
    """Move each tag on by some time (tag,), which may be 0."""
    leaving = -np.expm1(-step_s[:, None] * _LEAVE_HZ)[..., None]
    flow = belief.modes[..., None] * (leaving * SWITCH_HZ / _LEAVE_HZ[:, None] + (1 - leaving) * _EYE3)
    modes = flow.sum(axis=1)
    shares = (flow / modes[:, None]).swapaxes(1, 2)  # (tag, to, from)
    centre = belief.mean[:, :1]
    offset = belief.mean - centre
    mean = shares @ offset
    moments = (belief.covariance + _outer(offset)).reshape(*modes.shape, 16)
    covariance = (shares @ moments).reshape(belief.covariance.shape) - _outer(mean)

    dt = step_s[:, None, None, None]
    motion = _POSITION + MOVES[:, None, None] * (_VELOCITY + dt * _CROSS)
    shaken = dt**3 / 3 * _POSITION + dt**2 / 2 * (_CROSS + _CROSS.T) + dt * _VELOCITY
    noise = ACCELERATION_M2_S3[:, None, None] * shaken + DRIFT_M2_S[:, None, None] * _POSITION * dt
    mean = (motion @ (mean + centre)[..., None])[..., 0]
    return Belief(modes, mean, motion @ covariance @ motion.swapaxes(2, 3).copy() + noise)


def update(
    belief: Belief, position_m: np.ndarray, covariance_m2: np.ndarray, lag_s: np.ndarray
) -> tuple[Belief, np.ndarray]:
    """Take in fixes, (tag, xy) and (tag, xy, xy), that were made `lag_s` (tag,) before the belief's time.

    Also return how surprising each was (tag,): its squared Mahalanobis distance under the mode that fits it best.
    """
    lag = lag_s[:, None, None, None]
    innovation = position_m[:, None] - belief.mean[..., :2] + lag[..., 0] * belief.mean[..., 2:]
    linked = belief.covariance[..., :2] - lag * belief.covariance[..., 2:]  # (tag, mode, state, xy)
    expected = linked[..., :2, :] - lag * linked[..., 2:, :]
    noise = FRESH_SHARE * covariance_m2[:, None]
    inverse, determinant = _invert(expected + noise)
    distance2 = (inverse * _outer(innovation)).sum(axis=(2, 3))
    modes = belief.modes * (1 + distance2 / TAIL_DOF) ** (-1 - TAIL_DOF / 2) / np.sqrt(determinant)
    modes = np.maximum(modes / modes.sum(axis=1, keepdims=True), 1e-9)
    # An outlier counts as a fix with a wider covariance.
    widening = np.maximum((TAIL_DOF + distance2) / (TAIL_DOF + 2), 1)[..., None, None]
    gain = linked @ _invert((expected + noise) * widening)[0]
    mean = belief.mean + (gain @ innovation[..., None])[..., 0]
    covariance = belief.covariance - gain @ linked.swapaxes(2, 3).copy()
    return Belief(modes, mean, (covariance + covariance.swapaxes(2, 3)) / 2), distance2.min(axis=1)


def summarise(belief: Belief) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean state (tag, state) and the covariance of its position (tag, xy, xy)."""
    mean = (belief.modes[:, None] @ belief.mean)[:, 0]
    spread = belief.covariance[..., :2, :2] + _outer(belief.mean[..., :2] - mean[:, None, :2])
    return mean, (belief.modes[..., None, None] * spread).sum(axis=1)


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


def _invert(symmetric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the inverses and determinants of matrices (..., 2, 2)."""
    determinant = symmetric[..., 0, 0] * symmetric[..., 1, 1] - symmetric[..., 0, 1] * symmetric[..., 1, 0]
    return symmetric[..., ::-1, ::-1] * _FLIP / determinant[..., None, None], determinant
