"""Parsing JSON arrays of rows, and reading their columns.

A radio gives all its rows the same keys. So once a message has shown them, the next are parsed straight into columns,
in half the time that dictionaries take. Any other message is parsed into dictionaries.
"""

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, count, starmap
from operator import attrgetter, itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np
import orjson

from crossfix.shared.reports.bad_rows import Reject
from crossfix.shared.reports.rows import MAX_TAG_LENGTH, NUMBER_COLUMN, TEXT_COLUMNS, Coded
from crossfix.shared.transport.drops import BadMessageError
from crossfix.shared.transport.readings import READING_KEYS

MAX_ROWS = 50_000
#: A row of the largest array has 128 keys for its IQ, and a dozen others.
MAX_KEYS = 200
#: Rows times keys. A message of the largest size that the broker connection takes holds about half as many values.
MAX_CELLS = 2_000_000
#: The keys are learnt anew at most this often, since that takes as long as fifty messages.
RELEARN_S = 1.0
#: Rows become columns this many at a time, while they are still in the processor's cache.
ROWS_AT_ONCE = 128

#: A row's tag and counter. Its other values are stepped over, but one with telemetry does not fit.
_Head: Any = msgspec.defstruct(
    "Head",
    [
        ("tag", Annotated[str, msgspec.Meta(max_length=MAX_TAG_LENGTH)]),
        ("sequence", Annotated[int, msgspec.Meta(ge=0, lt=2**53)]),
        *((key, None, None) for key in READING_KEYS),
    ],
    gc=False,
)
_decode_heads = msgspec.json.Decoder(list[_Head] | _Head).decode


class Rows(ABC):
    """Rows that have some of the same keys."""

    keys: frozenset[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def where(self, kept: np.ndarray) -> "Rows":
        """Keep the rows that are marked (row,)."""

    @abstractmethod
    def cells(self, key: str) -> list[Any]:
        """Return one key's values, with None where a row lacks it."""

    def texts(self, key: str, reject: Reject) -> Coded:
        """Return a column of text. A whole number may stand for an id."""
        cells = self._text_cells(key, reject)
        codes = dict(zip(dict.fromkeys(cells), count()))
        names = ["" if cell is None else str(cell).strip() for cell in codes]
        return Coded(names, np.fromiter(map(codes.__getitem__, cells), int, len(cells)))

    def numbers(self, keys: Sequence[str], reject: Reject) -> dict[str, np.ndarray]:
        """Return some columns (row,), with NaN for an empty cell."""
        return {key: self._column(key, reject) for key in keys}

    def _text_cells(self, key: str, reject: Reject) -> list[str | int | None]:
        return self.cells(key)

    def _column(self, key: str, reject: Reject) -> np.ndarray:
        cells = self.cells(key)
        try:
            return np.fromiter(cells, float, len(cells))
        except (TypeError, ValueError, OverflowError):
            values = list(map(as_number, cells))
            reject(np.array([value is None for value in values]), lambda _: f"{key} must be a number")
            return np.array(values, float)


@dataclass
class Dictionaries(Rows):
    """Rows as they were parsed, unchecked."""

    keys: frozenset[str]
    items: list[dict[str, Any]]

    def __len__(self) -> int:
        return len(self.items)

    def where(self, kept: np.ndarray) -> Rows:
        """See `Rows`."""
        return Dictionaries(self.keys, list(compress(self.items, kept.tolist())))

    def cells(self, key: str) -> list[Any]:
        """See `Rows`."""
        return [row.get(key) for row in self.items]

    def numbers(self, keys: Sequence[str], reject: Reject) -> dict[str, np.ndarray]:
        """See `Rows`. They are read in one pass if every row has a number for each."""
        with suppress(KeyError, struct.error):
            return _columns(keys, _packed(itemgetter, keys, self.items))
        return super().numbers(keys, reject)

    def _text_cells(self, key: str, reject: Reject) -> list[str | int | None]:
        cells = self.cells(key)
        if {str, int, type(None)}.issuperset(map(type, cells)):
            return cells
        cells = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells]
        reject(np.array([type(cell) not in (str, int, type(None)) for cell in cells]), lambda _: f"{key} must be text")
        return [cell if type(cell) in (str, int) else None for cell in cells]


@dataclass
class _Columnar(Rows):
    """Rows that each have every key, with a value of the right type."""

    keys: frozenset[str]
    rows: int
    arrays: dict[str, np.ndarray]
    lists: dict[str, list[Any]]

    def __len__(self) -> int:
        return self.rows

    def where(self, kept: np.ndarray) -> Rows:
        arrays, flags = {key: column[kept] for key, column in self.arrays.items()}, kept.tolist()
        lists = {key: list(compress(column, flags)) for key, column in self.lists.items()}
        return _Columnar(self.keys, sum(flags), arrays, lists)

    def cells(self, key: str) -> list[Any]:
        return self.arrays[key].tolist() if key in self.arrays else self.lists.get(key) or [None] * self.rows

    def _column(self, key: str, reject: Reject) -> np.ndarray:
        return self.arrays[key] if key in self.arrays else super()._column(key, reject)


class UsualRows:
    """Parses the messages whose rows all have the keys that were last learnt. Times are monotonic."""

    def __init__(self) -> None:
        self._keys = frozenset[str]()
        self._numeric: list[str] = []
        self._decode: Callable[[bytes], Any] | None = None
        self._learnt_s = -math.inf

    def parse(self, payloads: list[bytes]) -> tuple[Rows | None, list[bytes]]:
        """Return the rows of the usual messages, and the other messages."""
        if (decode := self._decode) is None:
            return None, payloads
        lists: dict[str, list[Any]] = {key: [] for key in self._keys.difference(self._numeric)}
        records: list[Any] = []
        blocks, others, rows, most = [], [], 0, min(MAX_ROWS, MAX_CELLS // len(self._keys))
        for number, payload in enumerate(payloads, 1):
            try:
                parsed = decode(payload)
            except (ValueError, RecursionError):
                others.append(payload)
            else:
                if type(parsed) is not list:
                    records.append(parsed)
                elif len(parsed) <= most:
                    records += parsed
                else:
                    others.append(payload)
            if len(records) >= ROWS_AT_ONCE or number == len(payloads):
                blocks.append(_packed(attrgetter, self._numeric, records))
                for key, column in lists.items():
                    column.extend(map(attrgetter(key), records))
                rows, records = rows + len(records), []
        return _Columnar(self._keys, rows, _columns(self._numeric, b"".join(blocks)), lists), others

    def learn(self, rows: Dictionaries, now_s: float) -> None:
        """Take the keys of some rows for the usual ones."""
        if now_s < self._learnt_s + RELEARN_S or rows.keys == self._keys or len(rows.items[0]) != len(rows.keys):
            return
        self._learnt_s = now_s
        if rows.keys and all(key.isidentifier() and not key.startswith("_") for key in rows.keys):
            fields = [(key, _type_of(key)) for key in rows.items[0]]  # The parser tries them in this order.
            record: Any = msgspec.defstruct("Row", fields, forbid_unknown_fields=True, gc=False)
            self._keys, self._decode = rows.keys, msgspec.json.Decoder(list[record] | record).decode
            self._numeric = [key for key, kind in fields if kind is float]


def packet_in(payload: bytes) -> tuple[str, int] | None:
    """Return the tag and counter of a message that holds one packet and no telemetry. Its numbers are not read."""
    try:
        heads = _decode_heads(payload)
    except (ValueError, RecursionError):
        return None
    if type(heads) is not list:
        return heads.tag.strip(), heads.sequence
    return (heads[0].tag.strip(), heads[0].sequence) if heads and heads.count(heads[0]) == len(heads) else None


def parse_rows(payload: bytes) -> tuple[Dictionaries, int]:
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
    return Dictionaries(keys, rows), len(items) - len(rows)


def as_number(cell: Any) -> float | None:
    """Return NaN for an empty cell, and None for one that is no number."""
    try:
        return np.nan if cell is None else float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def _packed(getter: Callable[..., Any], keys: Sequence[str], rows: list[Any]) -> bytes:
    """Return the rows' values for some keys as doubles, row after row."""
    pack = struct.Struct(f"{len(keys)}d").pack
    return b"".join((starmap if len(keys) > 1 else map)(pack, map(getter(*keys), rows))) if keys else b""


def _columns(keys: Sequence[str], packed: bytes) -> dict[str, np.ndarray]:
    return dict(zip(keys, np.frombuffer(packed).reshape(-1, len(keys)).T.copy(), strict=True)) if keys else {}


def _type_of(key: str) -> Any:
    if key in TEXT_COLUMNS:
        return str | int | None
    return float if NUMBER_COLUMN.fullmatch(key) and key != "time_s" else Any
