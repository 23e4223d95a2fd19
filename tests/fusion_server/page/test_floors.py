"""A building of two floors on the map, in Chromium."""

import re

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.fusion_server.page.screen import (
    CHOSEN,
    CONCRETE,
    FRESH,
    GLASS,
    MIDDLE_X,
    OUTSIDE,
    PLAN_RED,
    pixels,
    pixels_per_m,
    row,
    two_dots,
)
from tests.fusion_server.page.sites import CLINIC, PLAN, start_broker
from tests.live import get_json, wait_for


def floor(page):
    return page.locator("#floors label:has(:checked) bdi")


def test_the_site_gives_its_building_and_a_plan_for_each_floor(clinic):
    site = clinic.get("site")
    assert [(each["name"], each["plan"]) for each in site["floors"]] == [
        ("Ground", None),
        ("First", {"min_m": [0, 0], "max_m": [12, 8]}),
    ]
    assert (len(site["walls"]), len(site["stairs"]), site["zones"][2]["floor"]) == (3, 1, "First")
    for anchors in (site["anchors"], clinic.get("anchors")["anchors"]):
        assert {(anchor["id"][0], anchor["floor"]) for anchor in anchors} == {("g", "Ground"), ("f", "First")}
    plans = [
        httpx.get(f"{clinic.url}/api/v1/site/floor-plan?floor={name}", trust_env=False) for name in ("First", "Ground")
    ]
    assert [plan.status_code for plan in plans] == [200, 404]


def test_each_floor_has_its_own_walls_plan_and_tags(clinic, visit):
    page = visit(clinic.url)
    expect(page.locator("#floors .number")).to_have_text(["1", "2"])
    bed, _ = two_dots(page)  # It is at (2, 3).
    scale = pixels_per_m(page)

    def wall_m(colour):
        """Return the x of a colour's pixels along y = 7.5."""
        x_m, y_m = ((pixels(page, colour, "site-layer") - bed) / scale * [1, -1] + [2, 3]).T
        return np.unique(x_m[(abs(y_m - 7.5) < 0.2) & (abs(x_m - 6) > 1.5)])

    concrete_m = wall_m(CONCRETE)
    assert [concrete_m[0], concrete_m[-1], np.diff(concrete_m).max()] == pytest.approx([1, 4, 1], abs=0.15)  # A door.
    assert (len(wall_m(GLASS)), len(pixels(page, PLAN_RED, "site-layer"))) == (0, 0)
    expect(page.locator("#legend li:visible", has_text=re.compile("Concrete|Glass"))).to_have_text("Concrete")

    page.keyboard.press("PageUp")
    expect(floor(page)).to_have_text("First")
    wait_for(lambda: len(pixels(page, PLAN_RED, "site-layer")))
    assert (wall_m(GLASS)[[0, -1]], len(wall_m(CONCRETE))) == (pytest.approx([9, 11], abs=0.15), 0)
    assert (pixels(page, FRESH).mean(axis=0) - bed) / scale == pytest.approx([8, -2], abs=0.2)
    page.press("#floors :checked", "ArrowDown")
    expect(floor(page)).to_have_text("Ground")


def test_choosing_a_tag_a_zone_or_an_anchor_goes_to_its_floor(clinic, visit):
    page = visit(clinic.url)
    row(page, "rail").click()
    expect(floor(page)).to_have_text("First")
    expect(page.locator("#detail-state")).to_contain_text("Theatre · First")
    expect(page.locator("#detail-facts dd").last).to_have_text(re.compile(r"1\.[12]\d m"))  # Above its own floor.
    for tab, name, its_floor in (("Anchors", "g1", "Ground"), ("Zones", "Theatre", "First")):
        page.click(f"#tabs >> text={tab}")
        row(page, name).click()
        expect(floor(page)).to_have_text(its_floor)


def test_follow_and_a_replay_go_upstairs_with_a_tag(clinic, visit):
    page = visit(clinic.url)
    with clinic.visited_by(porter=(6, 3, 1.2)):
        row(page, "porter").click()
        page.click("#follow")
        clinic.move("porter", (6, 4, 4.2))
        expect(floor(page)).to_have_text("First")
        expect(page.locator("#follow")).to_have_attribute("aria-pressed", "true")
    page.click("#follow")
    page.click("#open-replay")
    expect(page.locator("#replay-time")).to_be_enabled()
    for key, name in (("Home", "Ground"), ("End", "First")):
        page.press("#replay-time", key)
        expect(floor(page)).to_have_text(name)


def test_a_tag_with_no_position_shows_who_hears_it(clinic, visit):
    page = visit(clinic.url)
    clinic.faint["pump"] = "f1"
    try:
        expect(row(page, "pump")).to_contain_text("heard by f1\u221281 dBm")
        row(page, "pump").click()
        expect(page.locator("#detail-facts")).to_have_text("f1\u221281 dBm")
        expect(floor(page)).to_have_text("First")
        assert wait_for(lambda: pixels(page, CHOSEN)[:, 0].tolist())[0] > MIDDLE_X + 150  # The anchor's corner.
    finally:
        clinic.faint.clear()


def test_a_tag_outside_is_marked_on_every_floor_and_stays_in_view(clinic, visit):
    page = visit(clinic.url)
    expect(page.locator("#floors")).to_be_visible()
    expect(page.locator("#outside")).to_be_hidden()
    with clinic.visited_by(traceless=True, van=(17, 4, 1.2)):
        expect(row(page, "van")).to_contain_text("Outside")
        expect(page.locator("#outside .number")).to_have_text("1")
        page.keyboard.press("PageUp")
        expect(page.locator("#floors .number")).to_have_text(["1", "2"])
        wait_for(lambda: pixels(page, OUTSIDE)[:, 0].max(initial=0) > 985)  # An arrow at the edge.
        scale = pixels_per_m(page)
        page.click("#outside")
        wait_for(lambda: pixels_per_m(page) < 0.8 * scale)
        wait_for(lambda: MIDDLE_X < pixels(page, OUTSIDE)[:, 0].max(initial=0) < 985)


def test_a_new_revision_of_the_site_shows_without_a_reload(lab, visit):
    site_file = CLINIC.write(lab.folder)
    start_broker(lab)
    url = lab.serve(site_file).url
    wait_for(lambda: get_json(f"{url}/healthz"))
    page = visit(f"{url}/#floor=First")
    wait_for(lambda: len(pixels(page, PLAN_RED, "site-layer")))
    (lab.folder / "plan.svg").write_text(PLAN.replace("red", "blue"))
    site_file.write_text(CLINIC.toml.replace("Ground", "Street").replace("Theatre", "Recovery"))
    expect(page.locator("#floors bdi")).to_have_text(["First", "Street"])
    wait_for(lambda: len(pixels(page, PLAN_RED[::-1], "site-layer")))
    page.click("#tabs >> text=Zones")
    expect(row(page, "Recovery")).to_be_visible()
