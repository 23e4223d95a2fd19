"""Recordings: files of reports."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from shared.calibration import apply_calibration
from shared.columns import factorize
from shared.errors import InputError
from shared.reports import NO_SEQUENCE, Joined, Reports, join
from shared.rows import NUMBER_COLUMN, TEXT_COLUMNS, RowError, columns_from_reports, reports_from_columns
from shared.site import Site
from shared.table_writer import write_table
from shared.tables import numbers, read_chunks, texts

_KEY_COLUMNS = ("tag", "sequence", "time_s", "anchor")


def read_reports(site: Site, path: Path, *, keys_only: bool = False) -> Iterator[Reports]:
    """Yield a file's rows in its own order, uncalibrated."""

    def wanted(name: str) -> object:
        return name in _KEY_COLUMNS if keys_only else name in TEXT_COLUMNS or NUMBER_COLUMN.fullmatch(name)

    done = 0
    for chunk in read_chunks(path, wanted):
        try:
            columns = {
                name: texts(cells) if name in TEXT_COLUMNS else numbers(name, cells) for name, cells in chunk.items()
            }
            reports = reports_from_columns(site, columns)
        except RowError as error:
            raise InputError(f"{path}, data row {done + error.row + 1}: {error}") from error
        except (InputError, pa.ArrowException) as error:
            raise InputError(f"{path}: {error}") from error
        done += len(reports)
        if len(reports):
            yield reports
    if not done:
        raise InputError(f"{path}: the recording has no rows")


def read_joined(site: Site, path: Path, *, calibrated: bool = True) -> Iterator[Joined]:
    """Yield a file's fixes in batches, each fix whole.

    A first pass finds, for every chunk, the lowest sequence that each tag has still to come. Only rows at or above
    it are held back, so a file in order of time or of sequence streams, and any other waits in memory.
    """
    windows, to_come = _plan(site, path)
    held: list[Reports] = []
    horizon: dict[str, float] = {}
    done = fresh = kept = 0
    for reports in read_reports(site, path):
        if windows is not None:
            reports = replace(reports, sequence=windows[done : done + len(reports)])
        horizon |= to_come.pop()
        held.append(apply_calibration(site, reports) if calibrated else reports)
        done, fresh = done + len(reports), fresh + len(reports)
        if fresh < kept and to_come:
            continue  # Looking again only when the rows have doubled keeps an unordered file linear.
        rows = Reports.concat(held)
        tags, tag = factorize(rows.tag)
        whole = rows.sequence < np.array([horizon[name] for name in tags])[tag]
        held = [rows[~whole]]
        fresh, kept = 0, len(held[0])
        if whole.any():
            yield join(rows[whole])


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


def write_recording(site: Site, path: Path, batches: Iterable[Reports]) -> int:
    """Write uncalibrated reports, and return the number of rows."""
    return write_table(path, (_table(site, reports) for reports in chain(batches, [Reports.build(site, 0)])))


def _table(site: Site, reports: Reports) -> pa.Table:
    columns = {}
    for name, values in columns_from_reports(site, reports).items():
        if name in TEXT_COLUMNS:
            columns[name] = pa.array(values, pa.string(), mask=values == "")
        else:
            column = pa.array(values, mask=np.isnan(values))
            columns[name] = column.cast(pa.int64()) if name in ("sequence", "channel") else column
    return pa.table(columns)


def _plan(site: Site, path: Path) -> tuple[np.ndarray | None, list[dict[str, float]]]:
    """Return every row's sequence if some lack one, and by chunk, last first, its tags' lowest later sequences."""
    lowest, windows = [], None
    for keys in read_reports(site, path, keys_only=True):
        lowest.append(_lowest_sequences(keys))
    if any(NO_SEQUENCE in chunk.values() for chunk in lowest):
        chunks = list(read_reports(site, path, keys_only=True))
        keys = Reports.concat(chunks)
        _, tag = factorize(keys.tag)
        uncounted = np.isin(tag, tag[keys.sequence == NO_SEQUENCE])
        windows = np.where(uncounted, window_sequences(tag, keys.time_s, site.joining.window_s), keys.sequence)
        parts = np.split(windows, np.cumsum([len(chunk) for chunk in chunks[:-1]], dtype=int))
        lowest = [_lowest_sequences(replace(chunk, sequence=part)) for chunk, part in zip(chunks, parts, strict=True)]
    later: dict[str, float] = {}
    to_come = []
    for chunk_lowest in reversed(lowest):
        to_come.append({name: later.get(name, np.inf) for name in chunk_lowest})
        later |= {name: min(sequence, later.get(name, np.inf)) for name, sequence in chunk_lowest.items()}
    return windows, to_come


def _lowest_sequences(reports: Reports) -> dict[str, float]:
    tags, tag = factorize(reports.tag)
    lowest = np.full(len(tags), np.iinfo(np.int64).max)
    np.minimum.at(lowest, tag, reports.sequence)
    return dict(zip(tags, lowest.tolist(), strict=True))
