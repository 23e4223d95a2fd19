from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.fixes import Fixes
from crossfix.locating.tracking import Tracker, Tracks
from tests.locating.walks import HOUSE, SITE, crowd, error_m, line, noisy, standing, through


def test_a_standing_tag_is_averaged_but_its_radius_stays_honest():
    path_m = line(300, 0)
    tracks = Tracker(SITE).update(fixes := noisy(path_m))
    assert error_m(tracks, path_m).mean() < 0.45 * error_m(fixes, path_m).mean()
    assert 0.6 * fixes.radius95_m[-1] < tracks.radius95_m[-1] < fixes.radius95_m[-1]


def test_a_walking_tag_gains_and_does_not_lag():
    path_m = line(300, 1.2)
    tracks = Tracker(SITE).update(fixes := noisy(path_m))
    assert error_m(tracks, path_m).mean() < 0.7 * error_m(fixes, path_m).mean()
    assert abs((tracks.position_m - fixes.position_m)[20:, 0].mean()) < 0.03
    assert tracks.velocity_m_s[20:].mean(axis=0) == pytest.approx([1.2, 0], abs=0.1)


def test_setting_off_and_turning_back_are_followed():
    path_m = np.concatenate([line(100, 0), line(50), line(50, -1, 5)])
    assert error_m(Tracker(SITE).update(noisy(path_m)), path_m)[10:].max() < 0.8


def test_each_fix_counts_as_its_covariance_says():
    path_m = line(400, 0)
    fixes = noisy(path_m, sigma_m=np.tile([[0.05, 2], [2, 0.05]], (200, 1)))
    assert error_m(Tracker(SITE).update(fixes), path_m)[20:].mean() < 0.1


def test_outliers_are_ignored_and_a_jump_is_not():
    path_m = np.concatenate([line(60, 0), line(20, 0, 10)])
    fixes = noisy(path_m)
    fixes.position_m[[30, 40, 41, 42], :2] += [[6, 0], [8, 0], [0, -8], [-8, 0]]
    errors_m = error_m(Tracker(SITE).update(fixes), path_m)
    assert max(errors_m[10:60].max(), errors_m[62:].max()) < 0.7


@pytest.mark.parametrize("gap_s", [3, 60, -3600])
def test_after_a_gap_or_a_clock_step_the_first_fix_counts(gap_s):
    path_m = np.concatenate([line(30), line(1, 0, -2)])
    fixes = noisy(path_m, time_s=np.append(np.arange(30) / 10, 3 + gap_s))
    assert error_m(Tracker(SITE).update(fixes), path_m)[-1] < 1


def test_overtaken_fixes_do_not_drag_a_track_back():
    order = np.argsort(np.arange(200) + 3.5 * (np.arange(200) % 2))
    path_m = line(200, 2)[order]
    tracks = Tracker(SITE).update(fixes := noisy(path_m, time_s=order / 10))
    assert error_m(tracks, path_m).mean() < 0.7 * error_m(fixes, path_m).mean()


def test_tracks_are_causal_and_the_same_in_any_batches():
    fixes = Fixes.concat([noisy(line(40, number / 20), tag=f"t{number}", seed=number) for number in range(20)])
    fixes = fixes[np.argsort(fixes.time_s, kind="stable")]
    fixes.position_m[100] = np.nan
    tracker = Tracker(SITE)
    piecemeal = Tracks.concat([tracker.update(fixes[start : start + 7]) for start in range(0, 700, 7)])
    np.testing.assert_allclose(piecemeal.position_m, Tracker(SITE).update(fixes).position_m[:700], atol=1e-9)
    assert np.flatnonzero(~piecemeal.answered).tolist() == [100]


def test_errors_that_last_do_not_shrink_the_radius():
    path_m = np.concatenate([standing(100, 0, 0), through((0, 0), (6, 0), (6, 4))])
    tracks = Tracker(SITE).update(crowd(40, path_m, sigma_m=0.4, lasting_s=3))
    assert 0.9 < np.mean(error_m(tracks, np.tile(path_m, (40, 1))) < tracks.radius95_m) < 0.98


def test_a_sharp_turn_between_slow_fixes_is_no_outlier():
    path_m = through((0, 0), (9, 0), (0, 0))[::7]
    tracks = Tracker(SITE).update(noisy(path_m, sigma_m=0.05, time_s=np.arange(len(path_m)) / 2))
    assert error_m(tracks, path_m).max() < 0.3


@pytest.mark.parametrize("jump_m", [1.2, 2, 4, 40])
def test_after_a_jump_no_position_is_far_off_with_a_small_radius(jump_m):
    path_m = np.concatenate([standing(150, 0, 0), standing(30, jump_m, 0)])
    tracks = Tracker(SITE).update(noisy(path_m))
    errors_m = error_m(tracks, path_m)
    assert not ((errors_m > 1) & (errors_m > tracks.radius95_m)).any()
    assert errors_m[-15:].max() < 0.6
    assert not tracks.shared_id.any()


@pytest.mark.parametrize("share", [0.5, 0.15])
def test_two_tags_with_one_id_are_noticed_and_never_averaged(share):
    second = (np.random.default_rng(1).random(500) < share) & (np.arange(500) < 300)
    path_m = line(500, 0.2) + second[:, None] * [0, 6]
    tracks = Tracker(SITE).update(noisy(path_m))
    assert tracks.shared_id[100:300].all()
    assert not tracks.shared_id[-1]
    assert (np.abs(tracks.position_m[:, 1] - 3) > 2.3).all()
    assert np.mean(error_m(tracks, path_m) < tracks.radius95_m) > 0.95


def test_scattered_outliers_are_no_second_tag():
    fixes, rng = noisy(standing(400, 0, 0)), np.random.default_rng(0)
    fixes.position_m[5::10, :2] = rng.uniform(-15, 15, (40, 2))
    assert not Tracker(SITE).update(fixes).shared_id.any()


def test_a_forgotten_tag_leaves_nothing_to_the_next():
    tracker = Tracker(SITE)
    tracker.update(noisy(line(30), tag="old"))
    tracker.forget("old")
    fixes = noisy(standing(9, 3.5, 0), tag="new", time_s=3 + np.arange(9) / 10)
    np.testing.assert_allclose(tracker.update(fixes).position_m, Tracker(SITE).update(fixes).position_m)


def test_a_changed_site_does_not_disturb_a_track():
    fixes, tracker = noisy(line(40)), Tracker(SITE)
    tracker.update(fixes[:20])
    tracker.reconfigure(SITE.changed(anchors=[{"id": "b", "position_m": (1, 1, 3)}, *SITE.anchors]))
    np.testing.assert_allclose(tracker.update(fixes[20:]).position_m, Tracker(SITE).update(fixes).position_m[20:])


@pytest.mark.parametrize("origin_m", [0, 5e6])
@pytest.mark.filterwarnings("error")
def test_any_fixes_at_any_times_give_finite_tracks(origin_m):
    rng, count = np.random.default_rng(0), 6000
    path_m = origin_m + rng.choice([0, 0, 0, 1, 5, 3000], (count, 1)) * rng.normal(size=(count, 2))
    time_s = rng.choice([0, 0.1, 0.1, 0.1, -0.3, 4, 1e5, -1e5], (60, 100), p=[0.16] * 6 + [0.02] * 2).cumsum(axis=1)
    sigma_m = rng.choice([0, 1e-3, 0.3, 0.3, 1e3], (count, 2))
    fixes = noisy(path_m, sigma_m=sigma_m, time_s=time_s.ravel(), height_m=rng.uniform(-1, 7, count))
    fixes.position_m[rng.random(count) < 0.2] = np.nan
    bearings = rng.choice([np.nan, -1, 0, 1], (count, 1, 1)) * rng.normal(size=(count, 1, 3))
    fixes = replace(fixes, tag=np.arange(60).astype(str).astype(object).repeat(100), bearings=bearings)
    tracks = Tracker(HOUSE).update(fixes)
    assert tracks.answered[fixes.answered].all()
    assert np.isfinite(tracks.velocity_m_s[tracks.answered]).all()
    assert (np.linalg.eigvalsh(tracks.covariance_m2[tracks.answered]) > 0).all()
    far = error_m(tracks, fixes.position_m[:, :2]) > np.hypot(tracks.radius95_m, fixes.radius95_m) + 0.1
    assert not far.any()


@pytest.mark.parametrize("period_s", [0.1, 1])
def test_scattered_survey_points_under_one_id_keep_their_own_fixes(period_s):
    path_m = np.random.default_rng(0).uniform(-15, 15, (150, 2))
    tracks = Tracker(SITE).update(fixes := noisy(path_m, time_s=period_s * np.arange(150)))
    assert np.median(error_m(tracks, path_m)) < 1.2 * np.median(error_m(fixes, path_m))
    assert not tracks.shared_id.any()


@pytest.mark.parametrize("period_s", [1, 2.5])
def test_a_slow_tags_radius_holds_it_until_its_next_fix(period_s):
    path_m, stride = through((0, 0), (20, 0), (20, 12), (5, 12), (5, 30)), int(10 * period_s)
    sent = np.arange(0, len(path_m), stride)
    tracks = Tracker(SITE).update(noisy(path_m[sent], time_s=sent / 10, sigma_m=0.05))
    shown = tracks[np.arange(len(path_m)) // stride]
    assert np.mean((error_m(shown, path_m) < shown.radius95_m)[2 * stride :]) > 0.9


def test_a_slow_tag_that_rests_keeps_a_small_radius():
    tracks = Tracker(SITE).update(noisy(standing(100, 0, 0), time_s=np.arange(100.0), sigma_m=0.1))
    assert np.median(tracks.radius95_m[50:]) < 0.3


def test_sharp_fixes_far_apart_are_followed_round_every_corner():
    path_m = through(*[(5 * ((n + 1) // 2), 5 * (n // 2)) for n in range(16)])[::25]
    fixes = noisy(path_m, time_s=2.5 * np.arange(len(path_m)), sigma_m=0.02)
    assert error_m(Tracker(SITE).update(fixes), path_m).mean() < 1.1 * error_m(fixes, path_m).mean()


def test_a_models_vague_fixes_count_for_more_than_its_bearings():
    fixes = noisy(standing(60, 4, 0), sigma_m=np.where(np.arange(60) < 10, 0.2, 1)[:, None])
    tracks = Tracker(SITE).update(replace(fixes, bearings=np.tile(np.array([4, 2, -2]) / 24**0.5, (60, 1, 1))))
    assert error_m(tracks, standing(60, 4, 0))[30:].mean() < 0.5


def test_a_tag_that_sends_too_seldom_for_a_track_has_the_radius_of_each_fix():
    fixes = noisy(standing(5, 0, 0), time_s=60.0 * np.arange(5))
    assert Tracker(SITE).update(fixes).radius95_m == pytest.approx(fixes.radius95_m, rel=0.15)
