"""Anyone's tables of angles, ranges, levels, IQ or raw samples."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crossfix.anchor_node.bursts import REASON, stale_rows
from crossfix.anchor_node.vendors.cte import MAX_SAMPLES, MAX_SAMPLES_2US
from crossfix.anchor_node.vendors.cte_reports import sample_column, with_phasors
from crossfix.anchor_node.vendors.silabs import from_locator_frame
from crossfix.importers.converted import ADVICE
from crossfix.importers.foreign_table import ForeignTable, by_column
from crossfix.importers.levels import tidied_levels
from crossfix.importers.logs import DEFAULT_TAG, ImportJob, no_anchor_error
from crossfix.importers.roles import SILABS_ANGLE_KEYS
from crossfix.importers.truth import with_heights
from crossfix.shared.columns import factorize, rank_in_run, run_starts
from crossfix.shared.errors import InputError
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.rows import MEASUREMENT_COLUMNS, Coded, reports_from_columns
from crossfix.shared.site import Site

#: Rows with no time get made-up ones: this far apart within a survey point, with a pause between points.
INTERVAL_S, PAUSE_S = 0.1, 60.0


@dataclass(frozen=True)
class _LogRows:
    """Reports, with each one's survey point and raw samples (row,), which are "" and None if it has none."""

    reports: Reports
    point: np.ndarray
    samples: np.ndarray

    @staticmethod
    def concat(parts: "list[_LogRows]") -> "_LogRows":
        point, samples = (np.concatenate([getattr(part, name) for part in parts]) for name in ("point", "samples"))
        return _LogRows(Reports.concat([part.reports for part in parts]), point, samples)


def read_tables(job: ImportJob, paths: list[Path]) -> tuple[list[Reports], np.ndarray | None]:
    """Return reports, and the name of each one's survey point (row,) if the tables have them."""
    tables = [ForeignTable(job, path, job.columns) for path in paths]
    timed = [any(role.column == "time_s" for role in table.roles.values()) for table in tables]
    if len(set(timed)) > 1:
        raise InputError(f"{paths[timed.index(False)]} has no column of times, unlike {paths[timed.index(True)]}")
    chunks = itertools.count()
    files = [(table, list(_read(job, table, timed[0], chunks))) for table in tables]
    if not (parts := [_in_anchor_frame(job, table, _LogRows.concat(parts)) for table, parts in files if parts]):
        return [], None
    read = _LogRows.concat(parts)
    reports, point = read.reports, read.point
    if not timed[0]:
        reports = _with_made_up_times(job, reports, point)
    if any(role.column in ("samples", "i0") for table in tables for role in table.roles.values()):
        reports, source = with_phasors(job.site, reports, read.samples, job.drops)
        point = point[source]
    keep = reports.has_iq | np.isfinite([reports.azimuth_deg, reports.elevation_deg, reports.range_m]).any(axis=0)
    if timed[0] and not job.keep_bursts:
        rows = np.flatnonzero(keep & (reports.sequence == NO_SEQUENCE) & ~reports.has_iq)
        stale = rows[stale_rows(reports[rows])]
        job.drops.count("stale_burst", len(stale), f"{REASON}; --keep-bursts keeps them")
        keep[stale] = False
    reports, levels = tidied_levels(job, reports, timed=timed[0])
    keep |= levels
    return [reports[keep]], point[keep] if (point != "").any() else None


def _read(job: ImportJob, table: ForeignTable, timed: bool, chunks: Iterator[int]) -> Iterator[_LogRows]:
    """`chunks` numbers those of all tables."""
    path, columns = table.path, {role.column for role in table.roles.values()}
    if columns.isdisjoint((*MEASUREMENT_COLUMNS, "samples")):
        raise InputError(
            f"{path}: no column holds an azimuth, a range, a level or IQ. If one does, name it, as in "
            f"--columns range=NAME. If not, {ADVICE}"
        )
    anchors: list[int | None] = [*sorted({role.anchor for role in table.roles.values() if role.anchor is not None})]
    file_point = path.stem
    if not anchors:
        anchors = [None if "anchor" in columns else job.anchor_of_file(path)]
        if "anchor" not in columns and anchors == [None]:
            raise no_anchor_error(path)
        if "anchor" not in columns:
            # A file to an anchor: the point is what is left of its name, or else its folder.
            rest = next((rest for _, rest in job.anchors_in(path.stem)), path.stem).strip("_-. ")
            file_point = rest or path.resolve().parent.name

    for chunk, values, bad in table.chunks():
        zeros = np.zeros(len(chunk), int)
        defaults: dict[str, Any] = {"point": Coded(["" if timed else file_point], zeros)}
        defaults |= {"tag": Coded([job.tag or DEFAULT_TAG], zeros)} if "tag" not in columns else {}
        defaults |= {} if timed else {"time_s": zeros}
        # Most cells of a wide table of levels are empty. They are dropped at once, so the rows need numbers.
        sparse = table.has_only_levels and len(anchors) > 1
        defaults |= {"sequence": (next(chunks) << 32) + np.arange(len(chunk))} if sparse and not timed else {}
        for anchor in anchors:
            given = _raw_columns_gathered(job.site, defaults | by_column(values, anchor))
            if anchor is not None:
                given["anchor"] = Coded([job.site.anchor_ids[anchor]], zeros)
            with chunk.naming_faults():
                reports = reports_from_columns(job.site, with_heights(job, given, bad), bad)
            samples = np.full(len(chunk), None)
            if "samples" in given:
                samples = sample_column(given["samples"], reports.channel, bad)
            kept = ~bad.mask & np.isfinite(reports.rssi_dbm) if sparse else ~bad.mask
            yield _LogRows(reports[kept], given["point"].values()[kept], samples[kept])


def _raw_columns_gathered(site: Site, given: dict[str, Any]) -> dict[str, Any]:
    """Columns i0, q0, ... hold raw samples if they number a whole CTE's, and no array has that many elements."""
    for count in (MAX_SAMPLES, MAX_SAMPLES_2US):
        names = [f"{part}{sample}" for sample in range(count) for part in "iq"]
        if given.keys() >= set(names) and f"i{count}" not in given and count > site.element_counts.max():
            given["samples"] = np.column_stack([given.pop(name) for name in names])
    return given


def _in_anchor_frame(job: ImportJob, table: ForeignTable, rows: _LogRows) -> _LogRows:
    """Recognise Silicon Labs' angle reports saved as a table, and read them as the vendor means them.

    They are known by the vendor's own keys; or else by coming from its locators, with an elevation that is never
    negative, and with either no unit in their names or azimuths that would lie behind the board.
    """
    reports, roles = rows.reports, {role.column: role for role in table.roles.values()}
    if not {"azimuth_deg", "elevation_deg"} <= roles.keys() or job.clockwise or not len(reports):
        return rows
    locators = all(_is_locator(job.site, anchor) for anchor in np.unique(reports.anchor).tolist())
    behind = (np.abs(reports.azimuth_deg) > 100).mean() > 0.1
    alike = locators and not (reports.elevation_deg < 0).any() and (roles["azimuth_deg"].scale is None or behind)
    certain = SILABS_ANGLE_KEYS.issubset(table.names)
    if not (alike or certain):
        return rows
    job.note(
        "The angles are read as Silicon Labs' locators give them, with elevation 90 straight out of the board. Their "
        "distance is a guess from RSSI, and is left out."
        + " If they are in Crossfix's frame, give --columns azimuth_deg=NAME."
        * (not certain)
    )
    return replace(rows, reports=replace(from_locator_frame(reports), range_m=np.full_like(reports.range_m, np.nan)))


def _is_locator(site: Site, anchor: int) -> bool:
    array = site.array_of(anchor)
    return bool(array and array.board) or site.anchor_ids[anchor].lower().startswith(("ble-pd-", "ble-sr-"))


def _with_made_up_times(job: ImportJob, reports: Reports, point: np.ndarray) -> Reports:
    """Make fixes of rows with no time. A stop is a tag at one named point and one true position."""
    keys = np.column_stack([factorize(reports.tag)[1], factorize(point)[1], np.nan_to_num(reports.truth_m)])
    _, first, stop = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    stop = np.argsort(np.argsort(first))[stop]
    if (reports.sequence != NO_SEQUENCE).all():
        job.note(f"There are no times, so the fixes are put {INTERVAL_S:g} s apart.")
        order = np.lexsort((reports.sequence, stop))
        fix = run_starts(stop[order], reports.sequence[order]).cumsum() - 1
    else:
        job.note(
            "There are no times, so the anchors' first rows at a point make one fix, their second the next, and so on."
        )
        order = np.lexsort((reports.polarization, reports.anchor, stop))
        rank = rank_in_run(run_starts(stop[order], reports.anchor[order], reports.polarization[order]).cumsum())
        fixes = np.zeros(len(first), np.int64)
        np.maximum.at(fixes, stop[order], rank + 1)
        fix = (fixes.cumsum() - fixes)[stop[order]] + rank
    sequence = np.empty(len(reports), np.int64)
    sequence[order] = fix
    return replace(reports, sequence=sequence, time_s=sequence * INTERVAL_S + stop * PAUSE_S)
