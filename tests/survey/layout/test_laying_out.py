"""Placing roughly clicked anchors from a walk, and leaving them out of positions until then."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.files.recording import write_recording
from crossfix.locating.engines import open_engine
from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import join
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import load_site
from crossfix.simulator.rough_sites import roughly_placed
from crossfix.simulator.scene import Scene
from crossfix.survey.diagnosis.diagnose import diagnose
from crossfix.survey.diagnosis.layout import diagnose_layout
from crossfix.survey.evaluation import located
from crossfix.survey.layout.advice import where_to_walk
from crossfix.survey.layout.place import lay_out
from tests.helpers import ROOM_TOML, plane_waves

#: a4 is truly at (0.2, 5.8), with a yaw of -45 degrees.
ROUGH_TOML = ROOM_TOML.replace("[0.2, 5.8, 2.6]\nyaw_deg = -45", "[1.4, 4.9, 2.6]  # by the door\nsurveyed = false")
_TURN_RAD = np.linspace(0, 2 * np.pi, 200)
LOOP_M = np.column_stack([4 + 3 * np.cos(_TURN_RAD), 3 + 2 * np.sin(2 * _TURN_RAD), np.full(200, 1.2)])


@pytest.fixture
def rough_file(tmp_path):
    (tmp_path / "rough.toml").write_text(ROUGH_TOML)
    return tmp_path / "rough.toml"


def without_truth(reports):
    return replace(reports, truth_m=np.full_like(reports.truth_m, np.nan))


def measuring(site, *measures):
    return site.changed(
        anchors=[anchor.model_dump() | {"array": None, "measures": measures} for anchor in site.anchors]
    )


def walked(site, tags=3):
    return join(without_truth(Scene(site, "walk", tags, 2, 0).reports(range(90))))


def test_calibrate_places_an_anchor_with_no_truth(room, rough_file, tmp_path):
    write_recording(room, tmp_path / "walk.parquet", [without_truth(plane_waves(room, LOOP_M))])
    out = tmp_path / "out.toml"
    result = CliRunner().invoke(app, ["calibrate", str(rough_file), str(tmp_path / "walk.parquet"), "--out", str(out)])
    assert result.exit_code == 0, result.output
    assert "Placed 1 of the 1 anchors" in result.output
    assert "a4: x 0.2" in result.output
    assert "# by the door" in out.read_text()
    *others, placed = tomllib.loads(out.read_text())["anchors"]
    assert others == tomllib.loads(ROOM_TOML)["anchors"][:3]
    assert placed["surveyed"]
    assert placed["position_m"] == pytest.approx([0.2, 5.8, 2.6], abs=0.05)
    assert placed["yaw_deg"] == pytest.approx(-45, abs=0.5)


def test_a_tag_that_stood_still_places_nothing(room, rough_file, tmp_path):
    write_recording(room, tmp_path / "still.parquet", [without_truth(plane_waves(room, [[3, 3, 1.2]] * 40))])
    out = tmp_path / "out.toml"
    result = CliRunner().invoke(app, ["calibrate", str(rough_file), str(tmp_path / "still.parquet"), "--out", str(out)])
    assert "a4: not placed: it heard the tag in too few places" in result.output
    assert "a4: walk all around it (near x 1, y 5), and from there to a1" in result.output
    assert out.read_text() == ROUGH_TOML


@pytest.mark.parametrize("measures", [(), ("azimuth", "elevation"), ("range", "azimuth"), ("range",)], ids=str)
def test_any_kind_of_wall_anchor_is_placed_within_its_stated_bounds(room, measures):
    site = measuring(room, *measures) if measures else room
    rough = roughly_placed(site, np.random.default_rng(1))
    laid_out, index = lay_out(rough, walked(site, 6)), int(rough.surveyed.argmin())
    (placement,) = laid_out.placements
    assert placement.placed
    # One room in twenty lies beyond a 95% radius. A quarter more holds 99% of normal errors.
    assert np.linalg.norm(laid_out.site.positions_m - site.positions_m) < 1.25 * placement.radius95_m
    if measures == ("range",):
        assert placement.yaw95_deg is None
    else:
        off_deg = wrap_deg(laid_out.site.anchors[index].yaw_deg - site.anchors[index].yaw_deg)
        assert abs(off_deg) < 1.25 * placement.yaw95_deg


def test_clicks_alone_place_nothing_but_a_survey_does(room):
    rough = room.changed(anchors=[anchor.model_dump() | {"surveyed": False, "yaw_deg": 0} for anchor in room.anchors])
    reports = plane_waves(room, LOOP_M)
    unsure = lay_out(rough, join(without_truth(reports)))
    assert not unsure.site.surveyed.any()
    assert "measure three anchors" in where_to_walk(unsure.site, unsure.placements[0])
    surveyed = lay_out(rough, join(reports)[::10]).site
    assert surveyed.surveyed.all()
    assert surveyed.positions_m == pytest.approx(room.positions_m, abs=0.05)
    assert surveyed.rotations == pytest.approx(room.rotations, abs=0.02)


def test_an_anchor_that_reports_noise_or_nothing_is_not_placed(room, rough_file):
    rough, reports = load_site(rough_file), without_truth(plane_waves(room, LOOP_M))
    assert "no direction or range" in lay_out(rough, join(reports[reports.anchor < 3])).placements[0].doubt
    own = np.flatnonzero(reports.anchor == 3)
    reports.iq[own] = np.exp(2j * np.pi * np.random.default_rng(0).random((len(own), 5)))
    assert not lay_out(rough, join(reports)).site.surveyed[3]


@pytest.mark.parametrize(("engine", "measures"), [("likelihood", ()), ("pdda", ()), ("gaussian", ("range", "azimuth"))])
def test_positions_and_tracks_do_without_an_anchor_that_is_not_placed(room, rough_file, engine, measures):
    true, rough = (measuring(site, *measures) if measures else site for site in (room, load_site(rough_file)))
    joined = walked(true, 1)[:40]
    # Some packets are heard by one placed anchor or none, and some not by the rough one, whose silence must not count.
    anchor, turn = joined.reports.anchor, joined.fix % 5
    joined = joined.where(np.select([turn == 1, turn == 2, turn == 3], [anchor >= 2, anchor == 3, anchor < 3], True))
    fewer, others = true.changed(anchors=true.anchors[:3]), joined.reports.anchor < 3
    for track in (False, True):
        ((found, _),) = located(open_engine(rough, name=engine), [calibrated(rough, joined)], track=track)
        ((wanted, _),) = located(open_engine(fewer, name=engine), [joined.where(others)], track=track)
        assert wanted.answered.sum() > 20
        assert found.position_m[np.unique(joined.fix[others])] == pytest.approx(wanted.position_m, nan_ok=True)
        assert found.answered.sum() == wanted.answered.sum()


def test_the_doctor_names_an_unplaced_anchor_and_does_not_blame_it(room, rough_file):
    rough = load_site(rough_file)
    assert [finding.message for finding in diagnose_layout(rough)] == [
        "positions do without anchor 'a4', marked surveyed = false"
    ]
    assert diagnose(rough, join(plane_waves(room, LOOP_M[::4]))).findings == []
