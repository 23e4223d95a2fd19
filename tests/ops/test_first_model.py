"""New site files name the model that ships, if their anchors send what it takes."""

import tomllib

import pytest

import crossfix
from crossfix.cli.options import scene_site_file
from crossfix.files.recording import write_recording
from crossfix.importers.silabs_config import read_config
from crossfix.importers.site_text import site_text
from crossfix.ops.deployment.first_site import first_site
from crossfix.ops.doctor.data import check_recordings
from tests.sightings import measured
from tests.vendors import CONFIG, write_config


@pytest.mark.parametrize(
    ("board", "model"), [("BRD4191A", "builtin"), ("brd4185a", "builtin"), ("ublox", None), ("none", None)]
)
def test_init(board, model):
    assert tomllib.loads(first_site("lab", "8x6x3", board, None)).get("model") == model


@pytest.mark.parametrize(
    ("keys", "model"),
    [({"reportMode": "IQREPORT"}, "builtin"), ({}, None), ({"reportMode": "IQREPORT", "cteMode": "CONN"}, None)],
)
def test_an_imported_configuration(tmp_path, keys, model):
    site, notes = read_config(write_config(tmp_path, CONFIG | keys), None, None)
    assert tomllib.loads(site_text(site, notes)).get("model") == model


@pytest.mark.parametrize(("scene", "model"), [("walk", "builtin"), ("hospital", "builtin"), ("cabin", None)])
def test_the_demos(scene, model):
    assert crossfix.load_site(scene_site_file(scene)).model == model


def test_such_a_site_takes_angles_too(room, tmp_path):
    site, recording = room.changed(model="builtin"), tmp_path / "angles.csv"
    write_recording(site, recording, [measured(site, [(3, 2, 1.2)], azimuth_deg=1).reports])
    assert len(crossfix.locate(site, recording)) == 1
    assert [verdict.subject for verdict in check_recordings(site, [recording]) if verdict.advice] == []
