"""Advertising data: a chain of *structures*, each a length byte, a type byte and a value."""

import struct
from collections.abc import Iterable
from typing import Any

from crossfix.shared.reports.identities import eddystone_id, ibeacon_id
from crossfix.shared.site.payloads import PayloadLayout

#: The type bytes of service data, which begin with a 16-bit UUID, and of a maker's data, which begin with its id.
SERVICE_DATA, MAKERS_DATA = b"\x16", b"\xff"
#: The most that an extended advertisement holds.
MAX_DATA_BYTES = 1650

_IBEACON = MAKERS_DATA + bytes.fromhex("4c00 0215")
_EDDYSTONE_UID = SERVICE_DATA + bytes.fromhex("aafe 00")
#: The version is 0. Version 1 is encrypted.
_EDDYSTONE_TLM = SERVICE_DATA + bytes.fromhex("aafe 20 00")
_NO_TEMPERATURE = -0x8000
_NAME_TYPES = (b"\x08", b"\x09")


def split(data: bytes) -> list[bytes]:
    """Return each whole structure, as its type byte and value."""
    structures, start, size = [], 0, min(len(data), MAX_DATA_BYTES)
    while start < size and (end := start + 1 + data[start]) <= size:
        if data[start]:  # Zeros pad an advertisement, and a scan response may follow them.
            structures.append(data[start + 1 : end])
        start = end
    return structures


def beacon_in(structures: Iterable[bytes]) -> str | None:
    """Return the identity in an iBeacon or Eddystone UID frame, if there is one."""
    for each in structures:
        if each.startswith(_IBEACON) and len(each) >= 25:
            return ibeacon_id(each[5:21].hex(), each[21] << 8 | each[22], each[23] << 8 | each[24])
        if each.startswith(_EDDYSTONE_UID) and len(each) >= 21:
            return eddystone_id(each[5:15].hex(), each[15:21].hex())
    return None


def name_in(structures: Iterable[bytes]) -> str | None:
    """Return the name that a device gives itself, if it does."""
    return next((each[1:].decode(errors="replace") for each in structures if each.startswith(_NAME_TYPES)), None)


def plain_readings(structure: bytes, layouts: Iterable[PayloadLayout]) -> dict[str, Any]:
    """Return what a structure says by the first of the site's layouts that fits it, or else as Eddystone TLM."""
    for layout in layouts:
        if (said := layout.read(structure)) is not None:
            return said
    if not structure.startswith(_EDDYSTONE_TLM) or len(structure) < 9:
        return {}
    battery_mv, temperature = struct.unpack_from(">Hh", structure, len(_EDDYSTONE_TLM))
    return {
        "battery_v": battery_mv / 1000 if battery_mv else None,
        "temperature_c": None if temperature == _NO_TEMPERATURE else round(temperature / 256, 2),
    }
