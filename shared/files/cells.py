"""Reading a table's cells as text, numbers or times."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crossfix.shared.files.times import CLOCK, stamp_seconds, unix_seconds
from crossfix.shared.reports.bad_rows import RowError
from crossfix.shared.reports.rows import Coded

#: Text that a spreadsheet would run as a formula. In CSV it gets a leading apostrophe, which the reader takes off.
FORMULA = r"'*[=+\-@]"
MISSING = ("", "-", "na", "n/a", "#n/a", "null", "none")

_GUARD = re.compile(f"^'(?={FORMULA})")
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
#: One group of three digits after a mark: decimals, or thousands.
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[MARK]\d{3}$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}([MARK]\d{3})+([POINT]\d*)?$"


def coded(column: pa.Array, *, guarded: bool = False) -> Coded:
    """Return a column as text, with "" for an empty cell. `guarded` takes the guard against formulas off."""
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(column)
    names = [(text or "").strip() for text in column.dictionary.cast(pa.string()).to_pylist()]
    if guarded:
        names = [_GUARD.sub("", name) for name in names]
    index = column.indices.cast(pa.int32())
    if column.null_count:
        index, names = index.fill_null(len(names)), [*names, ""]
    return Coded(names, index.to_numpy())


def numbers(name: str, column: pa.Array, *, decimal_comma: bool = False) -> np.ndarray:
    """Return a column as numbers (row,), with NaN for an empty cell.

    A decimal comma and marks between thousands are understood wherever they leave no doubt. `decimal_comma` settles
    the doubt over 1,234.
    """
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)
    column = column.cast(pa.string())
    if not decimal_comma:
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def matches(pattern: str, mark: str = "", point: str = "") -> pa.Array:
        return pc.match_substring_regex(cells, pattern.replace("MARK", mark).replace("POINT", point))

    def refuse(wrong: pa.Array, cause: str) -> None:
        if (row := pc.index(wrong, True).as_py()) >= 0:
            raise RowError(row, f"{name} is {column[row].as_py()[:80]!r}, which {cause}")

    cells = pc.replace_substring(_present(column), "\N{MINUS SIGN}", "-")
    commas = pc.and_not(matches(r"^[^.]*,\d+$"), matches(_GROUPED, ",", "."))
    decimal_comma = decimal_comma or bool(pc.any(commas).as_py())
    mark, point = ".," if decimal_comma else ",."
    refuse(matches(_AMBIGUOUS, mark), f"may be a fraction or thousands: write it without {mark!r} between thousands")
    for marks in (mark, " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"):
        cells = pc.if_else(matches(_GROUPED, marks, point), pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    refuse(pc.invert(matches(_NUMBER)), "is not a number")
    raise AssertionError("every cell that matches the pattern of a number can be cast")


def is_dated(column: pa.Array) -> bool:
    """Whether a column of times holds dates or times of day, rather than numbers."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return pa.types.is_timestamp(column.type)
    return bool(pc.any(pc.match_substring_regex(column.drop_null()[:1], CLOCK)).as_py())


def seconds(name: str, column: pa.Array, *, decimal_comma: bool = False) -> np.ndarray:
    """Return a column of numbers, or of dates and times, as numbers (row,). Dates become Unix seconds."""
    if pa.types.is_timestamp(column.type):
        return unix_seconds(column)
    if is_dated(column):
        return stamp_seconds(name, _present(column.cast(pa.string())))
    return numbers(name, column, decimal_comma=decimal_comma)


def _present(column: pa.Array) -> pa.Array:
    """Trim cells, and make null of the words for a missing value."""
    cells = pc.utf8_ltrim(pc.utf8_trim_whitespace(column), "'")
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), None, cells)
