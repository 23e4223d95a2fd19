import numpy as np
import pytest

from crossfix.locating.fixes import radius95_m
from crossfix.shared.geometry import CHANNEL_HZ, angles_deg, direction, steering, world_from_anchor


def test_boresight_of_the_worked_example():
    offset_m = np.array([1, 1, 1.0858]) - [0, 0, 2.5]
    assert world_from_anchor(45, -45, 0)[:, 0] == pytest.approx(offset_m / np.linalg.norm(offset_m), abs=1e-4)


def test_a_ceiling_anchor_has_y_along_y_and_z_along_x():
    assert pytest.approx(np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])) == world_from_anchor(0, -90, 0).T


def test_roll_lifts_the_left_side():
    assert world_from_anchor(0, 0, 90)[:, 1] == pytest.approx([0, 0, 1])


def test_the_nearer_element_leads():
    assert angles_deg(np.array([1.0, 1.0, 0.0])) == pytest.approx((45, 0))
    phasors = steering(np.array([[0, 0], [0.055, 0]]), direction(45, 0), 37)
    assert np.degrees(np.angle(phasors)) == pytest.approx([0, 112.2], abs=0.05)


def test_channel_frequencies():
    assert (CHANNEL_HZ[[0, 10, 11, 36, 37, 38, 39]] / 1e6).tolist() == [2404, 2424, 2428, 2478, 2402, 2426, 2480]


@pytest.mark.parametrize("covariance_m2", [[[1, 0], [0, 1]], [[4, 1.9], [1.9, 1]], [[0.3, -0.1], [-0.1, 0.2]]])
def test_radius95_holds_95_in_100(covariance_m2):
    errors_m = np.random.default_rng(0).multivariate_normal([0, 0], covariance_m2, 100_000)
    assert (np.hypot(*errors_m.T) < radius95_m(np.array([covariance_m2]))).mean() == pytest.approx(0.95, abs=0.005)
