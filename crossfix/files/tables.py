"""Reading tables from Parquet, CSV and JSON Lines files, a chunk at a time."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from crossfix.files.cells import Spelling
from crossfix.files.chunk import Chunk
from crossfix.files.delimited import MAX_COLUMNS, KeyNames, SkipLines, find_layout
from crossfix.shared.errors import InputError
from crossfix.shared.reports.rows import TEXT_COLUMNS

CHUNK_ROWS = 65_536
MAX_LINE_CHARACTERS = 1 << 20
FORMATS = {".parquet": "parquet", ".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
#: In a table of text a number may be a column's name, so one with no name has this before its number.
UNNAMED = "column_"

Wanted = Callable[[str], object]


def format_of(path: Path) -> str:
    """Tell a file's format from its name."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def plain_name(name: str) -> str:
    """Spell a column's name in lower case with underscores: "Time (s)" is time_s."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def read_chunks(
    path: Path,
    wanted: Wanted,
    file_format: str | None = None,
    skip: SkipLines | None = None,
    key_names: KeyNames | None = None,
) -> Iterator[Chunk]:
    """Yield the wanted columns, by their plain names. Without a header, they are called 1, 2, 3 and so on.

    A line that is no row of the table is refused, unless there is a `skip` to count it. For a CSV file of text, whose
    header only its names tell from a row, see `find_layout` on `key_names`.
    """

    def reread(names: tuple[str, ...]) -> Iterator[Chunk]:
        return read_chunks(path, names.__contains__, file_format, skip and (lambda *_: None), key_names)

    readers: dict[str, Callable[[Path, Wanted, SkipLines | None], Iterator[Chunk]]]
    readers = {"parquet": _parquet, "csv": partial(_csv, key_names=key_names), "jsonl": _jsonl}
    reader = readers[file_format or format_of(path)]
    spellings: dict[tuple[str, ...], Spelling] = {}
    try:
        for chunk in reader(path, wanted, skip):
            yield replace(chunk, reread=reread, spellings=spellings)
    except (OSError, UnicodeDecodeError, pa.ArrowException, csv.Error) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(f'{path}: it is not text in UTF-8; a spreadsheet saves that as "CSV UTF-8"') from error
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _pick(path: Path, names: Iterable[str], wanted: Wanted) -> dict[str, int]:
    """Return the wanted columns' indices by plain name."""
    picked: dict[str, int] = {}
    for index, name in enumerate(map(plain_name, names)):
        if name and wanted(name) and picked.setdefault(name, index) != index:
            raise InputError(f"{path}: columns {picked[name] + 1} and {index + 1} are both called {name!r}")
    return picked


def _parquet(path: Path, wanted: Wanted, _: SkipLines | None) -> Iterator[Chunk]:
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


def _csv(path: Path, wanted: Wanted, skip: SkipLines | None, key_names: KeyNames | None) -> Iterator[Chunk]:
    layout = replace(find_layout(path, key_names), skip=skip)
    unnamed = UNNAMED if key_names else ""
    names = [plain_name(name) or f"{unnamed}{n}" for n, name in enumerate(layout.names or [""] * layout.width, 1)]
    picked, done = _pick(path, names, wanted), 0
    for columns in layout.batches(list(picked.values()) or [0]):
        rows = np.arange(done, done := done + len(columns[0]))
        if (filled := _filled(columns)) is not None:
            columns, rows = [column.filter(filled) for column in columns], rows[filled]
        place = _places("line", rows, layout.line_of)
        by_name = dict(zip(picked, columns, strict=False))
        yield Chunk(path, by_name, names, place, True, layout.decimal_comma, layout.no_header)


def _filled(columns: list[pa.Array]) -> np.ndarray | None:
    """Mark (row,) the rows that hold anything. None means all of them."""
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= pc.invert(pc.utf8_is_space(column)).fill_null(False).to_numpy(zero_copy_only=False)
        if filled.all():
            return None
    return filled


def numbered_lines(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Yield lines with their numbers, from 1. One of over `MAX_LINE_CHARACTERS` comes as several."""
    return enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS), ""), 1)


def _jsonl(path: Path, wanted: Wanted, skip: SkipLines | None) -> Iterator[Chunk]:
    def records(stream: TextIO) -> Iterator[tuple[int, dict[str, object]]]:
        for number, line in numbered_lines(stream):
            try:
                if line.strip():
                    yield number, _record(path, number, line)
            except InputError as error:
                if skip is None:
                    raise
                skip(1, str(error))

    with path.open(encoding="utf-8-sig") as stream:
        numbered = records(stream)
        while some := dict(islice(numbered, CHUNK_ROWS // 4)):
            yield records_chunk(path, some, wanted, "line")


def records_chunk(path: Path, records: dict[int, dict[str, object]], wanted: Wanted, unit: str) -> Chunk:
    """Make a chunk of JSON objects. They come under their numbers in the file, which count a `unit` such as "line"."""
    keys: set[str] = set().union(*records.values())
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"{path}: a table may have at most {MAX_COLUMNS} columns")
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(plain_name(key), []).append(key)
    columns = {name: _json_column(path, records, keys) for name, keys in spellings.items() if name and wanted(name)}
    return Chunk(path, dict(sorted(columns.items())), sorted(spellings), _places(unit, list(records)))


def _record(path: Path, number: int, line: str) -> dict[str, object]:
    if len(line) == MAX_LINE_CHARACTERS:
        raise InputError(f"{path}, line {number}: a line may hold at most {MAX_LINE_CHARACTERS} characters")
    try:
        # Python's own writer puts NaN for a missing number, and only its own reader takes that.
        record = json.loads(line, parse_int=_integer) if "NaN" in line else orjson.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(f"{path}, line {number}: each line must be one JSON object: {cause}") from error
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {number}: each line must be one JSON object")
    return record


def _integer(digits: str) -> int | float:
    """Read an integer. One too long for a float to hold becomes infinite, which the checks on its column then meet."""
    return int(digits) if len(digits) < 300 else float(digits)


def _json_column(path: Path, records: dict[int, dict[str, object]], keys: list[str]) -> pa.Array:
    """Gather one column, which the lines may spell in several ways and fill with both numbers and text."""
    values = [record.get(keys[0]) for record in records.values()]
    for key in keys[1:]:
        for row, (number, record) in enumerate(records.items()):
            if key in record and values[row] is not None:
                raise InputError(f"{path}, line {number}: it gives {plain_name(key)} twice")
            values[row] = record.get(key, values[row])
    if not set(map(type, values)) <= {int, float, type(None)} or plain_name(keys[0]) in TEXT_COLUMNS:
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    return pa.array(np.array(values, float), from_pandas=True)
