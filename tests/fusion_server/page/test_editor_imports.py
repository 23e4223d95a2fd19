"""Floor plans, drawings and indoor maps that are brought into the editor."""

import json

import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect

from tests.fusion_server.page.drawing import WINDOW, Drawing
from tests.fusion_server.page.screen import row
from tests.fusion_server.page.wing import SITE
from tests.importers.indoor_maps import CLINIC, PLACE, collection, feature, zipped


def lines_of(walls):
    return sorted(wall["line_m"] for wall in walls)


def test_a_plan_is_scaled_and_a_revision_without_it_is_restored(editor, tmp_path):
    Image.new("RGB", (600, 300), "white").save(tmp_path / "plan.png")
    editor.upload("Load a plan", tmp_path / "plan.png")
    expect(editor.page.locator("#hint")).to_contain_text("To scale the plan")
    editor.click((1, 1), (5, 1))
    editor.type_into("Distance, m", 8)
    editor.press("Move plan")
    editor.drag((5, 5), (7, 4))
    plan = editor.save()["floor_plan"]
    assert plan["min_m"] + plan["max_m"] == pytest.approx([1, -2, 25, 10], abs=0.1)

    editor.press("Revisions")
    expect(editor.page.locator(".row").first).to_contain_text("Load a plan, Scale the plan")
    row(editor.page, "Restore").first.click()
    editor.press("Restore")
    expect(editor.page.locator("#message")).to_contain_text("is restored")
    assert editor.site_file.read_text() == SITE


def test_a_script_in_a_plan_does_not_run_and_is_not_kept(editor, tmp_path):
    script = "<script>top.document.title = 'ran'</script>"
    (tmp_path / "plan.svg").write_text(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 40 4">{script}</svg>')
    editor.upload("Load a plan", tmp_path / "plan.svg")
    editor.press("Leave as it is")
    kept = editor.site_file.parent / editor.save()["floor_plan"]["image"]
    assert (Image.open(kept).format, editor.page.title()) == ("PNG", "wing · Crossfix editor")


def test_walls_are_imported_from_the_chosen_layers(editor, tmp_path):
    lines = {"wall": [[0, 4], [6, 4]], "screen": [[6, 6], [14, 6]]}
    features = [
        {"type": "Feature", "properties": {"Layer": layer}, "geometry": {"type": "LineString", "coordinates": line}}
        for layer, line in lines.items()
    ]
    (tmp_path / "walls.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    editor.upload("Import walls", tmp_path / "walls.geojson")
    editor.page.get_by_label("screen (1)").select_option("Wood")
    expect(editor.page.locator("#panel")).to_contain_text("2 walls")
    editor.press("Add the walls")
    saved = editor.save()
    assert saved["walls"][2:] == [
        {"line_m": lines["wall"], "material": "plasterboard"},
        {"line_m": lines["screen"], "material": "wood"},
    ]
    assert saved["area"]["max_m"] == [14, 8, 3]


def test_a_drawing_that_is_imported_again_adds_only_what_is_new_and_closes_no_door(editor, tmp_path):
    def bring(*lines_m):
        (tmp_path / "walls.geojson").write_text(json.dumps({"type": "MultiLineString", "coordinates": lines_m}))
        editor.upload("Import walls", tmp_path / "walls.geojson")
        editor.press("Add the walls")

    bring([[0, 2], [6, 2]])
    editor.tool("Door")
    editor.click((3, 2), (0.4, 2))
    editor.tool("Room")
    editor.click((2, 2), (4, 0))
    before = editor.save()["walls"]
    assert [wall["line_m"] for wall in before[2:4]] == [[[0.9, 2], [2.55, 2]], [[3.45, 2], [6, 2]]]
    assert [wall["line_m"] for wall in before[4:]] == [[[4, 2], [4, 0]], [[2, 0], [2, 2]]]
    bring([[0, 2], [9, 2]], [[0, 6], [1, 6]])
    assert lines_of(editor.save()["walls"]) == sorted([*lines_of(before), [[6, 2], [9, 2]], [[0, 6], [1, 6]]])


def test_an_imdf_archive_becomes_a_building_and_adds_nothing_a_second_time(running_setup, visit, tmp_path):
    running_setup.site_file.unlink(missing_ok=True)
    editor = Drawing(visit(running_setup.link, **WINDOW), running_setup.site_file)
    (tmp_path / "clinic.zip").write_bytes(zipped(CLINIC))
    editor.upload("Import walls", tmp_path / "clinic.zip")
    expect(editor.page.locator("#panel")).to_contain_text("9 rooms on 2 levels", timeout=20_000)
    editor.press("Add the walls")
    editor.tool("Anchor")
    editor.click((3, 3))
    editor.tool("Select")
    saved = editor.save()
    floors = [(floor["name"], floor["level_m"], len(floor["outline_m"])) for floor in saved["floors"]]
    assert floors == [("Lobby", 0, 2), ("Wards", 3, 2)]
    assert saved["world"] == pytest.approx(PLACE.model_dump(), abs=0.002)
    assert [zone["floor"] for zone in saved["zones"]] == ["Lobby"] * 6 + ["Wards"] * 3
    assert [stairs["floor"] for stairs in saved["stairs"]] == ["Lobby"]

    editor.fill("Floor name", "Entrance")
    editor.upload("Import walls", tmp_path / "clinic.zip")
    expect(editor.page.locator("#panel")).to_contain_text("New: 0 walls and 0 rooms", timeout=20_000)
    expect(editor.page.get_by_role("button", name="Add the walls")).to_be_disabled()
    editor.press("Cancel")

    (tmp_path / "cellar.geojson").write_bytes(collection(feature(shapely.box(9, 2, 20, 10), level=-1)))
    editor.upload("Import walls", tmp_path / "cellar.geojson")
    editor.press("Add the walls")
    saved = editor.save()
    assert saved["floors"][-1] == {"name": "Level -1", "level_m": -3}
    assert shapely.LineString(saved["walls"][-1]["line_m"]).bounds == pytest.approx((9, 2, 20, 10), abs=0.005)
