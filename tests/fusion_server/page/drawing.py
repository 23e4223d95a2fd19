"""Working the editor as a person does: by its buttons, and with the mouse on the drawing."""

import re
import tomllib

import numpy as np
from playwright.sync_api import expect

from tests.live import free_port, wait_for

WINDOW = {"viewport": {"width": 1280, "height": 760}}


def link_in(lab, name):
    """Return the editor's link, once a command has printed it and its server answers."""
    return wait_for(lambda: re.search(r"Editor: +(\S+)", lab.log(name)))[1]


def start_setup(lab, *arguments):
    lab.crossfix("setup", "setup", *arguments, "--port", free_port())
    return link_in(lab, "setup")


class Drawing:
    """The editor's page. Points are in metres, and are found on the screen from the coordinates that it shows."""

    def __init__(self, page, site_file):
        self.page, self.site_file = page, site_file
        expect(page.locator("#tools button").first).to_be_visible()

    def settle(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def pixels(self, *points_m):
        box = self.page.locator("#tag-layer").bounding_box()
        probes = np.array([box["x"], box["y"]]) + np.array([[0.02, 0.5], [0.98, 0.6]]) * [box["width"], box["height"]]
        read_m = []
        for probe in probes:
            self.page.mouse.move(*probe)
            self.settle()
            read_m.append([float(number) for number in re.findall(r"-?[\d.]+", self.page.text_content("#pointer"))])
        scale = (probes[1, 0] - probes[0, 0]) / (read_m[1][0] - read_m[0][0])
        return probes[0] + (np.array(points_m) - read_m[0]) * [scale, -scale]

    def tool(self, name):
        self.page.locator("#tools").get_by_role("button", name=name, exact=True).click()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def click(self, *points_m):
        for pixel in self.pixels(*points_m):
            self.page.mouse.click(*pixel)
        self.settle()

    def drag(self, start_m, end_m):
        start, end = self.pixels(start_m, end_m)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()
        self.settle()

    def fill(self, label, text, within="body"):
        self.page.locator(within).get_by_label(label, exact=True).fill(str(text))
        self.page.keyboard.press("Enter")
        self.settle()

    def type_into(self, label, text):
        """Type into a field that takes the cursor by itself."""
        expect(self.page.get_by_label(label, exact=True)).to_be_focused()
        self.page.keyboard.type(f"{text}\n")
        self.settle()

    def upload(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(path)

    def save(self):
        """Save, and return the keys of the site file."""
        self.press("Save")
        expect(self.page.locator("#status")).to_have_text("Saved")
        return tomllib.loads(self.site_file.read_text())
