"""Recordings: files of reports."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crossfix.shared.columns import run_starts
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import Target
from crossfix.shared.files.table_writer import write_table
from crossfix.shared.files.tables import Chunk, read_chunks
from crossfix.shared.reports import NO_SEQUENCE, Joined, Reports, join
from crossfix.shared.reports.correction import apply_calibration
from crossfix.shared.reports.rows import (
    MEASUREMENT_COLUMNS,
    NUMBER_COLUMN,
    TEXT_COLUMNS,
    Coded,
    columns_from_reports,
    key_columns,
    refuse_misspelt,
    reports_from_columns,
)
from crossfix.shared.site import Site

_KEY_COLUMNS = ("tag", "sequence", "time_s")
_NEVER = np.iinfo(np.int64).max


class _Plan(NamedTuple):
    """What a first pass over the keys learns. Tags are numbered in order of appearance."""

    tags: dict[str, int]
    #: Every row's sequence, if some rows lack one.
    windows: np.ndarray | None
    #: By chunk, last first: its tags (tag,), and the lowest sequence (tag,) that each has in later chunks.
    to_come: list[tuple[np.ndarray, np.ndarray]]


def read_reports(site: Site, path: Path) -> Iterator[Reports]:
    """Yield a file's rows in its own order, uncalibrated."""
    return (reports for reports, _ in _read(site, path))


def read_joined(site: Site, path: Path, *, calibrated: bool = True) -> Iterator[Joined]:
    """Yield a file's fixes in batches, each fix whole.

    A first pass finds, for every chunk, the lowest sequence that each tag has still to come. Only rows at or above
    it are held back, so a file in order of time or of sequence streams, and any other waits in memory.
    """
    plan = _plan(site, path)
    held: list[Reports] = []
    held_tags: list[np.ndarray] = []
    horizon = np.zeros(len(plan.tags), np.int64)
    done = fresh = kept = 0
    for reports, names in _read(site, path):
        if not plan.to_come:
            raise InputError(f"{path}: it grew while it was being read")
        if plan.windows is not None:
            reports = replace(reports, sequence=plan.windows[done : done + len(reports)])
        present, lowest = plan.to_come.pop()
        horizon[present] = lowest
        held.append(apply_calibration(site, reports) if calibrated else reports)
        held_tags.append(_numbered(names, plan.tags))
        done, fresh = done + len(reports), fresh + len(reports)
        if fresh < kept and plan.to_come:
            continue  # Looking again only when the rows have doubled keeps an unordered file linear.
        rows, tag = Reports.concat(held), np.concatenate(held_tags)
        waits = rows.sequence >= horizon[tag]
        fresh, kept = 0, int(waits.sum())
        held, held_tags = ([rows[waits]], [tag[waits]]) if kept else ([], [])
        if kept < len(rows):
            whole = ~waits if waits[: len(rows) - kept].any() else slice(len(rows) - kept)
            yield join(rows[whole], tag[whole])


def load_joined(site: Site, paths: Iterable[Path], *, calibrated: bool = True) -> Joined:
    """Read whole files into memory. Fixes of different files never merge."""
    return Joined.concat([part for path in paths for part in read_joined(site, path, calibrated=calibrated)])


def window_sequences(tag: np.ndarray, time_s: np.ndarray, window_s: float) -> np.ndarray:
    """Number the fixes of reports that have no counter: a tag's first report opens a window, as it does live.

    `tag` holds integer codes. All arrays are (row,).
    """
    order = np.lexsort((time_s, tag))
    sequence = np.empty(len(order), np.int64)
    for rows in np.split(order, np.flatnonzero(np.diff(tag[order])) + 1):
        following = np.searchsorted(time_s[rows], time_s[rows] + window_s * (1 - 1e-4), side="right").tolist()
        opens, row = np.zeros(len(rows), bool), 0
        while row < len(rows):
            opens[row] = True
            row = following[row]
        sequence[rows] = opens.cumsum() - 1
    return sequence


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


def _columns(chunk: Chunk) -> dict[str, np.ndarray | Coded]:
    readers = dict.fromkeys(TEXT_COLUMNS, chunk.texts) | {"time_s": chunk.seconds}
    return {name: readers.get(name, chunk.numbers)(name) for name in chunk.columns}


def _chunks(path: Path, *, keys_only: bool) -> Iterator[Chunk]:
    def wanted(name: str) -> object:
        return name in _KEY_COLUMNS if keys_only else name in TEXT_COLUMNS or NUMBER_COLUMN.fullmatch(name)

    names: set[str] = set()
    for chunk in read_chunks(path, wanted):
        with chunk.naming_faults():
            if chunk.delimited and chunk.headless:
                raise InputError(
                    "it has no header that names its columns; `crossfix import --columns` reads such files"
                )
            refuse_misspelt(chunk.names)
        if len(chunk) or not chunk.columns:
            names.update(chunk.names)
            yield chunk
    if not names:
        raise InputError(f"{path}: the recording has no rows")
    if names.isdisjoint(MEASUREMENT_COLUMNS):
        raise InputError(f"{path}: it has no measurement: no column i0, azimuth_deg, elevation_deg or range_m")


def _read(site: Site, path: Path) -> Iterator[tuple[Reports, Coded]]:
    """Yield each chunk's reports and their tags."""
    for chunk in _chunks(path, keys_only=False):
        with chunk.naming_faults():
            columns = _columns(chunk)
            reports = reports_from_columns(site, columns)
        yield reports, Coded.of(columns["tag"])


def _numbered(tags: Coded, numbers: dict[str, int]) -> np.ndarray:
    """Return (row,) each tag's number, giving new tags the next ones."""
    return tags.map(lambda name: numbers.setdefault(name, len(numbers)), np.int64)


def _keys(path: Path, tags: dict[str, int]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each chunk's tag numbers, sequences and times (row,)."""
    for chunk in _chunks(path, keys_only=True):
        with chunk.naming_faults():
            names, sequence, time_s = key_columns(_columns(chunk))
        yield _numbered(names, tags), sequence, time_s


def _plan(site: Site, path: Path) -> _Plan:
    tags: dict[str, int] = {}
    lowest, windows = [_lowest_sequences(tag, sequence) for tag, sequence, _ in _keys(path, tags)], None
    if any(NO_SEQUENCE in sequence for _, sequence in lowest):
        chunks = list(_keys(path, tags))
        tag, sequence, time_s = map(np.concatenate, zip(*chunks, strict=True))
        uncounted = np.isin(tag, tag[sequence == NO_SEQUENCE])
        windows = np.where(uncounted, window_sequences(tag, time_s, site.joining.window_s), sequence)
        cuts = np.cumsum([len(chunk[0]) for chunk in chunks[:-1]], dtype=int)
        lowest = list(map(_lowest_sequences, np.split(tag, cuts), np.split(windows, cuts)))
    later, to_come = np.full(len(tags), _NEVER), []
    for present, sequence in reversed(lowest):
        to_come.append((present, later[present]))
        later[present] = np.minimum(later[present], sequence)
    return _Plan(tags, windows, to_come)


def _lowest_sequences(tag: np.ndarray, sequence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct tags, and the lowest sequence of each."""
    starts = run_starts(tag, sequence)
    present, index = np.unique(tag[starts], return_inverse=True)
    lowest = np.full(len(present), _NEVER)
    np.minimum.at(lowest, index, sequence[starts])
    return present, lowest
