"""What tags say of themselves, from the formats' own samples."""

import json
import struct

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESCCM

from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.anchor_node.sources.ublox import Ublox, UbloxInput
from crossfix.anchor_node.sources.ublox_log import UbloxLog
from crossfix.fusion_server.assets.registry import Asset
from crossfix.fusion_server.gateways.keys import KeyRing
from crossfix.fusion_server.history.database import Database
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.telemetry import parse_telemetry
from crossfix.shared.transport.topics import Topics
from tests.fusion_server.alerts.stage import Stage
from tests.fusion_server.gateways.listening import (
    BTHOME_KEY,
    BUTTON,
    CART,
    ENCRYPTED,
    FLAT,
    PRESS,
    TLM,
    Listening,
    espresense,
    message,
    minew,
    scanned,
    theengs,
)

PRESSED = {"packet": 9, "battery_percent": 97, "battery_v": 3.074, "moving": True, "button": "press"}
KEY = {"bthome_key": bytes.fromhex(BTHOME_KEY)}


def bthome(objects):
    return f"{4 + len(bytes.fromhex(objects)):02x} 16d2fc 40 {objects}"


def sealed(counter):
    count = counter.to_bytes(4, "little")
    secret = AESCCM(KEY["bthome_key"], 4).encrypt(bytes.fromhex(BUTTON + "d2fc41") + count, b"\x3a\x01", None)
    return scanned(BUTTON, "0e16d2fc41" + (secret[:2] + count + secret[2:]).hex())


@pytest.mark.parametrize(
    ("sent", "said"),
    [
        (scanned(CART, PRESS), PRESSED),
        (scanned(CART, bthome("02 0CFE 03 BF13 15 01 21 01")), {"temperature_c": -5, "battery_low": True}),
        (scanned(CART, bthome("3A00 3A04 45 1101")), {"button": "long_press", "temperature_c": 27.3}),
        (scanned(CART, bthome("53 03 3A0101 57 EA")), {"temperature_c": -22}),
        (scanned(CART, bthome("01 32 99 3A01")), {"battery_percent": 50}),
        (scanned(CART, bthome("01 FF 3A02")), {"button": "double_press"}),
        (scanned(CART, bthome("01 32 3A01"), remembered=True), {"battery_percent": 50}),
        (scanned(CART, TLM), {"battery_v": 3, "temperature_c": 23.5}),
        (scanned(CART, TLM.replace("1780", "8000")), {"battery_v": 3}),
        (scanned(CART, TLM.replace("0BB8 1780", "0000 FF80")), {"temperature_c": -0.5}),
        (theengs(CART, servicedatauuid="0xfcd2", servicedata="44000901610c020c22013a01"), PRESSED),
        (
            theengs(CART, brand="Shelly", model_id="SBBT-002C", packet=29, batt=100, button=9),
            {"packet": 29, "battery_percent": 100, "button": "long_press"},
        ),
        (theengs(CART, tempc=19.2, volt=2.9, button=0, motion=True), {"temperature_c": 19.2, "battery_v": 2.9}),
        (espresense("x", CART, mV=2950, batt=80, temp=-128), {"battery_v": 2.95, "battery_percent": 80}),
        (minew({"mac": CART, "type": "S1", "battery": 0, "temperature": 21.23}), {"temperature_c": 21.23}),
    ],
)
def test_formats(sent, said):
    assert Listening().hear(sent).said() == [{"tag": CART} | said]


def test_a_packet_that_many_gateways_hear_is_sent_once_and_at_once():
    listening = Listening().hear()
    assert len(listening.hear(*(scanned(CART, PRESS, f"g{n}") for n in range(10)), after_s=0).said()) <= 2
    assert [each.get("button") for each in listening.said()].count("press") == 1
    assert listening.of("telemetry")[0][0] == "server"
    for _ in range(12):
        assert not any("button" in each for each in listening.hear(scanned(CART, PRESS), after_s=1).said())
    assert listening.hear(scanned(CART, PRESS.replace("0009", "000A"))).said()[0]["button"] == "press"


def test_a_tag_with_a_key_is_believed_only_with_proof():
    listening = Listening()
    assert not listening.hear(scanned(BUTTON, ENCRYPTED)).said()
    listening.reader.keys.enter(BUTTON, KEY)
    forged = (
        scanned(BUTTON, PRESS),
        scanned(BUTTON, TLM),
        theengs(BUTTON, button=1),
        scanned(BUTTON, ENCRYPTED[:-1] + "8"),
    )
    assert not listening.hear(*forged).said()
    assert listening.drops.counts == {"no_key": 1, "wrong_key": 2}
    assert listening.hear(scanned(BUTTON, ENCRYPTED)).said() == [
        {"tag": BUTTON, "temperature_c": 25.06, "packet": 0x112233}
    ]


def test_a_replay_is_refused_also_after_a_restart_until_the_key_is_entered_again(location, tmp_path):
    def presses(*counters, after_s=1):
        return [each["packet"] for each in listening.hear(*map(sealed, counters), after_s=after_s).said()]

    database = Database(location)
    listening = Listening(keys=KeyRing(database))
    listening.reader.keys.enter(BUTTON, KEY)
    assert presses(7, 7, 9) + presses(8, 7) == [7, 9, 8]  # A slower gateway brings the packet between.
    assert presses(9, 6, after_s=60) == []
    listening.reader.keys.close()
    listening = Listening(keys=KeyRing(database))
    assert (presses(9, 8), listening.drops.counts) == ([], {"replayed": 1})
    assert "enter its key again" in listening.reader.refusals[BUTTON]
    listening.reader.keys.enter(BUTTON, KEY)
    assert presses(0) == [0]
    listening.reader.keys.enter(BUTTON, {"irk": bytes(16)})
    (other_server := KeyRing(database)).close()
    assert (other_server.by_tag[BUTTON].irk, other_server.by_tag[BUTTON].bthome_key) == (bytes(16), KEY["bthome_key"])
    listening.reader.keys.enter(BUTTON, {"bthome_key": None})
    listening.reader.keys.close()
    database.close()
    assert KEY["bthome_key"] not in b"".join(path.read_bytes() for path in tmp_path.iterdir())


def test_a_button_whose_counter_has_started_again_raises_an_alert_until_it_is_believed(room):
    stage = Stage(room)
    reader = stage.view.gateways
    stage.node.assets.update({BUTTON: Asset("Pendant")})
    reader.keys.enter(BUTTON, KEY)

    def hear(*counters):
        stage.node.telemetry.inbox.step(reader.step([*map(sealed, counters)], stage.now_s), stage.now_s)
        return [(state, text) for state, text in stage.wait(12) if "pressed" not in text]

    assert hear(500, 501) + hear(500, 501) == []  # A slow gateway's copies.
    ((state, text),) = hear(0)
    assert (state, text.startswith("Pendant is refused"), text.endswith("its key again")) == ("active", True, True)
    assert hear(1) == []
    reader.keys.enter(BUTTON, KEY)
    assert hear(2) == [("cleared", text)]


LINES = [
    '+UUDF:20BA3607CA39,-55,10,5,0,20,"pi","",1000,7',
    "+UUDFP:20BA3607CA39,05FF64020000",
    "+UUDFP:20BA3607CA39,05FF64020000",
    f"+UUDFP:C30000123456,19FF{struct.pack('<6i', 21, 500000, 0, 0, 0, 0).hex()}",
    "+UUDFP:20BA3607CA39,05FF6",
]


@pytest.mark.parametrize("from_log", [False, True])
def test_ublox_payloads_are_read_by_the_sites_layouts(from_log, tmp_path):
    class Lines:
        def read(self, now_s):
            return LINES

    drops, anchor = Drops(), FLAT.index_of("pi")
    (log := tmp_path / "a.log").write_text("\r\n".join([*LINES, ""]))
    source = UbloxLog(FLAT, anchor, drops, log, 1) if from_log else Ublox(FLAT, anchor, drops, UbloxInput(Lines(), []))
    source.read([Status(online=True).message(Topics("flat"), name) for name in (*FLAT.anchor_ids, "server")], 1.0)
    assert Listening().hear(*source.take_messages()).said() == [
        {"tag": "20BA3607CA39", "battery_percent": 100, "button": "press"},
        {"tag": CART, "temperature_c": 21.5},
    ]
    assert drops.counts == {"malformed": 1}


def test_keys_on_a_report_are_telemetry_even_if_the_row_is_shed_or_measures_nothing():
    drops = Drops()
    source = ReportTopic(FLAT, FLAT.index_of("pi"), drops)
    rows = [{"tag": "a", "sequence": 1, "range_m": 2, "battery_percent": 40}] * 2 + [{"tag": 7, "button": True}]
    assert not source.read_wanted([message("crossfix/flat/report/pi", rows)], lambda tag, _: tag == "", 0)
    (sent,) = source.take_messages()
    assert (sent.topic, sent.qos, drops.counts) == ("crossfix/flat/telemetry/pi", 1, {})
    said = [(each.tag, each.battery_percent, each.button) for each in parse_telemetry(sent.payload)]
    assert said == [("a", 40, None), ("7", None, "press")]
    source.read([message("crossfix/flat/report/pi", {"tag": "a", "range_m": 2, "time_s": 1000})], 1)
    source.read([message("crossfix/flat/report/pi", {"tag": "a", "button": "press", "time_s": 1001})], 62)
    assert json.loads(source.take_messages()[0].payload)[0]["age_s"] == 60
