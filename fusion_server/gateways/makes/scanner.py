"""Crossfix's own scanner, and any other that sends an `AdvertsMessage`."""

from urllib.parse import unquote

from crossfix.fusion_server.gateways.adverts import (
    Advert,
    Delivery,
    Fields,
    Make,
    address,
    hex_bytes,
    level_dbm,
    object_of,
    read_entries,
)
from crossfix.fusion_server.gateways.frames import beacon_in, split
from crossfix.shared.transport.adverts import SCANNER_HEARTBEAT_S, SCANNER_PREFIX
from crossfix.shared.transport.backlog import MAX_STORED_S


def _gateway_of(topic: list[str]) -> str | None:
    return unquote(topic[1]) if len(topic) == 2 else None


def _read(_topic: list[str], payload: bytes) -> Delivery:
    fields = object_of(payload)
    if fields.get("online") is False:
        return Delivery(online=False)
    problem = fields.get("problem")
    return read_entries(fields.get("adverts"), _advert)._replace(problem=problem if type(problem) is str else None)


def _advert(fields: Fields) -> Advert:
    structures = split(hex_bytes(fields.get("data")))
    level = level_dbm(fields.get("rssi_dbm"))
    return Advert(address(fields.get("address")), level, fields, beacon_in(structures), structures)


def age_s(advert: Advert) -> float:
    """Return how long an advertisement has waited on its receiver, or 0 for a live one."""
    given = advert.fields.get("age_s")
    return float(given) if isinstance(given, int | float) and 0 < given <= MAX_STORED_S else 0.0


MAKE = Make("bluetooth", (f"{SCANNER_PREFIX}/+",), _gateway_of, _read, pause_s=0, expiry_s=5 * SCANNER_HEARTBEAT_S)
