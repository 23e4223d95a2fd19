"""A Linux machine's own Bluetooth adapter as a gateway, through BlueZ."""

import asyncio
import logging
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import orjson
from bleak import AdvertisementData, BleakScanner, BLEDevice
from bleak.args.bluez import BlueZScannerArgs
from bleak.exc import BleakBluetoothNotAvailableError

from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.adverts import SCANNER_HEARTBEAT_S, AdvertsMessage, RawAdvert, scanner_topic
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.courier import Courier
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.topics import ANY_SERVER

log = logging.getLogger(__name__)

#: What has been heard is sent this often. A panic button waits no longer.
SEND_S = 0.1
RETRY_S = 2.0
#: BlueZ does not say when a scan has ended, as when its adapter is reset. So one that hears nothing is begun anew.
RESTART_S = 30.0
#: More than an adapter hears in a second, and few enough for one message.
MAX_WAITING = 1000
#: What bleak gives when BlueZ withdraws the level of a device that has left.
_NOT_HEARD_DBM = -127
#: The 128-bit form of a 16-bit UUID is 0000XXXX and then this.
_BASE_UUID = "-0000-1000-8000-00805f9b34fb"


class Scan:
    """Scans for as long as `run` is awaited. Any thread may `take`."""

    def __init__(self, adapter: str | None) -> None:
        # Otherwise BlueZ passes over an advertisement that is like the one before.
        self._options = BlueZScannerArgs(filters={"DuplicateData": True})
        if adapter:
            self._options["adapter"] = adapter
        self._heard: deque[RawAdvert] = deque(maxlen=MAX_WAITING)
        #: By address, the structures that BlueZ last held. There are two generations, so that passers-by are forgotten.
        self._held: dict[str, set[bytes]] = {}
        self._older: dict[str, set[bytes]] = {}
        self._problem: str | None = None

    async def run(self) -> None:
        """Scan until cancelled, and wait for an adapter that is not there."""
        while True:
            try:
                async with BleakScanner(self._hear, bluez=self._options):
                    log.info("scanning")
                    self._problem = None
                    await asyncio.sleep(RESTART_S)
                    while self._held:
                        self._older, self._held = self._held, {}
                        await asyncio.sleep(RESTART_S)
            except Exception as error:  # bleak passes on the errors of the socket, of D-Bus and of BlueZ as they are.
                cause = error.args[0] if isinstance(error, BleakBluetoothNotAvailableError) else error
                if (problem := f"it cannot scan, and will try again: {cause}") != self._problem:
                    log.warning("%s", problem)
                self._problem = problem
                await asyncio.sleep(RETRY_S)

    def take(self) -> AdvertsMessage:
        """Return what has been heard since the last call."""
        message = AdvertsMessage(adverts=[self._heard.popleft() for _ in range(len(self._heard))])
        if problem := self._problem:
            message["problem"] = problem
        return message

    def _hear(self, device: BLEDevice, advert: AdvertisementData) -> None:
        """BlueZ gives the last structure of each kind that a device has ever sent, not those of this advertisement."""
        if advert.rssi == _NOT_HEARD_DBM:
            return
        held = _structures(advert)
        before = self._held.get(device.address) or self._older.get(device.address) or set()
        self._held[device.address], new = held, held - before
        data = b"".join(bytes([len(each)]) + each for each in sorted(new or held))
        self._heard.append(RawAdvert(address=device.address, rssi_dbm=advert.rssi, data=data.hex(), remembered=not new))


def run_scanner(
    name: str, adapter: str | None, broker: BrokerAddress, stop: threading.Event, health_file: Path | None = None
) -> None:
    """Pass every advertisement on to the server, until `stop` is set."""
    topic, scan = scanner_topic(name), Scan(adapter)
    will = Message(topic, orjson.dumps(AdvertsMessage(adverts=[], online=False)))

    def send() -> None:
        drops, heartbeat_s = Drops(), 0.0
        connection = BrokerConnection(broker, [ANY_SERVER], drops, will, optional=[ANY_SERVER])
        courier = Courier(connection, drops)
        while not stop.wait(SEND_S):
            courier.step(connection.poll(0), now_s := time.monotonic())
            heard = scan.take()
            if heard["adverts"] or now_s >= heartbeat_s:
                heartbeat_s = now_s + SCANNER_HEARTBEAT_S
                courier.publish(Message(topic, orjson.dumps(heard)), now_s)
                if connection.ready and health_file:
                    with suppress(OSError):  # The health check then fails, as it should.
                        health_file.touch()
        connection.close()

    async def scan_and_send() -> None:
        scanning = asyncio.create_task(scan.run())
        await asyncio.to_thread(send)
        scanning.cancel()

    asyncio.run(scan_and_send())


def _structures(advert: AdvertisementData) -> set[bytes]:
    """Put the structures that BlueZ has taken apart together again, each as its type byte and value."""
    found = [b"\xff" + company.to_bytes(2, "little") + value for company, value in advert.manufacturer_data.items()]
    for uuid, value in advert.service_data.items():
        if uuid.startswith("0000") and uuid.endswith(_BASE_UUID):
            found.append(b"\x16" + bytes.fromhex(uuid[4:8])[::-1] + value)
    if advert.local_name:
        found.append(b"\x09" + advert.local_name.encode())
    return {each for each in found if len(each) < 256}
