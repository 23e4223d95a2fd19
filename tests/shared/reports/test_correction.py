import numpy as np
import pytest
from pydantic import ValidationError

from crossfix.shared.reports import Reports
from crossfix.shared.reports.correction import apply_calibration
from tests.sightings import room_with


def calibrated_room(keys):
    return room_with(('array = "ell"', f'array = "ell"\ncalibration = {{{keys}}}'))


def test_corrections_worked_by_hand():
    site = calibrated_room(
        "range_bias_m = 0.5, range_scale = 1.25, azimuth_scale = 0.8, elevation_scale = 2, mirrored = true, "
        "array_scale = 0.9, phases_h_deg = [0, 90, 0, 0, 180]"
    )
    values = {"range_m": 10.5, "azimuth_deg": 320, "elevation_deg": 10, "iq": 1j}
    reports = apply_calibration(site, Reports.build(site, 3, anchor=[0, 0, 1], polarization=[2, 1, 2], **values))
    assert reports.range_m.tolist() == [8, 8, 10.5]
    assert reports.azimuth_deg.tolist() == [50, 50, -40]
    assert reports.elevation_deg.tolist() == [5, 5, 10]
    assert reports.iq == pytest.approx(np.array([[1j, 1, 1j, 1j, -1j], [1j] * 5, [1j] * 5]), abs=1e-6)
    assert site.elements_m[0][[2, 4]] == pytest.approx(np.array([[-0.09, 0], [0, 0.09]]))


def test_coupling_worked_by_hand():
    # The first offset is (-0.05, 0): element 0 picks up half of element 1, and element 1 half of element 2.
    site = calibrated_room("coupling = [[0, 0.5]]")
    heard = [[1 + 0.5j, 1 + 0.5j, 1, 1, 1], [0, 1 + 0.5j, 1, 1, 1]]
    reports = apply_calibration(site, Reports.build(site, 2, iq=heard))
    assert reports.iq == pytest.approx(np.array([[1] * 5, [0, 1, 1, 1, 1]]), abs=1e-6)


def test_nothing_set_is_no_work(room):
    reports = Reports.build(room, 2)
    assert apply_calibration(room, reports) is reports


def test_a_bundle_depends_on_calibration_but_not_on_the_error_model(room):
    assert calibrated_room("mirrored = true").geometry_id != room.geometry_id
    assert room.changed(error_model={"range_m": 1}, prior={"file": "p.npz"}).geometry_id == room.geometry_id


def test_phases_must_match_the_array():
    with pytest.raises(ValidationError, match="phases_deg has 2 values for 5 elements"):
        calibrated_room("phases_deg = [1, 2]")
