"""The editor's Radios panel, with a real broker, and anchors that know only the broker's address."""

import json
import re
import threading

import httpx
import pytest
from playwright.sync_api import expect

from crossfix.shared.site import load_site
from tests.fusion_server.page.drawing import WINDOW, Drawing
from tests.helpers import ROOM_TOML
from tests.live import get_json, needs_mosquitto, wait_for

ADMIN = "the-admin-token"
HOSTILE = "<img src=x>"


@pytest.fixture
def held(lab):
    """Give the levels at which each radio hears the tag "probe". Each also hears a tag on a shelf, more strongly."""
    lab.mosquitto()
    client, levels_dbm, stop = lab.client(), {}, threading.Event()

    def feed():
        while not stop.wait(0.1):
            for radio, level in levels_dbm.copy().items():
                heard = {"probe": level, f"shelf by {radio}": -30}
                rows = [{"tag": tag, "rssi_dbm": each, "range_m": 3} for tag, each in heard.items()]
                client.publish(f"crossfix/room/report/{radio}", json.dumps(rows))

    threading.Thread(target=feed, daemon=True).start()
    yield levels_dbm
    stop.set()


@needs_mosquitto
def test_radios_are_found_and_placed_and_the_rollout_is_undone(lab, held, visit):
    (site_file := lab.folder / "site.toml").write_text(ROOM_TOML)
    server = lab.serve(site_file, "--history", "off", "--admin-token", ADMIN)
    held |= {"a1": -70, "a2": -70, "a3": -70, "r7": -70, HOSTILE: -70}
    ids = [word for name in held for word in ("--id", name)]
    lab.crossfix("gateway", "anchor", *ids, "--broker", lab.broker_url, "--state", lab.folder / "state")
    first = wait_for(lambda: get_json(f"{server.url}/api/v1/rollout"))["revision"]
    assert httpx.post(f"{server.url}/api/v1/rollout/undo?revision={first}").status_code == 403
    drawing = Drawing(page := visit(f"{server.url}/editor#admin={ADMIN}", **WINDOW), site_file)
    panel = page.locator("#panel")
    drawing.press("Radios")
    expect(panel).to_contain_text(f"revision {first[:8]}, as do 3 of 4 anchors")
    expect(panel.get_by_role("button", name=HOSTILE)).to_be_visible()

    panel.get_by_label("Tag in your hand").select_option("probe")
    expect(panel).to_contain_text("No radio clearly hears it best")
    held["a2"] = -40
    expect(panel).to_contain_text("The tag is under a2.")
    held |= {"a2": -70, "r7": -40}
    expect(panel).to_contain_text("The tag is under r7, which is unplaced.")
    page.screenshot(path=lab.folder / "radios.png")
    panel.get_by_label("Or in the place of").select_option("a4")
    panel.get_by_role("button", name=HOSTILE).click()
    drawing.press("Place on the plan")
    drawing.click((4, 3))
    placed = {anchor["id"]: anchor["position_m"][:2] for anchor in drawing.save()["anchors"]}
    assert (placed["r7"], placed[HOSTILE], "a4" in placed) == ([0.2, 5.8], pytest.approx([4, 3], abs=0.1), False)
    expect(panel).to_contain_text(f"revision {load_site(site_file).revision[:8]}, as do 5 of 5 anchors")

    drawing.press("Undo the rollout")
    drawing.press("Go back")
    expect(panel).to_contain_text(f"revision {first[:8]}, as do 3 of 4 anchors")
    expect(panel).to_contain_text(re.compile("Unplaced.*r7.*Rollout"))
    assert site_file.read_text() == ROOM_TOML
