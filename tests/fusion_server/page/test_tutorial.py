"""docs/guides/tutorial.md, step by step: from an empty folder to a tag in the right room, with Mosquitto and Chromium.

With TUTORIAL_PICTURES=docs/images it also takes the tutorial's pictures.
"""

import io
import os
from pathlib import Path

import numpy as np
import shapely
from PIL import Image
from playwright.sync_api import expect

from crossfix.shared.site import load_site
from tests.fusion_server.page.drawing import WINDOW, Drawing, link_in, start_setup
from tests.fusion_server.page.screen import pixels, row
from tests.live import free_port, get_json, needs_mosquitto, wait_for

PLAN = Path(__file__).parents[3] / "docs" / "images" / "clinic-plan.pdf"
#: The rooms of that plan: left, bottom, right and top.
ROOMS_M = {
    "Ward A": (0, 6, 7, 10),
    "Ward B": (7, 6, 16, 10),
    "Corridor": (0, 4, 16, 6),
    "Office": (0, 0, 8, 4),
    "Stores": (8, 0, 16, 4),
}
MIDDLES_M = {name: np.reshape(box_m, (2, 2)).mean(axis=0) for name, box_m in ROOMS_M.items()}


def picture(page, name):
    if folder := os.environ.get("TUTORIAL_PICTURES"):
        page.wait_for_timeout(700)
        Image.open(io.BytesIO(page.screenshot())).save(Path(folder, f"tutorial-{name}.webp"), quality=92)


def draw_the_clinic(editor):
    page = editor.page
    editor.fill("Site name", "clinic")
    editor.upload("Load a plan", PLAN)
    expect(page.locator("#hint")).to_contain_text("To scale the plan")
    editor.click((2, 2.4), (18, 2.4))  # The building's lower corners, before the plan is scaled.
    picture(page, "scale")
    editor.type_into("Distance, m", 16)

    editor.tool("Room")
    page.get_by_label("Material").select_option("Brick")
    editor.click((0, 0), (16, 10))
    page.get_by_label("Material").select_option("Plasterboard")
    for name in ("Ward A", "Ward B", "Office", "Stores"):
        editor.click(*np.reshape(ROOMS_M[name], (2, 2)))
    editor.tool("Door")
    editor.click((5, 4), (11, 4), (4, 6), (10, 6), (0, 5))
    editor.press("Fit the area to the drawing")

    editor.tool("Zone")
    for name, middle_m in MIDDLES_M.items():
        editor.click(middle_m)
        editor.type_into("Zone name", name)

    editor.tool("Anchor")
    editor.press("Measured")
    editor.click(*MIDDLES_M.values())
    picture(page, "anchors")


def rooms_of_tags(url):
    """By (tag, sequence), return the true room and the reported zones of each tag that is well within a room."""
    rooms = {name: shapely.box(*box_m).buffer(-0.7) for name, box_m in ROOMS_M.items()}
    tags = [tag for tag in get_json(f"{url}/api/v1/tags")["tags"] if "true_x_m" in tag]
    return {
        (tag["tag"], tag["sequence"]): (name, tag["zones"])
        for tag in tags
        for name, room in rooms.items()
        if shapely.contains_xy(room, tag["true_x_m"], tag["true_y_m"])
    }


@needs_mosquitto
def test_from_an_empty_folder_to_a_tag_in_the_right_room(lab, visit):
    site_file = lab.folder / "site.toml"
    editor = Drawing(visit(start_setup(lab), **WINDOW), site_file)
    draw_the_clinic(editor)
    assert not site_file.exists()
    editor.save()
    editor.page.close()

    site = load_site(site_file)
    assert site.model == "builtin"
    for zone in site.zones:
        assert shapely.Polygon(zone.polygon_m).hausdorff_distance(shapely.box(*ROOMS_M[zone.name])) < 0.1
    assert np.allclose(site.positions_m, [[*middle_m, 2.7] for middle_m in MIDDLES_M.values()], atol=0.1)
    # One shared wall between the wards, and none through a door.
    assert site.building.loss_db(*np.array([[[3, 8, 1], [4, 5, 1]], [[9, 8, 1], [4, 7, 1]]], float)).tolist() == [3, 0]

    lab.mosquitto()
    lab.crossfix("demo", "demo", "--site", "site.toml", "--port", free_port(), "--broker", lab.broker_url)
    link = link_in(lab, "demo")
    url, seen = link.partition("/editor")[0], {}
    wait_for(lambda: all(anchor["state"] == "up" for anchor in get_json(f"{url}/api/v1/anchors")["anchors"]))
    wait_for(lambda: seen.update(rooms_of_tags(url)) or len(seen) > 200)
    assert len({name for name, _ in seen.values()}) > 1
    assert np.mean([zones == [name] for name, zones in seen.values()]) > 0.9

    (room, _), map_page = [*seen.values()][-1], visit(url, **WINDOW)
    expect(row(map_page, "tag1")).to_be_visible()
    # The plan's white margin reaches further left than the building does.
    wait_for(lambda: (pixels(map_page, (255, 255, 255), "site-layer", least_alpha=100)[:, 0] < 360).any())
    picture(map_page, "map")
    editor = Drawing(visit(link, **WINDOW), site_file)
    editor.click(MIDDLES_M[room] + [2, 0.3])
    editor.fill("Zone name", "Pharmacy")
    editor.save()
    wait_for(lambda: (room, ["Pharmacy"]) in rooms_of_tags(url).values())
    map_page.click("#tabs >> text=Zones")
    expect(row(map_page, "Pharmacy")).to_be_visible()
