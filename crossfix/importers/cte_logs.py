"""Logs of raw CTE samples from TI's and Nordic's kits, as a table with a row for each packet."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from crossfix.anchor_node.vendors.cte_reports import ONE_SAMPLE_A_SLOT
from crossfix.files import cells
from crossfix.files.chunk import Chunk
from crossfix.files.tables import read_chunks, records_chunk
from crossfix.importers.logs import BadRowCount, ImportJob
from crossfix.shared.columns import rank_in_run
from crossfix.shared.errors import InputError
from crossfix.shared.reports.bad_rows import BadRows, RowError
from crossfix.shared.site.schema import explain

_INDEX_NAMES = ("sample_idx", "sample_index", "sample")
#: TI's columns that describe the sampling. `pkt` counts each receiver's own packets, so cannot join them.
_SETTINGS = ("pkt", "slot_duration", "sample_rate", "filtering", "ant_array")


class _NordicHeader(BaseModel):
    start: str = Field(alias="Timestart")
    address: str = Field(alias="Addr")
    slot: str = Field(alias="Slot", pattern=r"^[12] ?us$")


class _NordicCapture(BaseModel):
    header: _NordicHeader = Field(alias="Header")
    records: list[dict[str, Any]] = Field(alias="Records", min_length=1)


def nordic_table(job: ImportJob, path: Path, document: dict[str, Any]) -> Chunk:
    """Read a capture with a `Header` and `Records`. Its RSSI is in tenths of a dBm, as Bluetooth's HCI gives it."""
    try:
        capture = _NordicCapture.model_validate(document)
        start_s = cells.seconds("Timestart", pa.array([capture.header.start]))
    except (ValidationError, RowError) as error:
        raise InputError(f"{path}: {explain(error) if isinstance(error, ValidationError) else error}") from error
    _check_slot(job, path, {float(capture.header.slot[0])})
    records = records_chunk(path, dict(enumerate(capture.records, 1)), lambda _: True, "record")
    if not records.columns.keys() >= {"timediff", "rssi", "channel", "iq"}:
        raise InputError(f"{path}: its records need the keys Timediff, RSSI, Channel and IQ")
    ignore = BadRows(len(records))  # A time that cannot be read is left empty, and the row is counted for that.
    with records.naming_faults():
        offsets = pa.array([str(text).lstrip("+") for text in records.columns["timediff"].to_pylist()])
        offset_s, rssi_dbm = cells.seconds("Timediff", offsets, reject=ignore), records.numbers("rssi", ignore) / 10
    if (np.diff(offset_s) < 0).mean() > 0.1 if len(offset_s) > 1 else False:  # Then each counts from the one before.
        offset_s = offset_s - np.nan_to_num(offset_s) + np.nancumsum(offset_s)
    columns = {
        "time_s": pa.array(start_s + offset_s),
        "tag": pa.array([job.tag or capture.header.address.partition(" ")[0]] * len(records)),
        "rssi_dbm": pa.array(rssi_dbm),
        "channel": records.columns["channel"],
        "samples": records.columns["iq"],
    }
    return Chunk(path, columns, list(columns), records.place)


def sample_rows_table(job: ImportJob, path: Path, table_format: str, count: BadRowCount) -> Chunk | None:
    """Gather a table with a row for each sample, as TI's script writes it. Return None for any other table.

    A packet takes its other columns from its first row. One with a sample missing gets no valid samples at all.
    """
    first = next(read_chunks(path, lambda _: False, table_format, lambda *_: None), None)
    index_name = next((name for name in _INDEX_NAMES if first is not None and name in first.names), None)
    if first is None or index_name is None or not {"i", "q"} <= set(first.names):
        return None
    chunks = list(read_chunks(path, first.names.__contains__, table_format, count.skip_lines))
    texts = {name: pa.concat_arrays([_text(chunk, name) for chunk in chunks]) for name in first.names if name}
    places = [(chunk, row) for chunk in chunks for row in range(len(chunk))]
    table = Chunk(path, texts, first.names, lambda row: places[row][0].place(places[row][1]))
    with table.naming_faults():
        ignore = BadRows(len(table))
        index, i, q = (table.numbers(name, ignore) for name in (index_name, "i", "q"))
        settings = {name: table.numbers(name, ignore) for name in _SETTINGS if name in texts}
    _check_settings(job, path, settings)

    starts = np.diff(index, prepend=np.inf) <= 0
    starts[:1] = True
    in_place = index == rank_in_run(starts.cumsum()) + np.nanmin(index, initial=1)
    values = np.where(in_place[:, None], np.column_stack([i, q]), np.nan)
    heads = np.flatnonzero(starts)
    columns = {
        name: cells.take(heads) for name, cells in texts.items() if name not in (index_name, "i", "q", *_SETTINGS)
    }
    columns["samples"] = pa.ListArray.from_arrays(2 * np.append(heads, len(table)), values.ravel())
    return Chunk(path, columns, list(columns), lambda row: table.place(heads[row]), first.delimited)


def _text(chunk: Chunk, name: str) -> pa.Array:
    return chunk.columns[name].cast(pa.string()) if name in chunk.columns else pa.nulls(len(chunk), pa.string())


def _check_settings(job: ImportJob, path: Path, settings: dict[str, np.ndarray]) -> None:
    """Refuse samples that are not laid out as Bluetooth lays them out. A value in a rare row is a bad cell."""
    usual: dict[str, set[float]] = {name: set() for name in _SETTINGS}
    for name, column in settings.items():
        values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
        usual[name] = set(values[counts > len(column) / 20].tolist())
    if usual["sample_rate"] - {1} or any(value % 2 for value in usual["filtering"]):
        raise InputError(f"{path}: {ONE_SAMPLE_A_SLOT}")
    if len(usual["ant_array"]) > 1:
        raise InputError(f"{path}: it mixes both antenna arrays. Split it by ant_array, and make each array an anchor")
    _check_slot(job, path, usual["slot_duration"])


def _check_slot(job: ImportJob, path: Path, slots_us: set[float]) -> None:
    anchor = job.anchor_of_file(path)
    array = None if anchor is None else job.site.array_of(anchor)
    if array and (others := slots_us - {array.slot_us}):
        raise InputError(
            f"{path}: its slots last {others.pop():g} us, but the anchor's array has slot_us = {array.slot_us} in the "
            "site file"
        )
