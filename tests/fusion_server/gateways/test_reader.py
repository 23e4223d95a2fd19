"""Each make's own messages, through the reader."""

import json

import numpy as np
import pytest

from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.anchor_node.sources.sieved import Sieved
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.fusion_server.gateways.listening import (
    BEACON,
    CART,
    EDDYSTONE,
    FLAT,
    IBEACON,
    IRK,
    PRESS,
    PRIVATE,
    TLM,
    UUID,
    Listening,
    espresense,
    meraki,
    message,
    minew,
    scanned,
    theengs,
)

STRANGER = "D1:22:33:44:55:66"
UID = "1716AAFE 00 EE 00112233445566778899 AABBCCDDEEFF 0000"


def test_an_address_is_one_tag_for_every_make():
    heard = Listening().hear(
        espresense("name:cart", CART),
        theengs(CART),
        minew({"mac": "C30000123456"}),
        meraki(CART.upper()),
        scanned(CART),
    )
    names = ["Kitchen", "hall", "AC233FC03641", "0C8DDBD91732", "pi"]
    assert heard.rows() == list(zip(names, [CART] * 5, [-71.25, -72, -73, -74, -75], strict=True))
    assert [float(np.nan_to_num(each.mean_of_s[0])) for _, each in heard.reports()] == [15, 0, 0, 0, 0]
    assert all(np.isnan(each.range_m).all() for _, each in heard.reports())


@pytest.mark.parametrize(
    ("sent", "tag"),
    [
        (espresense(BEACON, STRANGER), BEACON),
        (espresense("eddy:0011223344445566778899-aabbccddeeff", STRANGER), EDDYSTONE),
        (espresense("anna", STRANGER), "anna"),
        (theengs(STRANGER, uuid=UUID.lower(), major=1, minor=2, model_id="IBEACON"), BEACON),
        (theengs(STRANGER, manufacturerdata=f"4c000215{UUID}00010002c5"), BEACON),
        (theengs(STRANGER, servicedatauuid="0xfeaa", servicedata=UID[9:].replace(" ", "")), EDDYSTONE),
        (
            minew({"mac": STRANGER, "type": "iBeacon", "ibeaconUuid": UUID, "ibeaconMajor": 1, "ibeaconMinor": 2}),
            BEACON,
        ),
        (minew({"mac": STRANGER, "type": "Unknown", "rawData": IBEACON.replace(" ", "")}), BEACON),
        (
            message(
                "/mg3/ac233fc03641/status",
                {"gw": "ac233fc03641", "adv": [{"mac": STRANGER, "rssi": -9, "uuid": UUID, "major": 1, "minor": 2}]},
            ),
            BEACON,
        ),
        (scanned(STRANGER, UID), EDDYSTONE),
        (scanned(STRANGER, f"1716AAFE 00 EE {b'NINA-B4TAG'.hex()} C30000123456 0000"), CART),
        (scanned(STRANGER, IBEACON.replace("0002", "0003")), None),
    ],
)
def test_a_beacon_is_known_by_its_id(sent, tag):
    assert [row[1] for row in Listening().hear(sent).rows()] == ([tag] if tag else [])


def test_a_beacons_other_frames_are_joined_to_it_by_address():
    listening = Listening()
    assert not listening.hear(scanned(STRANGER, TLM)).said()
    listening.hear(scanned(STRANGER, UID))
    assert listening.hear(scanned(STRANGER, TLM)).said() == [{"tag": EDDYSTONE, "battery_v": 3, "temperature_c": 23.5}]
    assert listening.hear(meraki(STRANGER)).rows() == [("0C8DDBD91732", EDDYSTONE, -74)]
    listening.known = {}
    assert not listening.hear(meraki(STRANGER)).rows()


@pytest.mark.parametrize("order", [1, -1])
def test_a_phone_is_known_by_its_irk_which_goes_nowhere(order, caplog):
    listening = Listening()
    assert not listening.hear(theengs(PRIVATE)).rows()
    listening.reader.keys.enter("anna", {"irk": bytes.fromhex(IRK)[::order]})
    listening.reader.nearby.look("Kitchen", 0)
    listening.hear(theengs("70:81:94:0D:FB:AB"), theengs(PRIVATE), espresense(f"irk:{IRK}", PRIVATE, irk=IRK))
    assert listening.rows() == [("hall", "anna", -72), ("Kitchen", "anna", -71.25)]
    broken = [f'{{"irk": "{IRK}"'.encode(), {"mac": IRK}]
    listening.hear(*(message(f"espresense/devices/irk:{IRK}/kitchen", each) for each in broken), after_s=1)
    assert listening.drops.counts["malformed"] == 2
    told = [listening.all_sent, caplog.text, listening.reader.nearby.look("Kitchen", 1), listening.reader.keys.by_tag]
    assert IRK[:8] not in repr(told)
    listening.known = {}
    assert not listening.hear(theengs(PRIVATE)).rows()


def test_strangers_are_only_counted_unless_an_admin_looks():
    listening = Listening()
    asked = [Message(f"crossfix/flat/{kind}", b"1") for kind in ("tap", "identify")]
    listening.hear(*asked, scanned(STRANGER, PRESS), scanned(STRANGER, name="new"), scanned(CART))
    assert listening.rows() == listening.rows("raw") == [("pi", CART, -75)]
    assert listening.statuses()["pi"]["drops"] == {"stranger": 1}
    assert not listening.reader.nearby.look("pi", listening.now_s)
    listening.hear(scanned(STRANGER, "0409 4b6579"), scanned(STRANGER, IBEACON.replace("0002", "0003"), rssi_dbm=-40))
    beacon = f"ibeacon:{UUID.lower()}-1-3"
    device = {"address": "D12233445566", "beacon": beacon, "name": "Key", "rssi_dbm": -40, "tag": None}
    assert listening.reader.nearby.look("pi", listening.now_s) == [device | {"private": False, "encrypted": False}]
    assert not listening.hear(after_s=11).reader.nearby.look("pi", listening.now_s)
    assert "D12233445566" not in repr(listening.all_sent).upper().replace(":", "")


def test_a_gateway_that_hears_another_gives_a_row_under_its_id():
    heard = Listening().hear(
        espresense("node:hall", STRANGER), espresense("node:attic", STRANGER), scanned("ac:23:3f:c0:36:41")
    )
    assert heard.rows() == [("Kitchen", "anchor:hall", -71.25), ("pi", "anchor:AC233FC03641", -75)]


def test_a_new_gateway_sends_levels_until_it_is_placed():
    listening = Listening().hear(espresense("x", CART, "attic"), scanned(CART, PRESS, "cellar"))
    assert json.loads(dict(listening.of("levels"))["attic"]) == {"source": "espresense", "rssi_dbm": {CART: -71.2}}
    assert (listening.rows(), listening.statuses(), listening.said()[0]["button"]) == ([], {}, "press")
    listening.reader.site = FLAT.changed(anchors=[*FLAT.anchors, {"id": "Attic", "position_m": [1, 1, 2]}])
    listening.hear(espresense("x", CART, "attic"), after_s=1)
    assert (listening.rows(), list(listening.statuses())) == ([("Attic", CART, -71.25)], ["Attic"])
    assert [name for name, _ in listening.of("levels")] == ["cellar"]


def test_a_gateway_is_online_until_its_last_will_or_until_it_is_long_unheard():
    listening = Listening()

    def online(*messages, after_s=1):
        return {name: each["online"] for name, each in listening.hear(*messages, after_s=after_s).statuses().items()}

    announced = message("espresense/rooms/kitchen/status", b"online", retain=True), message("home/hall/LWT", b"online")
    assert online(*announced, minew()) == {"Kitchen": True, "hall": True, "AC233FC03641": True}
    assert online(after_s=500) == {"Kitchen": True, "hall": True, "AC233FC03641": False}
    assert online(message("home/hall/LWT", b"offline")) == {"Kitchen": True, "hall": False}
    listening.reader.reconnected()
    assert online(theengs(STRANGER)) == {"Kitchen": False, "hall": True}
    assert not any(each.retain for each in listening.all_sent)


def test_what_a_gateway_stored_gives_no_level_and_its_press_has_an_age():
    listening = Listening().hear(minew({"mac": STRANGER}, at="2026-02-09T00:13:00Z"))
    listening.hear(minew({"mac": CART, "rawData": PRESS}, at="2026-02-09T00:13:01Z"), after_s=61)
    assert (listening.rows(), listening.said()[0]["age_s"]) == ([], pytest.approx(60))
    assert listening.hear(minew({"mac": CART}, at="2026-02-09T00:14:02Z"), after_s=1).rows()


def test_after_a_pause_a_press_still_counts_and_its_level_does_not():
    listening = Listening()
    listening.reader.paused(20, 0)
    assert (listening.hear(scanned(CART, PRESS)).rows(), listening.said()[0]["age_s"]) == ([], 20)
    assert listening.hear(scanned(CART), after_s=1).rows()


def test_what_is_not_understood_is_counted_and_costs_nothing_else():
    listening = Listening().hear(
        message("/gw/ac233fc03641/status", b"\xbb\x00\x10"),
        minew({"mac": "?"}, {"mac": CART, "rawData": "zz"}),
        theengs(CART)._replace(retain=True),
        theengs(CART, rssi=127),
        scanned(CART, name="server"),
        message("meraki/v1/mr/N_1/hall/ble/x", {"clientMac": CART, "rssi": "-1"}),
    )
    assert listening.rows() == [("AC233FC03641", CART, -73)]
    assert listening.drops.counts == {"malformed": 4, "stale": 1}


def test_rows_go_to_their_tags_workers():
    heard = Listening(FLAT.changed(joining={"partitions": 64})).hear(scanned(CART), scanned(STRANGER, IBEACON))
    assert len({each.topic for each in heard.sent if "/measurement/" in each.topic}) == len(heard.rows()) == 2


def test_another_worker_listens_only_for_an_admin_and_publishes_nothing():
    listening = Listening(leads=False)
    assert "crossfix-scanner/+" not in listening.reader.subscriptions
    listening.reader.nearby.look("pi", 0)
    assert "crossfix-scanner/+" in listening.reader.subscriptions
    assert not listening.hear(scanned(CART, PRESS)).sent
    assert [device["tag"] for device in listening.reader.nearby.look("pi", 1)] == [CART]


def test_deleting_a_tag_reaches_its_addresses_and_once_it_is_not_known_its_keys():
    listening = Listening().hear(scanned(STRANGER, IBEACON))
    listening.reader.keys.enter(BEACON, {"irk": bytes(16)})
    listening.reader.forget(BEACON)
    assert (listening.hear(scanned(STRANGER)).rows(), list(listening.reader.keys.by_tag)) == ([], [BEACON])
    listening.known = {}
    listening.reader.forget(BEACON)
    assert not listening.reader.keys.by_tag


def test_levels_that_come_together_on_the_report_topic_are_no_stale_burst():
    source = Sieved(ReportTopic(FLAT, FLAT.index_of("pi"), drops := Drops()), drops)
    batches = source.read([message("crossfix/flat/report/pi", [{"tag": "any", "rssi_dbm": -70}] * 6)], 0)
    assert (sum(map(len, batches)), drops.counts) == (6, {})
