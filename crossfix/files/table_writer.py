"""Writing tables as Parquet, CSV or JSON Lines, a chunk at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pa_csv
import pyarrow.parquet as pq

from crossfix.files.cells import FORMULA
from crossfix.files.tables import format_of
from crossfix.shared.files.outputs import Target, path_of, replacing


def write_table(out: Target, chunks: Iterable[pa.Table]) -> int:
    """Write one or more chunks of one schema, in the format that the name implies. Return the number of rows.

    Tables say where tags, and so people, have been. Only the file's owner can read it.
    """
    path = path_of(out)
    file_format = format_of(path)
    with replacing(out, private=True) as stream:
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
        # Measured numbers seldom repeat, and a dictionary of them is slow to write and to read.
        coded = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
        writer = pq.ParquetWriter(stream, first.schema, compression="zstd", use_dictionary=coded)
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
