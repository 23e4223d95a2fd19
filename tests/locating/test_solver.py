import numpy as np
import pytest
from scipy.optimize import least_squares

from crossfix.locating.solver import cross_rays

NO_PRIOR = np.zeros((3, 1)), np.full((3, 1), 1e-9)


def as_rays(rows):
    """(ray, xyz) to (xyz, ray, fix)."""
    return np.array(rows, float).T[..., None]


def test_two_rays_at_right_angles():
    origin_m, direction = as_rays([[0, 2, 1], [3, 0, 1]]), as_rays([[1, 0, 0], [0, 1, 0]])
    position_m, covariance_m2 = cross_rays(origin_m, direction, np.array([[4.0], [25.0]]), *NO_PRIOR)
    assert np.ravel(position_m) == pytest.approx([3, 2, 1], abs=1e-3)
    assert np.ravel(covariance_m2) == pytest.approx([1 / 25, 0, 1 / 4], abs=1e-4)


def test_parallel_rays_give_a_finite_position_that_is_unsure_along_them():
    origin_m, direction = as_rays([[0, 0, 1], [0, 1, 1]]), as_rays([[1, 0, 0], [1, 0, 0]])
    position_m, (xx, _, yy) = cross_rays(origin_m, direction, np.ones((2, 1)), *NO_PRIOR)
    assert np.isfinite(position_m).all()
    assert xx > 1e4 * yy


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_minimum_that_it_states(seed):
    rng = np.random.default_rng(seed)
    origin_m, direction, other = rng.normal(size=(3, 5, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    normal, weight = np.cross(direction, other), rng.uniform(0, 3, 5) * [0, 1, 1, 1, 1]
    prior_m, prior_weight = rng.normal(size=3), np.array([0.01, 0.01, 4])

    def residuals(point_m):
        offset_m = point_m - origin_m
        across = np.cross(offset_m, direction) * np.sqrt(weight)[:, None]
        return [*across.ravel(), *(normal * offset_m).sum(1), *(np.sqrt(prior_weight) * (point_m - prior_m))]

    position_m, _ = cross_rays(
        as_rays(origin_m), as_rays(direction), weight[:, None], prior_m[:, None], prior_weight[:, None], as_rays(normal)
    )
    assert np.ravel(position_m) == pytest.approx(least_squares(residuals, prior_m).x, abs=1e-3)
