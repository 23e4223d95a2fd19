from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Reports, join
from crossfix.shared.reports.correction import apply_calibration, calibrated
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import coupling_matrix
from crossfix.simulator.channel import Room
from crossfix.simulator.miscalibration import undo_calibration
from crossfix.survey.calibration.phases import fit_arrays
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.edits import with_anchors
from tests.helpers import plane_waves
from tests.sightings import errors_m, scattered


def ceiling(calibration=None, **array):
    places_m = [(2, 2, 3), (6, 2, 3), (2, 5, 3), (6, 5, 3)]
    anchors = [
        {"id": f"a{n}", "position_m": at, "pitch_deg": -90, "array": "BRD4191A"} for n, at in enumerate(places_m)
    ]
    anchors[0]["calibration"] = calibration or {}
    return Site.model_validate(
        {
            "name": "ceiling",
            "area": {"min_m": (0, 0, 0), "max_m": (8, 7, 3.1), "tag_height_m": (1, 1)},
            "arrays": {"BRD4191A": {"board": "BRD4191A", **array}} if array else {},
            "anchors": anchors,
        }
    )


def from_real_boards(site, count, seed=0):
    waves = plane_waves(site, scattered(site, count, seed), channels=(5, 30))
    return undo_calibration(
        site, replace(waves, polarization=1 + (waves.channel == 30).astype(waves.polarization.dtype))
    )


def test_the_board_is_corrected_without_any_key():
    site = ceiling()
    assert site.elements_m[0][15] == pytest.approx([0.0555 * 0.94] * 2, rel=0.01)
    phases_deg = -np.angle(site.corrections["phasors"][0], deg=True)
    assert phases_deg[2, [7, 13]] == pytest.approx([-16, 18], abs=2)
    assert phases_deg[0] == pytest.approx(phases_deg[1:].mean(axis=0), abs=0.1)
    joined = join(from_real_boards(site, 40))
    right, plain = (
        errors_m(open_engine(each).locate(calibrated(each, joined)), joined).mean()
        for each in (site, ceiling(profile=False))
    )
    assert right < 0.02
    assert plain > 0.06


@pytest.mark.parametrize("array", [{"profile": False}, {"pitch_m": 0.04}, {"board": "BRD4185A"}])
def test_other_arrays_are_taken_as_drawn(array):
    site = ceiling(**array)
    assert site.corrections == {}
    assert site.elements_m[0].tolist() == list(map(list, site.array_of(0).elements_m))
    assert site.without_profiles() is site


@pytest.mark.parametrize("own", [{"array_scale": 0.87}, {"phases_v_deg": [10] * 16}, {"coupling_h": [[0.1, 0]]}])
def test_an_anchor_that_describes_its_board_is_not_corrected_twice(own):
    site, plain = ceiling(own), ceiling(own, profile=False)
    reports = Reports.build(site, 4, anchor=[0, 0, 0, 1], polarization=[0, 1, 2, 1], iq=np.exp(1j * np.arange(16)))
    found, wanted = apply_calibration(site, reports).iq, apply_calibration(plain, reports).iq
    assert found[:3] == pytest.approx(wanted[:3], abs=1e-5)
    assert site.geometry["a0"] == plain.geometry["a0"]
    assert np.abs(found[3] - wanted[3]).max() > 0.1


def test_other_keys_leave_the_profile_in_force():
    site = ceiling({"mirrored": True, "range_bias_m": 1})
    assert site.calibrations[0].phases_v_deg == site.calibrations[1].phases_v_deg != ()
    assert site.elements_m[0] == pytest.approx(site.elements_m[1] * [-1, 1])


@pytest.mark.parametrize("pattern", [[10, 5, 9, 6], [0, 3, 12, 15, 0], list(range(15, -1, -1))])
def test_a_pattern_takes_the_profile_of_its_patches(pattern):
    whole, part, patches = ceiling(), ceiling(pattern=pattern, pitch_m=0.037), sorted(set(pattern))
    assert part.corrections["phasors"] == pytest.approx(whole.corrections["phasors"][..., patches])
    found, wanted = (coupling_matrix(site.array_of(0), site.calibrations[0].coupling_h) for site in (part, whole))
    assert found == pytest.approx(wanted[np.ix_(patches, patches)])


def test_the_simulator_puts_the_profile_in():
    site, count = ceiling(), np.arange(150)
    joined = join(Room(site, 0).hear("t", count, count, scattered(site, 150), np.random.default_rng(0)))
    right, plain = (
        np.median(errors_m(open_engine(each).locate(calibrated(each, joined)), joined))
        for each in (site, site.without_profiles())
    )
    assert right < 0.85 * plain


def test_a_fit_starts_from_the_profile_and_keeps_what_it_does_not_change():
    site = ceiling()
    assert with_anchors(site, {0: {"array_scale": 0.9}}).calibrations[0].coupling_v == site.calibrations[0].coupling_v
    joined = join(from_real_boards(site, 5))
    survey = Survey(joined, joined.truth_m, np.arange(5), np.arange(5), has_truth=True)
    fitted = fit_arrays(site, survey, shared=False).anchors[0].calibration
    for key in ("array_scale", "phases_deg", "phases_h_deg", "coupling_v"):
        assert np.array(getattr(fitted, key)) == pytest.approx(np.array(getattr(site.calibrations[0], key)), abs=0.2)
    refitted = fit_arrays(site, survey, shared=True, coupled=True)
    assert errors_m(open_engine(refitted).locate(calibrated(refitted, joined)), joined).mean() < 0.05
