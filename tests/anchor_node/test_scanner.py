"""`crossfix anchor --source bluetooth`, against python-dbusmock's BlueZ on a bus of the test's own."""

import asyncio
import json
import os
import shutil
import subprocess

import pytest
from dbus_fast import Message, MessageType, Variant
from dbus_fast.aio import MessageBus

from tests.fusion_server.gateways.listening import CART, Listening, message
from tests.live import needs_mosquitto, wait_for

#: Debian's own Python, for which its package is built.
DBUSMOCK = ["/usr/bin/python3", "-m", "dbusmock"]
BTHOME_UUID = "0000fcd2-0000-1000-8000-00805f9b34fb"

pytestmark = [pytest.mark.slow, needs_mosquitto]


@pytest.fixture
def bluez(lab):
    """Give a function that calls the mock, with the `environment` in which a process finds it."""
    found = shutil.which("dbus-daemon") and shutil.which(DBUSMOCK[0])
    if not found or subprocess.run([*DBUSMOCK, "--help"], capture_output=True).returncode:
        pytest.skip("python-dbusmock is not installed (apt-get install dbus-daemon python3-dbusmock)")
    address = f"unix:path={lab.folder / 'bus'}"
    environment = os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": address}
    lab.spawn("dbus", ["dbus-daemon", "--session", "--nofork", f"--address={address}"])
    wait_for((lab.folder / "bus").exists)
    lab.spawn("bluez", [*DBUSMOCK, "--system", "--template", "bluez5"], env=environment)

    async def send(path, interface, member, signature, body):
        bus = await MessageBus(bus_address=address).connect()
        reply = await bus.call(Message("org.bluez", path, interface, member, signature=signature, body=body))
        bus.disconnect()
        return reply.message_type == MessageType.METHOD_RETURN and (reply.body or [True])[0]

    def call(path, interface, member, signature="", *body):
        return asyncio.run(send(path, interface, member, signature, list(body)))

    wait_for(lambda: call("/", "org.freedesktop.DBus.Introspectable", "Introspect"))
    call.environment = environment
    return call


def test_the_scanner_waits_for_its_adapter_and_passes_on_each_press_once(lab, bluez):
    lab.mosquitto()
    client, listening = lab.client("crossfix-scanner/#"), Listening()
    arguments = ["anchor", "--id", "pi", "--source", "bluetooth", "--broker", lab.broker_url]
    scanner = lab.crossfix("pi", *arguments, env=bluez.environment)

    def change(path, interface, **properties):
        signal = [Variant("s", interface), Variant("a{sv}", properties), Variant("as", [])]
        head = "org.freedesktop.DBus.Properties", "PropertiesChanged", "sa{sv}as"
        assert bluez(path, "org.freedesktop.DBus.Mock", "EmitSignal", "sssav", *head, signal)

    def hear():
        return listening.hear(*(message(*client.received.pop(0)) for _ in range(len(client.received))), after_s=1)

    def status():
        wait_for(lambda: client.received)
        return hear().statuses()["pi"]

    wait_for(lambda: "dropping" in status())
    assert "cannot scan" in status()["drop_reasons"]["no_input"]
    adapter = bluez("/", "org.bluez.Mock", "AddAdapter", "ss", "hci0", "pi")
    change(adapter, "org.bluez.Adapter1", Roles=Variant("as", ["central"]))  # Debian 12's mock lacks it.
    wait_for(lambda: "dropping" not in status(), 15)
    options = bluez(adapter, "org.freedesktop.DBus.Properties", "Get", "ss", "org.bluez.Adapter1", "DiscoveryFilter")
    assert options.value["DuplicateData"].value

    device = bluez("/", "org.bluez.Mock", "AddDevice", "sss", "hci0", CART.upper(), "Cart")

    makers = {"ManufacturerData": Variant("a{qv}", {89: Variant("ay", b"?")})}

    def advertise(rssi_dbm, data):
        service_data = Variant("a{sv}", {BTHOME_UUID: Variant("ay", bytes.fromhex(data))})
        change(device, "org.bluez.Device1", RSSI=Variant("n", rssi_dbm), ServiceData=service_data, **makers)
        wait_for(lambda: any(str(rssi_dbm).encode() in payload for _, payload in client.received), 10)
        assert hear().rows()[-1] == ("pi", CART, rssi_dbm)
        return [each["button"] for each in listening.said() if "button" in each]

    assert advertise(-61, "40 0161 3A01") == ["press"]
    assert advertise(-62, "40 0161 3A01") == []
    assert advertise(-63, "40 0161 3A02") == ["double_press"]
    scanner.terminate()
    assert scanner.wait(10) == 0
    wait_for(lambda: json.loads(client.received[-1][1]).get("online") is False if client.received else False)
    assert hear().statuses()["pi"] == {"online": False, "reports": 0, "drops": {}, "drop_reasons": {}}
