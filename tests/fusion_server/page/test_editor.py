"""The editor, in Chromium, under `crossfix setup`."""

import json
import tomllib
from typing import NamedTuple

import pytest
import shapely
from PIL import Image
from playwright.sync_api import expect

from tests.fusion_server.page.drawing import WINDOW, Drawing, start_setup
from tests.fusion_server.page.screen import row
from tests.importers.indoor_maps import CLINIC, PLACE, collection, feature, zipped
from tests.live import Lab, wait_for

SITE = """\
# The east wing.
name = "wing"

[area]
min_m = [0, 0, 0]
max_m = [12, 8, 3]
tag_height_m = [0.8, 1.2]

# Over the desk.
[[anchors]]
id = "a"
position_m = [3, 4, 2.5]  # measured twice
pitch_deg = -90
calibration = { range_bias_m = 0.2 }

[[anchors]]
id = "b"
position_m = [9, 4, 2.5]
pitch_deg = -90

[[walls]]
line_m = [[0, 0], [12, 0], [12, 8], [0, 8], [0, 0]]
material = "brick"

[[walls]]
line_m = [[6, 0], [6, 8]]
material = "glass"

[[zones]]
name = "<b>West</b>"
polygon_m = [[0, 0], [6, 0], [6, 8], [0, 8]]

[[alerts]]
name = "Someone is in"
when = "enters"
zone = "<b>West</b>"
"""


class Setup(NamedTuple):
    link: str
    site_file: object


@pytest.fixture(scope="module")
def running_setup(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("setup"))
    yield Setup(start_setup(lab), lab.folder / "site.toml")
    lab.close()


@pytest.fixture
def open_editor(running_setup, visit):
    running_setup.site_file.write_text(SITE)
    return lambda **options: Drawing(visit(running_setup.link, **WINDOW | options), running_setup.site_file)


@pytest.fixture
def editor(open_editor):
    return open_editor()


def test_an_anchor_is_moved_turned_renamed_and_replaced_and_the_comments_stay(editor):
    editor.drag((3, 4), (2, 6))
    metre_px = editor.pixels((1, 0))[0][0] - editor.pixels((0, 0))[0][0]
    editor.drag((2 + 40 / metre_px, 6), (2, 7.5))
    editor.fill("Id, as the receiver names itself", "b")
    expect(editor.page.locator("#message")).to_contain_text("in use")
    editor.fill("Id, as the receiver names itself", "desk")
    editor.save()
    expected = SITE.replace('"a"', '"desk"').replace("[3, 4,", "[2, 6,").replace("0.2 }\n", "0.2 }\nyaw_deg = 90\n")
    assert editor.site_file.read_text() == expected

    editor.press("Replace")
    editor.type_into("Id of the new receiver", "spare")
    assert editor.save()["anchors"][0] == {"id": "spare", "position_m": [2, 6, 2.5], "pitch_deg": -90, "yaw_deg": 90}


def test_a_clicked_anchor_is_rough_and_on_a_wall_faces_the_room(editor):
    editor.tool("Anchor")
    editor.page.locator("#tool-options").get_by_role("button", name="Wall").click()
    editor.click((11.7, 2))
    anchor = editor.save()["anchors"][2]
    assert (anchor["position_m"], abs(anchor["yaw_deg"]), anchor["surveyed"]) == ([11.85, 2, 2.5], 180, False)


def test_a_new_site_runs_the_builtin_model_while_it_has_an_array(running_setup, visit):
    running_setup.site_file.unlink(missing_ok=True)
    editor = Drawing(visit(running_setup.link, **WINDOW), running_setup.site_file)
    editor.tool("Anchor")
    editor.click((3, 3))
    assert editor.save()["model"] == "builtin"
    editor.page.locator("#tool-options").get_by_label("Receiver").select_option(label="Range only")
    editor.click((9, 3))
    assert editor.save()["model"] == "builtin"
    editor.tool("Select")
    editor.click((3, 3))
    editor.page.locator("#inspector").get_by_label("Receiver", exact=True).select_option(label="Gateway (levels)")
    saved = editor.save()
    assert "model" not in saved and "yaw_deg" not in saved["anchors"][0]
    expect(editor.page.locator("#inspector")).not_to_contain_text("Yaw")


def test_walls_snap_take_typed_lengths_and_are_not_doubled(editor):
    editor.page.keyboard.press("w")
    editor.click((6.08, 2), (9, 2.07))
    editor.page.mouse.move(*editor.pixels((9.03, 3))[0])
    editor.settle()
    editor.page.keyboard.type("1,05\n\n")
    editor.click((6, 1), (6, 7), (6, 7))
    editor.tool("Door")
    editor.click((6.05, 5), (12, 0.3))
    assert [wall["line_m"] for wall in editor.save()["walls"]] == [
        [[12, 0.9], [12, 8], [0, 8], [0, 0], [12, 0]],
        [[6, 0], [6, 4.55]],
        [[6, 5.45], [6, 8]],
        [[6, 2], [9, 2], [9, 3.05]],
    ]


def test_a_corner_takes_its_zone_along_and_undo_and_redo_retrace_it(editor):
    editor.click((6, 2))
    editor.drag((6, 8), (7, 8.05))
    moved = editor.save()
    assert (moved["walls"][1]["line_m"][1], moved["zones"][0]["polygon_m"][2]) == ([7, 8], [7, 8])
    editor.page.keyboard.press("Control+z")
    editor.save()
    assert editor.site_file.read_text() == SITE
    editor.press("Redo")
    assert editor.save() == moved


def test_a_box_selects_several_anchors_and_one_field_changes_them_all(editor):
    editor.page.keyboard.down("Shift")
    editor.drag((1, 3), (11, 5))
    editor.page.keyboard.up("Shift")
    expect(editor.page.locator("#inspector h2")).to_have_text("2 anchors")
    editor.fill("Height, m", "3,5")
    expect(editor.page.locator("#message")).to_contain_text("3 m high")
    editor.fill("Height, m", "2,8")
    editor.drag((3, 4), (3, 2))
    assert [anchor["position_m"] for anchor in editor.save()["anchors"]] == [[3, 2, 2.8], [9, 2, 2.8]]


def test_rules_for_alerts_follow_their_zone(editor):
    editor.tool("Zone")
    editor.press("Make zones of all rooms (1)")
    editor.type_into("Zone name", "East")
    editor.click((2, 2))
    expect(editor.page.get_by_label("Zone name")).to_have_value("<b>West</b>")
    editor.type_into("Zone name", "Lobby")
    saved = editor.save()
    assert ([zone["name"] for zone in saved["zones"]], saved["alerts"][0]["zone"]) == (["Lobby", "East"], "Lobby")
    editor.press("Delete")
    assert "alerts" not in editor.save()


def test_a_fault_shows_at_once_and_is_not_saved(editor):
    editor.tool("Outline")
    editor.click((7, 1), (11, 3), (11, 1), (7, 2.5), (7, 1))
    expect(editor.page.locator("#panel")).to_contain_text("not a simple polygon")
    editor.press("Save")
    expect(editor.page.locator("#message")).to_contain_text("not a simple polygon")
    assert editor.site_file.read_text() == SITE
    editor.press("Discard")
    expect(editor.page.locator("#status")).to_have_text("Saved")


def test_a_second_floor_keeps_the_first_as_it_was_and_rises_with_it(editor):
    editor.press("Add a floor")
    editor.press("Copy the walls of the floor below")
    editor.fill("Floor name", "First")
    editor.tool("Anchor")
    editor.click((3, 2))
    editor.page.get_by_role("radio", name="Ground").check()
    editor.tool("Stairs")
    editor.click((10, 1), (10, 3), (10, 3))
    editor.fill("Storey height, m", 3.5)
    saved = editor.save()
    assert saved["floors"] == [{"name": "Ground", "level_m": 0}, {"name": "First", "level_m": 3.5}]
    assert [wall["floor"] for wall in saved["walls"]] == ["Ground", "Ground", "First", "First"]
    assert [anchor["position_m"][2] for anchor in saved["anchors"]] == [2.5, 2.5, 6.2]
    assert (saved["zones"][0]["floor"], saved["stairs"][0]["floor"]) == ("Ground", "Ground")

    editor.page.get_by_role("radio", name="First").check()
    editor.press("Delete floor")
    saved = editor.save()
    assert (len(saved["anchors"]), len(saved["walls"]), "stairs" in saved) == (2, 2, False)


def test_unsaved_work_survives_a_reload_and_a_hand_edit(editor):
    editor.drag((9, 4), (10, 2))
    editor.site_file.write_text(SITE + '\n[tags]  # by hand\nt1 = "Pump"\n')
    editor.page.reload()
    expect(editor.page.locator("#status")).to_have_text("Unsaved")
    assert "admin" not in editor.page.url
    editor.save()
    assert editor.site_file.read_text() == SITE.replace("[9, 4,", "[10, 2,") + '\n[tags]  # by hand\nt1 = "Pump"\n'


def test_two_editors_keep_each_others_work_and_are_asked_about_a_clash(open_editor):
    first, second = open_editor(), open_editor()
    first.drag((3, 4), (2, 6))
    second.drag((9, 4), (10, 2))
    first.save()
    assert [anchor["position_m"][:2] for anchor in second.save()["anchors"]] == [[2, 6], [10, 2]]
    expect(second.page.locator("#undo")).to_be_disabled()  # It would undo the other's move too.

    for each, corner_m in ((first, (7, 8)), (second, (5, 8))):
        each.click((6, 2))
        each.drag((6, 8), corner_m)
    second.drag((2, 6), (1, 1))
    first.save()
    second.press("Save")
    expect(second.page.locator("dialog")).to_contain_text("walls")
    second.press("Take theirs")
    expect(second.page.locator("#status")).to_have_text("Saved")
    saved = tomllib.loads(second.site_file.read_text())
    assert [wall["line_m"] for wall in saved["walls"][1:]] == [[[6, 0], [7, 8]]]
    assert saved["anchors"][0]["position_m"][:2] == [1, 1]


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


def test_without_the_link_the_token_is_asked_for(running_setup, visit):
    running_setup.site_file.write_text(SITE)
    url, _, token = running_setup.link.partition("#admin=")
    page = visit(url)
    expect(page.locator("#admin")).to_be_visible()
    expect(page.locator("#site-name")).to_have_text("Crossfix")
    page.fill("#admin input", token)
    page.keyboard.press("Enter")
    expect(page.locator("#site-name")).to_have_text("wing")


def test_two_tabs_each_add_an_anchor_a_zone_and_a_door_on_a_floor_that_one_renames(open_editor):
    first, second = open_editor(), open_editor()
    first.fill("Floor name", "Hall")
    for each, y_m in ((first, 1), (second, 3)):
        each.tool("Anchor")
        each.click((1, y_m))
        each.tool("Door")
        each.click((6, y_m))
        each.tool("Outline")
        each.click((8, y_m), (10, y_m), (10, y_m + 1), (8, y_m))
    first.press("Add a floor")
    first.save()
    saved = second.save()
    expect(second.page.locator("#message")).to_contain_text("Your anchor “anchor-1” is now “anchor-2”")
    assert [anchor["position_m"][:2] for anchor in saved["anchors"][2:]] == [[1, 1], [1, 3]]
    assert [(zone["name"], zone["floor"]) for zone in saved["zones"][1:]] == [("Room 1", "Hall"), ("Room 2", "Hall")]
    stretches_m = sorted([y_m for _, y_m in wall["line_m"]] for wall in saved["walls"][1:])
    assert stretches_m == [[0, 0.55], [1.45, 2.55], [3.45, 8]]
    assert "uid" not in second.site_file.read_text()


def rename_room(editor, name):
    editor.click((2, 2))
    editor.fill("Zone name", name)


def test_a_room_that_two_tabs_rename_is_a_clash_and_discard_shows_the_file(open_editor):
    first, second = open_editor(), open_editor()
    rename_room(first, "Lobby")
    rename_room(second, "Hall")
    first.save()
    second.press("Save")
    expect(second.page.locator("dialog")).to_contain_text("zone “<b>West</b>”")
    second.press("Cancel")
    second.press("List")
    second.press("Discard")
    expect(second.page.locator("#status")).to_have_text("Saved")
    expect(row(second.page, "m²")).to_contain_text("Lobby")
    second.press("Undo")
    second.press("Save")
    second.press("Keep mine")
    expect(second.page.locator("#status")).to_have_text("Saved")
    saved = tomllib.loads(second.site_file.read_text())
    assert ([zone["name"] for zone in saved["zones"]], saved["alerts"][0]["zone"]) == (["Hall"], "Hall")


def test_a_save_that_another_overtakes_is_joined_with_it(open_editor):
    first, second = open_editor(), open_editor()
    first.drag((3, 4), (2, 6))
    second.drag((9, 4), (10, 2))
    held = []
    second.page.route(
        "**/site", lambda at: held.append(at) if at.request.method == "PUT" and not held else at.fallback()
    )
    second.press("Save")
    wait_for(lambda: second.settle() or held)
    first.save()
    held[0].fallback()
    expect(second.page.locator("#status")).to_have_text("Saved")
    anchors = tomllib.loads(second.site_file.read_text())["anchors"]
    assert [anchor["position_m"][:2] for anchor in anchors] == [[2, 6], [10, 2]]


def test_each_tab_keeps_its_own_unsaved_work_even_once_it_is_closed(open_editor):
    first = open_editor()
    context = first.page.context
    first.drag((3, 4), (2, 6))
    second = open_editor(context=context)
    expect(second.page.locator("#status")).to_have_text("Saved")
    second.drag((9, 4), (10, 2))
    second.press("Discard")
    expect(second.page.locator("#status")).to_have_text("Saved")
    rename_room(second, "Hall")
    first.page.close()
    second.page.close()
    latest = open_editor(context=context)
    expect(latest.page.locator("#message")).to_contain_text("Another closed tab")
    latest.save()
    saved = open_editor(context=context).save()
    assert ([each["position_m"][:2] for each in saved["anchors"]], saved["zones"][0]["name"]) == (
        [[2, 6], [9, 4]],
        "Hall",
    )


def test_unsaved_work_that_release_0_2_0_left_in_the_browser_comes_back(running_setup, open_editor):
    before, after = (tomllib.loads(text) for text in (SITE, SITE.replace("[9, 4,", "[10, 2,")))
    kept = {"saved": {"values": before, "version": "0", "exists": True}, "values": after, "labels": ["Move"]}
    key = f"crossfix-draft {running_setup.site_file}"
    open_editor(script=f"localStorage.setItem({json.dumps(key)}, {json.dumps(json.dumps(kept))})").save()
    assert running_setup.site_file.read_text() == SITE.replace("[9, 4,", "[10, 2,")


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


def lines_of(walls):
    return sorted(wall["line_m"] for wall in walls)


def test_an_outline_is_drawn_reshaped_and_removed(editor):
    editor.tool("Shape")
    editor.click((2, 2), (4, 2), (4, 3), (2, 2))  # Within the outer walls, which fill the area.
    editor.press("Remove the outline")
    editor.click((0, 0), (12, 0), (12, 8), (0, 8), (0, 0), (2, 2), (4, 2), (4, 3), (2, 2))
    editor.drag((12, 8), (10, 6))
    assert editor.save()["area"]["outline_m"] == [[[0, 0], [12, 0], [10, 6], [0, 8]], [[2, 2], [4, 2], [4, 3]]]
    editor.press("Remove ring 2")
    editor.press("Remove the outline")
    assert "outline_m" not in editor.save()["area"]


def test_a_dragged_wall_takes_its_zone_along(editor):
    editor.click((6, 1))
    editor.drag((6, 1), (8, 1))
    values = editor.save()
    assert values["walls"][1]["line_m"] == [[8, 0], [8, 8]]
    assert values["zones"][0]["polygon_m"] == [[0, 0], [8, 0], [8, 8], [0, 8]]


def test_a_double_click_places_one_anchor_and_slips_of_typing_do_no_harm(editor):
    editor.tool("Anchor")
    editor.page.mouse.dblclick(*editor.pixels((9, 6))[0])
    editor.fill("x, m", "sixteen")
    expect(editor.page.locator("#message")).to_contain_text("“sixteen” is not a number")
    editor.fill("x, m", "105 m")
    assert editor.save()["area"]["max_m"] == [105, 8, 3]
    editor.fill("x, m", "1050 cm")
    values = editor.save()
    assert values["area"]["max_m"] == [12, 8, 3]
    assert [anchor["position_m"][0] for anchor in values["anchors"]] == [3, 9, 10.5]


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


def test_the_site_is_placed_in_the_world_from_two_points(editor):
    editor.press("Place from two points")
    editor.click((12, 0))
    editor.page.keyboard.type("60°00'00.0\"S 10°00'00.0\"W\n")
    editor.click((12, 8))
    editor.page.keyboard.type("-60,001; -10\n")
    editor.press("Place the site")
    expect(editor.page.locator("#message")).to_contain_text("8.0 m apart in the site, but 111.4 m")
    editor.fill("Latitude, longitude", "-60.0000718, -10", within="section:has(#place-1)")
    editor.press("Place the site")
    expect(editor.page.locator("#panel")).to_contain_text("270.00° from north")
    # +y is south, so +x is west, and the origin is 12 m to the east of the first point.
    world = editor.save()["world"]
    assert (world["latitude_deg"], world["longitude_deg"]) == pytest.approx((-60, -10 + 12 / 55_800), abs=1e-7)
