"""Tracks that are fed single ranges and angles."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import SeenBearings, SeenReports
from crossfix.locating.tracking import Tracker, Tracks
from crossfix.locating.tracking.measurements import fit
from crossfix.locating.tracking.reported import Reported, Setting
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings
from crossfix.shared.reports import Joined
from crossfix.survey.evaluation import located
from tests.locating.walks import error_m, noisy, standing, through
from tests.sightings import measured, site_of

HALL = site_of([(0, 0, 2), (12, 0, 2), (12, 10, 2), (0, 10, 2)], min_m=(0, -10, 0))
PATH_M = through((2, 2), (9, 3), (9, 7))


def at_height(path_m):
    return np.column_stack([path_m, np.ones(len(path_m))])


def thinned(joined, kept):
    """Keep the first ten packets whole, and of the others the rows that `kept(packet, anchor)` marks."""
    return joined.where((joined.fix < 10) | kept(joined.fix, joined.reports.anchor))


def tracked(site, joined):
    return next(located(open_engine(site), [joined], track=True))[0]


def test_a_range_and_an_azimuth_pull_as_worked_by_hand():
    site = HALL.changed(anchors=[{"id": "a", "position_m": (0, 0, 1), "yaw_deg": 90}])
    site = site.changed(error_model={"range_m": 1, "azimuth_deg": np.degrees(0.1), "ranged_angle_factor": 1})
    links = Readings(*np.array([[0], [0]]), *np.array([[5.01], [np.degrees(0.002)], [np.nan]]))
    reported = Reported(Setting(site), Learned(site.error_model), SeenBearings(np.empty((1, 0, 3)), site))
    expected_m, spread_m2 = np.array([[0.0, 5, 1]]), np.diag([0, 0, 0.01])[None]
    xy_m, information, weight, _ = fit(reported, links, np.zeros((1, 3)), expected_m, spread_m2)
    assert xy_m[0] == pytest.approx([-0.01, 5.01], abs=1e-4)
    assert information[0] == pytest.approx(weight * np.diag([4, 1]), abs=1e-3)
    assert weight == pytest.approx(
        [12 / 10], abs=0.03
    )  # A Student's t weight, for a link that is all but surely clear.


@pytest.mark.parametrize("noise", [{"range_m": 0.1}, {"azimuth_deg": 2}])
def test_anchors_that_measure_in_turn_keep_a_track_going(noise):
    site = HALL.changed(anchors=[dict(a) | {"yaw_deg": 45 + 90 * n} for n, a in enumerate(HALL.anchors)])
    joined = thinned(measured(site, at_height(PATH_M), **noise), lambda packet, anchor: packet % 4 == anchor)
    tracks = tracked(site, joined)
    assert tracks.answered.all()
    assert error_m(tracks, PATH_M).mean() < 0.3
    assert (error_m(tracks, PATH_M) < tracks.radius95_m).all()


def test_the_track_decides_between_two_peaks():
    for side in (1, -1):
        path_m = PATH_M * [1, side]
        joined = thinned(measured(HALL, at_height(path_m), range_m=0.05), lambda _, anchor: anchor < 2)
        tracks = tracked(HALL, joined)
        assert error_m(tracks, path_m).max() < 0.6
        assert tracks.radius95_m[-1] < 2


def test_a_track_that_has_only_ever_had_two_peaks_stays_unsure():
    joined = measured(HALL, at_height(PATH_M), range_m=0.05)
    tracks = tracked(HALL, joined.where(joined.reports.anchor < 2))
    assert not (error_m(tracks, PATH_M) > tracks.radius95_m).any()
    assert not (tracks.radius95_m[5:] < 3).any()


def test_a_track_does_not_jump_when_an_anchor_with_a_lasting_error_drops_out():
    site = site_of([(0, 0, 1), (0, 2, 1), (1, 0, 1), (1, 2, 1)], max_m=(40, 10, 3), min_m=(-10, -10, 0))
    joined = measured(site, at_height(standing(130, 20, 1)), range_m=0.005)
    joined.reports.range_m[joined.reports.anchor == 0] += 0.2
    y_m = tracked(site, joined.where((joined.fix < 100) | (joined.reports.anchor > 0))).position_m[:, 1]
    assert y_m[99] == pytest.approx(2, abs=0.2)  # The three others alone would give 1.
    assert y_m[-1] == pytest.approx(y_m[99], abs=0.3)


def test_one_range_alone_gives_no_lasting_confidence():
    turn_rad = 0.2 + np.arange(150).clip(10) / 100 - 0.1
    path_m = 8 * np.column_stack([np.cos(turn_rad), np.sin(turn_rad)])
    tracks = tracked(HALL, thinned(measured(HALL, at_height(path_m), range_m=0.05), lambda _, anchor: anchor == 0))
    assert tracks.answered[:30].all()
    assert not (error_m(tracks, path_m) > tracks.radius95_m).any()
    assert not tracks.answered[-1]


def test_a_single_range_starts_no_track_and_a_wild_one_moves_none():
    joined = thinned(measured(HALL, at_height(standing(12, 4, 4)), range_m=0.05), lambda _, anchor: anchor == 0)
    assert not Tracker(HALL).update(unanswered(joined[10:]), SeenReports(joined[10:])).answered.any()
    joined.reports.range_m[-2] = 40
    tracks = tracked(HALL, joined)
    assert tracks.answered[9:].tolist() == [True, False, True]
    assert tracks.position_m[-1, :2] == pytest.approx([4, 4], abs=0.15)


def unanswered(joined):
    return replace(noisy(np.full((len(joined), 2), np.nan)), time_s=joined.time_s)


def test_a_models_bearings_stand_in_for_reports():
    fixes = noisy(PATH_M, sigma_m=0.1)
    towards_m = at_height(PATH_M)[:, None] - HALL.positions_m
    heard = np.arange(len(fixes))[:, None] % 4 == np.arange(4)
    bearings = np.where(heard[..., None], towards_m / np.linalg.norm(towards_m, axis=2, keepdims=True), np.nan)
    fixes.position_m[10:] = np.nan
    assert error_m(Tracker(HALL).update(replace(fixes, bearings=bearings)), PATH_M).max() < 0.6


def test_measurements_give_the_same_tracks_in_any_batches():
    walks = [measured(HALL, at_height(PATH_M[:40] + n), range_m=0.1, tag=f"t{n}", seed=n) for n in range(3)]
    joined = Joined.concat([thinned(walk, lambda packet, anchor: (packet + anchor) % 3 == 0) for walk in walks])
    fixes = Fixes.of(open_engine(HALL).locate(joined), joined.tag, joined.sequence, joined.time_s)
    tracker = Tracker(HALL)
    parts = [tracker.update(fixes[n : n + 7], SeenReports(joined[n : n + 7])) for n in range(0, 120, 7)]
    whole = Tracker(HALL).update(fixes, SeenReports(joined))
    assert whole.answered.all()
    # Particles are weighed in float32, whose rounding depends on the other packets of a step.
    np.testing.assert_allclose(Tracks.concat(parts).position_m, whole.position_m, atol=1e-4)
