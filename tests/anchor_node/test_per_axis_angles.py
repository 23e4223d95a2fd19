from dataclasses import replace

import numpy as np
import pytest

from crossfix.anchor_node.vendors.ublox import parse_line, reports_from_events
from crossfix.files.recording import read_reports, write_recording
from crossfix.shared.reports import Reports, join
from crossfix.shared.reports.correction import apply_calibration, read_angles_as
from crossfix.shared.transport.wire import decode_measurements, encode_measurements

# u_y = -sin 30 and u_z = sin 45 leave u_x = 0.5, so the per-axis reading is an azimuth of -45 degrees.
NINE_FIELDS = '+UUDF:00AA11BB22CC,-57,30,45,0,19,"a1","",120450'
TEN_FIELDS = NINE_FIELDS + ",7"


def with_angles(site, angles):
    first = site.anchors[0].model_dump() | {"calibration": {"angles": angles}}
    return site.changed(anchors=[first, *site.anchors[1:]])


@pytest.mark.parametrize(
    ("line", "angles", "azimuth_deg"),
    [
        (NINE_FIELDS, None, -30),
        (NINE_FIELDS, "spherical", -30),
        (NINE_FIELDS, "per_axis", -45),
        (TEN_FIELDS, None, -45),
        (TEN_FIELDS, "spherical", -30),
        (TEN_FIELDS, "per_axis", -45),
        (TEN_FIELDS.replace(",45,", ",,"), None, -30),
    ],
)
def test_a_line_is_read_the_same_from_a_recording_and_over_mqtt(room, tmp_path, line, angles, azimuth_deg):
    reports, site = reports_from_events(room, 0, [parse_line(line)], 0.0), with_angles(room, angles)
    write_recording(room, tmp_path / "walk.csv", [reports])
    (payload,) = encode_measurements(room, 0, join(reports))
    for arrived in (*read_reports(site, tmp_path / "walk.csv"), decode_measurements(payload, site, 0, 0.0)):
        assert apply_calibration(site, arrived).azimuth_deg == pytest.approx([azimuth_deg], abs=1e-3)


def test_the_key_mends_a_recording_that_holds_per_axis_angles_as_azimuths(room, tmp_path):
    (tmp_path / "old.csv").write_text("tag,time_s,anchor,azimuth_deg,elevation_deg\nt,0,a1,-30,45\nt,0,a2,-30,45\n")
    site = with_angles(room, "per_axis")
    (reports,) = read_reports(site, tmp_path / "old.csv")
    assert apply_calibration(site, reports).azimuth_deg == pytest.approx([-45, -30])


def test_every_pair_of_whole_angles_can_be_read_the_other_way_afterwards(room):
    azimuth_deg, elevation_deg = np.mgrid[-90:91, -90:91].reshape(2, -1)
    reports = replace(
        Reports.build(room, len(azimuth_deg), azimuth_deg=azimuth_deg), elevation_deg=elevation_deg.astype("f4")
    )
    converted = read_angles_as(reports, per_axis=True)
    assert np.abs(converted.azimuth_deg).max() < 91
    assert read_angles_as(converted, per_axis=False).azimuth_deg == pytest.approx(azimuth_deg, abs=0.01)
