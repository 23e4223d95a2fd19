"""Answering with a table as a file."""

import codecs
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote
from zoneinfo import ZoneInfo

import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.view import ServerView

if TYPE_CHECKING:
    import pyarrow as pa

#: `excel` is CSV for people: it has local times, and the byte-order mark without which Excel garbles accents.
Format = Literal["csv", "excel", "parquet"]
EXPORT_ROWS = 20_000
MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}
#: Declares a download to OpenAPI.
DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}, MEDIA_TYPES["parquet"]: {}}}}
#: Gives a page of records, when asked with the last record of the page before and a limit.
PageAfter = Callable[[Any, int], list[Any]]
#: The columns that hold a moment. For people, each is a local time under its name without the `_s`.
MOMENTS = {"time_s", "start_s", "end_s", "since_s", "acknowledged_s", "cleared_s", "ended_s"}
MAX_NAME_PART = 40


def file_name(server: ServerView, what: str, wanted: Filter) -> str:
    """Name a download by its site, its content, and what it was narrowed to."""
    choice, zone = wanted.assets, server.site.local_time
    parts = [server.site.name, what, wanted.tag, wanted.zone, wanted.floor]
    if choice:
        asset = server.assets.ledger.assets.get(choice.asset or "")
        parts += [asset and asset.name, *sorted(choice.kinds or ())[:3], *list(choice.labels.values())[:3]]
    last_s = server.utc_s() if wanted.end_s is None else wanted.end_s - 0.001
    times_s = (min(max(time_s, 0), 1e11) for time_s in (wanted.start_s, last_s) if time_s is not None)
    days = dict.fromkeys(datetime.fromtimestamp(time_s, zone).date().isoformat() for time_s in times_s)
    words = (re.sub(r"[^\w-]+", "-", part).strip("-")[:MAX_NAME_PART] for part in parts if part)
    return "_".join([*words, "_to_".join(days)])


def download_records(
    name: str, file_format: Format, columns: dict[str, Any], page_after: PageAfter, zone: ZoneInfo | None = None
) -> Response:
    """Stream pages of records, given the type of each column and the time zone that people read."""
    import pyarrow as pa  # It is large, and most servers never export.

    types = {int: pa.int64(), float: pa.float64(), float | None: pa.float64(), bool: pa.bool_()}
    schema = pa.schema({key: types.get(kind, pa.string()) for key, kind in columns.items()})
    listed = ", ".join if file_format == "excel" else lambda names: orjson.dumps(names).decode()
    first = page_after(None, EXPORT_ROWS)  # While a failure can still be an error status.

    def tables() -> Iterator[pa.Table]:
        page = first
        while True:
            rows = [{**row, "zones": listed(row["zones"])} if "zones" in row else row for row in page]
            table = pa.Table.from_pylist(rows, schema)
            yield _with_local_times(table, zone) if file_format == "excel" and zone else table
            if len(page) < EXPORT_ROWS:
                return
            page = page_after(page[-1], EXPORT_ROWS)

    return download(name, file_format, tables())


def download(name: str, file_format: Format, tables: Iterable["pa.Table"]) -> Response:
    """Stream one or more tables of one schema. The name is safe in a header, as `file_name` makes it."""
    from crossfix.files.table_writer import stream_table

    suffix = "parquet" if file_format == "parquet" else "csv"

    def content() -> Iterator[bytes]:
        buffer = io.BytesIO()
        buffer.write(codecs.BOM_UTF8 if file_format == "excel" else b"")
        for _ in chain(stream_table(buffer, suffix, tables), [0]):  # The last turn takes the footer.
            yield buffer.getvalue()
            buffer.seek(0)
            buffer.truncate()

    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()  # For programs such as curl.
    disposition = f'attachment; filename="{plain}.{suffix}"'
    disposition += "" if plain == name else f"; filename*=UTF-8''{quote(name)}.{suffix}"
    return StreamingResponse(content(), headers={"Content-Disposition": disposition}, media_type=MEDIA_TYPES[suffix])


def _with_local_times(table: "pa.Table", zone: ZoneInfo) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.compute as pc

    for name in MOMENTS.intersection(table.column_names):
        seconds = pc.floor(table[name]).cast(pa.int64()).dictionary_encode().combine_chunks()
        texts = [f"{datetime.fromtimestamp(each, zone):%Y-%m-%d %H:%M:%S}" for each in seconds.dictionary.to_pylist()]
        column = pa.array(texts, pa.string()).take(seconds.indices)
        table = table.set_column(table.column_names.index(name), name.removesuffix("_s"), column)
    return table
