"""ESPresense: `espresense/devices/<its id of the device>/<room>`. Both that id and the payload may hold an IRK."""

import re

from crossfix.fusion_server.gateways.adverts import (
    Advert,
    Delivery,
    Fields,
    Make,
    address,
    level_dbm,
    object_of,
    positive,
    presence,
)
from crossfix.shared.reports.identities import eddystone_id, identity_of

#: A node's alias at the others is this and its room.
NODE_PREFIX = "node:"
#: The firmware prints the fifth byte of the namespace twice.
_EDDYSTONE = re.compile(r"eddy:([0-9a-f]{10})(?:[0-9a-f]{2})?([0-9a-f]{10})-([0-9a-f]{12})")


def _gateway_of(topic: list[str]) -> str | None:
    if len(topic) != 4:
        return None
    return topic[3] if topic[1] == "devices" else topic[2] if (topic[1], topic[3]) == ("rooms", "status") else None


def _read(topic: list[str], payload: bytes) -> Delivery:
    if topic[1] == "rooms":
        return presence(payload)
    fields, its_id = object_of(payload), topic[2]
    beacon = None
    if its_id.startswith("iBeacon:"):
        beacon = identity_of(its_id)
    elif match := _EDDYSTONE.fullmatch(its_id):
        beacon = eddystone_id(match[1] + match[2], match[3])
    alias = None if its_id.startswith("irk:") else its_id
    return Delivery([Advert(address(fields.get("mac")), level_dbm(fields.get("rssi")), fields, beacon, (), alias)])


def _readings(fields: Fields) -> Fields:
    return {
        "battery_percent": fields.get("batt"),
        "battery_v": positive(fields.get("mV"), 0.001),
        # It reads Eddystone's mark for "no temperature" as a number.
        "temperature_c": None if fields.get("temp") == -128 else fields.get("temp"),
    }


#: A still tag is reported every 5 s, and a node's `distance` is only its level put another way.
MAKE = Make(
    "espresense",
    ("espresense/devices/+/+", "espresense/rooms/+/status"),
    _gateway_of,
    _read,
    pause_s=10,
    expiry_s=60,
    readings=_readings,
    mean_of_s=15,
)
