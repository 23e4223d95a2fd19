"""Minew's G1 and MG3 in their JSON formats: `/gw/<address>/status` and `/mg3/<address>/status`."""

import math
from datetime import UTC, datetime

from crossfix.fusion_server.gateways.adverts import (
    Advert,
    Delivery,
    Fields,
    Make,
    address,
    hex_bytes,
    ibeacon,
    json_of,
    level_dbm,
    positive,
    read_entries,
)
from crossfix.fusion_server.gateways.frames import beacon_in, split
from crossfix.shared.reports.identities import identity_of


def _gateway_of(topic: list[str]) -> str | None:
    return topic[2] if len(topic) == 4 and topic[1] in ("gw", "mg3") and topic[3] == "status" else None


def _read(_topic: list[str], payload: bytes) -> Delivery:
    """The older format is an array that begins with the gateway's own entry. The newer has its array under `adv`."""
    entries = json_of(payload)
    if type(entries) is dict and "gw" in entries:
        entries = entries.get("adv", [])
    if type(entries) is list:
        entries = [entry for entry in entries if type(entry) is not dict or entry.get("type") != "Gateway"]
    return read_entries(entries, _advert)


def _advert(fields: Fields) -> Advert:
    structures = split(hex_bytes(fields.get("rawData")))
    if "ibeaconUuid" in fields:
        beacon = ibeacon(fields["ibeaconUuid"], fields.get("ibeaconMajor"), fields.get("ibeaconMinor"))
    elif "uuid" in fields:
        beacon = ibeacon(fields["uuid"], fields.get("major"), fields.get("minor"))
    elif "namespace" in fields:
        beacon = identity_of(f"eddystone:{fields['namespace']}-{fields.get('instance')}")
    else:
        beacon = beacon_in(structures)
    return Advert(address(fields.get("mac")), level_dbm(fields.get("rssi")), fields, beacon, structures)


def _readings(fields: Fields) -> Fields:
    said = {"temperature_c": fields.get("temperature")}
    if fields.get("type") == "tlm":
        return said | {"battery_v": positive(fields.get("battery"), 0.001)}
    return said | {"battery_percent": positive(fields.get("battery"))}


def _clock_s(fields: Fields) -> float:
    try:
        moment = datetime.fromisoformat(fields.get("timestamp") or fields["tm"])
    except (KeyError, TypeError, ValueError):
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


#: It uploads every second by default, and can store what it heard during an outage.
MAKE = Make(
    "minew",
    ("/gw/+/status", "/mg3/+/status"),
    _gateway_of,
    _read,
    pause_s=10,
    expiry_s=60,
    readings=_readings,
    clock_s=_clock_s,
)
