"""A site of gateways, its reader, and messages as each make sends them."""

import json
import tomllib

from crossfix.fusion_server.gateways.keys import KeyRing
from crossfix.fusion_server.gateways.reader import SEND_S, GatewayReader
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.telemetry import parse_telemetry
from crossfix.shared.transport.wire import decode_measurements

UUID = "E2C56DB5DFFB48D2B060D0F5A71096E0"
BEACON = "iBeacon:e2c56db5-dffb-48d2-b060-d0f5a71096e0-1-2"
EDDYSTONE = "eddystone:00112233445566778899-aabbccddeeff"
CART, BUTTON = "c3:00:00:12:34:56", "5448E68F80A5"
#: The Core Specification's sample, in volume 3, part H, D.7.
IRK, PRIVATE = "ec0234a357c8ad05341010a60a397d9b", "70:81:94:0D:FB:AA"
#: bthome.io's sample, which holds 25.06 degrees and a humidity.
BTHOME_KEY, ENCRYPTED = "231d39c1d7cc1ab1aee224cd096db932", "1216d2fc 41 e445f3c9962b 33221100 6c7c4519"
PRESS = "020106 0F16D2FC 44 0009 0161 0C020C 2201 3A01"
TLM = "020106 0303AAFE 1116AAFE 20 00 0BB8 1780 00001000 00008CA0"
IBEACON = f"020106 1AFF4C00 0215 {UUID} 0001 0002 C5"

FLAT_TOML = f"""
name = "flat"
area = {{ min_m = [0, 0, 0], max_m = [8, 6, 3], tag_height_m = [1, 1] }}

[tags]
"{CART}" = "Cart"
"{BUTTON}" = "Button"
"{BEACON}" = "Badge"
"{EDDYSTONE}" = "Pump"
anna = "Anna"

[[payloads]]
length = 4
battery_percent = {{ at = 0 }}
button = {{ at = 1, mask = 2 }}

[[payloads]]
length = 24
temperature_c = [{{ at = 0, type = "i32" }}, {{ at = 4, type = "i32", scale = 1e-6 }}]
""" + "".join(
    f'\n[[anchors]]\nid = "{name}"\nposition_m = [{x}, {y}, 2]\nmeasures = ["level"]\n'
    for name, x, y in [("Kitchen", 0, 0), ("hall", 8, 0), ("AC233FC03641", 8, 6), ("0C8DDBD91732", 0, 6), ("pi", 4, 3)]
)
FLAT = Site.model_validate(tomllib.loads(FLAT_TOML))


def message(topic, payload, retain=False):
    return Message(topic, payload if isinstance(payload, bytes) else json.dumps(payload).encode(), retain)


def espresense(its_id, mac, room="kitchen", **more):
    fields = {"mac": mac.replace(":", "").lower(), "id": its_id, "rssi@1m": -59, "rssi": -71.25, "rxAdj": 0, "int": 310}
    return message(f"espresense/devices/{its_id}/{room}", fields | {"distance": 2.84} | more)


def theengs(mac, **more):
    return message(f"home/hall/BTtoMQTT/{mac.replace(':', '').upper()}", {"id": mac, "rssi": -72} | more)


def minew(*entries, at="2026-02-09T00:13:53.668Z"):
    own = {"timestamp": at, "type": "Gateway", "mac": "AC233FC03641", "gatewayFree": 89, "gatewayLoad": 0.03}
    return message("/gw/ac233fc03641/status", [own, *({"timestamp": at, "rssi": -73} | each for each in entries)])


def meraki(mac):
    fields = {"mrMac": "0C:8D:DB:D9:17:32", "clientMac": mac, "rssi": "-74"}
    return message(f"meraki/v1/mr/N_1/0C:8D:DB:D9:17:32/ble/{mac}", fields)


def scanned(mac, data="", name="pi", **more):
    return message(f"crossfix-scanner/{name}", {"adverts": [{"address": mac, "rssi_dbm": -75, "data": data} | more]})


class Listening:
    """A reader on a clock that the test turns. `sent` is what it published last, and `all_sent` everything."""

    def __init__(self, site=FLAT, keys=None, leads=True):
        self.now_s, self.drops, self.known, self.all_sent = 0.0, Drops(), site.tags, []
        self.reader = GatewayReader(site, lambda: self.known, keys or KeyRing(None), self.drops, leads=leads)

    def hear(self, *messages, after_s=SEND_S + 0.01):
        self.now_s += after_s
        self.sent = self.reader.step(list(messages), self.now_s)
        self.all_sent += self.sent
        assert not self.drops.counts["internal_error"]
        return self

    def of(self, kind):
        """The last payloads of a kind, with the node that each is of."""
        return [(each.topic.rpartition("/")[2], each.payload) for each in self.sent if f"/{kind}/" in each.topic]

    def reports(self, kind="measurement"):
        site = self.reader.site
        return [(name, decode_measurements(each, site, site.index_of(name), 0)) for name, each in self.of(kind)]

    def rows(self, kind="measurement"):
        batches = self.reports(kind)
        return [(name, *row) for name, each in batches for row in zip(each.tag, each.rssi_dbm.tolist(), strict=True)]

    def said(self):
        records = [record for _, each in self.of("telemetry") for record in parse_telemetry(each)]
        return [record.model_dump(exclude_defaults=True, exclude={"sent_s"}) for record in records]

    def statuses(self):
        return {name: json.loads(each) for name, each in self.of("status")}
