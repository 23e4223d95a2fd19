"""Reading tables from Parquet, CSV and JSON Lines files, a chunk at a time."""

import csv
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from shared.errors import InputError
from shared.rows import RowError

CHUNK_ROWS = 65_536
FORMATS = {".parquet": "parquet", ".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}

Chunk = dict[str, pa.Array]


def format_of(path: Path) -> str:
    """Tell a file's format from its name."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    return FORMATS[path.suffix.lower()]


def read_chunks(path: Path, wanted: Callable[[str], object]) -> Iterator[Chunk]:
    """Yield the wanted columns, by their names in lower case."""
    reader = {"parquet": _parquet, "csv": _csv, "jsonl": _jsonl}[format_of(path)]
    try:
        for chunk in reader(path, lambda name: wanted(name.strip().lower())):
            yield {name.strip().lower(): column for name, column in chunk.items()}
    except (OSError, pa.ArrowException, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def texts(column: pa.Array) -> np.ndarray:
    """Return a column as str objects (row,), with "" for an empty cell."""
    coded = pc.dictionary_encode(column.cast(pa.string()).fill_null(""))
    return np.array([text.strip() for text in coded.dictionary.to_pylist()], object)[coded.indices.to_numpy()]


def numbers(name: str, column: pa.Array) -> np.ndarray:
    """Return a column as numbers (row,), with NaN for an empty cell."""
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        cells = pc.utf8_trim_whitespace(column.cast(pa.string()))
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        try:
            column = cells.cast(pa.float64())
        except pa.ArrowInvalid as error:
            is_number = pc.match_substring_regex(cells, r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)$")
            row = pc.index(is_number, False).as_py()
            raise RowError(row, f"{name} is {cells[row].as_py()!r}, which is not a number") from error
    return column.to_numpy(zero_copy_only=False)


def _parquet(path: Path, wanted: Callable[[str], object]) -> Iterator[Chunk]:
    with path.open("rb") as stream:
        file = pq.ParquetFile(stream)
        for batch in file.iter_batches(CHUNK_ROWS, columns=list(filter(wanted, file.schema_arrow.names))):
            yield dict(zip(batch.column_names, batch.columns, strict=True))


def _csv(path: Path, wanted: Callable[[str], object]) -> Iterator[Chunk]:
    with path.open(encoding="utf-8-sig") as stream:
        header = stream.readline()
    delimiter = max(",;\t|", key=header.count)
    names = list(filter(wanted, next(csv.reader([header], delimiter=delimiter))))
    for batch in pa_csv.open_csv(
        path,
        pa_csv.ReadOptions(block_size=4 << 20),
        pa_csv.ParseOptions(delimiter=delimiter),
        pa_csv.ConvertOptions(include_columns=names, column_types=dict.fromkeys(names, pa.string())),
    ):
        yield dict(zip(batch.column_names, batch.columns, strict=True))


def _jsonl(path: Path, wanted: Callable[[str], object]) -> Iterator[Chunk]:
    with path.open(encoding="utf-8-sig") as stream:
        lines = ((number, line) for number, line in enumerate(stream, 1) if line.strip())
        while records := [_record(path, number, line) for number, line in islice(lines, CHUNK_ROWS // 4)]:
            names = filter(wanted, dict.fromkeys(name for record in records for name in record))
            yield {name: pa.array([record.get(name) for record in records]) for name in names}


def _record(path: Path, number: int, line: str) -> dict[str, object]:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{path}, line {number}: not JSON: {error.msg}") from error
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {number}: each line must be one JSON object")
    return record
