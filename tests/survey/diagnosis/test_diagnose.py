import re

import numpy as np
import pytest

from crossfix.shared.reports.per_axis import per_axis_from_azimuth
from crossfix.survey.diagnosis.diagnose import diagnose as full_diagnosis
from crossfix.survey.diagnosis.findings import mended
from crossfix.survey.diagnosis.loudness import levels_rule_out_swap
from crossfix.survey.diagnosis.traffic import Traffic
from crossfix.survey.edits import with_anchors
from tests.sightings import altered, measured, scattered, site_of, waves
from tests.survey.faults import house, with_ids_swapped


def findings(site, joined):
    diagnosis = full_diagnosis(site, joined)
    return diagnosis.findings + diagnosis.left_out


@pytest.fixture(params=["truth", "no truth"])
def diagnose(request):
    return lambda site, joined: findings(site, joined if request.param == "truth" else altered(joined, truth_m=np.nan))


def test_a_sound_site_is_silent(room, diagnose):
    tags = [f"t{n % 4}" for n in range(60)]
    assert diagnose(room, waves(room, scattered(room, 60), 0.4)) == []
    assert diagnose(room, measured(room, scattered(room, 60), azimuth_deg=8, blocked=0.2, tag=tags)) == []
    assert diagnose(room, measured(room, scattered(room, 8).repeat(8, 0), azimuth_deg=12, elevation_deg=12)) == []
    assert diagnose(room, waves(room, scattered(room, 2))[:0]) == []


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"yaw_deg": 45}, "turned by 90 degrees counter-clockwise"),
        ({"yaw_deg": 165}, "turned by 30 degrees clockwise"),
        ({"roll_deg": 180}, "180 degrees about its boresight"),
        ({"pitch_deg": 30}, "tilted down by 60 degrees"),
        ({"mirrored": True}, "left and right are swapped"),
        ({"position_m": (3.8, 0.2, 2.6)}, "about 4.0 m from where"),
    ],
)
def test_a_mistake_is_named_and_mended(room, diagnose, written, words):
    wrong = with_anchors(room, {1: written})
    [finding] = diagnose(wrong, waves(room, scattered(room, 50)))
    assert finding.message.startswith("anchor 'a2'") and words in finding.message
    assert mended(wrong, [finding]).geometry == room.geometry


@pytest.mark.parametrize("noise_deg", [3, 12])
def test_clockwise_azimuths_at_every_anchor(room, diagnose, noise_deg):
    joined = measured(room, scattered(room, 80), azimuth_deg=noise_deg, elevation_deg=noise_deg)
    found = diagnose(room, altered(joined, azimuth_deg=-joined.reports.azimuth_deg))
    assert [finding.mend for finding in found] == [{name: {"mirrored": True}} for name in room.anchor_ids]


def test_one_noisy_anchor_with_clockwise_azimuths(room, diagnose):
    joined = measured(room, scattered(room, 80), azimuth_deg=8, elevation_deg=8)
    sign = np.where(joined.reports.anchor == 2, -1, 1)
    [finding] = diagnose(room, altered(joined, azimuth_deg=sign * joined.reports.azimuth_deg))
    assert finding.mend == {"a3": {"mirrored": True}}


def test_two_noisy_anchors_with_clockwise_azimuths(diagnose):
    site = with_anchors(site_of([(0, 4, 1), (4, 0, 1)], max_m=(6, 5, 3)), {1: {"yaw_deg": 90}})
    joined = measured(site, scattered(site, 80), azimuth_deg=10)
    assert diagnose(site, joined) == []
    found = diagnose(site, altered(joined, azimuth_deg=-joined.reports.azimuth_deg))
    assert [finding.mend for finding in found] == [{"a1": {"mirrored": True}}, {"a2": {"mirrored": True}}]


def test_swapped_ids(room, diagnose):
    [finding] = diagnose(room, with_ids_swapped(waves(room, scattered(room, 50)), 0, 1))
    assert finding.message == "anchors 'a1' and 'a2' have their ids swapped"
    assert mended(room, [finding]).positions_m.tolist() == room.positions_m[[1, 0, 2, 3]].tolist()


def test_swapped_ids_of_anchors_that_only_range(diagnose):
    site = site_of([(0, 0, 2), (12, 1, 2), (10, 10, 2), (0, 8, 2), (5, 0, 2)])
    [finding] = diagnose(site, with_ids_swapped(measured(site, scattered(site, 50), range_m=0.1), 1, 3))
    assert list(finding.mend) == ["a2", "a4"]


def test_a_swap_that_symmetry_hides_is_not_guessed(room):
    joined = with_ids_swapped(measured(room, scattered(room, 50), range_m=0.05), 0, 1)
    [finding] = findings(room, altered(joined, truth_m=np.nan))
    assert finding.message.startswith("either") and not finding.mend


@pytest.mark.parametrize("reading", ["per_axis", "spherical"])
def test_both_readings_of_two_angles_are_tried(diagnose, reading):
    site = site_of([(3, 3, 3), (9, 3, 3), (9, 7, 3), (3, 7, 3)])
    site = with_anchors(site, {n: {"pitch_deg": -90} for n in range(4)})
    joined = measured(site, scattered(site, 60), azimuth_deg=1, elevation_deg=1)
    if reading == "per_axis":
        reports = joined.reports
        joined = altered(joined, azimuth_deg=per_axis_from_azimuth(reports.azimuth_deg, reports.elevation_deg))
    else:
        assert diagnose(site, joined) == []
        site = with_anchors(site, {n: {"angles": "per_axis"} for n in range(4)})
    [finding] = diagnose(site, joined)
    assert finding.mend == {name: {"angles": reading} for name in site.anchor_ids}


def test_wrong_ranges(room, diagnose):
    joined = measured(room, scattered(room, 60), range_m=0.1)
    [finding] = diagnose(room, altered(joined, range_m=joined.reports.range_m + 3 * (joined.reports.anchor == 2)))
    assert finding.message.startswith("the ranges of anchor 'a3' disagree") and not finding.mend


@pytest.mark.parametrize(
    ("bias_m", "scale", "truth", "words"),
    [(0, 1.08, False, "[78]% too long"), (-1.5, 1, True, "1.5 m too short"), (0, 1, True, ""), (0, 1, False, "")],
)
def test_an_error_of_all_ranges_is_named_and_no_anchor_is_blamed(bias_m, scale, truth, words):
    site = site_of([(0, 0, 2), (12, 1, 2), (10, 10, 2), (0, 8, 2), (5, 0, 2)])
    joined = measured(site, scattered(site, 3).repeat(10, 0) if truth else scattered(site, 50), range_m=0.05)
    joined = altered(joined, range_m=scale * joined.reports.range_m + bias_m)
    diagnosis = full_diagnosis(site, joined if truth else altered(joined, truth_m=np.nan))
    named = [finding.message for finding in diagnosis.shared + diagnosis.findings + diagnosis.left_out]
    assert re.fullmatch(f"the ranges of all anchors are about {words}" * bool(words), "; ".join(named))


def test_one_resting_tag_shows_the_anchor_but_not_the_cause(room, diagnose):
    [finding] = diagnose(with_anchors(room, {0: {"yaw_deg": 135}}), waves(room, [(3, 2, 1.2)] * 30))
    assert finding.message.startswith("the bearings of anchor 'a1' disagree") and not finding.mend


@pytest.mark.parametrize("steps", [1, -1, 2])
def test_a_shifted_antenna_pattern(room, steps):
    joined = waves(room, scattered(room, 30))
    iq = np.where(joined.reports.anchor[:, None] == 3, np.roll(joined.reports.iq, steps, axis=1), joined.reports.iq)
    [finding] = findings(room, altered(joined, iq=iq))
    assert "anchor 'a4'" in finding.message and f"shifted by {abs(steps)} element" in finding.message


def test_one_odd_tag(room, diagnose):
    joined = measured(room, scattered(room, 160), azimuth_deg=3, tag=["odd", "t1", "t2", "t3"] * 40)
    bent = (joined.reports.tag == "odd") * np.array([35, 35, 0, 0])[joined.reports.anchor]
    [finding] = diagnose(room, altered(joined, azimuth_deg=joined.reports.azimuth_deg + bent))
    assert "tag 'odd'" in finding.message


@pytest.mark.parametrize(("pause_s", "named"), [(2, 0), (60, 1)])
def test_one_stray_fix_is_a_mistyped_point_in_a_survey_but_not_in_a_slow_tags_walk(room, pause_s, named):
    truth_m = np.array([(x, y, 1.2) for y in (1, 2, 3, 4, 5) for x in range(1, 8)[:: 1 if y % 2 else -1]])
    joined = measured(room, truth_m + np.outer(np.arange(35) == 9, [0, 2, 0]), range_m=0.03)
    joined = altered(joined, truth_m=truth_m[joined.fix], time_s=pause_s * joined.fix)
    assert len(findings(room, joined)) == named


def test_only_clear_paths_judge_a_pose(diagnose):
    site = house()
    joined = measured(site, site.building.anywhere_m(np.random.default_rng(0), 120), azimuth_deg=2, elevation_deg=2)
    reports = joined.reports
    blocked = site.building.loss_db(site.positions_m[reports.anchor], reports.truth_m) > 0
    # Three in four paths pass a wall or the slab, and these all seem to come from the other side.
    joined = altered(joined, azimuth_deg=np.where(blocked, -reports.azimuth_deg, reports.azimuth_deg))
    joined = altered(joined, rssi_dbm=-55 - 20 * blocked).where(~blocked | (reports.sequence % 3 == reports.anchor % 3))
    assert diagnose(site, joined) == []
    [finding] = diagnose(with_anchors(site, {7: {"yaw_deg": 90}}), joined)
    assert finding.mend == {"a8": {"yaw_deg": 0}}


@pytest.mark.parametrize("swapped", [False, True])
def test_levels_tell_apart_anchors_that_hang_above_each_other(swapped):
    """Only the lower floor is walked, and the upper anchors hear it through the slab."""
    site = house()
    points_m = site.building.anywhere_m(np.random.default_rng(0), 60) * [1, 1, 0] + [0, 0, 1]
    joined = measured(site, points_m, azimuth_deg=2, elevation_deg=2)
    joined = altered(joined, rssi_dbm=-55 - 18.0 * (joined.reports.anchor >= 6))
    joined = with_ids_swapped(joined, 1, 7) if swapped else joined
    for each in (joined, altered(joined, truth_m=np.nan)):
        assert levels_rule_out_swap(Traffic.of(site, each), [1, 7]) != swapped


def test_a_wrong_pose_that_only_fits_some_echoes_is_not_taken(room):
    """Of one anchor's packets, 30% come directly, 50% by an echo that looks like a turn, and 20% from anywhere."""
    points_m = scattered(room, 150)
    joined = measured(room, points_m, azimuth_deg=3)
    kind = np.where(joined.reports.anchor == 0, joined.fix % 10, 0)
    error_deg = np.select([kind < 3, kind < 8], [0, 40], np.random.default_rng(0).uniform(-180, 180, len(kind)))
    found = findings(room, altered(joined, azimuth_deg=joined.reports.azimuth_deg + error_deg))
    assert not any(finding.mend for finding in found)
