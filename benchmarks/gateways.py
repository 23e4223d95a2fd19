"""How many gateway reports one core takes, from a broker's socket to the batches that go out. The traffic is made up.

python -m benchmarks.gateways
"""

import random
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import orjson

from crossfix.fusion_server.gateways.keys import KeyRing
from crossfix.fusion_server.gateways.reader import REST_S, GatewayReader
from crossfix.shared.site import Site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.drops import Drops

RATE_HZ, SECONDS = 20_000, 3
GATEWAYS, TAGS, PHONES, STRANGERS, KNOWN_SHARE = 50, 500, 200, 5000, 0.1
#: A Minew gateway sends this many entries in one message.
ENTRIES = 50
BTHOME, APPLE = "0201060c16d2fc4000{:02x}01610c020c", "02011a0aff4c001005031c0a0b0c"


def _espresense(gateway: str, heard: list[tuple[str, bool]], number: int) -> Message:
    ((address, known),) = heard
    its_id = address if known else "apple:1005:9-26"
    fields = {"mac": address, "id": its_id, "rssi@1m": -59, "rssi": -71.25, "rxAdj": 0, "rssiVar": 3.1, "int": 310}
    return Message(f"espresense/devices/{its_id}/{gateway}", orjson.dumps(fields | {"distance": 2.8, "var": 0.4}))


def _openmqttgateway(gateway: str, heard: list[tuple[str, bool]], number: int) -> Message:
    ((address, known),) = heard
    data = {"servicedatauuid": "0xfcd2", "servicedata": BTHOME.format(number)[14:]}
    fields = {"id": bytes.fromhex(address).hex(":"), "mac_type": 1, "rssi": -72}
    fields |= data if known else {"manufacturerdata": APPLE[10:]}
    return Message(f"home/{gateway}/BTtoMQTT/{address}", orjson.dumps(fields))


def _minew(gateway: str, heard: list[tuple[str, bool]], number: int) -> Message:
    at = {"timestamp": f"2026-02-09T00:13:{number:02}Z"}
    entries = [
        at | {"type": "Unknown", "mac": address, "rssi": -73, "rawData": BTHOME.format(number) if known else APPLE}
        for address, known in heard
    ]
    return Message(f"/gw/{gateway}/status", orjson.dumps([at | {"type": "Gateway", "mac": gateway}, *entries]))


def _meraki(gateway: str, heard: list[tuple[str, bool]], number: int) -> Message:
    point, client = (bytes.fromhex(each).hex(":") for each in (gateway, heard[0][0]))
    fields = {"mrMac": point, "clientMac": client, "rssi": "-74"}
    return Message(f"meraki/v1/mr/N_1/{point}/ble/{client}", orjson.dumps(fields))


def _publish_packet(message: Message) -> bytes:
    """Pack a message as MQTT does, so that sending it costs next to nothing."""
    body = struct.pack(">H", len(message.topic)) + message.topic.encode() + message.payload
    return bytes([0x30, len(body) & 0x7F | 0x80, len(body) >> 7]) + body


def measure(make: Callable[[str, list[tuple[str, bool]], int], Message], entries: int, port: int) -> str:
    """Send one make's traffic through the broker at `RATE_HZ`, and time the reader's thread."""
    chance = random.Random(0)
    gateways, tags, strangers = ([chance.randbytes(6).hex() for _ in range(n)] for n in (GATEWAYS, TAGS, STRANGERS))
    site = Site.model_validate(
        {
            "name": "bench",
            "area": {"min_m": [0, 0, 0], "max_m": [100, 100, 3], "tag_height_m": [1, 1]},
            "anchors": [
                {"id": name, "position_m": [n, n, 2], "measures": ["level"]} for n, name in enumerate(gateways)
            ],
            "tags": dict.fromkeys([*tags, *(f"phone-{n}" for n in range(PHONES))], "A tag"),
        }
    )
    keys, drops = KeyRing(None), Drops()
    for number in range(PHONES):
        keys.enter(f"phone-{number}", {"irk": chance.randbytes(16)})

    def device() -> tuple[str, bool]:
        return (chance.choice(tags), True) if chance.random() < KNOWN_SHARE else (chance.choice(strangers), False)

    ticks = [
        b"".join(
            _publish_packet(make(chance.choice(gateways), [device() for _ in range(entries)], tick // 100))
            for _ in range(RATE_HZ // 100 // entries)
        )
        for tick in range(100 * SECONDS)
    ]
    reader = GatewayReader(site, lambda: site.tags, keys, drops)
    connection = BrokerConnection(BrokerAddress("127.0.0.1", port), reader.subscriptions, drops, logged=False)
    while not connection.ready:
        connection.poll(0.05)

    def send() -> None:
        with socket.create_connection(("127.0.0.1", port)) as sender:
            sender.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x3c\x00\x00")
            sender.recv(4)
            started_s = time.monotonic()
            for number, tick in enumerate(ticks):
                time.sleep(max(started_s + number / 100 - time.monotonic(), 0))
                sender.sendall(tick)
            time.sleep(0.5)

    (sending := threading.Thread(target=send)).start()
    reports, used_s = 0, time.thread_time()
    while sending.is_alive():
        time.sleep(REST_S)
        messages = connection.poll(0)
        reports += len(messages) * entries
        for message in reader.step(messages, time.monotonic()):
            connection.publish(message)
    used_s = time.thread_time() - used_s
    connection.close()
    share = f"{used_s / SECONDS:.0%} of a core, {1e6 * used_s / reports:.1f} us each"
    return f"{reports:,} of {RATE_HZ * SECONDS:,} reports, {share}, drops {dict(drops.counts)}"


def main() -> None:
    """Print a line for each make."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 10000\nlog_dest none\n"
        (config := Path(folder, "mosquitto.conf")).write_text(settings)
        broker = subprocess.Popen([shutil.which("mosquitto") or "/usr/sbin/mosquitto", "-c", config])
        try:
            for make, entries in ((_espresense, 1), (_openmqttgateway, 1), (_minew, ENTRIES), (_meraki, 1)):
                print(f"{make.__name__[1:]:16}", measure(make, entries, port))
        finally:
            broker.terminate()


if __name__ == "__main__":
    main()
