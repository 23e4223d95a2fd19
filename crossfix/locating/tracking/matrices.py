"""Arithmetic on batches of small matrices, in closed form: `numpy.linalg` is ten times slower at this size."""

import numpy as np

from crossfix.shared.geometry import norm

EYE = np.eye(2)
_COFACTOR_SIGNS = np.array([[1, -1], [-1, 1]])


def outer(vectors: np.ndarray) -> np.ndarray:
    """Return (..., n, n) for vectors (..., n)."""
    return vectors[..., :, None] * vectors[..., None, :]


def determinant(symmetric: np.ndarray) -> np.ndarray:
    """Return (...) for matrices (..., 2, 2)."""
    return symmetric[..., 0, 0] * symmetric[..., 1, 1] - symmetric[..., 0, 1] * symmetric[..., 1, 0]


def minor_variance(covariance: np.ndarray) -> np.ndarray:
    """Return (...) the smaller eigenvalues of matrices (..., 2, 2)."""
    mean = (covariance[..., 0, 0] + covariance[..., 1, 1]) / 2
    return mean - norm(covariance[..., 0, 0] - mean, covariance[..., 0, 1])


def inverse(symmetric: np.ndarray) -> np.ndarray:
    """Invert matrices (..., 2, 2)."""
    return symmetric[..., ::-1, ::-1] * _COFACTOR_SIGNS / determinant(symmetric)[..., None, None]


def length(vectors: np.ndarray) -> np.ndarray:
    """Return the horizontal lengths (...) of vectors (..., xy or xyz)."""
    return norm(vectors[..., 0], vectors[..., 1])


def root(covariance: np.ndarray) -> np.ndarray:
    """Return the symmetric square roots of matrices (..., 2, 2)."""
    middle = np.sqrt(np.maximum(determinant(covariance), 0))[..., None, None]
    trace = covariance[..., :1, :1] + covariance[..., 1:, 1:]
    return (covariance + middle * EYE) / np.sqrt(trace + 2 * middle + 1e-30)
