"""From a gateway's first message to a recorded tag: a real broker and server, and the editor's Radios panel."""

import csv
import json
import threading

import httpx
import pytest
from playwright.sync_api import expect

from crossfix.shared.site import load_site
from tests.fusion_server.gateways.listening import CART, FLAT_TOML, IRK, PRESS, PRIVATE, espresense, meraki, scanned
from tests.fusion_server.page.drawing import WINDOW, Drawing
from tests.fusion_server.page.screen import row
from tests.helpers import run_crossfix
from tests.live import get_json, needs_mosquitto, wait_for

ADMIN = "the-admin-token"
STRANGER = "D12233445566"


@pytest.fixture
def client(lab):
    """Two gateways hear a phone and a stranger. The client receives all of the site's topics."""
    lab.mosquitto()
    client, stop = lab.client("crossfix/#"), threading.Event()
    phone = espresense(f"irk:{IRK}", PRIVATE, "attic", rssi=-40, name="<b>Phone")

    def feed():
        while not stop.wait(0.2):
            for each in (phone, espresense("md:0059", STRANGER, "attic"), meraki(PRIVATE)):
                client.publish(each.topic, each.payload)

    threading.Thread(target=feed, daemon=True).start()
    yield client
    stop.set()


@needs_mosquitto
def test_a_gateway_is_placed_and_a_phone_near_it_is_enrolled_and_recorded(lab, client, visit):
    (site_file := lab.folder / "site.toml").write_text(FLAT_TOML)
    server = lab.serve(site_file, "--admin-token", ADMIN)

    def states():
        return {each["id"]: each["state"] for each in get_json(f"{server.url}/api/v1/anchors")["anchors"]}

    wait_for(lambda: states()["0C8DDBD91732"] == "up")
    assert states()["hall"] == "offline"
    assert httpx.get(f"{server.url}/api/v1/radios/nearby?radio=attic").status_code in (401, 403)
    drawing = Drawing(page := visit(f"{server.url}/editor#admin={ADMIN}", **WINDOW), site_file)
    panel = page.locator("#panel")
    drawing.press("Radios")
    panel.get_by_role("button", name="attic").click()
    drawing.press("Place on the plan")
    drawing.click((2, 3))
    drawing.save()
    site = load_site(site_file)
    assert (site.anchors[site.index_of("attic")].measures, len(site.payloads)) == (("level",), 2)
    wait_for(lambda: states().get("attic") == "up")

    expect(panel).to_contain_text(STRANGER)
    panel.get_by_role("button", name="<b>Phone").click()
    panel.get_by_label("Name").fill("Ben")
    panel.get_by_label("IRK").fill(IRK[:-1])
    drawing.press("Enrol")
    expect(panel).to_contain_text("32 hex digits")
    panel.get_by_label("IRK").fill(IRK)
    page.screenshot(path=lab.folder / "nearby.png")
    page.set_viewport_size({"width": 390, "height": 800})
    page.screenshot(path=lab.folder / "nearby-narrow.png")
    drawing.press("Save keys")
    expect(panel).to_contain_text("is followed.")
    tag = PRIVATE.replace(":", "")
    assert get_json(f"{server.url}/api/v1/tags/{tag}/keys", ADMIN) == {
        "irk": True,
        "bthome_key": False,
        "problem": None,
    }

    live = visit(server.url, **WINDOW)
    refusal = {"refusal": "its counter has gone back"}
    live.route("**/tags/*/heard", lambda route: route.fulfill(json=route.fetch().json() | refusal))
    row(live, "Ben").click()
    expect(live.locator("#detail-facts")).to_contain_text("attic\u221240 dBm")
    expect(live.locator("#detail-state")).to_contain_text("Its presses are being refused: its counter")
    live.screenshot(path=lab.folder / "levels.png")
    live.unroute_all(behavior="ignoreErrors")

    for name in ("pi", "cellar"):
        client.publish(*scanned(CART.upper(), PRESS, name)[:2])
    client.publish("crossfix/flat/telemetry/other", '{"tag": "ble-pd-C30000123456", "button": "press", "packet": 9}')
    wait_for(lambda: "crossfix/flat/presses" in dict(client.received))

    out = lab.folder / "walk.csv"
    recorded = run_crossfix("record", site_file, "--broker", lab.broker_url, "--seconds", 1.5, "--out", out)
    assert recorded.returncode == 0, recorded.stderr
    rows = {(each["tag"], each["anchor"], float(each["rssi_dbm"])) for each in csv.DictReader(out.open())}
    assert rows - {(CART, "pi", -75)} == {(tag, "attic", -40), (tag, "0C8DDBD91732", -74)}
    presses = [each for topic, sent in client.received if topic.endswith("/presses") for each in json.loads(sent)]
    assert [each["tag"] for each in presses] == [CART]
    told = repr(client.received) + lab.log("server") + site_file.read_text()
    assert (IRK[:8] in told, STRANGER in told.upper()) == (False, False)
    assert STRANGER.encode() not in b"".join(path.read_bytes() for path in lab.folder.glob("crossfix-flat.db*"))
