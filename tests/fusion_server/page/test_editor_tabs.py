"""The editor's unsaved work, and tabs that edit one site at once."""

import json
import tomllib

from playwright.sync_api import expect

from tests.fusion_server.page.screen import row
from tests.fusion_server.page.wing import SITE
from tests.live import wait_for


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
