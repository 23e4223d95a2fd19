"""Random values that vary smoothly with place and time: the errors that last."""

import numpy as np
from numpy.typing import ArrayLike


def smooth_fields(
    rng: np.random.Generator, fields: int, waves: int, points: np.ndarray, lengths: ArrayLike
) -> np.ndarray:
    """Return standard normal values (field, point) at points (axis, point). They change over `lengths` (axis,).

    Each field is a sum of plane waves with normal wave vectors (random Fourier features), which makes it nearly
    a Gaussian process with a squared-exponential kernel. It keeps no state, so separate processes agree on it.
    """
    per_unit = rng.standard_normal((fields, waves, len(points))) / np.asarray(lengths)
    phase_rad = per_unit @ points + rng.uniform(0, 2 * np.pi, (fields, waves, 1))
    return np.cos(phase_rad).sum(axis=1) * (2 / waves) ** 0.5
