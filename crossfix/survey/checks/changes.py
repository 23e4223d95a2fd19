"""The ways in which an anchor may differ from what is believed of it: slight ones, and those that are faults."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from crossfix.radio.learned import Correction
from crossfix.shared.columns import Columns

#: The columns of `AnchorChanges.values`. A rotation vector in degrees and a shift in metres are in the world's frame.
TILT, TURN, ROTATION, ACROSS, SHIFT, BIAS, MIRRORED = [0, 1], [2], [0, 1, 2], [3, 4], [3, 4, 5], [6], [7]


@dataclass(frozen=True)
class AnchorChanges(Columns):
    """Some changes of one anchor."""

    values: np.ndarray  # (change, 8)

    @cached_property
    def rotations(self) -> np.ndarray:
        """(change, 3, 3)."""
        return Rotation.from_rotvec(self.values[:, ROTATION], degrees=True).as_matrix()

    def size(self, columns: list[int]) -> np.ndarray:
        """Return (change,) the length of some columns."""
        return np.linalg.norm(self.values[:, columns], axis=1)


def _around(columns: list[int], sizes: list[float]) -> np.ndarray:
    """Return changes of each size: both ways in one column, or in twelve directions in two."""
    angle = np.linspace(0, 2 * np.pi, 2 if len(columns) == 1 else 12, endpoint=False)
    values = np.zeros((len(sizes), len(angle), 8))
    values[..., columns] = np.multiply.outer(sizes, np.column_stack([np.cos(angle), np.sin(angle)])[:, : len(columns)])
    return values.reshape(-1, 8).round(6)


_mirrored = _around(TURN, [0, 90, 180])[1:-1]
_mirrored[:, MIRRORED] = 1
#: The changes that are tried on every sighting. The first is no change.
TRIED = AnchorChanges(
    np.vstack([
        np.zeros((1, 8)),
        _around(TURN, [2, 4, 6, 8, 10, 12, 14, 17, 20, 24, 28, *range(33, 181, 7)]),
        _around(TILT, [4, 8, 14, 20, 30, 45, 90]),
        _around(ACROSS, [0.3, 0.9, 1.3, 1.8, 2.4, 3, 4, 5.5]),
        _around(BIAS, [0.15, 0.3, 0.5, 0.7, 0.9, 1.2, 1.5, 2, 2.5, 3]),
        _mirrored,
    ])
)  # fmt: skip
#: Evidence has two more columns: for an anchor that reports noise, and for one that repeats itself.
NOISY, FROZEN = len(TRIED), len(TRIED) + 1

#: An anchor that is hung by tape and eye is off by about this much in each column, together with what its echoes add.
#: Beyond this many times that, it is far outside its prior. Any bias of its ranges is sound.
_USUAL, _FAR = np.array([3, 3, 4, 0.2, 0.2, 0.2, 1, 1e-3]), 3.6
#: The variance of its angles is taken to be this many times that of the other anchors'.
_CAUTION = 1.5
#: The changes that a sound anchor may have.
SOUND = np.flatnonzero(np.linalg.norm(TRIED.values / _USUAL, axis=1) < _FAR)
#: The changes that only turn it, and their angles.
_TURNS = SOUND[~np.delete(TRIED.values[SOUND], TURN, axis=1).any(axis=1)]
_TURNS_DEG = TRIED.values[_TURNS, TURN]

#: What is smaller than these is left to the site's learning.
LEAST_TURN_DEG, LEAST_TILT_DEG, LEAST_SHIFT_M = 8.0, 12.0, 0.7
#: The logarithm of each fault's prior against that of a turn. It is -inf for what is no fault.
FAULT_LOG_PRIOR = np.append(
    np.select(
        [
            (TRIED.size(TURN) >= LEAST_TURN_DEG) | (TRIED.size(MIRRORED) > 0),
            (TRIED.size(TILT) >= LEAST_TILT_DEG) | (TRIED.size(SHIFT) >= LEAST_SHIFT_M),
        ],
        [0, -2.5],
        -np.inf,
    ),
    [0, 0],
)


def is_sound(correction: Correction) -> bool:
    """Say whether the pose that has been learned of an anchor is within its prior."""
    return bool(np.linalg.norm(np.array([*correction.turn_deg, *correction.shift_m]) / _USUAL[:6]) < _FAR)


def turn_square(log_ratio: np.ndarray, learned_deg: float) -> float:
    """Return the expected square of an anchor's turn against the site file, from the likelihoods (change,)."""
    square = np.square(_TURNS_DEG + learned_deg)
    return float(softmax(log_ratio[_TURNS] - square / (2 * _USUAL[TURN] ** 2)) @ square)


def sound_log_prior(turn_squares: list[float]) -> np.ndarray:
    """Return (sound change,), up to a constant, for an anchor whose fellows have these `turn_square`s.

    Where the others were hung with care, so was it. What is known of a tape and an eye counts as half an anchor.
    """
    care = (sum(turn_squares) / _USUAL[TURN] ** 2 + 0.5) / (len(turn_squares) + 0.5)
    variance = _USUAL**2
    variance[ROTATION] *= _CAUTION * care
    return -(np.square(TRIED.values[SOUND]) / variance).sum(axis=1) / 2
