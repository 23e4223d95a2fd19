"""Gateways on a `builtin` site as a user meets them: a real broker, `serve`, `doctor` and a replay."""

import numpy as np
import pytest

from crossfix.files.recording import write_recording
from crossfix.shared.site import load_site
from tests.fusion_server.gateways.listening import CART, espresense, minew
from tests.gateway_sites import levels
from tests.helpers import ROOM_TOML, run_crossfix
from tests.live import get_json, needs_mosquitto, wait_for
from tests.ops.test_hardware_live import repeating

pytestmark = [needs_mosquitto, pytest.mark.slow]
STRANGER = "D12233445566"
GATEWAYS_M = {"store": [12, 1, 2], "lab": [12, 5, 2], "AC233FC03641": [22, 3, 2]}
WING_TOML = f"""
[tags]
"{CART}" = "Cart"

[[zones]]
name = "far end"
polygon_m = [[17, 0], [24, 0], [24, 6], [17, 6]]
""" + "".join(f'\n[[anchors]]\nid = "{name}"\nposition_m = {at_m}\n' for name, at_m in GATEWAYS_M.items())


@pytest.fixture
def site_file(lab):
    text = 'model = "builtin"\n' + ROOM_TOML.replace("max_m = [8,", "max_m = [24,")
    (lab.folder / "site.toml").write_text(text + WING_TOML)
    return lab.folder / "site.toml"


def test_espresense_and_minew_messages_give_positions(lab, site_file):
    lab.mosquitto()
    server, client = lab.serve(site_file, "--history", "off"), lab.client()
    messages = [espresense("c30000123456", CART, room, rssi=-75.5) for room in ("store", "lab")]
    messages += [
        minew({"mac": "C30000123456", "rssi": -61}, {"mac": STRANGER}, at=""),
        espresense("md:1", STRANGER, "lab"),
    ]

    def ask(route):
        return get_json(f"{server.url}/api/v1/{route}")

    with repeating(lambda _: [client.publish(each.topic, each.payload) for each in messages], 0.3):
        (cart,) = wait_for(lambda: [tag for tag in ask("tags")["tags"] if tag["zones"]])
        assert (cart["tag"], cart["name"], cart["zones"], cart["anchors"]) == (CART, "Cart", ["far end"], 3)
        assert np.hypot(cart["x_m"] - 21, cart["y_m"] - 3) < min(cart["radius95_m"], 2.5)
        assert len(ask("tags")["tags"]) == 1 and not ask("heard")["tags"]
        assert ask(f"tags/{CART}/heard")["heard"][0] | {"time_s": 0} == {
            "anchor": "AC233FC03641",
            "rssi_dbm": -61,
            "time_s": 0,
        }
        wait_for(lambda: sum(each["up"] and not each["aimed"] for each in ask("anchors")["anchors"]) == 3, 20)
        said = run_crossfix("doctor", site_file, "--broker", lab.broker_url, "--seconds", 2.5).stdout
    problems = [line.split(":")[0] for line in said.splitlines() if line.startswith("PROBLEM")]
    assert problems == [f"PROBLEM anchor a{n}" for n in (1, 2, 3, 4)], said  # The arrays do not run.


def test_a_recording_of_levels_is_replayed(lab, site_file):
    site = load_site(site_file)
    gateways = [site.index_of(name) for name in GATEWAYS_M]
    write_recording(
        site, lab.folder / "levels.csv", [levels(site, np.arange(0, 60, 0.5), [21, 3, 1], anchors=gateways)]
    )
    lab.mosquitto()
    client = lab.client("crossfix/+/positions")
    lab.serve(site_file, "--history", "off", "--engine", "likelihood")
    ids = [f"--id={name}" for name in site.anchor_ids[1:]]
    lab.anchor(site_file, site.anchor_ids[0], *ids, "--replay", "levels.csv", "--engine", "likelihood")
    row = wait_for(lambda: [row for row in client.rows if row["anchors"] == 3][2:])[0]
    assert np.hypot(row["x_m"] - 21, row["y_m"] - 3) < min(row["radius95_m"], 2.5)
