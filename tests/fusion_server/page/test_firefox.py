"""The page's main paths in Firefox."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By

from tests.browser import FIREFOX, GECKODRIVER, firefox
from tests.fusion_server.page.screen import CHOSEN, CONCRETE, FRESH, GLASS, PLAN_RED, pixels, pixels_per_m, two_dots
from tests.fusion_server.page.sites import DEPOT
from tests.live import get_json, wait_for

pytestmark = pytest.mark.skipif(not (FIREFOX and GECKODRIVER), reason="Firefox or geckodriver is not installed")


class Page:
    """A tab, with Playwright's `evaluate`, so that `screen` can read it."""

    def __init__(self, driver):
        self.driver = driver

    def evaluate(self, function, argument):
        return self.driver.execute_script(f"return ({function})(arguments[0])", argument)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def wait_for_text(self, selector, text):
        wait_for(lambda: text in self.evaluate("(found) => document.querySelector(found)?.innerText ?? ''", selector))

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()


@pytest.fixture(scope="module")
def driver():
    with firefox() as driver:
        driver.set_window_size(1000, 780)
        yield driver


@pytest.fixture
def page(driver, clinic):
    driver.get("about:blank")
    driver.get(clinic.url)
    driver.execute_script(
        "window.faults = []; for (const type of ['error', 'unhandledrejection'])"
        "addEventListener(type, (event) => faults.push(`${event.message ?? event.reason}`))"
    )
    page = Page(driver)
    page.wait_for_text("#status", "Live")
    yield page
    assert not driver.execute_script("return window.faults")


def test_tags_walls_and_plans_are_drawn_to_scale_on_their_floors(page):
    left, right = two_dots(page)
    scale = pixels_per_m(page)
    assert (right - left) / scale == pytest.approx([8, 0], abs=0.2)
    assert len(pixels(page, CONCRETE, "site-layer")) > 2 * 0.2 * scale**2
    page.press(Keys.PAGE_UP)
    wait_for(lambda: len(pixels(page, PLAN_RED, "site-layer")))
    assert np.ptp(pixels(page, GLASS, "site-layer")[:, 0]) / scale == pytest.approx(2, abs=0.1)
    wait_for(lambda: len(pixels(page, FRESH)))  # The tags are on a layer of their own, which may be a frame behind.
    assert (pixels(page, FRESH).mean(axis=0) - left) / scale == pytest.approx([8, -2], abs=0.2)


def test_the_mouse_pans_zooms_and_selects(page):
    before, _ = two_dots(page)
    scale, canvas = pixels_per_m(page), page.find("#tag-layer")
    ActionChains(page.driver).drag_and_drop_by_offset(canvas, 40, -30).perform()
    wait_for(lambda: two_dots(page)[0] - before == pytest.approx([40, -30], abs=3))
    x, y = map(round, two_dots(page)[0])
    ActionChains(page.driver).scroll_from_origin(ScrollOrigin.from_viewport(x, y), 0, 200).perform()
    wait_for(lambda: pixels_per_m(page) < 0.8 * scale)
    mouse = ActionChains(page.driver)
    mouse.w3c_actions.pointer_action.move_to_location(x, y).click()
    mouse.perform()
    page.wait_for_text("#detail-name", "Bed 21")
    page.wait_for_text("#legend", "Likelihood")


def test_the_keyboard_finds_a_tag_that_is_followed_upstairs_lost_and_replayed(page, clinic):
    with clinic.visited_by(b2=(2, 5, 1.2)):
        page.wait_for_text("#tag-count", "4")
        page.press("/", "bed 2", Keys.ENTER)
        page.wait_for_text("#detail-state", "Live · Bay 1 · Ground · b2")
        page.find("#follow").click()
        clinic.move("b2", (2, 5, 4.2))
        page.wait_for_text("#floors label:has(:checked)", "First")
    page.driver.refresh()
    page.wait_for_text("#detail-state", "Not being heard, last seen")
    page.find("#tabs [value=events]").click()
    page.wait_for_text(".row", "Lost")
    page.find("#open-replay").click()
    page.wait_for_text("#status", "Replay")
    wait_for(lambda: len(pixels(page, CHOSEN)))


def test_signing_in(driver, lab):
    url = lab.serve(DEPOT.write(lab.folder), "--token", "reading-token").url
    wait_for(lambda: get_json(f"{url}/healthz"))
    driver.get(url)
    page = Page(driver)
    wait_for(lambda: driver.find_elements("css selector", "#token"))
    page.find("#token").send_keys("reading-token", Keys.ENTER)
    page.wait_for_text("#site-name", "depot")
    page.wait_for_text("#notice", "MQTT broker")
