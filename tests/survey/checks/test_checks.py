"""The anchors' checks on recordings: each fault is named and left out, and nothing else is."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.radio.learned import Learned
from crossfix.shared.reports import Joined, arrange, join
from crossfix.shared.site import load_site
from crossfix.simulator import faults
from crossfix.simulator.scene import Scene
from crossfix.survey.checks.checker import RecordingChecks
from crossfix.survey.checks.evidence import Beliefs, Comparison
from crossfix.survey.checks.samples import Sampler
from crossfix.survey.diagnosis.findings import Finding, mended
from crossfix.survey.evaluation import located
from crossfix.survey.sightings import sightings_of
from tests.locating.walks import through
from tests.shapes import WOODEN_HALL
from tests.sightings import altered, errors_m, measured, site_of, stroll, waves

ONSET_S = 3.0
HALL = site_of([(0, 0, 2.5), (12, 0, 2.5), (12, 10, 2.5), (0, 10, 2.5), (6, 0, 2.5), (5, 10, 2.5)])


def walk_in(kind, room, fixes=260):
    if kind == "iq":
        return room, waves(room, stroll(room, fixes))
    noise = {"range_m": 0.1} if kind == "ranges" else {"azimuth_deg": 3, "elevation_deg": 3}
    return HALL, measured(HALL, stroll(HALL, fixes), blocked=0.05, **noise)


def checked(site, joined, batch=10_000):
    checks = RecordingChecks(open_engine(site))
    batches = [joined[start : start + batch] for start in range(0, len(joined), batch)]
    return checks, Fixes.concat([part for each in batches for part, _ in checks.follow(each, checks.locate(each))])


FAULTS = {
    "knocked": lambda site, fixes: faults.rehung(site, fixes, 1, ONSET_S, yaw_deg=site.anchors[1].yaw_deg + 12),
    "moved": lambda site, fixes: faults.rehung(site, fixes, 1, ONSET_S, position_m=site.positions_m[1] + [-1, 2.5, 0]),
    "swapped": lambda site, fixes: faults.swapped(fixes, 1, 2, ONSET_S),
    "frozen": lambda site, fixes: faults.frozen(fixes, 1, ONSET_S),
    "noisy": lambda site, fixes: faults.noisy(fixes, 1, ONSET_S),
}


@pytest.mark.parametrize(
    ("kind", "fault"),
    [*(("iq", fault) for fault in FAULTS), ("angles", "knocked"), *(("ranges", fault) for fault in [*FAULTS][1:])],
)
def test_a_fault_is_named_within_200_fixes_and_its_change_mends_it(room, kind, fault):
    site, sound = walk_in(kind, room, 400)
    faulty = FAULTS[fault](site, sound)
    checks, fixes = checked(site, faulty)
    (named_s, (first,)), (_, (last,)) = checks.verdicts[0], checks.verdicts[-1]
    assert ONSET_S < named_s < ONSET_S + 20
    assert first.anchor_ids == last.anchor_ids == (("a2", "a3") if fault == "swapped" else ("a2",))
    assert last.kind == fault
    assert np.mean((errors_m(fixes, faulty) > np.maximum(2 * fixes.radius95_m, 1))[fixes.time_s > named_s]) <= 0.02
    assert bool(last.change) == (fault not in ("frozen", "noisy"))
    if last.change:
        later, accepted = sound.time_s > ONSET_S, mended(site, [Finding("", "", "", last.change)])
        before_m = np.nanmean(errors_m(open_engine(site).locate(sound[later]), sound[later]))
        assert np.nanmean(errors_m(open_engine(accepted).locate(faulty[later]), faulty[later])) < 1.1 * before_m + 0.01


def test_a_mended_anchor_is_trusted_again_whatever_the_batches(room):
    site, sound = walk_in("iq", room, 520)
    joined = Joined.concat([faults.noisy(sound[:200], 1, 0), sound[200:]])
    (whole, fixes), (cut, in_parts) = checked(site, joined), checked(site, joined, batch=37)
    assert [len(found) for _, found in whole.verdicts] == [1, 0]
    assert fixes.anchors[[0, 199, -1]].tolist() == [4, 3, 4]
    assert whole.verdicts == cut.verdicts
    np.testing.assert_allclose(fixes.position_m, in_parts.position_m, atol=1e-4)


def test_a_swap_that_fits_either_pair_gives_no_position_until_it_is_mended(room):
    site, sound = walk_in("iq", room, 520)
    checks, fixes = checked(site, Joined.concat([faults.swapped(sound[:200], 0, 2, 0), sound[200:]]))
    assert [[(len(each.anchor_ids), each.change) for each in found] for _, found in checks.verdicts] == [[(4, {})], []]
    assert fixes.answered[[199, -1]].tolist() == [False, True]


@pytest.mark.parametrize("blocked", [[1], [1, 2]])
def test_an_hour_behind_a_cabinet_is_no_anchors_fault(room, blocked):
    joined = waves(room, [[2.5, 4, 1.2]] * 400, noise=0.4)
    joined = faults.rehung(room, joined, 0, 0, yaw_deg=room.anchors[0].yaw_deg + 20)  # An echo bends this bearing.
    for anchor in blocked:
        joined = faults.noisy(joined, anchor, 0, seed=anchor)
    checks, _ = checked(room, altered(joined, time_s=joined.reports.time_s * 90))
    assert checks.verdicts == []


def test_an_array_that_takes_one_end_of_a_corridor_for_the_other_is_not_at_fault(room):
    places_m = [(2, 0.5, 2.9), (7, 2.5, 2.9), (24, 1.5, 2.9)]
    anchors = [{"id": f"a{n}", "position_m": at_m, "pitch_deg": -90, "array": "ell"} for n, at_m in enumerate(places_m)]
    site = room.changed(anchors=anchors, area=room.area.model_dump() | {"max_m": [30, 3, 3]})
    path_m = np.column_stack([5 + 4.5 * np.sin(np.arange(300) / 40), np.full((300, 2), [1.5, 1.2])])
    checks, _ = checked(site, faults.rehung(site, waves(site, path_m), 2, 0, yaw_deg=180))
    assert checks.verdicts == []


def test_tags_on_a_wooden_mezzanine_get_no_anchor_under_it_blamed():
    walk_m = through((1, 1), (5, 3), (1, 6), (5, 9), (1, 12), (5, 15), (1, 15), (1, 1))
    joined = waves(WOODEN_HALL, np.insert(walk_m, 2, 4.3, axis=1))
    checks, _ = checked(WOODEN_HALL, faults.noisy(joined, 6, 0))
    assert checks.verdicts == []


@pytest.mark.parametrize(("others", "least", "most"), [(2, 0.5, 0.6), (5, 0, 0.15)])
def test_a_range_that_is_far_too_short_says_little_if_only_two_others_placed_the_tag(others, least, most):
    joined = measured(HALL, [(4, 6, 1)], range_m=0.1)
    sightings, beliefs = sightings_of(HALL, joined), Beliefs.of(HALL, Learned(HALL.error_model), np.full(5, 0.4))
    sightings.values[5, -1] -= 3
    placed = Comparison.fitted(beliefs, sightings[:others], np.full(others, 0.8), joined.truth_m)
    assert least < np.exp(replace(placed, sightings=sightings[5:], clear=np.array([0.8])).evidence()[0, 0]) < most


def test_a_crowd_that_hides_far_tags_is_no_anchors_fault():
    site = site_of([(4 * n, 3 * (n % 2), 1.2) for n in range(8)], max_m=(30, 3, 3))
    places_m = np.random.default_rng(0).uniform([0, 0.5, 1.2], [10, 2.5, 1.2], (150, 3))
    checks, _ = checked(site, faults.noisy(measured(site, places_m, range_m=0.1, azimuth_deg=3), 7, 0))
    assert checks.verdicts == []


def test_tracking_leaves_a_faulty_anchor_out_and_says_so(room, caplog):
    site, sound = walk_in("iq", room)
    joined = faults.rehung(site, sound, 1, 0, yaw_deg=site.anchors[1].yaw_deg - 30)
    ((tracks, _),), ((fixes, _),) = (located(open_engine(site), [joined], track=track) for track in (True, False))
    assert (tracks.anchors[-1], fixes.anchors[-1]) == (3, 4)
    assert errors_m(tracks, joined)[-50:].mean() < 0.2
    assert "anchor 'a2' has turned by about 30 degrees" in caplog.text


def test_a_busy_site_is_sampled_a_few_times_a_second():
    count, random = 200_000, np.random.default_rng(0)
    tag = (np.arange(count) % 2000).astype(str).astype(object)
    columns = dict.fromkeys(
        ("covariance_m2", "radius95_m", "anchors", "bearings", "with_height_m2", "sequence"), np.zeros(count)
    )
    fixes = Fixes(position_m=random.uniform(0, 50, (count, 3)), tag=tag, time_s=np.arange(count) / 20_000, **columns)
    assert 100 < len(list(Sampler(4).pick(fixes))) < 500


def test_four_sound_anchors_whose_errors_look_like_a_shift_are_left_alone():
    # Many tags all over the demo's room, where a2 seems to be 0.7 m off.
    site = load_site(DEMO_FOLDER / "site.toml")
    walk = join(Scene(site, "walk", 4, 10, 0).reports(range(500)))
    picked = Joined.concat([walk[fix : fix + 1] for fix in np.random.default_rng(0).integers(len(walk), size=600)])
    tag = picked.fix.astype(str).astype(object)
    joined = arrange(replace(picked.reports, tag=tag, time_s=picked.fix / 20, sequence=picked.fix), picked.fix)
    assert checked(site.changed(model=None), joined)[0].verdicts == []


def test_a_tilt_of_15_degrees_is_named(room):
    site, sound = walk_in("iq", room, 400)
    tilted_deg = site.anchors[1].pitch_deg + 15
    checks, _ = checked(site, faults.rehung(site, sound, 1, ONSET_S, pitch_deg=tilted_deg))
    (last,) = checks.verdicts[-1][1]
    assert (last.kind, last.change) == ("knocked", {"a2": {"pitch_deg": pytest.approx(tilted_deg, abs=2)}})


def test_a_knocked_anchor_is_learned_anew_and_taken_back(room):
    # The first fit after it is taken back rests on a few seconds, and may be 2 degrees off. The walk outlasts that.
    joined = waves(room, stroll(room, 1700)[::2])
    joined = faults.rehung(room, joined, 1, ONSET_S, yaw_deg=room.anchors[1].yaw_deg + 30)
    checks, fixes = checked(room, altered(joined, time_s=joined.reports.time_s * 2.5))
    assert {fault.anchor_ids for _, found in checks.verdicts for fault in found} == {("a2",)}
    assert checks.verdicts[-1][1] == ()
    assert checks.trusted.learned.corrections["a2"].turn_deg[2] == pytest.approx(30, abs=2)
    assert fixes.anchors[[200, -1]].tolist() == [3, 4]
    assert errors_m(fixes, joined)[-50:].mean() < 0.15
    assert "until its new pose was learned" in next(checks.summary())


def test_anchors_that_were_hung_by_eye_are_left_to_the_learning(room):
    site, joined = walk_in("iq", room, 400)
    for anchor, by_deg in enumerate((-4, 10, 3, -6)):
        joined = faults.rehung(site, joined, anchor, 0, yaw_deg=site.anchors[anchor].yaw_deg + by_deg)
    assert checked(site, joined)[0].verdicts == []


@pytest.mark.parametrize(("long_m", "from_s", "until_s"), [(0.9, 0, 99), (-0.9, 0, 99), (15, 10, 99), (2, 0, 20)])
def test_a_bias_or_an_obstacle_is_no_fault_of_an_anchor_that_ranges(room, long_m, from_s, until_s):
    site, sound = walk_in("ranges", room, 400)
    reports = sound.reports
    hidden = (reports.anchor == 1) & (from_s <= reports.time_s) & (reports.time_s < until_s)
    assert checked(site, altered(sound, range_m=reports.range_m + long_m * hidden))[0].verdicts == []
