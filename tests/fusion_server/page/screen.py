"""Reading what the page shows."""

import json

import numpy as np

from tests.live import wait_for

#: The light theme's colours.
FRESH, CHOSEN, OUTSIDE, INK = (0x14, 0x80, 0x8F), (0xDF, 0x54, 0x2B), (0x86, 0x46, 0xD6), (0x1D, 0x27, 0x30)
CONCRETE, GLASS, PLAN_RED = (0x56, 0x61, 0x6C), (0x7F, 0xBB, 0xE3), (255, 115, 115)
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
#: The x of the map's middle, in a window that is 1000 pixels wide.
MIDDLE_X = (340 + 1000) / 2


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
    read = "(id) => ((bar) => [bar.textContent, bar.getBoundingClientRect().width])(document.getElementById(id))"
    text, width = page.evaluate(read, "scale")
    number, unit = text.split()
    return width / (float(number) * {"m": 1, "cm": 0.01}[unit])


def row(page, text):
    return page.locator(".row", has_text=text)


def titles(page):
    return page.locator(".row .titles > :first-child")


def search(page, text):
    """Search, and take the first match."""
    page.wait_for_selector(".row")
    page.fill("#search", text)
    page.keyboard.press("Enter")


def pinch_apart(page):
    """Double the distance between two fingers. One of them slips as the other is lifted, as real ones do."""
    touch = page.context.new_cdp_session(page)
    pinch = [("Start", {0: 150, 1: 230}), ("Move", {0: 110, 1: 270})]
    for kind, xs in [*pinch, ("End", {1: 270}), ("Move", {0: 100}), ("End", {})]:
        points = [{"x": x, "y": 300, "id": finger} for finger, x in xs.items()]
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
