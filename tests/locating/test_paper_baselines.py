from dataclasses import replace

import numpy as np
import pytest

from crossfix.cli.options import scene_site_file
from crossfix.files.recording import write_recording
from crossfix.locating.crossing import cross_azimuths
from crossfix.locating.engines import open_engine
from crossfix.locating.gaussian_maps import log_likelihood_maps, residual_maps
from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Reports, join
from crossfix.shared.site import load_site
from crossfix.simulator.cabin import Boarding
from tests.helpers import plane_waves, run_crossfix

POINTS_M = np.array([[2, 1.5, 1.2], [6.5, 4, 1.2], [4, 3, 1.2]])

CABIN = load_site(scene_site_file("cabin"))


def locate(site, name, reports):
    return open_engine(site, name=name).locate(join(reports), bearings=True)


def test_two_bearings_cross_where_they_do_on_paper():
    bearings = np.array([[[1, 1, -0.5], [-1, 1, 0], [0, 1, 0]]])
    anchors_m = np.array([[0, 0], [4, 0], [9, 9]])
    position_m, covariance_m2 = cross_azimuths(np, anchors_m, bearings, np.array([[1, 1, 0]]), 0.1)
    assert position_m[0] == pytest.approx([2, 2], abs=1e-3)
    assert covariance_m2[0] == pytest.approx(0.08 * np.eye(2), abs=1e-3)


def test_parallel_bearings_say_nothing_along_their_line():
    bearings = np.array([[[1.0, 0, 0], [-1, 0, 0]]])
    _, covariance_m2 = cross_azimuths(np, np.array([[-2, 0], [2, 0]]), bearings, np.ones((1, 2)), 0.1)
    assert covariance_m2[0, 0, 0] > 50**2


@pytest.mark.parametrize("channels", [(37, 38, 39), (5,)])
def test_pdda_finds_plane_waves(room, channels):
    estimates = locate(room, "pdda", plane_waves(room, POINTS_M, channels=channels))
    assert estimates.position_m == pytest.approx(POINTS_M, abs=0.03)
    assert angles_deg(estimates.bearings[0, 0])[0] == pytest.approx(35.84, abs=0.3)


def test_pdda_takes_the_stronger_polarisation(room):
    strong = replace(plane_waves(room, POINTS_M), polarization=np.full(36, 2, np.int8))
    weak = replace(plane_waves(room, POINTS_M[::-1]), polarization=np.ones(36, np.int8), rssi_dbm=strong.rssi_dbm - 1)
    assert locate(room, "pdda", Reports.concat([weak, strong])).position_m == pytest.approx(POINTS_M, abs=0.03)


def test_pdda_needs_two_anchors(room):
    reports = plane_waves(room, POINTS_M)
    estimates = locate(room, "pdda", reports[reports.anchor <= reports.sequence])
    assert estimates.answered.tolist() == [False, True, True]
    assert estimates.anchors.tolist() == [1, 2, 3]


@pytest.mark.parametrize(("pitch_deg", "answered"), [(0, True), (-90, False)])
def test_pdda_uses_a_line_of_elements_only_where_it_gives_a_bearing(room, pitch_deg, answered):
    site = room.changed(
        arrays={"ell": {"elements_m": [[0, 0], [0.05, 0], [0.1, 0]]}},
        anchors=[
            anchor.model_dump() | {"pitch_deg": pitch_deg, "position_m": (*anchor.position_m[:2], 1.2)}
            for anchor in room.anchors
        ],
    )
    expected_m = POINTS_M if answered else np.full((3, 3), np.nan)
    estimates = locate(site, "pdda", plane_waves(site, POINTS_M))
    assert estimates.position_m == pytest.approx(expected_m, abs=0.03, nan_ok=True)


def test_maps_are_gaussian_and_angles_wrap():
    residuals = residual_maps(np.array([5.3, 4.4]), np.array([-178.0, 173]), np.array(5.0), np.array(179.0 + 360))
    assert np.array(residuals) == pytest.approx(np.array([[0.3, -0.6], [3, 6]]))
    assert np.array(log_likelihood_maps(*residuals)) == pytest.approx(np.array([[-0.5, -2], [-0.5, -2]]))


@pytest.mark.parametrize("kinds", [("range_m",), ("azimuth_deg",), ("range_m", "azimuth_deg")])
def test_the_gaussian_product_peaks_at_the_tag(room, kinds):
    fix, anchor = np.divmod(np.arange(12), 4)
    offset_m = np.einsum("rij,ri->rj", room.rotations[anchor], POINTS_M[fix] - room.positions_m[anchor])
    measured = {"range_m": np.linalg.norm(offset_m, axis=1), "azimuth_deg": angles_deg(offset_m)[0]}
    reports = Reports.build(room, 12, tag="t", sequence=fix, anchor=anchor, **{kind: measured[kind] for kind in kinds})
    assert locate(room, "gaussian", reports).position_m == pytest.approx(POINTS_M, abs=0.1)
    assert not locate(room, "gaussian", reports[anchor == 0]).answered.any()


def test_the_gaussian_product_collapses_in_a_cabin_and_its_radius_says_so():
    boarding = Boarding(CABIN, 0)
    tags, truth_m = boarding.positions(boarding.duration_s)
    joined = join(boarding.hear(tags, 0, 0.0, truth_m, np.random.default_rng(0)))
    estimates = open_engine(CABIN, name="gaussian").locate(joined)
    error_m = np.linalg.norm(estimates.position_m - joined.truth_m, axis=1)
    assert np.median(error_m) > 1
    assert (error_m < estimates.radius95_m).mean() > 0.9


def test_an_engine_says_what_a_recording_lacks(room, room_file, tmp_path):
    write_recording(room, tmp_path / "iq.parquet", [plane_waves(room, POINTS_M)])
    arguments = ("locate", room_file, tmp_path / "iq.parquet", "--out", tmp_path / "out.csv", "--engine")
    assert "gaussian engine needs: range_m or azimuth_deg" in run_crossfix(*arguments, "gaussian").stderr
    assert not (tmp_path / "out.csv").exists()
    assert "Located 3 of 3" in run_crossfix(*arguments, "pdda").stdout
