"""One room on the map, in Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.fusion_server.page.screen import (
    CHOSEN,
    FRESH,
    INK,
    MIDDLE_X,
    PHONE,
    PLAN_RED,
    pinch_apart,
    pixels,
    pixels_per_m,
    row,
    search,
    two_dots,
)
from tests.fusion_server.page.sites import ADMIN_TOKEN, DEPOT, ODD_TAG, ZONE
from tests.live import wait_for


def test_tags_are_drawn_to_scale_on_the_floor_plan(depot, visit):
    page = visit(depot.url)
    left, right = two_dots(page)
    scale = pixels_per_m(page)
    assert (right - left) / scale == pytest.approx([4, 3], abs=0.15)  # Screen y runs down.
    wait_for(lambda: len(pixels(page, PLAN_RED, "site-layer")))
    square = pixels(page, PLAN_RED, "site-layer")
    assert np.ptp(square, axis=0) / scale == pytest.approx([2, 2], abs=0.05)
    assert (square.mean(axis=0) - left) / scale == pytest.approx([0, 0], abs=0.15)

    wash = pixels(page, FRESH, least_alpha=20)
    radius_m = np.ptp(wash[np.hypot(*(wash - left).T) < 2.4 * scale, 1]) / 2 / scale
    assert radius_m == pytest.approx(depot.get("tags/t1")["radius95_m"], rel=0.3)


def test_lists_show_text_as_text_with_occupancy_and_health(depot, visit):
    page = visit(depot.url)
    expect(row(page, "Forklift <i>7</i>")).to_be_visible()
    expect(row(page, ODD_TAG)).to_contain_text(ZONE)
    expect(page.locator("#list img, #list b")).to_have_count(0)
    expect(page.locator("#anchor-count")).to_have_text("3 of 4")
    expect(page.locator("#error")).to_be_hidden()
    page.click("#tabs >> text=Zones")
    expect(row(page, ZONE)).to_contain_text("1 tag")
    page.click("#tabs >> text=Anchors")
    expect(row(page, "a3")).to_contain_text("not connected to the broker")
    expect(row(page, "a0")).to_contain_text("reports/s")


def test_the_keyboard_finds_a_tag_and_shows_its_bearings_and_likelihood(depot, visit):
    page = visit(depot.url)
    _, tag = two_dots(page)
    page.keyboard.press("/")
    page.keyboard.type("A/B%")
    expect(page.locator(".row")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#detail-name")).to_have_text(ODD_TAG)
    expect(page.locator("#legend-bearing")).to_be_visible()
    expect(page.locator("#legend-likelihood")).to_be_visible()

    def is_tinted(offset_m):
        spot = tag + np.multiply(offset_m, [1, -1]) * pixels_per_m(page)
        return (np.hypot(*(pixels(page, CHOSEN, least_alpha=40) - spot).T) < 12).any()

    for anchor_m in depot.site.positions_m[[0, 2], :2]:
        wait_for(lambda anchor_m=anchor_m: is_tinted((anchor_m - DEPOT.standing[ODD_TAG][:2]) * 0.8))
    assert not is_tinted((depot.site.positions_m[3, :2] - DEPOT.standing[ODD_TAG][:2]) * 0.8)  # It is offline.
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()


def test_the_likelihood_map_lies_where_its_cells_say(depot, visit):
    page = visit(depot.url)
    tag, _ = two_dots(page)
    cells = np.zeros((6, 8))
    cells[1, 1] = 1  # x 101-102, y -19 to -18.
    likelihood = {"time_s": 0, "min_m": [100, -20], "cell_m": 1, "probability": cells.tolist()}
    page.route("**/likelihood*", lambda route: route.fulfill(json=likelihood))
    page.mouse.click(*tag)
    expect(page.locator("#legend-likelihood")).to_be_visible()

    def blot_m():
        places_m = (pixels(page, CHOSEN, least_alpha=100) - tag) / pixels_per_m(page) * [1, -1] + DEPOT.standing["t1"][
            :2
        ]
        return places_m[places_m[:, 1] < -17.7].tolist()

    assert np.median(wait_for(blot_m), axis=0) == pytest.approx([101.5, -18.5], abs=0.2)


def test_a_silent_tag_goes_stale_then_is_lost_and_can_be_replayed(depot, visit):
    page = visit(depot.url, "Date.now = () => 0")  # The browser's clock is no help.
    expect(page.locator("#status")).to_have_text("Live")
    try:
        for x_m in (102, 106.5):
            depot.move("t9", (x_m, -18, 1.2))
        expect(row(page, "Spare trolley")).to_contain_text(ZONE)
        expect(row(page, "Spare trolley").locator(".fresh")).to_be_visible()
    finally:
        del depot.places["t9"]
    expect(row(page, "Spare trolley").locator(".stale")).to_be_visible()
    expect(row(page, "Spare trolley")).to_have_count(0)
    page.click("#tabs >> text=Events")
    expect(row(page, "Lost")).to_contain_text("Spare trolley")
    expect(row(page, f"Entered {ZONE}").first).to_contain_text("Spare trolley")

    search(page, "trolley")
    expect(page.locator("#detail-state")).to_contain_text("Not being heard")
    page.click("#open-replay")
    x = page.locator("#detail-facts dd").first
    expect(x).to_have_text(re.compile(r"106\.\d\d m"))  # It plays to the end by itself.
    page.press("#replay-time", "Home")
    expect(x).to_have_text(re.compile(r"10(1\.9|2\.[01])\d m"))
    expect(page.locator("#status")).to_have_text("Replay")
    assert not len(pixels(page, FRESH))
    page.click("#close-replay")
    expect(page.locator("#status")).to_have_text("Live")


def test_true_positions_give_the_running_error(depot, visit):
    depot.with_truth = True
    try:
        page = visit(depot.url)
        expect(page.locator("#mean-error")).to_have_text(re.compile(r"1\.[45]\d m"))
        cross = two_dots(page)[0] + np.array([0.9, 1.2]) * pixels_per_m(page)
        wait_for(lambda: (np.hypot(*(pixels(page, INK, least_alpha=120) - cross).T) < 12).any())
    finally:
        depot.with_truth = False


def test_the_mouse_pans_zooms_and_follows(depot, visit):
    page = visit(depot.url)
    before, _ = two_dots(page)
    scale = pixels_per_m(page)
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(605, 400)  # So far it could be a click.
    page.mouse.move(640, 370)
    page.mouse.up()
    wait_for(lambda: two_dots(page)[0] - before == pytest.approx([40, -30], abs=3))
    page.mouse.move(*before + np.array([40, -30]))
    page.mouse.wheel(0, 200)
    wait_for(lambda: pixels_per_m(page) < 0.8 * scale)
    assert two_dots(page)[0] - before == pytest.approx([40, -30], abs=3)  # The point under the mouse stays.
    page.click("#zoom-fit")
    wait_for(lambda: two_dots(page)[0] == pytest.approx(before, abs=3))
    page.mouse.click(*before)
    page.click("#follow")
    wait_for(lambda: abs(np.median(pixels(page, CHOSEN)[:, 0]) - MIDDLE_X) < 5)


def test_a_phone_taps_has_a_legend_and_pinches_without_ending_follow(depot, visit):
    page = visit(depot.url, **PHONE)
    page.touchscreen.tap(*two_dots(page)[0] + 10)
    expect(page.locator("#detail-name")).to_have_text("Forklift <i>7</i>")
    expect(page.locator("#open-replay")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    expect(page.locator("#legend")).to_be_hidden()
    page.tap("#open-legend")
    expect(page.locator("#legend")).to_be_in_viewport(ratio=1)
    page.tap("#open-legend")
    page.tap("#follow")
    scale = pixels_per_m(page)
    pinch_apart(page)
    wait_for(lambda: pixels_per_m(page) == pytest.approx(2 * scale, rel=0.05))
    page.wait_for_timeout(600)  # The card is refreshed twice a second.
    expect(page.locator("#follow")).to_have_attribute("aria-pressed", "true")


def test_a_likelihood_map_that_the_dot_would_hide_is_enlarged_in_a_corner(depot, visit):
    page = visit(depot.url)
    tag, _ = two_dots(page)
    cells = np.pad(np.ones((3, 3)), 5)  # 6 cm across, which is 4 pixels.
    likelihood = {"time_s": 0, "min_m": [101.87, -16.13], "cell_m": 0.02, "probability": cells.tolist()}
    page.route("**/likelihood*", lambda route: route.fulfill(json=likelihood))
    page.mouse.click(*tag)
    shade = (238, 164, 143)  # The peak's colour on white.
    wait_for(lambda: np.count_nonzero(np.hypot(*(pixels(page, shade) - [924, 128]).T) < 30) > 150)


def test_a_replay_leaves_a_gap_where_a_tag_was_not_heard(depot, visit):
    heard = {"tag": "t9", "y_m": -18, "z_m": 1.2, "radius95_m": 0.2, "anchors": 4, "zones": [], "inside": True}
    stored = [heard | {"time_s": 1_700_000_217, "x_m": 107}, heard | {"time_s": 1_700_000_000, "x_m": 101}]
    page = visit(depot.url)
    page.route("**/history?*", lambda route: route.fulfill(json={"positions": stored, "next": None}))
    search(page, "trolley")
    page.click("#open-replay")
    page.fill("#replay-time", "100")
    expect(page.locator("#detail-state")).to_contain_text("not heard since")
    expect(page.locator("#detail-facts dd").first).to_have_text("101.00 m")
    expect(page.locator("#detail-facts")).not_to_contain_text("Heard by")

    def route_x():
        x, y = pixels(page, (245, 203, 191), "site-layer").T
        return x[y > 350].tolist()  # Below the plan's square and the offline anchor, which are reddish too.

    assert not [x for x in wait_for(route_x) if abs(x - MIDDLE_X) < 100]


def test_an_installer_steps_through_what_each_anchor_said(depot, visit):
    page = visit(f"{depot.url}/#tag=t1")
    page.click("#open-inspection")
    page.fill("#admin input", ADMIN_TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#inspection-anchors td:first-child")).to_have_text(["a0", "a2", "a1"])  # Nearest first.
    expect(page.locator("#inspection-anchors .off")).to_have_count(0)
    wait_for(lambda: int(page.get_attribute("#inspection-packet", "max")) > 1)
    page.click("#inspection-pause")
    page.fill("#inspection-packet", "0")
    expect(page.locator("#inspection-pause")).to_have_text("Go on")
    expect(page.locator("#inspection-state")).to_contain_text("m from the track")
    page.click("#deselect")
    expect(page.locator("#inspection")).to_be_hidden()
