"""Answering with a table as a file."""

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

if TYPE_CHECKING:
    import pyarrow as pa

Format = Literal["csv", "parquet"]
EXPORT_ROWS = 20_000
MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}
#: Declares a download to OpenAPI.
DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}, MEDIA_TYPES["parquet"]: {}}}}
#: Gives a page of records, when asked with the last record of the page before and a limit.
PageAfter = Callable[[Any, int], list[Any]]


def download_records(name: str, file_format: Format, columns: dict[str, Any], page_after: PageAfter) -> Response:
    """Stream pages of records, given the type of each column."""
    import pyarrow as pa  # It is large, and most servers never export.

    types = {int: pa.int64(), float: pa.float64(), float | None: pa.float64(), bool: pa.bool_()}
    schema = pa.schema({key: types.get(kind, pa.string()) for key, kind in columns.items()})
    first = page_after(None, EXPORT_ROWS)  # While a failure can still be an error status.

    def tables() -> Iterator[pa.Table]:
        page = first
        while True:
            rows = [{**row, "zones": orjson.dumps(row["zones"]).decode()} if "zones" in row else row for row in page]
            yield pa.Table.from_pylist(rows, schema)
            if len(page) < EXPORT_ROWS:
                return
            page = page_after(page[-1], EXPORT_ROWS)

    return download(name, file_format, tables())


def download(name: str, file_format: Format, tables: Iterable["pa.Table"], preamble: bytes = b"") -> Response:
    """Stream one or more tables of one schema."""
    from crossfix.files.table_writer import stream_table

    def content() -> Iterator[bytes]:
        buffer = io.BytesIO()
        buffer.write(preamble)
        for _ in chain(stream_table(buffer, file_format, tables), [0]):  # The last turn takes the footer.
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()

    headers = {"Content-Disposition": f'attachment; filename="{name}.{file_format}"'}
    return StreamingResponse(content(), headers=headers, media_type=MEDIA_TYPES[file_format])
