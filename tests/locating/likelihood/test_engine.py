from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.likelihood.prior import Occupancy
from crossfix.shared.errors import InputError
from crossfix.shared.geometry import steering
from crossfix.shared.reports import Joined, Reports, join
from tests.helpers import plane_waves
from tests.sightings import altered, errors_m, measured, room_with, scattered, site_of, waves

HALL = site_of([(0, 0, 2), (12, 0, 2), (12, 10, 2), (0, 10, 2), (6, 0, 2), (6, 10, 2)])
PAIR = site_of([(0, 0, 1), (8, 0, 1)])
MIXED = room_with(
    ("[arrays.ell]", "[arrays.line]\nelements_m = [[0, 0], [0.05, 0], [0.1, 0]]\n[arrays.ell]"),
    ('array = "ell"', 'array = "line"'),
    ('array = "ell"', ""),
    ("[1.2, 1.2]", "[0.5, 2]"),
)


def locate(site, joined, **options):
    return LikelihoodEngine(site).locate(joined, **options)


def one_fix(site, **columns):
    rows = len(next(iter(columns.values())))
    return join(Reports.build(site, rows, **{"tag": "t", "sequence": 0, "anchor": range(rows)} | columns))


def test_azimuths_worked_by_hand():
    found = locate(site_of([(0, 0, 1), (8, 0, 1), (4, 9, 1)]), one_fix(HALL, azimuth_deg=[45, 135, -90]))
    assert found.position_m[0] == pytest.approx([4, 4, 1], abs=0.05)


def test_ranges_worked_by_hand():
    found = locate(site_of([(1, 1, 1), (7, 1, 1), (4, 9, 1)]), one_fix(HALL, range_m=[5, 5, 4]))
    assert found.position_m[0] == pytest.approx([4, 5, 1], abs=0.05)


def test_exact_iq_is_placed_well_within_a_cell(room):
    joined = join(plane_waves(room, scattered(room, 50)))
    assert errors_m(locate(room, joined), joined).mean() < 0.02


@pytest.mark.parametrize("noises", [{"azimuth_deg": 0, "elevation_deg": 0, "range_m": 0}, None])
def test_height_is_found_within_the_range(noises):
    site = room_with(("[1.2, 1.2]", "[0.2, 2.2]"))
    points_m = scattered(site, 40)
    found = locate(site, measured(site, points_m, **noises) if noises else waves(site, points_m, 0))
    assert np.abs(found.position_m - points_m)[:, 2].mean() < 0.15


@pytest.mark.parametrize(
    ("noises", "median_m"),
    [({"range_m": 0.3}, 0.5), ({"azimuth_deg": 5}, 0.7), ({"range_m": 0.3, "azimuth_deg": 3}, 0.25)],
)
def test_blocked_paths_neither_drag_the_fix_nor_fool_the_radius(noises, median_m):
    joined = measured(HALL, scattered(HALL, 400), blocked=0.25, **noises)
    found = locate(HALL, joined)
    assert found.answered.mean() > 0.99
    assert np.nanmedian(errors_m(found, joined)) < median_m
    assert 0.92 < np.mean(errors_m(found, joined) < found.radius95_m) < 1


def test_a_wild_angle_discredits_its_own_range():
    joined = measured(HALL, [(5, 4, 1)], range_m=0, azimuth_deg=0)
    late = altered(joined, range_m=joined.reports.range_m + np.eye(6)[0] * 0.6)
    blocked = altered(late, azimuth_deg=late.reports.azimuth_deg + np.eye(6)[0] * 120)
    assert errors_m(locate(HALL, blocked), joined) < errors_m(locate(HALL, late), joined) / 3


def test_two_peaks_are_both_inside_the_radius():
    corridor = site_of([(1, 5, 1), (6, 5, 1), (11, 5, 1)])
    joined = measured(corridor, [(4, 8, 1)], range_m=0)
    found = locate(corridor, joined)
    for peak_m in ([4, 8], [4, 2]):
        assert np.linalg.norm(found.position_m[0, :2] - peak_m) < found.radius95_m[0] < 7.5


def test_repeated_angles_count_once():
    once = one_fix(PAIR, azimuth_deg=[45, 135])
    often = one_fix(PAIR, azimuth_deg=[45, 135] * 4, anchor=[0, 1] * 4, channel=range(8))
    assert locate(PAIR, often).radius95_m == pytest.approx(locate(PAIR, once).radius95_m, rel=1e-3)


def test_each_kind_of_measurement_counts_in_one_fix():
    point_m = np.array([3, 4, 1.2])
    offset_m = (point_m - MIXED.positions_m)[:, None] @ MIXED.rotations
    iq = np.zeros((4, 5), complex)
    iq[0, :3] = steering(MIXED.elements_m[0], offset_m[0, 0] / np.linalg.norm(offset_m[0]), 5)
    exact = measured(MIXED, [point_m], range_m=0, azimuth_deg=0, elevation_deg=0).reports
    only = np.where(np.eye(4), 1, np.nan)
    angles = {"azimuth_deg": exact.azimuth_deg * only[2], "elevation_deg": exact.elevation_deg * only[3]}
    found = locate(MIXED, one_fix(MIXED, iq=iq, channel=[5] * 4, range_m=exact.range_m * only[1], **angles))
    assert found.anchors.tolist() == [4]
    assert found.position_m[0, :2] == pytest.approx(point_m[:2], abs=0.3)


@pytest.mark.parametrize(
    "columns",
    [
        {"azimuth_deg": [45]},
        {"range_m": [3, np.nan]},
        {"range_m": [-5, 1e9]},
        {"azimuth_deg": [-135, -45]},
    ],
)
def test_no_fix_without_two_measurements_that_place_the_tag(columns):
    found = locate(PAIR, one_fix(PAIR, **columns))
    assert np.isnan(found.position_m).all()
    assert not np.isnan(found.radius95_m).any()


def test_an_empty_batch(room):
    assert len(locate(room, join(Reports.build(room, 0)))) == 0


ODD = st.sampled_from([np.nan, np.inf, 0, -1e9, 1e9, -3, 1e-30, 2.5, 45, 90, 400, -60])


@given(
    st.lists(
        st.tuples(
            st.tuples(st.integers(0, 2), st.integers(0, 3), st.integers(-1, 39)),
            st.tuples(ODD, ODD, ODD, ODD),
            st.lists(st.sampled_from([0, 0, 1, -1j, 1e9, 1e-20]), min_size=5, max_size=5),
        ),
        min_size=1,
        max_size=12,
    )
)
@pytest.mark.filterwarnings("error")
def test_odd_rows_never_raise(rows):
    keys, values, iq = (np.array(column) for column in zip(*rows, strict=True))
    columns = dict(zip(("sequence", "anchor", "channel"), keys.T, strict=True))
    columns |= dict(zip(("rssi_dbm", "azimuth_deg", "elevation_deg", "range_m"), values.T, strict=True))
    iq = iq * (np.arange(5) < MIXED.element_counts[columns["anchor"], None])  # As every reader ensures.
    joined = join(Reports.build(MIXED, len(rows), tag="t", iq=iq, **columns))
    engine = LikelihoodEngine(MIXED)
    found = engine.locate(joined, bearings=True)
    assert (found.radius95_m > 0).all() and np.isfinite(found.covariance_m2).all()
    assert (np.abs(found.position_m[found.answered, 2] - 1.5) <= 1.5).all()
    assert engine.likelihood_map(joined[:1], 100).probability.sum() == pytest.approx(1)


def test_a_fix_does_not_depend_on_its_batch():
    site = room_with(("[8, 6, 3]", "[200, 100, 3]"))
    points_m = np.random.default_rng(0).uniform([1, 1, 1.2], [7, 5, 1.2], (30, 3))
    parts = [waves(site, points_m, 0.5), measured(site, points_m, range_m=9), measured(site, points_m, azimuth_deg=9)]
    joined = Joined.concat(parts)
    joined = joined.where(np.random.default_rng(1).random(len(joined.fix)) < 0.8)
    engine = LikelihoodEngine(site)
    alone_m = [engine.locate(joined[fix : fix + 1]).position_m[0] for fix in range(len(joined))]
    np.testing.assert_allclose(engine.locate(joined).position_m, alone_m, atol=1e-5, rtol=0)


def test_a_vast_site_far_from_the_origin(room):
    joined = waves(room, scattered(room, 40), 0.3)
    shift_m = np.array([5e6, 4e5, 0])
    anchors = [a.model_dump() | {"position_m": tuple(a.position_m + shift_m)} for a in room.anchors]
    corners = {"min_m": tuple(shift_m - [2000, 2000, 0]), "max_m": tuple(shift_m + np.array([2000, 2000, 3]))}
    vast = room.changed(anchors=anchors, area=corners | {"tag_height_m": (1.2, 1.2)})
    gap_m = locate(vast, joined).position_m - shift_m - locate(room, joined).position_m
    assert np.abs(gap_m).max() < 0.1
    assert LikelihoodEngine(vast).likelihood_map(joined[:1]).cell_m < 1


def test_bearings_are_the_anchors_own(room):
    here, there = (plane_waves(room, [point_m]) for point_m in ([2, 3, 1.2], [6, 1, 1.2]))
    joined = join(replace(here, iq=np.where(here.anchor[:, None] == 0, there.iq, here.iq))[here.anchor < 3])
    bearings = locate(room, joined, bearings=True).bearings[0]
    towards = np.array([[6, 1, 1.2], [2, 3, 1.2], [2, 3, 1.2]]) - room.positions_m[:3]
    assert bearings[:3] == pytest.approx(towards / np.linalg.norm(towards, axis=1, keepdims=True), abs=0.01)
    assert np.isnan(bearings[3]).all()


def test_iq_without_levels_or_with_a_dead_element(room):
    joined = waves(room, scattered(room, 20), 0)
    joined = altered(joined, rssi_dbm=np.nan, iq=joined.reports.iq * [1, 0, 1, 1, 1])
    assert errors_m(locate(room, joined), joined).mean() < 0.1


@pytest.mark.parametrize("max_cells", [16, 900, 20_000])
def test_the_map_peaks_at_the_tag(max_cells):
    found = LikelihoodEngine(HALL).likelihood_map(measured(HALL, [(9, 2, 1)], range_m=0), max_cells)
    y, x = np.unravel_index(found.probability.argmax(), found.probability.shape)
    assert max_cells / 3 < found.probability.size <= max_cells
    assert found.min_m + found.cell_m * np.array([x + 0.5, y + 0.5]) == pytest.approx([9, 2], abs=found.cell_m)


def test_a_prior_sharpens_usual_places_and_still_finds_new_ones(tmp_path):
    (tmp_path / "aisle.npz").write_bytes(Occupancy(np.array([0, 3.95]), 0.1, np.ones((1, 120))).to_npz())
    site = HALL.changed(prior={"file": str(tmp_path / "aisle.npz")})
    usual = measured(HALL, [(x, 4, 1) for x in np.linspace(1, 11, 100)], range_m=0.3)
    assert np.median(errors_m(locate(site, usual), usual)) < 0.7 * np.median(errors_m(locate(HALL, usual), usual))
    new = measured(HALL, [(5, 7, 1)], range_m=0)
    assert errors_m(locate(site, new), new) < 0.1


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "Keep the prior beside"),
        (lambda path: path.write_text("text"), "not a prior"),
        (lambda path: np.savez(path, min_m=[0, 0], cell_m=1, weight=np.array([[{}]])), "not a prior"),
        (lambda path: np.savez(path, min_m=[0, 0], cell_m=1, weight=[[-1, 3]]), "not negative"),
        (lambda path: np.savez_compressed(path, min_m=[0, 0], cell_m=1, weight=np.ones((1500, 1500))), "at most"),
    ],
)
def test_a_bad_prior_is_refused(tmp_path, write, cause):
    write(tmp_path / "prior.npz")
    with pytest.raises(InputError, match=cause):
        LikelihoodEngine(HALL.changed(prior={"file": str(tmp_path / "prior.npz")}))
