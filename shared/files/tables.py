"""Reading tables from Parquet, CSV and JSON Lines files, a chunk at a time."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crossfix.shared.errors import InputError
from crossfix.shared.files import cells
from crossfix.shared.files.delimited import find_layout
from crossfix.shared.reports.bad_rows import RowError
from crossfix.shared.reports.rows import TEXT_COLUMNS, Coded

CHUNK_ROWS = 65_536
MAX_LINE_CHARACTERS = 1 << 20
FORMATS = {".parquet": "parquet", ".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}

Wanted = Callable[[str], object]


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file's wanted columns."""

    path: Path
    columns: dict[str, pa.Array]
    #: Every column that the file has, wanted or not.
    names: list[str]
    #: Says where a row of the chunk stands in the file.
    place: Callable[[int], str]
    delimited: bool = False
    decimal_comma: bool = False

    @property
    def headless(self) -> bool:
        """Whether the columns have numbers in place of names."""
        return self.names == [str(number) for number in range(1, len(self.names) + 1)]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def texts(self, name: str) -> Coded:
        """Return a column as text."""
        return cells.coded(self.columns[name], guarded=self.delimited)

    def numbers(self, name: str) -> np.ndarray:
        """Return a column as numbers (row,), with NaN for an empty cell."""
        return cells.numbers(name, self.columns[name], decimal_comma=self.decimal_comma)

    def seconds(self, name: str) -> np.ndarray:
        """Return a column of numbers or of dates as numbers (row,)."""
        return cells.seconds(name, self.columns[name], decimal_comma=self.decimal_comma)

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Put the file, and the place if it is known, in front of any fault that is found in the chunk."""
        try:
            yield
        except RowError as error:
            raise InputError(f"{self.path}, {self.place(error.row)}: {error}") from error
        except (InputError, pa.ArrowException) as error:
            raise InputError(f"{self.path}: {error}") from error


def format_of(path: Path) -> str:
    """Tell a file's format from its name."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def plain_name(name: str) -> str:
    """Spell a column's name in lower case with underscores: "Time (s)" is time_s."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def read_chunks(path: Path, wanted: Wanted, file_format: str | None = None) -> Iterator[Chunk]:
    """Yield the wanted columns, by their plain names. Without a header, they are called 1, 2, 3 and so on."""
    reader = {"parquet": _parquet, "csv": _csv, "jsonl": _jsonl}[file_format or format_of(path)]
    try:
        yield from reader(path, wanted)
    except UnicodeDecodeError as error:
        raise InputError(f'{path}: it is not text in UTF-8; a spreadsheet saves that as "CSV UTF-8"') from error
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _pick(path: Path, names: Iterable[str], wanted: Wanted) -> dict[str, int]:
    """Return the wanted columns' indices by plain name."""
    picked: dict[str, int] = {}
    for index, name in enumerate(map(plain_name, names)):
        if name and wanted(name) and picked.setdefault(name, index) != index:
            raise InputError(f"{path}: columns {picked[name] + 1} and {index + 1} are both called {name!r}")
    return picked


def _parquet(path: Path, wanted: Wanted) -> Iterator[Chunk]:
    with path.open("rb") as stream:
        metadata = pq.read_metadata(stream)
        names = metadata.schema.to_arrow_schema().names
        picked = {name: names[index] for name, index in _pick(path, names, wanted).items()}
        texts = [picked[name] for name in TEXT_COLUMNS if name in picked]
        file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=texts, pre_buffer=False)
        done = 0
        for batch in file.iter_batches(CHUNK_ROWS, columns=list(picked.values()), use_threads=False):
            columns = {name: batch.column(spelling) for name, spelling in picked.items()}
            yield Chunk(
                path, columns, list(map(plain_name, names)), _places("row", range(done + 1, done + len(batch) + 1))
            )
            done += len(batch)


def _places(unit: str, numbers: Any, convert: Callable[[int], int] = int) -> Callable[[int], str]:
    return lambda row: f"{unit} {convert(numbers[row])}"


def _csv(path: Path, wanted: Wanted) -> Iterator[Chunk]:
    layout = find_layout(path)
    names = [plain_name(name) or str(number) for number, name in enumerate(layout.names or [""] * layout.width, 1)]
    picked, done = _pick(path, names, wanted), 0
    for columns in layout.batches(list(picked.values()) or [0]):
        rows = np.arange(done, done := done + len(columns[0]))
        if (filled := _filled(columns)) is not None:
            columns, rows = [column.filter(filled) for column in columns], rows[filled]
        place = _places("line", rows, layout.line_of)
        yield Chunk(path, dict(zip(picked, columns, strict=False)), names, place, True, layout.decimal_comma)


def _filled(columns: list[pa.Array]) -> np.ndarray | None:
    """Mark (row,) the rows that hold anything. None means all of them."""
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= pc.invert(pc.utf8_is_space(column)).fill_null(False).to_numpy(zero_copy_only=False)
        if filled.all():
            return None
    return filled


def _jsonl(path: Path, wanted: Wanted) -> Iterator[Chunk]:
    with path.open(encoding="utf-8-sig") as stream:
        bounded = iter(lambda: stream.readline(MAX_LINE_CHARACTERS), "")
        lines = ((number, line) for number, line in enumerate(bounded, 1) if line.strip())
        while records := {number: _record(path, number, line) for number, line in islice(lines, CHUNK_ROWS // 4)}:
            spellings: dict[str, list[str]] = {}
            for key in set().union(*records.values()):
                spellings.setdefault(plain_name(key), []).append(key)
            columns = {
                name: _json_column(path, records, keys) for name, keys in spellings.items() if name and wanted(name)
            }
            yield Chunk(path, dict(sorted(columns.items())), sorted(spellings), _places("line", list(records)))


def _record(path: Path, number: int, line: str) -> dict[str, object]:
    if len(line) == MAX_LINE_CHARACTERS:
        raise InputError(f"{path}, line {number}: a line may hold at most {MAX_LINE_CHARACTERS} characters")
    try:
        # Python's own writer puts NaN for a missing number, and only its own reader takes that.
        record = json.loads(line) if "NaN" in line else orjson.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{path}, line {number}: each line must be one JSON object: {cause}") from error
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {number}: each line must be one JSON object")
    return record


def _json_column(path: Path, records: dict[int, dict[str, object]], keys: list[str]) -> pa.Array:
    """Gather one column, which the lines may spell in several ways and fill with both numbers and text."""
    values = [record.get(keys[0]) for record in records.values()]
    for key in keys[1:]:
        for row, (number, record) in enumerate(records.items()):
            if key in record and values[row] is not None:
                raise InputError(f"{path}, line {number}: it gives {plain_name(key)} twice")
            values[row] = record.get(key, values[row])
    kinds = set(map(type, values)) - {type(None)}
    if not kinds <= {int, float, str}:
        number = next(n for n, value in zip(records, values, strict=True) if isinstance(value, bool | list | dict))
        raise InputError(f"{path}, line {number}: {keys[0]} must be a number or text")
    if str in kinds or plain_name(keys[0]) in TEXT_COLUMNS:
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.array(np.array(values, float), from_pandas=True)
