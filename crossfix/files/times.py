"""Reading dates and times of day as people write them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crossfix.shared.reports.bad_rows import Reject, raise_first

CLOCK = r"\d:\d\d"
_STAMP = (
    r"(?i)^(?P<date>.*?)[T ,_]*(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
#: With every separator but the point written as a space. Dates with points put the day first wherever they are used.
_DATE_FORMATS = (
    *("%Y %m %d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
)


class Calendar(NamedTuple):
    """What the dates of one whole column mean, by their text."""

    #: NaN for a date that cannot be read as the others are.
    midnight_s: dict[str, float]
    #: The dates that may have the day or the month first.
    doubtful: set[str]


def read_calendar(parts: Iterable[pa.Array]) -> Calendar:
    """Find the format that fits most of a column's dates. So one 31/01 settles every 01/02, wherever it stands."""
    found: set[str] = set()
    for cells in parts:
        found.update(pc.unique(pc.struct_field(pc.extract_regex(cells, _STAMP), "date")).drop_null().to_pylist())
    if found <= {""}:
        return Calendar({"": 0.0}, set())
    dates = sorted(found)
    readings_s = np.array([[_midnight_s(date, form) for date in dates] for form in _DATE_FORMATS])  # (format, date)
    fits = np.isfinite(readings_s).sum(axis=1)
    best_s = readings_s[fits == fits.max()]
    differ = (np.nan_to_num(best_s) != np.nan_to_num(best_s[0])).any(axis=0)
    return Calendar(dict(zip(dates, best_s[0], strict=True)), set(np.array(dates)[differ].tolist()))


def stamp_seconds(name: str, cells: pa.Array, calendar: Callable[[], Calendar], reject: Reject) -> np.ndarray:
    """Return text cells as Unix seconds (row,), NaN where null. Without a zone a time is UTC; without a date, 1970.

    `calendar` is called only if the cells are not ISO 8601. Doubt about the dates is raised, whatever `reject` does.
    """
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return unix_seconds(cells.cast(pa.timestamp("ns", zone)))
    stamps = pc.extract_regex(cells, _STAMP)
    given = cells.is_valid().to_numpy(zero_copy_only=False)

    def part(field: str) -> np.ndarray:
        text = pc.replace_substring(pc.struct_field(stamps, field), ",", ".")
        return pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()).to_numpy(zero_copy_only=False)

    def equals(field: str, word: str) -> np.ndarray:
        return pc.equal(pc.utf8_upper(pc.struct_field(stamps, field)), word).fill_null(False).to_numpy(False)

    def check(wrong: np.ndarray, cause: str, reject: Reject = reject) -> None:
        advice = "write it like 2024-01-31 20:22:33.810"
        reject(wrong & given, lambda row: f"{name} is {cells[row].as_py()[:80]!r}, {cause}; {advice}")

    hour, minute, second = part("hour"), part("minute"), part("second")
    check(no_clock := ~((hour < 24) & (minute < 60)) | (second >= 61), "which is neither a number nor a date and time")
    check(np.isnan(second), "which has no seconds")
    hour = np.where(equals("half", ""), hour, hour % 12 + 12 * equals("half", "PM"))
    zone_s = np.nan_to_num(part("zone_hour")) * 3600 + np.nan_to_num(part("zone_minute")) * 60

    encoded = pc.dictionary_encode(pc.struct_field(stamps, "date").fill_null(""))
    code, dates, known = encoded.indices.to_numpy(), encoded.dictionary.to_pylist(), calendar()
    doubtful = np.array([date in known.doubtful for date in dates])[code]
    check(doubtful, "which may have the day or the month first", raise_first)
    midnight_s = np.array([known.midnight_s.get(date, np.nan) for date in dates])[code]
    check(np.isnan(midnight_s), "whose date is missing, cannot be read, or is spelt unlike the others")
    clock_s = np.where(no_clock, np.nan, hour * 3600 + minute * 60 + second)
    return midnight_s + clock_s + np.where(equals("sign", "-"), zone_s, -zone_s)


def unix_seconds(stamps: pa.Array) -> np.ndarray:
    """Return Arrow timestamps as Unix seconds (row,), NaN where null."""
    microseconds = stamps.to_numpy(zero_copy_only=False).astype("datetime64[us]")  # Few enough to be exact as floats.
    return (microseconds - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _midnight_s(date: str, form: str) -> float:
    try:
        return datetime.strptime(re.sub(r"[-/, ]+", " ", date), form).replace(tzinfo=UTC).timestamp()
    except ValueError:
        return np.nan
