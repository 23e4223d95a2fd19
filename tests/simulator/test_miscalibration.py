import numpy as np
import pytest

from crossfix.cli.options import scene_site_file
from crossfix.shared.reports import Reports
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.site import load_site
from crossfix.shared.site.calibration import AnchorCalibration
from crossfix.simulator.miscalibration import undo_calibration
from crossfix.simulator.scene import Scene

FAULTS = {
    "angles": "per_axis",
    "range_bias_m": 0.4,
    "range_scale": 1.1,
    "azimuth_scale": 0.8,
    "elevation_scale": 1.2,
    "gain_db": 4,
    "mirrored": True,
    "phases_deg": [0, 40, -90, 10, 170],
    "phases_v_deg": [5, -40, 90, 0, 20],
    "phases_h_deg": [0, 0, 30, 60, 90],
    "coupling": [[0.2, 0.1]],
    "coupling_v": [[0.1, -0.2], [0.1, 0]],
    "coupling_h": [[0, 0.3], [0, 0], [-0.1, 0.1]],
}
MEASURED = ("iq", "azimuth_deg", "elevation_deg", "range_m", "rssi_dbm")


def calibrated(site, calibration, **keys):
    return site.changed(anchors=[anchor.model_dump() | {"calibration": calibration} | keys for anchor in site.anchors])


def same(first, second):
    return all(np.allclose(getattr(first, name), getattr(second, name), atol=1e-3, equal_nan=True) for name in MEASURED)


def test_every_calibration_key_is_covered():
    assert {*FAULTS, "array_scale"} == set(AnchorCalibration.model_fields)


@pytest.mark.parametrize("faults", [*({key: value} for key, value in FAULTS.items()), FAULTS], ids="+".join)
def test_calibration_takes_away_exactly_what_was_put_in(room, faults):
    site, rng = calibrated(room, faults), np.random.default_rng(0)
    angles = {name: rng.uniform(-60, 60, 24) for name in ("azimuth_deg", "elevation_deg")}
    iq = np.exp(1j * rng.uniform(0, 6, (24, 5)))
    rows = np.arange(24)
    true = Reports.build(
        site, 24, anchor=rows % 4, polarization=rows % 3, iq=iq, range_m=rows + 1, rssi_dbm=-60, **angles
    )
    reported = undo_calibration(site, true)
    assert not same(reported, true)
    assert same(apply_calibration(site, reported), true)


def test_reported_is_scale_times_true_plus_bias(room):
    site = calibrated(room, {key: FAULTS[key] for key in ("range_bias_m", "range_scale", "azimuth_scale", "mirrored")})
    reported = undo_calibration(site, Reports.build(site, 1, range_m=10, azimuth_deg=30))
    assert (reported.range_m[0], reported.azimuth_deg[0]) == pytest.approx((11.4, -24))


@pytest.mark.parametrize("scene", ["walk", "cabin"])
def test_a_calibrated_site_reads_the_same_from_its_scene_as_a_faultless_one(scene):
    plain = load_site(scene_site_file("cabin"))
    site = calibrated(plain, {key: FAULTS[key] for key in ("range_bias_m", "range_scale", "azimuth_scale", "mirrored")})
    expected, reported = (Scene(each, scene, 3, None, 0).reports(range(20)) for each in (plain, site))
    assert same(apply_calibration(site, reported), expected)


def test_a_mirrored_and_scaled_array_is_simulated_as_it_really_is(room):
    site = calibrated(room, {"mirrored": True, "array_scale": 0.9})
    drawn = room.changed(arrays={"ell": {"elements_m": (room.elements_m[0] * [-0.9, 0.9]).tolist()}})
    assert same(*(Scene(each, "walk", 3, None, 0).reports(range(5)) for each in (site, drawn)))
