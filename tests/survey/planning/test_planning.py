import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.cli.options import scene_site_file
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.shared.errors import InputError
from crossfix.shared.reports import join
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import load_site
from crossfix.simulator.channel import Room
from crossfix.survey.planning.forecast import errors_at_m, forecast
from crossfix.survey.planning.information import covariance_m2, prospect
from crossfix.survey.planning.proposal import propose, with_proposal
from tests.gateway_sites import GATEWAY_HALL
from tests.hospital import MAIN_BUILDING, WITH_WING
from tests.shapes import ELL, HALL, box_m
from tests.sightings import errors_m, site_of

BOARD = {"pitch_deg": -90, "array": "BRD4191A"}


def vault():
    """A hall with anchors, and behind metal a far room with none."""
    anchors = [{"id": f"a{x}", "position_m": (x, 3, 2.8)} | BOARD for x in (2, 6)]
    walls = [{"line_m": [(x, 0), (x, 6)], "loss_db": 60} for x in (10, 20)]
    rooms = {"hall": (0, 10), "vault": (20, 30), "hook": (3, 3.01)}
    zones = [{"name": name, "polygon_m": [(a, 0), (b, 0), (b, 6), (a, 6)]} for name, (a, b) in rooms.items()]
    return site_of([], (30, 6, 3), anchors=anchors, walls=walls, zones=zones)


def plan(*arguments):
    return CliRunner().invoke(app, ["plan", *map(str, arguments)], catch_exceptions=False).stdout


def test_two_ranges_at_right_angles_worked_by_hand():
    site, place_m = site_of([(0, 5, 1), (5, 0, 1)]), np.array([[5, 5, 1.0]])
    information = sum(prospect(site, anchor, place_m).information for anchor in range(2))
    # 0.4 m of error and 0.14 m from the tag's surroundings along each axis, and the 4 m that is known anyway.
    assert np.ravel(covariance_m2(site, information)) == pytest.approx([0.1776, 0, 0.1776], abs=0.002)
    assert np.isnan(errors_at_m(site, place_m)).all()  # They cross in two places.


def test_the_forecast_is_near_the_simulated_error():
    site, rng, packet = MAIN_BUILDING, np.random.default_rng(0), np.arange(300)
    joined = calibrated(site, join(Room(site, 0).hear("t", packet, packet, site.building.anywhere_m(rng, 300), rng)))
    found_m = np.nanmean(errors_m(LikelihoodEngine(site).locate(joined), joined))
    assert 1 / 1.5 < forecast(site).figures()["mean_m"] / found_m < 1.5


def test_a_further_anchor_never_worsens_the_forecast():
    site = MAIN_BUILDING
    places_m = site.building.anywhere_m(np.random.default_rng(0), 200)
    drawn_m = np.array([errors_at_m(site.changed(anchors=site.anchors[:count]), places_m) for count in range(8, 13)])
    assert np.nanmax(np.diff(drawn_m, axis=0)) < 1e-4


def test_a_room_that_no_anchor_hears_is_marked():
    zones = {zone["name"]: zone for zone in forecast(vault()).figures()["zones"]}
    assert (zones["hall"]["no_fix_share"], zones["vault"]["no_fix_share"]) == (0, 1)
    assert zones["hook"]["mean_m"] < zones["hall"]["mean_m"] < 1


def test_a_proposal_serves_every_room_and_a_target_is_met():
    site = vault()
    added = propose(site, count=2, keep=True)
    assert sorted(table["position_m"][0] // 10 for table in added) == [1, 2]
    tables = propose(site, p95_m=0.7)
    figures = forecast(with_proposal(site, tables, keep=False)).figures()
    assert figures["p95_m"] <= 0.7 and figures["no_fix_share"] == 0
    assert 3 <= len(tables) <= 12
    with pytest.raises(InputError, match="no layout"):
        propose(site, p95_m=0.01)


def test_the_command_forecasts_proposes_and_draws(tmp_path):
    source = tmp_path / "site.toml"
    source.write_text("# Mine.\n" + scene_site_file("hospital").read_text())
    figures = json.loads(plan(source, "--json"))
    assert 0 < figures["mean_m"] < figures["p95_m"]
    assert [floor["name"] for floor in figures["floors"]] == load_site(source).building.floor_names
    printed = plan(source, "--anchors", 20, "--out", tmp_path / "new.toml", "--picture", tmp_path / "new.png")
    assert "with 20 anchors" in printed and (tmp_path / "new.png").stat().st_size > 10_000
    assert (tmp_path / "new.toml").read_text().startswith("# Mine.")
    assert json.loads(plan(tmp_path / "new.toml", "--json"))["p95_m"] < figures["p95_m"]
    plan(source, "--anchors", 2, "--keep", "--out", tmp_path / "new.toml")
    assert len(load_site(tmp_path / "new.toml").anchors) == len(load_site(source).anchors) + 2
    with pytest.raises(InputError, match="also an input"):
        plan(source, "--anchors", 2, "--out", source)


def test_the_planner_keeps_to_the_building():
    spots_m = np.array([table["position_m"] for table in propose(ELL, count=8)])
    assert ELL.building.inside(spots_m).all()
    expected = forecast(ELL)
    assert expected.covered.mean() == pytest.approx(200 / 320, abs=0.02)
    yard = forecast(ELL.changed(zones=[{"name": "yard", "polygon_m": box_m(10, 8, 20, 16)}])).figures()
    assert yard["zones"][0]["mean_m"] > yard["mean_m"] == expected.figures()["mean_m"]


def test_anchors_are_proposed_on_a_halls_roof_and_under_its_mezzanine():
    spots_m = np.array([table["position_m"] for table in propose(HALL, count=10)])
    assert {(x_m <= 6, z_m) for x_m, _, z_m in spots_m.tolist()} == {(False, 6), (True, 2.9), (True, 6)}


@pytest.mark.parametrize(("site", "from_x_m"), [(GATEWAY_HALL, 0), (WITH_WING, 22)])
def test_the_forecast_of_gateways_is_near_the_simulated_error(site, from_x_m):
    rng = np.random.default_rng(0)
    places_m = site.building.anywhere_m(rng, 400)
    places_m = places_m[places_m[:, 0] > from_x_m][:100]
    packet = np.arange(len(places_m))
    reports = Room(site, 0).hear("t", packet, 60 * packet, places_m, rng, channels=[17])
    joined = calibrated(site, join(replace(reports, sequence=reports.time_s.astype(int))))
    found_m = np.nanmean(errors_m(LikelihoodEngine(site).locate(joined), joined))
    assert 1 / 1.6 < np.nanmean(errors_at_m(site, places_m)) / found_m < 1.6


def test_one_gateway_places_a_tag_on_any_side_and_more_are_proposed_as_gateways():
    lone = GATEWAY_HALL.changed(anchors=GATEWAY_HALL.anchors[4:5])
    west_m, east_m = errors_at_m(lone, np.array([[4.0, 9, 1], [14, 9, 1]]))
    assert west_m == pytest.approx(east_m, nan_ok=True) and 3 < np.nanmean(west_m) < 6
    tables = propose(lone, count=8)
    assert all(table.keys() == {"id", "position_m", "measures"} and table["measures"] == ["level"] for table in tables)
    assert forecast(with_proposal(lone, tables, keep=False)).figures()["mean_m"] < 2.6
