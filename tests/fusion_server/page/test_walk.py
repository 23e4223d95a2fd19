"""Laying out by walking on a phone, against a real server and broker.

With WALK_PICTURES=FOLDER it also takes pictures.
"""

import os
from pathlib import Path

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from crossfix.shared.reports import join
from crossfix.shared.site import load_site
from crossfix.shared.transport.topics import Topics
from crossfix.shared.transport.wire import encode_measurements
from tests.helpers import plane_waves
from tests.live import get_json, needs_mosquitto, wait_for
from tests.survey.layout.test_laying_out import ROUGH_TOML

TOKEN = "the-admin-token-of-this-test"
PHONE = {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True}
SLOW = {"timeout": 120_000}


def picture(page, name):
    if folder := os.environ.get("WALK_PICTURES"):
        page.screenshot(path=Path(folder, f"walk-{name}.png"))


@needs_mosquitto
def test_a_walk_on_a_phone_places_an_anchor_and_saves_a_revision(room, lab, visit):
    site_file, topics, packets = lab.folder / "site.toml", Topics(room.name), iter(range(60_000))
    site_file.write_text(ROUGH_TOML)
    lab.mosquitto()
    server, anchors = lab.serve(site_file, "--admin-token", TOKEN), lab.client(topics.tap)
    walk_url = f"{server.url}/api/v1/editor/walk"

    def send(kind, place_m):
        """Publish one packet as the anchors do."""
        reports = plane_waves(room, [place_m], first_sequence=next(packets))
        for anchor, name in enumerate(room.anchor_ids):
            for payload in encode_measurements(room, anchor, join(reports[reports.anchor == anchor])):
                anchors.publish(topics.of(kind, name, 0 if kind == "measurement" else None), payload)

    wait_for(lambda: send("measurement", (4, 3, 1.2)) or get_json(f"{server.url}/api/v1/tags")["tags"], 120)
    for action in ("start", "here", "not-here", "fit", "resume", "save", "discard"):
        assert httpx.post(f"{walk_url}/{action}", json={"tag": "t1"}, trust_env=False).status_code in (401, 403)
    assert httpx.get(walk_url, trust_env=False).status_code in (401, 403)

    page = visit(f"{server.url}/editor#admin={TOKEN}", **PHONE)
    panel = page.locator("#panel")

    def press(name):
        page.get_by_role("button", name=name, exact=True).tap(**SLOW)

    page.get_by_text("Walk", exact=True).tap()
    expect(panel).to_contain_text("to place 1 rough anchor")
    picture(page, "start")
    press("Start")
    expect(panel).to_contain_text("Recording t1", **SLOW)
    wait_for(lambda: anchors.received)
    for turn_rad in np.linspace(0, 2 * np.pi, 24):
        send("raw", (4 + 3 * np.cos(turn_rad), 3 + 2 * np.sin(2 * turn_rad), 1.2))
        page.wait_for_timeout(420)

    page.locator("#tag-layer").tap()
    picture(page, "spot")
    press("I am here")
    expect(panel).to_contain_text("Stay there")
    assert get_json(walk_url, TOKEN)["points"][0]["position_m"] == pytest.approx([4, 3, 1.2], abs=1)
    press("Take the last point back")
    page.reload()
    page.get_by_text("Walk", exact=True).tap()
    press("Calibrate")
    expect(panel).to_contain_text("Before", **SLOW)
    expect(panel).to_contain_text("a4")
    picture(page, "result")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert site_file.read_text() == ROUGH_TOML

    press("Use it")
    expect(panel).to_contain_text("to calibrate the anchors", **SLOW)
    placed = load_site(site_file).anchors[3]
    assert placed.surveyed
    assert placed.position_m == pytest.approx((0.2, 5.8, 2.6), abs=0.2)
    assert placed.yaw_deg == pytest.approx(-45, abs=2)
    assert "# by the door" in site_file.read_text()
    assert "Calibrated from a walk" in str(get_json(f"{server.url}/api/v1/editor/revisions", TOKEN))
    assert get_json(walk_url, TOKEN) == {"stage": "none"}
