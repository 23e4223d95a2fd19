"""Tracks on radios whose errors are large and belong to the place."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import SeenReports
from crossfix.locating.tracking import Tracker, Tracks
from crossfix.locating.tracking.barriers import Barriers
from crossfix.shared.reports import Joined
from crossfix.survey.evaluation import located
from tests.locating.walks import HOUSE, error_m, standing, through
from tests.sightings import altered, measured, site_of

pytestmark = pytest.mark.slow

OFFICE = site_of([(2, 2, 2), (15, 1, 2), (29, 3, 2), (28, 19, 2), (16, 18, 2), (1, 17, 2)], max_m=(30, 20, 3))
LAP_M = through((4, 5), (26, 5), (26, 15), (4, 15), (4, 5))


def by_place(path_m, anchors, seed):
    """Standard normal errors (fix x anchor,) that change over about 2 m, and never at rest."""
    random = np.random.default_rng(seed)
    phase = np.einsum("fx,axw->faw", path_m, random.normal(0, 0.5, (anchors, 2, 12)))
    return np.cos(phase + random.uniform(0, 7, (anchors, 12))).sum(axis=2).ravel() / 6**0.5


def at_height(path_m):
    return np.column_stack([path_m, np.ones(len(path_m))])


def wifi(path_m, period_s=1.0, seed=0, tag="t"):
    """Ranges that are blocked more often, and by more, the longer they are."""
    joined = measured(OFFICE, at_height(path_m), range_m=0.5, seed=seed, tag=tag)
    range_m = joined.reports.range_m
    excess_m = range_m / 5 * np.maximum(by_place(path_m, 6, seed) + range_m / 15 - 1, 0)
    return altered(joined, range_m=range_m + excess_m, time_s=joined.fix * period_s)


def single_and_tracked(site, joined):
    return (next(located(open_engine(site), [joined], track=track))[0] for track in (False, True))


def assert_honest(tracks, path_m):
    errors_m, radius_m = error_m(tracks, path_m)[5:], tracks.radius95_m[5:]
    assert np.mean(errors_m <= radius_m) >= 0.9
    assert np.mean(errors_m > np.maximum(1, 2 * radius_m)) <= 0.01
    assert np.median(radius_m) < 4 * errors_m.mean()


def test_ranges_that_grow_long_with_distance_give_a_track_that_beats_its_fixes():
    path_m = LAP_M[::5]
    fixes, tracks = single_and_tracked(OFFICE, wifi(path_m))
    assert error_m(tracks, path_m).mean() < 0.9 * np.nanmean(error_m(fixes, path_m))
    assert_honest(tracks, path_m)
    assert (tracks.anchors == 6).all()


def test_with_few_anchors_long_ranges_leave_a_track_honest_and_no_anchor_blamed(caplog):
    site, path_m = OFFICE.changed(anchors=OFFICE.anchors[:4]), LAP_M[::3]
    errors_m, radius_m = [], []
    for seed in range(4):
        joined = wifi(path_m, 0.3, seed)
        shadow_m = 4 * (by_place(path_m / 3, 6, seed + 9) > 0.5)
        joined = altered(joined, range_m=joined.reports.range_m + shadow_m)
        ((tracks, _),) = located(open_engine(site), [joined.where(joined.reports.anchor < 4)], track=True)
        errors_m, radius_m = [*errors_m, error_m(tracks, path_m)], [*radius_m, tracks.radius95_m]
    assert np.mean(np.less(errors_m, radius_m)) >= 0.9
    assert "left out" not in caplog.text


def test_a_tag_that_stands_among_biased_angles_has_been_measured_about_once():
    site = site_of([(0, 4, 2.4), (6, 0, 2.4), (12, 4, 2.4), (6, 10, 2.4)])
    site = site.changed(anchors=[dict(anchor) | {"yaw_deg": 90 * n} for n, anchor in enumerate(site.anchors)])
    places_m = np.random.default_rng(0).uniform([2, 2], [10, 8], (24, 2))
    path_m = np.tile(places_m, (40, 1))
    joined = measured(site, at_height(path_m), azimuth_deg=5, tag=np.tile(np.arange(24).astype(str), 40))
    azimuth_deg = joined.reports.azimuth_deg + 12 * np.tile(np.random.default_rng(1).normal(size=24 * 4), 40)
    fixes, tracks = single_and_tracked(site, altered(joined, azimuth_deg=azimuth_deg, time_s=joined.fix // 24 / 2))
    assert_honest(tracks[240:], path_m[240:])
    assert error_m(tracks, path_m).mean() < 1.03 * np.nanmean(error_m(fixes, path_m))  # Little of it is fresh.


@pytest.mark.parametrize(("bias_m", "scale"), [(2.0, 1.0), (-1.5, 1.0), (0.0, 1.08)])
def test_an_error_that_all_ranges_share_is_learned_from_the_traffic(bias_m, scale):
    path_m = LAP_M[::8]
    joined = measured(OFFICE, at_height(path_m), range_m=0.1)
    joined = altered(joined, range_m=joined.reports.range_m * scale + bias_m, time_s=joined.fix * 0.8)
    fixes, tracks = single_and_tracked(OFFICE, joined)
    assert np.nanmean(error_m(fixes, path_m)[40:]) > 0.6
    assert error_m(tracks, path_m)[40:].mean() < 0.25
    assert np.mean(error_m(tracks, path_m) <= tracks.radius95_m) >= 0.9


def test_vague_tracks_are_the_same_in_any_batches_and_leave_nothing_behind():
    joined = Joined.concat([wifi(LAP_M[: 100 : 5 + n], seed=n, tag=f"t{n}") for n in range(3)])
    fixes = Fixes.of(open_engine(OFFICE).locate(joined), joined.tag, joined.sequence, joined.time_s)
    tracker, whole = Tracker(OFFICE), Tracker(OFFICE).update(fixes, SeenReports(joined))
    tracker.update(replace(fixes, tag=fixes.tag + "x"), SeenReports(joined))
    for tag in set(fixes.tag + "x"):
        tracker.forget(tag)
    parts = [tracker.update(fixes[n : n + 7], SeenReports(joined[n : n + 7])) for n in range(0, len(fixes), 7)]
    np.testing.assert_allclose(Tracks.concat(parts).position_m, whole.position_m, atol=1e-4)


def test_a_vague_track_finds_a_tag_that_was_carried_off():
    path_m = np.concatenate([standing(20, 6, 6), standing(15, 24, 14)])
    _, tracks = single_and_tracked(OFFICE, wifi(path_m))
    errors_m = error_m(tracks, path_m)
    assert errors_m[-8:].max() < 3
    assert (errors_m < 2 * tracks.radius95_m).all()


def test_particles_meet_walls_and_not_doors_or_another_floors_walls():
    walls = [wall for wall in HOUSE.walls if wall.floor == "down"]
    start_m = np.array([[[4, 1.5, 3, 3]] * 2, [[2, 4.5, 4.5, 1]] * 2], "f4").swapaxes(0, 1) - 1
    end_m = start_m + np.array([[2, 0, 0, 1], [0, 1, 1, 1]], "f4")
    crossed = Barriers(HOUSE.changed(walls=walls).building).crossed(np.arange(2), np.ones((2, 2)), start_m, end_m)
    assert crossed.tolist() == [[True, False, True, False], [False] * 4]
