"""Writing tables as Parquet, CSV or JSON Lines, a chunk at a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from crossfix.shared.errors import InputError
from crossfix.shared.files.cells import FORMULA
from crossfix.shared.files.tables import format_of


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` once it is whole, so a failure leaves what was there."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            yield stream
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if partial.exists():
            partial.unlink()


def write_table(path: Path, chunks: Iterable[pa.Table]) -> int:
    """Write one or more chunks of one schema, in the format that the name implies. Return the number of rows."""
    file_format = format_of(path)
    with replacing(path) as stream:
        return sum(stream_table(stream, file_format, chunks, "\t" if path.suffix.lower() == ".tsv" else ","))


def stream_table(
    stream: IO[bytes], file_format: str, chunks: Iterable[pa.Table], delimiter: str = ","
) -> Iterator[int]:
    """Write one or more chunks to an open stream, yielding each one's number of rows when it is written."""
    chunks = iter(chunks)
    first = next(chunks)
    if file_format == "jsonl":
        for chunk in chain([first], chunks):
            for row in chunk.to_pylist():
                stream.write(orjson.dumps({name: cell for name, cell in row.items() if cell is not None}) + b"\n")
            yield len(chunk)
        return
    if file_format == "csv":
        writer = pa_csv.CSVWriter(stream, first.schema, write_options=pa_csv.WriteOptions(delimiter=delimiter))
    else:
        writer = pq.ParquetWriter(stream, first.schema, compression="zstd")
    with writer:
        for chunk in chain([first], chunks):
            writer.write_table(_defused(chunk) if file_format == "csv" else chunk)
            yield len(chunk)


def _defused(chunk: pa.Table) -> pa.Table:
    columns = [
        pc.replace_substring_regex(column, f"^({FORMULA})", r"'\1") if pa.types.is_string(column.type) else column
        for column in chunk.columns
    ]
    return pa.table(columns, schema=chunk.schema)
