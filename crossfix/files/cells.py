"""Reading a table's cells as text, numbers or times."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crossfix.files.times import CLOCK, Calendar, read_calendar, stamp_seconds, unix_seconds
from crossfix.shared.errors import InputError
from crossfix.shared.reports.bad_rows import Reject, raise_first
from crossfix.shared.reports.rows import Coded

#: Text that a spreadsheet would run as a formula. In CSV it gets a leading apostrophe, which the reader takes off.
FORMULA = r"'*[=+\-@]"
MISSING = ("", "-", "na", "n/a", "#n/a", "null", "none")

_GUARD = re.compile(f"^'(?={FORMULA})")
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
#: In these patterns POINT stands for the decimal mark, and MARK for what may stand between thousands.
_DECIMALS = rf"^[-+]?[\dMARK{_SPACES}]*[POINT]\d+$"
#: One group of three digits after a mark: decimals, or thousands.
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[MARK]\d{3}$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}([MARK]\d{3})+([POINT]\d*)?$"


class Marks(NamedTuple):
    """The marks in one column's numbers."""

    decimal: str
    thousands: str
    #: A cell such as 1.234 in a column of decimal commas. It passes for a plain number, so may have been misread.
    doubtful: str | None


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


class Spelling:
    """How one whole column writes its numbers or dates, so that all parts of it are read the same way.

    Plain numbers and ISO 8601 need none of this. For other cells, `parts` is called once to go through the column.
    `decimal_comma` is for a file whose layout settles the question already.
    """

    def __init__(self, parts: Callable[[], Iterable[pa.Array]], *, decimal_comma: bool = False) -> None:
        self._parts = parts
        self.known_decimal_comma = decimal_comma

    @cached_property
    def calendar(self) -> Calendar:
        """What the column's dates mean."""
        return read_calendar(map(_present, self._parts()))

    @cached_property
    def marks(self) -> Marks:
        """Take for the decimal mark the one that more cells prove to be it, as 0,5 and 1.234,567 do for the comma."""
        if self.known_decimal_comma:
            return Marks(",", ".", None)
        proofs, doubtful = {".": 0, ",": 0}, None
        for cells in map(_present, self._parts()):
            for point, mark in (".,", ",."):
                proof = pc.and_not(_matches(cells, _DECIMALS, mark, point), _matches(cells, _GROUPED, point, mark))
                proofs[point] += proof.true_count
            doubtful = doubtful or next(iter(cells.filter(_matches(cells, _AMBIGUOUS, "."))[:1].to_pylist()), None)
        return Marks(",", ".", doubtful) if proofs[","] > proofs["."] else Marks(".", ",", None)


def numbers(name: str, column: pa.Array, spelling: Spelling | None = None, reject: Reject = raise_first) -> np.ndarray:
    """Return a column, or a part of one with its `spelling`, as numbers (row,), with NaN for an empty cell.

    A decimal comma and marks between thousands are understood wherever they leave no doubt. Doubt is raised, whatever
    `reject` does with cells that are no numbers.
    """
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_numpy(zero_copy_only=False)
    column, spelling = column.cast(pa.string()), spelling or Spelling(lambda: [column])
    if not spelling.known_decimal_comma and (values := _floats(column)) is not None:
        return values

    def check(wrong: pa.Array, cause: str, reject: Reject) -> None:
        rows = wrong.fill_null(False).to_numpy(zero_copy_only=False)
        reject(rows, lambda row: f"{name} is {column[row].as_py()[:80]!r}, which {cause}")

    cells = _present(column)
    needs_marks = spelling.known_decimal_comma or pc.match_substring(cells, ",").true_count
    point, mark, doubtful = spelling.marks if needs_marks else Marks(".", ",", None)
    doubt = f"may be a fraction or thousands: write it without {mark!r} between thousands"
    check(_matches(cells, _AMBIGUOUS, mark), doubt, raise_first)
    if doubtful:
        raise InputError(f"{name} has decimal commas, and also {doubtful!r}, which {doubt}")
    for marks in (mark, _SPACES):
        grouped = _matches(cells, _GROUPED, marks, point)
        if grouped.true_count:
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, f"[{marks}]", ""), cells)
    cells = pc.replace_substring(cells, ",", ".")
    if (values := _floats(cells)) is not None:
        return values
    is_number = _matches(cells, _NUMBER)
    check(pc.invert(is_number), "is not a number", reject)
    return pc.if_else(is_number, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def is_dated(column: pa.Array) -> bool:
    """Whether a column of times holds dates or times of day, rather than numbers. A few bad cells do not sway it."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return pa.types.is_timestamp(column.type)
    first = _present(column.drop_null()[:100]).drop_null()
    return bool(2 * _matches(first, CLOCK).true_count >= len(first) > 0)


def seconds(name: str, column: pa.Array, spelling: Spelling | None = None, reject: Reject = raise_first) -> np.ndarray:
    """Return a column of numbers, or of dates and times, as numbers (row,). Dates become Unix seconds."""
    if pa.types.is_timestamp(column.type):
        return unix_seconds(column)
    whole = spelling or Spelling(lambda: [column])
    if is_dated(column):
        return stamp_seconds(name, _present(column), lambda: whole.calendar, reject)
    return numbers(name, column, whole, reject)


def _floats(cells: pa.Array) -> np.ndarray | None:
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _matches(cells: pa.Array, pattern: str, mark: str = "", point: str = "") -> pa.Array:
    return pc.match_substring_regex(cells, pattern.replace("MARK", mark).replace("POINT", point))


def _present(column: pa.Array) -> pa.Array:
    """Trim cells, write minus signs plainly, and make null of the words for a missing value."""
    cells = pc.utf8_ltrim(pc.utf8_trim_whitespace(column.cast(pa.string())), "'")
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), None, cells)
