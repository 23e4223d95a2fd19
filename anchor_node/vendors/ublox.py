"""The `+UUDF` lines of u-blox anchors."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.correction import read_angles_as
from crossfix.shared.site import Site
from crossfix.shared.transport.adverts import RawAdvert
from crossfix.shared.transport.drops import BadMessageError, Drops

MARK, PAYLOAD_MARK = "+UUDF:", "+UUDFP:"
MAX_LINE_BYTES = 1024

_FIELDS = re.compile(
    r"""\s*([0-9A-Fa-f]{12}) ,\s*(-?\d{1,3}) ,\s*(-?\d{1,3}) ,\s*(-?\d{1,3})? ,\s*-?\d{0,3} ,\s*(\d{1,2})
        ,\s*"([^"]{0,64})" ,\s*"[^"]{0,64}" ,\s*(\d{1,19}) (?:,\s*(\d{1,10}) \s*(?:,[^+]*)?)? \s*""",
    re.VERBOSE | re.ASCII,
)
_PAYLOAD_FIELDS = re.compile(r'\s*([0-9A-Fa-f]{12}),\s*"?((?:[0-9A-Fa-f]{2})*)"?\s*', re.ASCII)


class AngleLine(NamedTuple):
    """One line, in Crossfix's signs and units."""

    tag: str
    rssi_dbm: float
    azimuth_deg: float  # as the line gives it: see `reports_from_events`
    elevation_deg: float  # NaN if the field is empty
    channel: int
    anchor_id: str
    clock_s: float  # since the anchor booted
    sequence: int


def parse_line(line: str) -> AngleLine | None:
    """Read a line. One of another kind gives None; whatever stands before the mark is ignored."""
    _, mark, fields = line.rpartition(MARK)
    if not mark:
        return None
    if not (match := _FIELDS.fullmatch(fields)):
        raise BadMessageError(f"{(mark + fields)[:120]!r} does not have the 9 or more fields of a +UUDF line")
    tag, rssi, azimuth, elevation, channel, anchor_id, clock_ms, counter = match.groups()
    if abs(int(azimuth)) > 90 or abs(int(elevation or 0)) > 90 or int(channel) > 39:
        raise BadMessageError(f"{(mark + fields)[:120]!r} has an angle beyond 90 degrees or a channel beyond 39")
    return AngleLine(
        tag.upper(),
        int(rssi),
        -int(azimuth),  # The vendor's azimuth is clockwise.
        float(elevation or "nan"),
        int(channel),
        anchor_id,
        int(clock_ms) / 1000,
        int(counter or NO_SEQUENCE),
    )


def parse_lines(lines: Sequence[str], drops: Drops) -> list[tuple[str, AngleLine]]:
    """Return each good `+UUDF` line with its event, and count the bad ones."""
    events = []
    for line in lines:
        try:
            if event := parse_line(line):
                events.append((line, event))
        except BadMessageError as error:
            drops.count(error.cause, reason=f"refused a line: {error}")
    return events


def parse_payloads(lines: Iterable[str], drops: Drops) -> list[RawAdvert]:
    """Return the tag and the periodic advertising data of each good `+UUDFP` line, and count the bad ones."""
    payloads = []
    for line in lines:
        if PAYLOAD_MARK in line:
            if match := _PAYLOAD_FIELDS.fullmatch(line.rpartition(PAYLOAD_MARK)[2]):
                payloads.append(RawAdvert(address=match[1].upper(), data=match[2]))
            else:
                drops.count("malformed", reason="refused a +UUDFP line that is not a tag's id and bytes in hex")
    return payloads


def other_output(lines: Iterable[str]) -> str:
    """Say what an anchor prints in place of `+UUDF` lines, and how to get those."""
    text = "".join(lines)
    if '"iq_b64"' in text:
        return (
            "the anchor prints its raw IQ debug output (JSON with iq_b64), whose antenna order is not published: "
            "turn that off to get +UUDF lines"
        )
    if sum(not character.isprintable() or character == "\ufffd" for character in text) > len(text) / 10:
        kind = "binary data: either the baud rate is wrong, or it is in its binary output mode (AT+UDFCFG=7,2)"
    elif PAYLOAD_MARK in text:
        return "the anchor prints tags' payloads (+UUDFP) but no +UUDF line: do the tags send a constant tone?"
    else:
        kind = "no +UUDF line: it may be in its CoreHW output mode (AT+UDFCFG=7,1)"
    return f"the anchor prints {kind}. Only the default mode (AT+UDFCFG=7,0) is read"


def reports_from_events(
    site: Site, anchor: int | np.ndarray, events: Sequence[AngleLine], time_s: float | np.ndarray
) -> Reports:
    """Make a row of each event.

    Firmware 1.x sends nine fields and a spherical pair of angles. Later firmware adds the counter, and most likely
    sends per-axis angles. An anchor's `calibration.angles` overrides this when the reports are calibrated.
    """
    names = ("tag", "rssi_dbm", "azimuth_deg", "elevation_deg", "channel", "sequence")
    columns = dict(zip(AngleLine._fields, zip(*events, strict=True), strict=False))
    reports = Reports.build(
        site, len(events), anchor=anchor, time_s=time_s, **{name: columns.get(name, ()) for name in names}
    )
    return read_angles_as(reports, reports.sequence != NO_SEQUENCE, per_axis=True)


class LineSplitter:
    """Puts lines together from pieces of any size."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[str]:
        """Return the lines that these bytes finish. Only the end of an endless line is kept."""
        *lines, rest = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = rest[-MAX_LINE_BYTES:]
        return [line[-MAX_LINE_BYTES:].decode(errors="replace") for line in lines if line]
