"""Reading dates and times of day as people write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crossfix.shared.reports.bad_rows import RowError

CLOCK = r"\d:\d\d"
_STAMP = (
    r"(?i)^(?P<date>.*?)[T ,]*(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
#: With every separator but the point written as a space. Dates with points put the day first wherever they are used.
_DATE_FORMATS = (
    *("%Y %m %d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y", "%d.%m.%y", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"),
)


def stamp_seconds(name: str, cells: pa.Array) -> np.ndarray:
    """Return text cells as Unix seconds (row,), NaN where null. Without a zone a time is UTC; without a date, 1970."""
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

    def refuse(wrong: np.ndarray, cause: str) -> None:
        if (wrong & given).any():
            row = int((wrong & given).argmax())
            raise RowError(
                row, f"{name} is {cells[row].as_py()[:80]!r}, {cause}; write it like 2024-01-31 20:22:33.810"
            )

    hour, minute, second = part("hour"), part("minute"), part("second")
    refuse(~((hour < 24) & (minute < 60)) | (second >= 61), "which is neither a number nor a date and time")
    refuse(np.isnan(second), "which has no seconds")
    hour = np.where(equals("half", ""), hour, hour % 12 + 12 * equals("half", "PM"))
    zone_s = np.nan_to_num(part("zone_hour")) * 3600 + np.nan_to_num(part("zone_minute")) * 60

    dates = pc.dictionary_encode(pc.struct_field(stamps, "date").fill_null(""))
    code, texts = dates.indices.to_numpy(), dates.dictionary.to_pylist()
    readings = np.array([[_midnight_s(text, form) for text in texts] for form in _DATE_FORMATS])  # (format, date)
    fits = np.isfinite(readings).sum(axis=1)
    best = readings[fits == fits.max()]
    refuse(np.isnan(best[0])[code], "whose date cannot be read, or is spelt unlike the others")
    refuse((best != best[0]).any(axis=0)[code], "which may have the day or the month first")
    if len(set(np.array(texts)[code[given]] == "")) > 1:
        refuse(equals("date", ""), "which has no date, unlike the others")
    return best[0][code] + hour * 3600 + minute * 60 + second + np.where(equals("sign", "-"), zone_s, -zone_s)


def unix_seconds(stamps: pa.Array) -> np.ndarray:
    """Return Arrow timestamps as Unix seconds (row,), NaN where null."""
    microseconds = stamps.to_numpy(zero_copy_only=False).astype("datetime64[us]")  # Few enough to be exact as floats.
    return (microseconds - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _midnight_s(date: str, form: str) -> float:
    try:
        return datetime.strptime(re.sub(r"[-/, ]+", " ", date), form).replace(tzinfo=UTC).timestamp() if date else 0.0
    except ValueError:
        return np.nan
