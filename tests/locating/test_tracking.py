import numpy as np
import pytest

from crossfix.locating.fixes import Fixes, radius95_m
from crossfix.locating.tracking import Tracker, Tracks
from crossfix.locating.zones import Zones
from crossfix.shared.errors import InputError
from crossfix.shared.site import Area, Site

AREA = Area(min_m=(-50, -50, 0), max_m=(50, 50, 3), tag_height_m=(1, 1))
SITE = Site(name="open", area=AREA, anchors=[{"id": "a", "position_m": (0, 0, 3)}])
SIGMA_M = 0.2


def noisy(path_m, *, time_s=None, sigma_m=SIGMA_M, tag="t", seed=0):
    """Fixes at 10 Hz along a path (fix, xy), with honest covariances."""
    count = len(path_m)
    sigma_m = np.broadcast_to(sigma_m, (count, 2))
    position_m = np.column_stack(
        [path_m + sigma_m * np.random.default_rng(seed).normal(size=(count, 2)), np.ones(count)]
    )
    covariance_m2 = sigma_m[:, None] ** 2 * np.eye(2)
    time_s = np.arange(count) / 10 if time_s is None else time_s
    labels = np.full(count, tag, object), np.arange(count), time_s
    return Fixes(
        position_m, covariance_m2, radius95_m(covariance_m2), np.full(count, 4), np.empty((count, 0, 3)), *labels
    )


def error_m(fixes, path_m):
    return np.linalg.norm(fixes.position_m[:, :2] - path_m, axis=1)


def line(count, speed_m_s=1.0, start_m=0.0):
    return np.column_stack([start_m + speed_m_s * np.arange(count) / 10, np.zeros(count)])


def test_a_standing_tag_is_averaged_but_its_radius_stays_honest():
    path_m = line(300, 0)
    tracks = Tracker(SITE).update(fixes := noisy(path_m))
    assert error_m(tracks, path_m).mean() < 0.45 * error_m(fixes, path_m).mean()
    assert 0.7 * fixes.radius95_m[-1] < tracks.radius95_m[-1] < fixes.radius95_m[-1]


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


def box(name, left, right):
    return {"name": name, "polygon_m": [[left, -5], [right, -5], [right, 5], [left, 5]]}


def zone_events(zones, fixes):
    tracks = Tracker(SITE).update(fixes)
    _, changes = Zones(SITE.changed(zones=zones)).update(tracks)
    return [(kind, zone, fixes.time_s[fix]) for fix, kind, zone in changes]


@pytest.mark.parametrize("seed", range(6))
def test_a_minute_on_a_border_makes_at_most_two_events(seed):
    zones, standing_m = [box("west", -9, 0), box("east", 0, 9)], line(600, 0)
    assert len(zone_events(zones, noisy(standing_m, sigma_m=0.3, seed=seed))) == 1
    walked = zone_events(zones, noisy(np.concatenate([line(30, 1, -3), standing_m]), seed=seed))
    assert len([event for event in walked if event[2] > 0]) <= 2


@pytest.mark.parametrize("speed_m_s", [0.5, 1.5])
def test_crossings_are_reported_within_a_second_both_ways(speed_m_s):
    path_m = np.concatenate([line(80, speed_m_s, -4 * speed_m_s), line(80, -speed_m_s, 4 * speed_m_s)])
    events = zone_events([box("west", -9, 0), box("east", 0, 9)], noisy(path_m, sigma_m=0.1))
    assert [event[:2] for event in events] == [
        ("enter", "west"), ("exit", "west"), ("enter", "east"), ("exit", "east"), ("enter", "west")
    ]  # fmt: skip
    assert [event[2] for event in events[1:]] == pytest.approx([4.4, 4.4, 12.4, 12.4], abs=0.6)


def test_leaving_one_zone_does_not_delay_entering_the_next():
    events = zone_events([box("west", -9, 0), box("east", 1.5, 9)], noisy(line(80, 1, -3), sigma_m=0.35))
    assert [event[2] for event in events] == pytest.approx([0, 3.4, 4.9], abs=0.45)


def test_narrow_and_overlapping_zones():
    zones = [box("hall", -9, 9), box("bay 1", 0, 0.8), box("bay 2", 0.8, 1.6)]
    path_m = np.concatenate([line(44, 0.5, -1), line(30, 0, 1.2)])
    events = [event[:2] for event in zone_events(zones, noisy(path_m, sigma_m=0.03))]
    assert events == [("enter", "hall"), ("enter", "bay 1"), ("exit", "bay 1"), ("enter", "bay 2")]


def test_a_twisted_polygon_is_refused():
    with pytest.raises(InputError, match="zone 'bow' is not a simple polygon"):
        Zones(SITE.changed(zones=[{"name": "bow", "polygon_m": [[0, 0], [1, 1], [1, 0], [0, 1]]}]))


def test_a_changed_site_keeps_tags_in_their_zones_by_name():
    fixes = noisy(line(20, 0, 4))
    zones = Zones(SITE.changed(zones=[box("east", 0, 9), box("old", 2, 6), box("hall", -9, 9)]))
    assert zones.update(fixes[:10])[0][-1] == ("east", "old", "hall")
    zones.reconfigure(SITE.changed(zones=[box("west", -9, 0), box("hall", -9, 9), box("east", 0, 9)]))
    assert zones.update(fixes[10:]) == ([("hall", "east")] * 10, [])
