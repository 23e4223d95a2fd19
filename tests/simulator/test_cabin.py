import numpy as np
import pytest

from crossfix.cli.options import scene_site_file
from crossfix.shared.errors import InputError
from crossfix.shared.geometry import wrap_deg
from crossfix.shared.site import load_site
from crossfix.simulator.cabin import AISLE_Y_M, Boarding, line_of_sight_chance

CABIN = load_site(scene_site_file("cabin"))


@pytest.fixture(scope="module")
def boarding():
    return Boarding(CABIN, 1)


def repeated(boarding, position_m, packets, anchors=None):
    tags = np.full(packets, "t", object)
    positions_m = np.tile(position_m, (packets, 1))
    return boarding.hear(tags, np.arange(packets), 0.0, positions_m, np.random.default_rng(0), anchors)


def test_everybody_enters_by_the_door_and_ends_in_a_seat_of_their_own(boarding):
    assert boarding.positions(0)[1] == pytest.approx(np.array([[1, 1.75, 1.2]]), abs=0.2)
    tags, seated_m = boarding.positions(boarding.duration_s)
    assert len(set(tags)) == 148
    assert (np.abs(seated_m[:, 1] - AISLE_Y_M) > 0.3).all()
    assert (seated_m > 0).all() and (seated_m < [30, 3.5, 2.4]).all()
    assert np.sort(np.linalg.norm(seated_m[:, None] - seated_m, axis=2), axis=1)[:, 1].min() > 0.2
    assert 600 < boarding.duration_s < 2400


def test_nobody_runs_or_overtakes_in_the_aisle(boarding):
    for time_s in range(10, int(boarding.duration_s), 23):
        _, now_m = boarding.positions(time_s)
        _, later_m = boarding.positions(time_s + 1)
        assert np.linalg.norm(later_m[: len(now_m)] - now_m, axis=1).max() < 0.81
        body_m = now_m - boarding.carried_m[: len(now_m)]
        assert (np.diff(body_m[np.isclose(body_m[:, 1], AISLE_Y_M), 0]) < -0.39).all()


def test_line_of_sight_follows_the_seats():
    starts_m = np.array([[4, 1.75, 1.2], [4, 0.3, 1.2], [4, 0.3, 2], [4, 0.3, 1.2], [1, 0.3, 2]])
    ends_m = np.array([[20, 1.75, 1.2], [5.6, 0.3, 1.2], [20, 0.3, 2], [4, 3, 1.2], [4, 0.3, 2]])
    assert line_of_sight_chance(starts_m, ends_m) == pytest.approx([1, 0.92**2, 1, 1, 0.7])


def test_a_clear_link_has_gaussian_errors_with_failures_and_outliers(boarding):
    reports = repeated(boarding, [1.5, 2.3, 1.2], 20_000, anchors=[0])
    assert set(reports.anchor) == {0}
    assert len(reports) == pytest.approx(18_000, rel=0.01)
    near = np.abs(reports.azimuth_deg - 90) < 12
    assert near.mean() == pytest.approx(0.953, abs=0.005)
    assert reports.azimuth_deg[near].std() == pytest.approx(3, rel=0.05)
    assert reports.range_m[near].std() == pytest.approx(0.3, rel=0.05)
    assert 0 <= reports.range_m[~near].min() < 0.1 and 3.9 < reports.range_m[~near].max() <= 4


def test_a_blocked_link_is_too_long_and_points_anywhere(boarding):
    reports = repeated(boarding, [26.5, 0.3, 1.2], 20_000, anchors=[0])
    astray = np.abs(wrap_deg(reports.azimuth_deg)) > 12
    assert astray.mean() > 0.8
    assert np.median(reports.range_m[astray] - 25) == pytest.approx(np.exp(0.8), rel=0.08)


def test_the_seed_decides_the_boarding(boarding):
    assert Boarding(CABIN, 1).duration_s == boarding.duration_s != Boarding(CABIN, 2).duration_s


def test_a_site_too_small_for_the_cabin_is_refused(room):
    with pytest.raises(InputError, match="too small for the cabin"):
        Boarding(room, 0)
