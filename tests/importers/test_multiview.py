import json

import numpy as np
import pytest

from crossfix.importers.multiview import is_multiview_folder, read_multiview
from crossfix.shared.errors import InputError

ANCHORS = [
    {
        "anchor": 2,
        "x_anchor": 13.9,
        "y_anchor": 7,
        "z_anchor": 2.5,
        "az_anchor": 225,
        "el_anchor": 0,
        "reference_power": -40,
    },
    {
        "anchor": 4,
        "x_anchor": 0.3,
        "y_anchor": 0.3,
        "z_anchor": 2.5,
        "az_anchor": 45,
        "el_anchor": 0,
        "reference_power": -45,
    },
]


def record(anchor, point, x_m, **changes):
    return {
        "anchor": anchor,
        "point": point,
        "x_tag": x_m,
        "y_tag": 2.5,
        "z_tag": 1.5,
        "los": 1,
        "relative_power": -12.5,
        "pdda_input_real": [2e-5, 0, -2e-5, 0, 1e-5],
        "pdda_input_imag": [0, 2e-5, 0, -2e-5, 0],
        "true_phi": 3.0,
        "pdda_phi": None,
    } | changes


@pytest.fixture
def folder(tmp_path):
    for name in ("CH37_V", "CH39_H"):
        tags = [record(4, 8, 1.1), record(2, 8, 1.1), record(4, 0, 0), record(2, 9, 1.3)]
        (tmp_path / f"tag_ml_export_{name}.json").write_text(json.dumps(tags), encoding="utf-8-sig")
        (tmp_path / f"anchor_ml_export_{name}.json").write_text(json.dumps(ANCHORS))
    return tmp_path


def test_a_room_becomes_a_site_and_reports(folder):
    assert is_multiview_folder(folder) and not is_multiview_folder(folder / "tag_ml_export_CH37_V.json")
    site, reports = read_multiview(folder)
    assert site.anchor_ids == ["a2", "a4"]
    assert (site.anchors[0].position_m, site.anchors[0].yaw_deg) == ((13.9, 7, 2.5), 225)
    assert (site.area.min_m, site.area.max_m, site.area.tag_height_m) == ((0, 0, 0), (14.2, 7.3, 3), (1.5, 1.5))
    assert reports.sequence.tolist() == [8, 8, 8, 8, 9, 9]
    assert reports.anchor.tolist() == [1, 0, 1, 0, 0, 0]
    assert reports.channel.tolist() == [37, 37, 39, 39, 37, 39]
    assert reports.polarization.tolist() == [1, 1, 2, 2, 1, 2]
    assert reports.rssi_dbm[:2].tolist() == [-57.5, -52.5]
    assert reports.iq[0] == pytest.approx(np.array([1, 1j, -1, -1j, 0.5]))
    assert reports.truth_m[-1].tolist() == [1.3, 2.5, 1.5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tag", [record(4, 1, 1), record(4, 2, 1, pdda_input_real=[1])], r"#2\.pdda_input_real"),
        ("tag", [record(3, 1, 1)], "record 1: anchor_ml_export_CH39_H.json has no anchor 3"),
        ("tag", {"not": "a list"}, "valid array"),
        ("anchor", [ANCHORS[0] | {"az_anchor": 220}], "anchor 2 has another pose"),
        ("anchor", None, "No such file"),
    ],
)
def test_a_fault_is_named_with_its_file(folder, name, content, message):
    path = folder / f"{name}_ml_export_CH39_H.json"
    path.write_text(json.dumps(content)) if content else path.unlink()
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        read_multiview(folder)
