import re
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.files.recording import write_recording
from crossfix.ops.doctor import data, live
from crossfix.ops.doctor.listening import Overheard
from crossfix.shared.geometry import angles_deg
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import Topics
from tests.helpers import ROOM_TOML, plane_waves

POINTS_M = np.random.default_rng(0).uniform((1, 1, 1.2), (7, 5, 1.2), (40, 3))


@pytest.fixture
def walk(room):
    reports = plane_waves(room, POINTS_M)
    return replace(reports, truth_m=reports.truth_m * np.nan)


@pytest.fixture
def problems(room, tmp_path):
    def found(reports, site_text=ROOM_TOML):
        (tmp_path / "site.toml").write_text(site_text)
        write_recording(room, tmp_path / "r.parquet", [reports])
        arguments = ["doctor", str(tmp_path / "site.toml"), str(tmp_path / "r.parquet")]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        lines = [line.removeprefix("PROBLEM ") for line in result.output.splitlines() if line.startswith("PROBLEM")]
        assert result.exit_code == bool(lines)
        return lines

    return found


def locate(folder):
    """What `locate` prints for the files that `problems` last wrote."""
    files = [str(folder / name) for name in ("site.toml", "r.parquet", "positions.csv")]
    return CliRunner().invoke(app, ["locate", *files[:2], "--out", files[2]], catch_exceptions=False).output


def test_a_sound_recording(problems, walk):
    assert problems(walk) == []


def test_the_sample_of_a_long_recording_holds_tags_that_take_turns(room, walk, monkeypatch, tmp_path):
    """One anchor alone hears the odd tag, so the count of fixes that have two tells the tags apart."""
    walk = replace(walk, tag=np.array(["even", "odd"], object)[walk.sequence % 2])
    walk = walk[(walk.tag == "even") | (walk.anchor == 0)]
    write_recording(room, tmp_path / "r.parquet", [walk])
    monkeypatch.setattr(data, "MAX_ROWS", len(walk) - 1)
    said = "".join(map(str, data.check_recordings(room, [tmp_path / "r.parquet"])))
    even, sampled = map(int, re.search(r"(\d+) of (\d+) fixes have two", said).groups())
    assert 0 < even < sampled < len(POINTS_M)


def test_an_anchor_turned_by_90_degrees_is_named(problems, walk):
    (problem,) = problems(walk, ROOM_TOML.replace("yaw_deg = 135", "yaw_deg = 45"))
    assert problem.startswith("bearings: anchor 'a2' is turned by 90")


def test_slight_turns_show_against_ground_truth(room, problems):
    turned = room.changed(anchors=[anchor.model_dump() | {"yaw_deg": anchor.yaw_deg - 4} for anchor in room.anchors])
    assert problems(plane_waves(room, POINTS_M)) == []
    (problem,) = problems(plane_waves(turned, POINTS_M))
    assert problem.startswith("bearings: anchors are turned by a few degrees")


def test_an_anchor_with_clockwise_azimuths_is_named(room, problems, walk):
    offset_m = POINTS_M[walk.sequence] - room.positions_m[walk.anchor]
    azimuth_deg, elevation_deg = angles_deg(np.einsum("rij,ri->rj", room.rotations[walk.anchor], offset_m).astype("f4"))
    azimuth_deg[walk.anchor == 2] *= -1
    (problem,) = problems(replace(walk, iq=0 * walk.iq, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg))
    assert problem.startswith("bearings: anchor 'a3'") and "mirror" in problem


def test_silence_scrambled_iq_unknown_ids_and_counters_that_differ(problems, walk):
    assert problems(walk[walk.anchor != 3]) == ["anchor a4: silent: no rows"]
    noise = np.exp(7j * np.random.default_rng(0).random(walk.iq.shape)).astype(np.complex64)
    (problem,) = problems(replace(walk, iq=np.where(walk.anchor[:, None] == 0, noise, walk.iq)))
    assert problem.startswith("arrays: the IQ of anchor 'a1' does not fit")
    assert "the site has no such anchor" in problems(walk, ROOM_TOML.replace('"a4"', '"a5"'))[0]
    assert "packet counter" in problems(replace(walk, sequence=walk.sequence + 100 * walk.anchor))[0]


def test_boards_that_face_the_ceiling_are_named_by_the_doctor_and_by_locate(problems, walk, tmp_path):
    found = problems(walk[walk.sequence < 3], ROOM_TOML.replace("pitch_deg = -30", "pitch_deg = 90"))
    assert [line.split("'")[1] for line in found if "facing the ceiling" in line] == ["a1", "a2", "a3", "a4"]
    assert locate(tmp_path).count("faces away") == 4


def test_locate_says_why_it_answers_few_fixes(room, problems, walk, tmp_path):
    ranges = replace(walk, iq=0 * walk.iq, rssi_dbm=walk.rssi_dbm * np.nan, range_m=np.full(len(walk), 4, np.float32))
    (problem,) = problems(replace(ranges, range_m=np.where(walk.anchor < 1, ranges.range_m, np.nan)))
    assert problem.startswith("answers: only 0%") and "100% come from one anchor" in problem
    assert "100% come from one anchor" in locate(tmp_path)
    problems(walk)
    assert locate(tmp_path).count("\n") == 1


@pytest.mark.parametrize("column", ["time_s", "tag"])
def test_an_anchor_that_joins_no_fix(problems, walk, column):
    own = walk.anchor == 1
    values = walk.time_s + 3600 * own if column == "time_s" else np.where(own, "T1", walk.tag)
    (problem,) = problems(replace(walk, sequence=0 * walk.sequence - 1, **{column: values}))
    assert problem.startswith("anchor a2: it joins no fix")


def test_lengths_in_centimetres(problems, walk):
    assert "'a2' is far outside the area: it looks like centimetres" in "".join(
        problems(walk, ROOM_TOML.replace("[7.8, 0.2, 2.6]", "[780, 20, 260]"))
    )
    (problem,) = problems(replace(walk, truth_m=100 * POINTS_M[walk.sequence]))
    assert "ground truth" in problem and "looks like centimetres" in problem
    (problem,) = problems(replace(walk, range_m=np.full(len(walk), 430, np.float32)))
    assert "range_m is typically 430" in problem


def test_statuses_that_tell_of_other_bundles_sites_and_sources(room):
    heard, topics = Overheard(), Topics("room")
    for node, bundle, where in (
        ("server", "a" * 16, topics),
        ("a1", "b" * 16, topics),
        ("a2", "a" * 16, Topics("hall")),
    ):
        status = Status(online=True, bundle=bundle, geometry=room.geometry_id, source="report")
        heard.take(topics, status.message(where, node)._replace(retain=False))
    heard.take(topics, status.message(topics, "a3"))
    heard.inputs.update([("silabs", "a1"), ("report", "a\x1b[2J")])
    text = "\n".join(map(str, live.check_overheard(room, heard)))
    for words in (
        f"a1: runs bundle {'b' * 16}, but server runs bundle {'a' * 16}",
        "restart it with --source silabs",
        "a2: runs with another site file, whose name is 'hall'",
        "a3: is not running",
        "id a?[2J",
    ):
        assert words in text
