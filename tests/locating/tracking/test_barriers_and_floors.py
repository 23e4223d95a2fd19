"""Tracks among walls, floors and the world outside."""

import numpy as np
import pytest

from crossfix.locating.fixes import Fixes
from crossfix.locating.tracking import Tracker
from crossfix.locating.zones import Zones
from tests.locating.walks import HOUSE, crowd, error_m, noisy, standing, through
from tests.shapes import ELL
from tests.turning import turned_m, turned_site


def entered(tracks):
    return [zone for _, kind, zone in Zones(HOUSE).update(tracks)[1] if kind == "enter"]


def changes(values):
    return np.count_nonzero(np.diff(values))


@pytest.mark.parametrize("seed", range(3))
def test_a_walk_through_doors_gives_the_rooms_in_order(seed):
    path_m = through((3, 1), (1.5, 4), (1.5, 6.5), (8.5, 6.5), (8.5, 4), (7, 2))
    tracks = Tracker(HOUSE).update(noisy(path_m, sigma_m=0.25, lasting_s=1, seed=seed))
    assert entered(tracks) == ["down west", "down hall", "down east"]
    assert error_m(tracks, path_m).max() < 1


def test_fixes_that_stray_through_a_wall_do_not_change_the_room():
    path_m = through((3, 0.5), (4.8, 0.5), (4.8, 4), (3, 4))
    fixes = noisy(path_m, sigma_m=0.25)
    fixes.position_m[28:43, 0] += 0.5
    assert entered(Tracker(HOUSE.changed(walls=[])).update(fixes)) != ["down west"]
    tracks = Tracker(HOUSE).update(fixes)
    assert entered(tracks) == ["down west"]
    assert tracks.position_m[:, 0].max() < 5


@pytest.mark.parametrize(("beyond_m", "within_s"), [(0.4, 12), (1, 3)])
def test_a_track_recovers_from_a_wrong_room(beyond_m, within_s):
    path_m = np.concatenate([standing(5, 4.7, 2), standing(10 * within_s, 5 + beyond_m, 2)])
    assert entered(Tracker(HOUSE).update(noisy(path_m))) == ["down west", "down east"]


def test_a_track_follows_its_tag_out_and_back():
    path_m = through((4, 6.5), (-6, 6.5), (4, 6.5))
    tracks = Tracker(HOUSE).update(noisy(path_m))
    assert error_m(tracks, path_m).max() < 0.9
    assert changes(HOUSE.building.inside(tracks.position_m)) == 2
    assert [kind for _, kind, _ in Zones(HOUSE).update(tracks)[1]] == ["enter", "exit", "enter"]


def test_a_tag_at_the_edge_does_not_flap_in_and_out():
    fixes = crowd(20, np.concatenate([through((3, 6.5), (0, 6.5)), standing(400, 0, 6.5)]), lasting_s=2)
    alone, tracked = (
        HOUSE.building.inside(each.position_m.reshape(20, -1, 3)) for each in (fixes, Tracker(HOUSE).update(fixes))
    )
    assert changes(alone) > 20 * 30
    assert np.diff(tracked).sum(axis=1).max() <= 1


def test_one_climb_is_one_change_of_floor():
    path_m = through((1, 6.5), (9, 6.5), (1, 6.5))
    upstairs = np.random.default_rng(0).random(160) < np.interp(np.arange(160), [40, 120], [0, 1])
    tracks = Tracker(HOUSE).update(noisy(path_m, height_m=1 + 3 * upstairs))
    assert changes(upstairs) > 15
    assert changes(tracks.position_m[:, 2].round(6)) == 1
    assert entered(tracks) == ["down hall", "up hall"]
    assert error_m(tracks, path_m).max() < 0.8


@pytest.mark.parametrize("period_s", [0.1, 2, 60])
def test_one_fix_on_a_wrong_floor_changes_nothing_but_more_do(period_s):
    height_m = np.where((np.arange(120) == 10) | (np.arange(120) >= 40), 4, 1)
    fixes = noisy(standing(120, 2, 2), sigma_m=0.1, height_m=height_m, time_s=period_s * np.arange(120))
    fixes.position_m[10, 0] += 0.3
    tracks = Tracker(HOUSE).update(fixes)
    np.testing.assert_allclose(tracks.position_m[10], tracks.position_m[9], atol=0.1)
    assert entered(tracks) == ["down west", "up west"]
    assert tracks.position_m[40 + max(int(6 / period_s), 12), 2] == 4


@pytest.mark.parametrize("period_s", [1, 10])
@pytest.mark.parametrize("share", [0.1, 0.3])
def test_a_still_tag_whose_fixes_stray_makes_no_visit_to_the_floor_below(period_s, share):
    below = (np.random.default_rng(0).random((30, 120)) < share) & (np.arange(120) >= 10)
    still_m, time_s = standing(120, 2, 2), period_s * np.arange(120)
    fixes = Fixes.concat(
        [noisy(still_m, tag=f"t{n}", seed=n, height_m=4 - 3 * below[n], time_s=time_s) for n in range(30)]
    )
    assert set(entered(Tracker(HOUSE).update(fixes))) == {"up west"}


def test_a_first_fix_on_the_wrong_floor_is_put_right_by_the_second():
    fixes = noisy(standing(20, 2, 2), height_m=np.where(np.arange(20) == 0, 1, 4), time_s=np.arange(20.0))
    assert Tracker(HOUSE).update(fixes).position_m[1:, 2] == pytest.approx(4)


def test_a_tag_in_a_yards_door_does_not_flap_either_and_is_followed_into_the_yard():
    site = turned_site(ELL, 30)
    fixes = crowd(5, turned_m(np.concatenate([through((13, 3), (13, 6)), standing(200, 13, 6)]), 30), lasting_s=2)
    alone, tracked = (
        site.building.inside(f.position_m.reshape(5, -1, 3)) for f in (fixes, Tracker(site).update(fixes))
    )
    assert changes(alone) > 5 * 10
    assert np.diff(tracked).sum(axis=1).max() <= 1
    tracks = Tracker(site).update(noisy(turned_m(through((13, 3), (13, 12), (13, 3)), 30)))
    assert changes(site.building.inside(tracks.position_m)) == 2
