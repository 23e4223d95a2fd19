"""Saved logs of `+UUDF` lines."""

from pathlib import Path

import numpy as np

from crossfix.anchor_node.bursts import SILENCE_S
from crossfix.anchor_node.vendors.ublox import MARK, AngleLine, LineSplitter, other_output, parse_lines, parse_payloads
from crossfix.shared.errors import InputError
from crossfix.shared.transport.adverts import RawAdvert
from crossfix.shared.transport.drops import Drops

#: The most lines that a serial port's buffers hold.
MAX_BACKLOG_LINES = 1000


def read_log(path: Path, drops: Drops) -> list[tuple[str, AngleLine]]:
    """Return each good line with its event. A last line with no end may be cut short, and is taken only if whole."""
    splitter, events, first_lines = LineSplitter(), [], list[str]()
    try:
        with path.open("rb") as stream:
            while block := stream.read(1 << 20):
                lines = splitter.feed(block)
                events += parse_lines(lines, drops)
                first_lines = first_lines or lines[:100]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    for line, event in parse_lines(splitter.feed(b"\n"), drops):
        previous = next((other for _, other in reversed(events) if other.anchor_id == event.anchor_id), event)
        if event.clock_s >= previous.clock_s and len(str(event.sequence)) >= len(str(previous.sequence)):
            events.append((line, event))
    if not events:
        raise InputError(f"{path}: {drops.reasons.get('malformed', other_output(first_lines))}")
    return events


def read_payloads(path: Path, drops: Drops) -> list[tuple[AngleLine, RawAdvert]]:
    """Return each `+UUDFP` line with the `+UUDF` line before it, which gives its anchor and its time."""
    splitter, found, last = LineSplitter(), [], ""
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            for line in splitter.feed(block):
                last = line if MARK in line else last
                for payload in parse_payloads([line], drops):
                    found += [(event, payload) for _, event in parse_lines([last], Drops(logged=False))]
    return found


def backlog_lines(clock_s: np.ndarray) -> int:
    """Count the lines at the start of one anchor's log (line,) that had waited in a buffer.

    A full buffer takes no more, so the anchor's clock jumps where those lines end.
    """
    step_s = np.diff(clock_s)
    if not len(step_s):
        return 0
    jumps = np.flatnonzero(step_s[: min(MAX_BACKLOG_LINES, len(step_s) // 2)] > max(SILENCE_S, 20 * np.median(step_s)))
    return int(jumps[0]) + 1 if len(jumps) else 0
