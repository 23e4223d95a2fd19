"""Drawing and changing a site in the editor, in Chromium, under `crossfix setup`."""

import pytest
from playwright.sync_api import expect

from tests.fusion_server.page.drawing import WINDOW, Drawing
from tests.fusion_server.page.wing import SITE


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


def test_without_the_link_the_token_is_asked_for(running_setup, visit):
    running_setup.site_file.write_text(SITE)
    url, _, token = running_setup.link.partition("#admin=")
    page = visit(url)
    expect(page.locator("#admin")).to_be_visible()
    expect(page.locator("#site-name")).to_have_text("Crossfix")
    page.fill("#admin input", token)
    page.keyboard.press("Enter")
    expect(page.locator("#site-name")).to_have_text("wing")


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
