"""Recordings: files of reports."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from crossfix.files.chunk import Chunk
from crossfix.files.table_writer import write_table
from crossfix.files.tables import read_chunks
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import Target
from crossfix.shared.reports import Reports
from crossfix.shared.reports.rows import (
    MEASUREMENT_COLUMNS,
    NUMBER_COLUMN,
    TEXT_COLUMNS,
    Coded,
    columns_from_reports,
    refuse_misspelt,
    reports_from_columns,
)
from crossfix.shared.site import Site

_KEY_COLUMNS = ("tag", "sequence", "time_s", "anchor")


def read_reports(site: Site, path: Path) -> Iterator[Reports]:
    """Yield a file's rows in its own order, uncalibrated."""
    return (reports for reports, _ in read_parts(site, path))


def write_recording(site: Site, out: Target, batches: Iterable[Reports]) -> int:
    """Write uncalibrated reports, and return the number of rows."""
    return write_table(out, (recording_table(site, reports) for reports in chain(batches, [Reports.build(site, 0)])))


def recording_table(site: Site, reports: Reports) -> pa.Table:
    """Lay reports out in a recording's columns, which are the same for all batches of a site."""
    columns = {}
    for name, values in columns_from_reports(site, reports).items():
        if name in TEXT_COLUMNS:
            columns[name] = pa.array(values, pa.string(), mask=values == "")
        else:
            column = pa.array(values, mask=np.isnan(values))
            columns[name] = column.cast(pa.int64()) if name in ("sequence", "channel") else column
    return pa.table(columns)


def columns_of(chunk: Chunk) -> dict[str, np.ndarray | Coded]:
    """Read each column as what a recording holds in it."""
    readers = dict.fromkeys(TEXT_COLUMNS, chunk.texts) | {"time_s": chunk.seconds}
    return {name: readers.get(name, chunk.numbers)(name) for name in chunk.columns}


def recording_chunks(path: Path, *, keys_only: bool) -> Iterator[Chunk]:
    """Yield a recording's known columns, or only those that tell its fixes apart."""

    def wanted(name: str) -> object:
        return name in _KEY_COLUMNS if keys_only else name in TEXT_COLUMNS or NUMBER_COLUMN.fullmatch(name)

    names: set[str] = set()
    for chunk in read_chunks(path, wanted):
        with chunk.naming_faults():
            if chunk.delimited and chunk.headless:
                raise InputError(f"{chunk.no_header}; `crossfix import --columns` reads such files")
            refuse_misspelt(chunk.names)
        if len(chunk) or not chunk.columns:
            names.update(chunk.names)
            yield chunk
    if not names:
        raise InputError(f"{path}: the recording has no rows")
    if names.isdisjoint(MEASUREMENT_COLUMNS):
        raise InputError(f"{path}: it has no measurement: no column i0, azimuth_deg, range_m or rssi_dbm")


def read_parts(site: Site, path: Path) -> Iterator[tuple[Reports, Coded]]:
    """Yield each chunk's reports and their tags."""
    for chunk in recording_chunks(path, keys_only=False):
        with chunk.naming_faults():
            columns = columns_of(chunk)
            reports = reports_from_columns(site, columns)
        yield reports, Coded.of(columns["tag"])
