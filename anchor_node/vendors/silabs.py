"""The IQ reports and angles that Silicon Labs' locator host app publishes."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from crossfix.anchor_node.vendors.cte import MAX_SAMPLES, MIN_SAMPLES, complex_samples, turned_forwards
from crossfix.anchor_node.vendors.cte_reports import packet_reports
from crossfix.shared.geometry import angles_deg, direction
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.rows import is_valid_tag
from crossfix.shared.site import Site
from crossfix.shared.transport.drops import BadMessageError, Drops

TOPIC = re.compile(r"silabs/aoa/(?P<kind>iq_report|angle)/(?P<locator>[^/]+)/(?P<tag>[^/\s]+)")
MAX_PAYLOAD_BYTES = 16 << 10
#: The vendor's frame has the board in its x-y plane. The columns are the anchor's axes in that frame.
LOCATOR_FROM_ANCHOR = np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]])

_ADDRESS = re.compile(r"(ble-(?:pd|sr)-)([0-9a-f]{12})", re.IGNORECASE)
#: By the number of values that a packet may have, what packs them as bytes.
_PACKERS = {2 * pairs: struct.Struct(f"{2 * pairs}b").pack for pairs in range(MIN_SAMPLES, MAX_SAMPLES + 1)}


class Payload(NamedTuple):
    """One message's JSON value, and what its topic and arrival say of it."""

    tag: str
    time_s: float
    body: Any


@lru_cache(maxsize=1 << 14)
def canonical_id(name: str) -> str:
    """Spell a device's id as the vendor does. Its apps ignore case, so two spellings are one device."""
    match = _ADDRESS.fullmatch(name)
    return match[1].lower() + match[2].upper() if match else name


def reports_from_payloads(site: Site, anchor: int, payloads: Iterable[Payload], drops: Drops) -> list[Reports]:
    """Convert one locator's messages, of either kind. Those that cannot be used are counted."""
    angles: list[tuple[Any, ...]] = []
    packets_by_length: dict[int, list[tuple[Any, ...]]] = defaultdict(list)
    for tag, time_s, body in payloads:
        try:
            if not isinstance(body, dict):
                raise BadMessageError("it is not a JSON object")
            if not is_valid_tag(tag):
                raise BadMessageError("its tag id is too long, or is not printable")
            head = (tag, time_s, max(int(_number(body, "sequence", -(2**31), 2**31)), NO_SEQUENCE))
            if "samples" in body:
                samples = _samples(body["samples"])
                packet = (*head, _number(body, "channel", 0, 39), _number(body, "rssi", -128, 127), samples)
                packets_by_length[len(samples) // 2].append(packet)
            else:
                angles.append((*head, _number(body, "azimuth", -360, 360), _number(body, "elevation", -90, 90)))
        except BadMessageError as error:
            drops.count(error.cause, reason=f"refused a Silicon Labs report: {error}")
    batches = [_iq_reports(site, anchor, packets, drops) for packets in packets_by_length.values()]
    return [batch for batch in [*batches, _angle_reports(site, anchor, angles) if angles else None] if batch]


def _number(body: dict[str, Any], key: str, low: float, high: float) -> float:
    value: Any = body.get(key)
    if type(value) not in (int, float) or not low <= value <= high:
        raise BadMessageError(f"{key} must be a number from {low} to {high}")
    return value


def _samples(values: Any) -> bytes:
    if not isinstance(values, list) or len(values) not in _PACKERS:
        raise BadMessageError(f"samples must list {MIN_SAMPLES} to {MAX_SAMPLES} pairs of I and Q")
    try:
        whole = values if type(values[0]) is int else [int(v) if v == int(v) else v for v in values]
        return _PACKERS[len(whole)](*whole)
    except (TypeError, ValueError, OverflowError, struct.error) as error:
        raise BadMessageError("samples must be whole numbers from -128 to 127") from error


def _iq_reports(site: Site, anchor: int, packets: list[tuple[Any, ...]], drops: Drops) -> Reports:
    """Convert packets of one length. The vendor negates Q; an array that is none of its boards may be on any radio."""
    *columns, raw = zip(*packets, strict=True)
    names = ("tag", "time_s", "sequence", "channel", "rssi_dbm")
    reports = Reports.build(site, len(packets), anchor=anchor, **dict(zip(names, columns, strict=True)))
    tone = complex_samples(np.frombuffer(b"".join(raw), np.int8).reshape(len(packets), -1, 2)).conj()
    array = site.array_of(anchor)
    return packet_reports(site, reports, tone if array and array.board else turned_forwards(tone), drops)[0]


def _angle_reports(site: Site, anchor: int, angles: list[tuple[Any, ...]]) -> Reports:
    """The vendor's `distance` is left out: it is a guess from RSSI alone."""
    names = ("tag", "time_s", "sequence", "azimuth_deg", "elevation_deg")
    columns = dict(zip(names, zip(*angles, strict=True), strict=True))
    return from_locator_frame(Reports.build(site, len(angles), anchor=anchor, **columns))


def from_locator_frame(reports: Reports) -> Reports:
    """Turn the vendor's angles, whose elevation is 90 degrees straight out of the board, into the anchor's frame."""
    towards = direction(reports.azimuth_deg, reports.elevation_deg) @ LOCATOR_FROM_ANCHOR
    azimuth_deg, elevation_deg = np.array(angles_deg(towards), np.float32)
    return replace(reports, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg)
