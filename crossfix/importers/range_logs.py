"""The lines that UWB and Channel Sounding kits print, as a table of ranges."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from crossfix.files.chunk import Chunk
from crossfix.files.tables import numbered_lines
from crossfix.importers.logs import BadRowCount, ImportJob, stamps_to_seconds
from crossfix.shared.errors import InputError

_NUMBER = r"-?\d{1,6}(?:\.\d{1,9})?"
_ID = r"(?P<anchor>(?:0x)?[0-9A-Fa-f]{1,16})"
#: Zephyr begins a line with the time since its board booted, which no other board shares.
_UPTIME = re.compile(r"\[\d+:\d\d:\d\d\.\d{3},\d{3}\]")
_TIME_KEY = re.compile(r'"(?:time|time_s|timestamp|ts)"\s*:\s*"?([^",}]+)', re.IGNORECASE)


@dataclass(frozen=True)
class RangeFormat:
    """One kit's output, as regular expressions."""

    name: str
    #: Begins each range, even one that was cut short.
    start: str
    #: The rest of a range. The two have the group `range`, and may have `anchor` or (antenna) `path`.
    rest: str
    #: Marks the line that opens a round, in which the tag ranges with each anchor once.
    opens_round: str | None = None
    scale_m: float = 1.0


FORMATS = (
    RangeFormat(
        "DWM1001 `lec`", rf"AN\d{{1,2}},{_ID},", rf"(?:{_NUMBER},){{3}}(?P<range>-?\d{{1,6}}\.\d\d)\b", "DIST,"
    ),
    RangeFormat(
        "DWM1001 `les`",
        r"\b(?P<anchor>[0-9A-F]{4})\[",
        rf"(?:{_NUMBER},?){{3}}\]=(?P<range>-?\d{{1,6}}\.\d\d)\b",
        r"\]=",
    ),
    RangeFormat(
        "Makerfabs links", rf'\{{\s*"A"\s*:\s*"{_ID}"', rf'\s*,\s*"R"\s*:\s*"?(?P<range>{_NUMBER})["}},]', '"links"'
    ),
    RangeFormat("arduino-dw1000", rf"from: {_ID}\s+Range:", rf" (?P<range>{_NUMBER}) m"),
    RangeFormat(
        "Qorvo's CLI", rf'"Addr":"{_ID}","Status":"Ok"', rf',"D_cm":(?P<range>{_NUMBER})[,}}]', '"Block"', 0.01
    ),
    RangeFormat(
        "Qorvo's CLI",
        rf'mac_address={_ID}\]?, status="SUCCESS"',
        rf", distance\[cm\]=(?P<range>{_NUMBER})[,\]]",
        "SESSION_INFO_NTF",
        0.01,
    ),
    # Of its three estimates, `ifft` looks for the first path; the others average over all paths.
    RangeFormat(
        "Nordic's Channel Sounding sample",
        r"[Dd]istance estimates on antenna path (?P<path>\d):",
        rf" ifft: (?P<range>{_NUMBER}|-?nan),",
    ),
    # Built to measure round-trip times alone, it prints one estimate and no path.
    RangeFormat(
        "Nordic's Channel Sounding sample", r"[Dd]istance estimate rtt:", rf" (?P<range>{_NUMBER}|-?nan) meters"
    ),
    # Its inline variant prints the latest range after a running median, which lags.
    RangeFormat(
        "Nordic's Channel Sounding sample",
        r"[Dd]istance estimates: median:",
        rf" (?:{_NUMBER}|-?nan)m, update: (?P<range>{_NUMBER}|-?nan)m",
    ),
)


@dataclass
class _Round:
    line: int
    #: The text that a logger may have put a time in.
    stamp: str
    #: By anchor ("" if the lines name none) and antenna path.
    ranges_m: dict[str, dict[str, float]] = field(default_factory=dict)


def range_format_of(head: str) -> RangeFormat | None:
    """Recognise a format by one whole range near the start of a file."""
    return next((kit for kit in FORMATS if re.search(kit.start + kit.rest, head)), None)


def range_table(job: ImportJob, path: Path, kit: RangeFormat, count: BadRowCount) -> Chunk:
    """Make a row for each round and anchor, with the median over the antenna paths."""
    rounds = list(_rounds(path, kit, count))
    rows = [
        (number, anchor, statistics.median(by_path.values()))
        for number, each in enumerate(rounds)
        for anchor, by_path in each.ranges_m.items()
    ]
    if not rows:
        raise InputError(f"{path}: it is a log of {kit.name}, but no ranging in it succeeded")
    numbers, anchors, ranges_m = map(list, zip(*rows, strict=True))
    time_s = stamps_to_seconds(path, [each.stamp for each in rounds])[numbers]
    columns = {"range_m": pa.array(ranges_m), "time_s": pa.array(time_s, from_pandas=True)}
    if 2 * columns["time_s"].null_count > len(rows):
        del columns["time_s"]
    if any(anchors):
        columns["anchor"] = pa.array(anchors)
        if kit.opens_round or "time_s" not in columns:
            columns["sequence"] = pa.array(numbers)
    job.note(f"Read as a log of {kit.name}.")
    return Chunk(path, columns, list(columns), lambda row: f"line {rounds[numbers[row]].line}")


def _rounds(path: Path, kit: RangeFormat, count: BadRowCount) -> Iterator[_Round]:
    """A round ends where the format says so, or where an anchor's antenna path comes again."""
    pattern, current = re.compile(f"{kit.start}(?:{kit.rest})?"), _Round(1, "")
    # Noise on a serial line spoils only the ranges that it hits.
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        for number, line in numbered_lines(stream):
            if kit.opens_round and re.search(kit.opens_round, line):
                yield current
                current = _Round(number, _stamp(line, pattern))
            for match in pattern.finditer(line):
                anchor, antenna = (match.groupdict().get(group, "") for group in ("anchor", "path"))
                if antenna in current.ranges_m.get(anchor, ()) or not (kit.opens_round or current.ranges_m):
                    yield current
                    current = _Round(number, _stamp(line, pattern))
                if match["range"] is None:
                    count.skip(1, f"{path}, line {number}: a range is cut short or garbled")
                elif abs(range_m := float(match["range"]) * kit.scale_m) > 0:  # Kits print 0 or nan for no range.
                    current.ranges_m.setdefault(anchor, {})[antenna] = range_m
    yield current


def _stamp(line: str, first_range: re.Pattern[str]) -> str:
    if match := _TIME_KEY.search(line):
        return match[1]
    return _UPTIME.sub("", first_range.split(line, 1)[0])
