"""The map in headless Chromium, against a real broker, real anchors and a real server."""

import json
import math
import re
import signal
import sys
import threading
import time
from itertools import count
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from crossfix.shared.site import load_site
from tests.browser import CHROMIUM, chromium
from tests.live import Lab, get_json, wait_for

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed (apt-get install chromium)")
expect.set_options(timeout=20_000)

ODD_TAG = "a/b%2F<img src=x>?#"
ZONE = "<b>bay</b>"
#: No coordinate starts at 0, and the plan's red square is x 101-103, y -17 to -15.
SITE = f"""
name = "depot"
area = {{ min_m = [100, -20, 0], max_m = [108, -14, 3], tag_height_m = [1.2, 1.2] }}
tags = {{ t1 = "Forklift <i>7</i>", t9 = "Spare trolley" }}
tracking = {{ stale_s = 2, gone_s = 5 }}
history = {{ sample_s = 0 }}
floor_plan = {{ image = "plan.svg" }}
zones = [{{ name = "{ZONE}", polygon_m = [[105, -20], [108, -20], [108, -17], [105, -17]] }}]
""" + "".join(
    f'[[anchors]]\nid = "a{n}"\nposition_m = [{x}, {y}, 2.6]\nyaw_deg = {yaw}\npitch_deg = -30\n'
    for n, (x, y, yaw) in enumerate([(100.2, -19.8, 45), (107.8, -19.8, 135), (107.8, -14.2, -135), (104, -14.2, -90)])
)
PLAN = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 8 6"><path d="M1 1h2v2h-2z" fill="red"/></svg>'
STANDING = {"t1": (102, -16), ODD_TAG: (106, -19)}
FRESH, CHOSEN, INK, PLAN_RED = (0x14, 0x80, 0x8F), (0xDF, 0x54, 0x2B), (0x1D, 0x27, 0x30), (255, 115, 115)
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}


class Depot:
    """A running site. Each tag in `places` is reported five times a second."""

    def __init__(self, lab):
        self.lab, self.places, self.with_truth = lab, dict(STANDING), False
        self.site_file = write_site(lab.folder)
        self.site = load_site(self.site_file)
        start_broker(lab)
        lab.anchor(self.site_file, "a0", "--id", "a1", "--id", "a2", "--truth")  # a3 stays offline.
        self.server = lab.serve(self.site_file)
        self.url, self.stop = self.server.url, threading.Event()
        self.reporter = threading.Thread(target=self.report, args=[lab.client()])
        self.reporter.start()

    def report(self, client):
        for sequence in count():
            for anchor in range(3):
                rows = [self.row(tag, place, anchor, sequence) for tag, place in self.places.copy().items()]
                client.publish(f"crossfix/depot/report/a{anchor}", json.dumps(rows))
            if self.stop.wait(0.2):
                return

    def row(self, tag, place_m, anchor, sequence):
        x, y, z = self.site.rotations[anchor].T @ ([*place_m, 1.2] - self.site.positions_m[anchor])
        row = {"tag": tag, "sequence": sequence, "time_s": time.time(), "anchor": f"a{anchor}"}
        row["azimuth_deg"], row["elevation_deg"] = np.degrees(np.arctan2([y, z], [x, math.hypot(x, y)])).tolist()
        truth = {"true_x_m": place_m[0] + 0.9, "true_y_m": place_m[1] - 1.2, "true_z_m": 1.2}
        return row | truth if self.with_truth else row


def write_site(folder):
    (folder / "plan.svg").write_text(PLAN)
    (folder / "site.toml").write_text(SITE)
    return folder / "site.toml"


def start_broker(lab):
    lab.spawn("broker", [sys.executable, "-m", "crossfix.ops.embedded_broker", lab.port])


@pytest.fixture(scope="module")
def depot(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("depot"))
    depot = Depot(lab)
    try:
        wait_for(lambda: get_json(f"{depot.url}/api/v1/tags")["total"] == len(STANDING))
        yield depot
    finally:
        depot.stop.set()
        depot.reporter.join()
        lab.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Open pages, and fail on a script error, a breach of the page's policy or a request to another origin."""
    faults = []

    def visit(url, script=None, **options):
        page = browser.new_page(**{"viewport": {"width": 1000, "height": 700}, **options})
        origin = re.match(r"http://[^/]+", url)[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        if script:
            page.add_init_script(script)
        page.goto(url)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert not faults


def pixels(page, colour, layer="tag-layer", least_alpha=250):
    """Return the places (pixel, xy) on the page where a canvas has about this colour."""
    found = page.evaluate(
        """([layer, colour, leastAlpha]) => {
          const canvas = document.getElementById(layer), { left, top } = canvas.getBoundingClientRect();
          const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
          copy.drawImage(canvas, 0, 0);
          const { data, width } = copy.getImageData(0, 0, canvas.width, canvas.height), found = [];
          for (let i = 0; i < data.length; i += 4) {
            if (data[i + 3] >= leastAlpha && colour.every((value, c) => Math.abs(data[i + c] - value) < 12)) {
              found.push(left + (i / 4) % width, top + Math.floor(i / 4 / width));
            }
          }
          return JSON.stringify(found);
        }""",
        [layer, colour, least_alpha],
    )
    return np.reshape(json.loads(found), (-1, 2))


def two_dots(page):
    """Return where the left and the right standing tag are drawn."""

    def find():
        dots = pixels(page, FRESH)
        if len(dots) and np.ptp(dots[:, 0]) > 30:
            left = dots[:, 0] < dots[:, 0].mean()
            return dots[left].mean(axis=0), dots[~left].mean(axis=0)
        return None

    return wait_for(find)


def pixels_per_m(page):
    number, unit = page.inner_text("#scale").split()
    return page.locator("#scale").bounding_box()["width"] / (float(number) * {"m": 1, "cm": 0.01}[unit])


def row(page, text):
    return page.locator(".row", has_text=text)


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
    assert radius_m == pytest.approx(get_json(f"{depot.url}/api/v1/tags/t1")["radius95_m"], rel=0.3)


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
        wait_for(lambda anchor_m=anchor_m: is_tinted((anchor_m - STANDING[ODD_TAG]) * 0.8))
    assert not is_tinted((depot.site.positions_m[3, :2] - STANDING[ODD_TAG]) * 0.8)  # It is offline.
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
        places_m = (pixels(page, CHOSEN, least_alpha=100) - tag) / pixels_per_m(page) * [1, -1] + STANDING["t1"]
        return places_m[places_m[:, 1] < -17.7].tolist()

    assert np.median(wait_for(blot_m), axis=0) == pytest.approx([101.5, -18.5], abs=0.2)


def test_a_silent_tag_goes_stale_then_is_lost_and_can_be_replayed(depot, visit):
    page = visit(depot.url, "Date.now = () => 0")  # The browser's clock is no help.
    expect(page.locator("#status")).to_have_text("Live")
    try:
        for x_m in (102, 106.5):
            depot.places["t9"] = (x_m, -18)
            wait_for(lambda x_m=x_m: abs(get_json(f"{depot.url}/api/v1/tags/t9")["x_m"] - x_m) < 0.2)
        expect(row(page, "Spare trolley")).to_contain_text(ZONE)
        expect(row(page, "Spare trolley").locator(".fresh")).to_be_visible()
    finally:
        del depot.places["t9"]
    expect(row(page, "Spare trolley").locator(".stale")).to_be_visible()
    expect(row(page, "Spare trolley")).to_have_count(0)
    page.click("#tabs >> text=Events")
    expect(row(page, "Lost")).to_contain_text("Spare trolley")
    expect(row(page, f"Entered {ZONE}").first).to_contain_text("Spare trolley")

    page.fill("#search", "trolley")
    page.keyboard.press("Enter")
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
    wait_for(lambda: abs(np.median(pixels(page, CHOSEN)[:, 0]) - (340 + 1000) / 2) < 5)  # The map's middle.


def test_a_phone_taps_and_pinches(depot, visit):
    page = visit(depot.url, **PHONE)
    page.touchscreen.tap(*two_dots(page)[0] + 10)
    expect(page.locator("#detail-name")).to_have_text("Forklift <i>7</i>")
    expect(page.locator("#open-replay")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    scale, touch = pixels_per_m(page), page.context.new_cdp_session(page)
    for kind, xs in (("touchStart", [150, 230]), ("touchMove", [110, 270]), ("touchEnd", [])):
        points = [{"x": x, "y": 300, "id": finger} for finger, x in enumerate(xs)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    wait_for(lambda: pixels_per_m(page) == pytest.approx(2 * scale, rel=0.05))


def test_nothing_looks_fresh_without_the_server_and_the_page_comes_back(depot, visit):
    page = visit(depot.url)
    two_dots(page)

    def expect_outage():
        expect(page.locator("#notice")).to_contain_text("Connection lost")
        expect(page.locator(".row .stale")).to_have_count(2)
        wait_for(lambda: not len(pixels(page, FRESH, least_alpha=20)))

    def expect_recovery():
        expect(page.locator(".row .fresh")).to_have_count(2)
        expect(page.locator("#notice")).to_be_hidden()

    depot.server.terminate()
    depot.server.wait()
    expect_outage()
    depot.server = depot.lab.serve(depot.site_file, port=depot.server.port)
    expect_recovery()
    depot.server.send_signal(signal.SIGSTOP)  # The sockets stay open, as when a network dies.
    try:
        expect_outage()
    finally:
        depot.server.send_signal(signal.SIGCONT)
    expect_recovery()


def test_the_token_is_traded_for_a_cookie_and_an_empty_site_says_why(lab, visit):
    token = "s3cret+&%41<token>"
    url = lab.serve(write_site(lab.folder), "--token", token).url
    wait_for(lambda: get_json(f"{url}/healthz"))
    page = visit(url)
    page.fill("#token", "not-the-token")
    page.keyboard.press("Enter")
    expect(page.locator("#sign-in-problem")).to_contain_text("not accepted")
    assert "depot" not in page.content()
    page.fill("#token", token)
    page.keyboard.press("Enter")
    expect(page.locator("#site-name")).to_have_text("depot")
    page.reload()
    expect(page.locator("#notice")).to_contain_text("MQTT broker")
    start_broker(lab)
    expect(page.locator("#notice")).to_contain_text("No anchor is connected")

    page = visit(f"{url}/#token={quote(token, safe='')}")
    expect(page.locator("#site-name")).to_have_text("depot")
    assert page.url == f"{url}/"
    assert page.evaluate("[document.cookie, localStorage.length, sessionStorage.length]") == ["", 0, 0]
    assert [cookie["httpOnly"] for cookie in page.context.cookies()] == [True]
    assert "s3cret" not in lab.log("server")
    lab.anchor(lab.folder / "site.toml", "a0")
    expect(page.locator("#notice")).to_contain_text("No anchor hears anything")
    page.context.clear_cookies()
    expect(page.locator("#sign-in")).to_be_visible()
