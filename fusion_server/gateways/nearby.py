"""What is near a gateway, for enrolling it. Strangers are noted only for as long as an admin is looking."""

import heapq

from typing_extensions import TypedDict

from crossfix.fusion_server.gateways.adverts import Advert
from crossfix.fusion_server.gateways.bthome import is_encrypted
from crossfix.fusion_server.gateways.frames import name_in
from crossfix.fusion_server.gateways.identify import RESOLVABLE

#: One request has a gateway watched for this long.
LEASE_S = 10.0
#: A device is listed for this long after it was heard. That outlasts the slowest gateway's pause.
KEEP_S = 70.0
MAX_WATCHED, MAX_NOTED, MAX_LISTED = 16, 2000, 50
_MAX_NAME_LENGTH = 40


class Device(TypedDict):
    """Something that a gateway hears."""

    address: str
    #: Its iBeacon or Eddystone id, and the name that it gives itself.
    beacon: str | None
    name: str | None
    rssi_dbm: float
    #: The known tag that it is, or null for a stranger.
    tag: str | None
    #: Whether its address looks like one that changes, as a phone's does. Some fixed ones look the same.
    private: bool
    #: Whether it sends encrypted BTHome.
    encrypted: bool


class Nearby:
    """The reader's thread writes, and any thread may `look`. Times are monotonic."""

    def __init__(self) -> None:
        #: By gateway, until when it is watched.
        self.watched: dict[str, float] = {}
        self._heard: dict[str, dict[str, tuple[float, Device]]] = {}

    def look(self, gateway: str, now_s: float) -> list[Device]:
        """Return the strongest devices that a gateway has heard since the first of some requests in a row."""
        if gateway in self.watched or len(self.watched) < MAX_WATCHED:
            self.watched[gateway] = now_s + LEASE_S
        devices = [device for _, device in self._heard.get(gateway, {}).copy().values()]
        return heapq.nlargest(MAX_LISTED, devices, key=lambda device: device["rssi_dbm"])

    def note(self, gateway: str, advert: Advert, tag: str | None, now_s: float) -> None:
        """Note an advertisement that a watched gateway has heard. A device's frames each tell a part."""
        heard = self._heard.setdefault(gateway, {})
        before = heard[advert.address][1] if advert.address in heard else None
        if not advert.rssi_dbm < 0 or (before is None and len(heard) >= MAX_NOTED):
            return
        name = name_in(advert.structures) or advert.fields.get("name") or advert.fields.get("bleName")
        name = "".join(filter(str.isprintable, name[:_MAX_NAME_LENGTH])) if type(name) is str else None
        device = Device(
            address=advert.address,
            beacon=advert.beacon or (before["beacon"] if before else None),
            name=name or (before["name"] if before else None),
            rssi_dbm=advert.rssi_dbm,
            tag=tag,
            private=advert.address[0] in RESOLVABLE,
            encrypted=any(map(is_encrypted, advert.structures)) or bool(before and before["encrypted"]),
        )
        heard[advert.address] = now_s, device

    def sweep(self, now_s: float) -> None:
        """Forget all that a gateway has heard once nobody looks, and any device that has left."""
        for gateway, until_s in self.watched.copy().items():
            if now_s > until_s:
                del self.watched[gateway]
        self._heard = {
            gateway: {address: each for address, each in heard.items() if now_s < each[0] + KEEP_S}
            for gateway, heard in self._heard.items()
            if gateway in self.watched
        }

    def forget(self, tag: str) -> None:
        """Drop a tag's devices."""
        self._heard = {
            gateway: {address: each for address, each in heard.items() if tag not in (each[1]["tag"], address)}
            for gateway, heard in self._heard.items()
        }
