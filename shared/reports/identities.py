"""What all spellings of one tag's id share: its Bluetooth address, or its iBeacon or Eddystone id."""

import re

_ADDRESS = re.compile(
    r"(?:BLE-PD-|BLE-SR-|0X)?([0-9A-F]{12})|[0-9A-F]{2}(?:[:_-][0-9A-F]{2}){5}|[0-9A-F]{4}(?:\.[0-9A-F]{4}){2}"
)
_ADDRESS_LENGTHS = (12, 14, 17, 19)
_UUID = r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
_IBEACON = re.compile(rf"(?:ibeacon:)?({_UUID})[:_-]([0-9]{{1,5}})[:_-]([0-9]{{1,5}})")
_EDDYSTONE = re.compile(r"eddystone:([0-9a-f]{20})[:_-]?([0-9a-f]{12})")
_SHORTEST_BEACON_ID = 36
#: The Eddystone namespace of u-blox's tags. Their anchors name a tag by its instance alone, as if it were an address.
_UBLOX_NAMESPACE = b"NINA-B4TAG".hex()


def address_of(name: str) -> str | None:
    """Return the address that a name spells, as 12 hex digits in upper case. That is also how u-blox spells it."""
    if len(name) not in _ADDRESS_LENGTHS or not name.isascii() or not (match := _ADDRESS.fullmatch(name.upper())):
        return None
    return match[1] or match[0].replace(":", "").replace("-", "").replace("_", "").replace(".", "")


def ibeacon_id(uuid: str, major: int, minor: int) -> str:
    """Return an iBeacon's identity, given its UUID in hex."""
    return f"ibeacon:{uuid.replace('-', '').lower()}-{major}-{minor}"


def eddystone_id(namespace: str, instance: str) -> str:
    """Return an Eddystone beacon's identity, given the two parts of its UID frame in hex."""
    return instance.upper() if namespace.lower() == _UBLOX_NAMESPACE else f"eddystone:{namespace}-{instance}".lower()


def may_be_identity(length: int) -> bool:
    """Say whether a name of some length can spell an address or a beacon's id."""
    return length in _ADDRESS_LENGTHS or length >= _SHORTEST_BEACON_ID


def identity_of(name: str) -> str | None:
    """Return the one spelling of the address or beacon id in a name, or None if it is any other text."""
    if len(name) < _SHORTEST_BEACON_ID:
        return address_of(name)
    if match := _IBEACON.fullmatch(name.lower()):
        return ibeacon_id(match[1], int(match[2]), int(match[3]))
    return eddystone_id(*match.groups()) if (match := _EDDYSTONE.fullmatch(name.lower())) else None
