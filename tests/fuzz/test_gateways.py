"""Gateways' messages, advertising data and layouts with slips in them."""

import json
import tomllib
from contextlib import suppress

import pytest
from pydantic import ValidationError

from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.anchor_node.vendors.ublox import parse_payloads
from crossfix.shared.site.payloads import PayloadLayout
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.readings import TelemetrySieve
from tests.fusion_server.gateways import listening as sample
from tests.fusion_server.gateways.listening import BUTTON, CART, FLAT, Listening, message, scanned
from tests.fuzz.mutations import altered, corrupted, fuzz, retyped

FRAMES = [sample.PRESS, sample.TLM, sample.IBEACON, sample.ENCRYPTED, "05FF64020000", "0916D2FC4053023A013B"]
MESSAGES = [
    sample.espresense(sample.BEACON, CART, mV=3000, batt=9, temp=20, name="a"),
    sample.theengs(CART, servicedatauuid="0xfcd2", servicedata="403a01", manufacturerdata="4c00", name="a"),
    sample.theengs(CART, brand="Shelly", button=1, packet=2, batt=3, volt=3, uuid=sample.UUID, major=1, minor=2),
    sample.minew({"mac": CART, "rawData": sample.TLM, "battery": 5, "bleName": ""}, {"mac": CART, "namespace": "0"}),
    sample.meraki(CART),
    scanned(CART, sample.PRESS, remembered=False),
    message("crossfix-scanner/pi", {"adverts": [], "problem": "none", "online": True}),
    message("crossfix/flat/payloads/pi", {"adverts": [{"address": CART, "data": "05FF64020000"}]}),
]


@pytest.fixture(scope="module")
def listening():
    found = Listening()
    found.reader.keys.enter(BUTTON, {"bthome_key": bytes.fromhex(sample.BTHOME_KEY), "irk": bytes(16)})
    return found


@fuzz
def test_fuzz_gateways_messages(listening, random):
    """`hear` fails on an internal error, and the rest on output that the server would refuse."""
    sent = []
    for each in MESSAGES:
        sent.append(message(each.topic, altered(random, json.loads(each.payload))))
        sent.append(each._replace(payload=retyped(random, each.payload)))
        sent.append(each._replace(topic=retyped(random, each.topic).decode(errors="replace")))
    sent += [scanned(tag, corrupted(random, bytes.fromhex(each)).hex()) for each in FRAMES for tag in (CART, BUTTON)]
    for name in FLAT.anchor_ids:
        listening.reader.nearby.look(name, listening.now_s)
    listening.all_sent.clear()
    listening.hear(*sent, after_s=1)
    assert {row[1] for row in listening.rows()} <= {*FLAT.tags, *FLAT.anchor_ids}
    assert all(each["tag"] for each in listening.said())


@fuzz
def test_fuzz_telemetry_at_the_anchor(random):
    drops = Drops(logged=False)
    line = retyped(random, "+UUDFP:20BA3607CA39,05FF64000000").decode(errors="replace")
    assert all(len(bytes.fromhex(each["address"])) == 6 for each in parse_payloads([line], drops))
    source = ReportTopic(FLAT, FLAT.index_of("pi"), drops)
    row = {"tag": "a", "range_m": 1, "time_s": 5, "button": "press", "packet": 1, "moving": True, "battery_v": 3}
    for now_s in range(2):
        source.read([message("crossfix/flat/report/pi", altered(random, [row, row]))], now_s)
    assert all(json.loads(each.payload) for each in source.take_messages())


@fuzz
def test_fuzz_reports_after_their_keys_are_learnt_and_while_they_are_shed(random):
    row, topic = {"tag": "a", "sequence": 3, "range_m": 1.5, "rssi_dbm": -60, "note": [1]}, "crossfix/flat/report/pi"
    sound, outcomes = message(topic, [row, row]), []
    payload = random.choice([retyped, corrupted])(random, sound.payload)
    slips = [message(topic, altered(random, [row, row])), sound._replace(payload=payload)]
    for learnt, shedding in ((False, False), (True, False), (True, True)):
        source = ReportTopic(FLAT, FLAT.index_of("pi"), drops := Drops(logged=False))
        source.read([sound] * learnt, 0)
        read = source.read_wanted(slips, lambda _, counter: counter >= 0, 0) if shedding else source.read(slips, 0)
        rows = [zip(each.tag, each.sequence, each.range_m, each.rssi_dbm, strict=True) for each in read]
        outcomes.append((sorted(str(each) for own in rows for each in own), drops.counts))
    assert outcomes[0] == outcomes[1] == outcomes[2]


@fuzz
def test_fuzz_layouts(random):
    values = random.choice(tomllib.loads(sample.FLAT_TOML)["payloads"]) | {"packet": {"at": 0, "type": "f32"}}
    with suppress(ValidationError):
        layout, readings = PayloadLayout.model_validate(altered(random, values)), TelemetrySieve(Drops(logged=False))
        readings.add("a", layout.read(b"\xff" + random.randbytes(layout.length)) or {}, 0)
        assert len(readings.take()) <= 1
