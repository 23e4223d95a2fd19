"""Parsing JSON arrays of rows, and reading their columns.

A radio gives all its rows the same keys. So once a message has shown them, the next are parsed straight into records
with those fields, in half the time that dictionaries take. Any other message is parsed into dictionaries.
"""

import math
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, count, starmap
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np
import orjson

from crossfix.shared.reports.bad_rows import Reject
from crossfix.shared.reports.rows import NUMBER_COLUMN, TEXT_COLUMNS, Coded
from crossfix.shared.transport.drops import BadMessageError

MAX_ROWS = 50_000
#: A row of the largest array has 128 keys for its IQ, and a dozen others.
MAX_KEYS = 200
#: Rows times keys. A message of the largest size that the broker connection takes holds about half as many values.
MAX_CELLS = 2_000_000
#: The keys are learnt anew at most this often, since that takes as long as fifty messages.
RELEARN_S = 1.0


@dataclass
class Rows:
    """Rows that have some of the same keys, as dictionaries. With `records`, each has them all, as attributes."""

    keys: frozenset[str]
    items: list[Any]
    records: bool = False

    def __len__(self) -> int:
        return len(self.items)

    def where(self, kept: Iterable[bool]) -> "Rows":
        """Keep the rows that are marked."""
        return replace(self, items=list(compress(self.items, kept)))

    def cells(self, key: str) -> list[Any]:
        """Return one key's values, with None where a row lacks it."""
        if not self.records:
            return [row.get(key) for row in self.items]
        return list(map(attrgetter(key), self.items)) if key in self.keys else [None] * len(self)

    def texts(self, key: str, reject: Reject) -> Coded:
        """Return a column of text. A whole number may stand for an id."""
        cells = self.cells(key)
        if not (self.records or {str, int, type(None)}.issuperset(map(type, cells))):
            cells = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells]
            wrong = np.array([type(cell) not in (str, int, type(None)) for cell in cells])
            reject(wrong, lambda _: f"{key} must be text")
            cells = [cell if type(cell) in (str, int) else None for cell in cells]
        codes = dict(zip(dict.fromkeys(cells), count()))
        names = ["" if cell is None else str(cell).strip() for cell in codes]
        return Coded(names, np.fromiter(map(codes.__getitem__, cells), int, len(cells)))

    def numbers(self, keys: Sequence[str], reject: Reject) -> dict[str, np.ndarray]:
        """Return some columns (row,), with NaN for an empty cell. They are read in one pass if they are all numbers."""
        if len(keys) > 1:
            with suppress(KeyError, AttributeError, struct.error):
                cells = map((attrgetter if self.records else itemgetter)(*keys), self.items)
                table = np.frombuffer(b"".join(starmap(struct.Struct(f"{len(keys)}d").pack, cells)))
                return dict(zip(keys, table.reshape(len(self), len(keys)).T.copy(), strict=True))
        return {key: self._column(key, reject) for key in keys}

    def _column(self, key: str, reject: Reject) -> np.ndarray:
        cells = self.cells(key)
        try:
            return np.fromiter(cells, float, len(cells))
        except (TypeError, ValueError, OverflowError):
            values = list(map(as_number, cells))
            reject(np.array([value is None for value in values]), lambda _: f"{key} must be a number")
            return np.array(values, float)


class UsualRows:
    """Parses the messages whose rows all have the keys that were last learnt. Times are monotonic."""

    def __init__(self) -> None:
        self._keys = frozenset[str]()
        self._decode: Callable[[bytes], Any] | None = None
        self._learnt_s = -math.inf

    def parse(self, payloads: list[bytes]) -> tuple[Rows, list[bytes]]:
        """Return the rows of the usual messages, and the other messages."""
        if (decode := self._decode) is None:
            return Rows(self._keys, [], records=True), payloads
        records, others, most = [], [], min(MAX_ROWS, MAX_CELLS // len(self._keys))
        for payload in payloads:
            try:
                parsed = decode(payload)
            except (ValueError, RecursionError):
                others.append(payload)
                continue
            if type(parsed) is not list:
                records.append(parsed)
            elif len(parsed) <= most:
                records += parsed
            else:
                others.append(payload)
        return Rows(self._keys, records, records=True), others

    def learn(self, rows: Rows, now_s: float) -> None:
        """Take the keys of some dictionaries for the usual ones."""
        if now_s < self._learnt_s + RELEARN_S or rows.keys == self._keys or len(rows.items[0]) != len(rows.keys):
            return
        self._learnt_s = now_s
        with suppress(ValueError, TypeError):  # Not every text can name a field.
            fields = [(key, _type_of(key)) for key in rows.items[0]]  # The parser tries them in this order.
            record: Any = msgspec.defstruct("Row", fields, forbid_unknown_fields=True, gc=False)
            self._keys, self._decode = rows.keys, msgspec.json.Decoder(list[record] | record).decode


def parse_rows(payload: bytes) -> tuple[Rows, int]:
    """Parse any message into dictionaries. Also return how many of its items are no objects."""
    try:
        parsed = orjson.loads(payload)
    except orjson.JSONDecodeError as error:
        raise BadMessageError(f"it is not JSON: {error}") from error
    items = parsed if isinstance(parsed, list) else [parsed]
    rows = [item for item in items if type(item) is dict] if len(items) <= MAX_ROWS else []
    if items and not rows:
        raise BadMessageError(f"it must be an array of at most {MAX_ROWS} objects")
    keys = frozenset[str]().union(*rows)
    if len(keys) > MAX_KEYS or len(keys) * len(rows) > MAX_CELLS:
        limits = f"it may use at most {MAX_KEYS} different keys, and its rows times its keys may be {MAX_CELLS:,}"
        raise BadMessageError(limits, "oversize")
    return Rows(keys, rows), len(items) - len(rows)


def as_number(cell: Any) -> float | None:
    """Return NaN for an empty cell, and None for one that is no number."""
    try:
        return np.nan if cell is None else float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def _type_of(key: str) -> Any:
    if key in TEXT_COLUMNS:
        return str | int | None
    return float if NUMBER_COLUMN.fullmatch(key) and key != "time_s" else Any
