"""Anyone's tables of angles, ranges or IQ."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from crossfix.anchor_node.bursts import REASON, stale_rows
from crossfix.importers.logs import DEFAULT_TAG, ImportJob, no_anchor_error
from crossfix.importers.roles import ForeignTable, by_column
from crossfix.shared.columns import factorize, rank_in_run, run_starts
from crossfix.shared.errors import InputError
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.rows import MEASUREMENT_COLUMNS, Coded, reports_from_columns

#: Rows with no time get made-up ones: this far apart within a survey point, with a pause between points.
INTERVAL_S, PAUSE_S = 0.1, 60.0


def read_tables(job: ImportJob, paths: list[Path]) -> tuple[list[Reports], np.ndarray | None]:
    """Return reports, and the name of each one's survey point (row,) if the tables have them."""
    tables = [ForeignTable(job, path, job.columns, "--columns") for path in paths]
    timed = [any(role.column == "time_s" for role in table.roles.values()) for table in tables]
    if len(set(timed)) > 1:
        raise InputError(f"{paths[timed.index(False)]} has no column of times, unlike {paths[timed.index(True)]}")
    parts = [part for path, table in zip(paths, tables, strict=True) for part in _read(job, path, table, timed[0])]
    if not parts:
        return [], None
    reports, point = Reports.concat([part for part, _ in parts]), np.concatenate([part for _, part in parts])
    if not timed[0]:
        job.note(
            "There are no times, so the anchors' first rows at a point make one fix, their second the next, and so on."
        )
        reports = _paired_by_rank(reports, point)
    keep = reports.has_iq | np.isfinite([reports.azimuth_deg, reports.elevation_deg, reports.range_m]).any(axis=0)
    if timed[0] and not job.keep_bursts:
        rows = np.flatnonzero(keep & (reports.sequence == NO_SEQUENCE) & ~reports.has_iq)
        stale = rows[stale_rows(reports[rows])]
        job.drops.count("stale_burst", len(stale), f"{REASON}; --keep-bursts keeps them")
        keep[stale] = False
    return [reports[keep]], point[keep] if (point != "").any() else None


def _read(job: ImportJob, path: Path, table: ForeignTable, timed: bool) -> Iterator[tuple[Reports, np.ndarray]]:
    columns = {role.column for role in table.roles.values()}
    if columns.isdisjoint(MEASUREMENT_COLUMNS):
        raise InputError(f"{path}: no column holds an azimuth, a range or IQ; say which does: --columns range=NAME")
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

    for chunk, values in table.chunks():
        for anchor in anchors:
            given, one = by_column(values, anchor), np.zeros(len(chunk), int)
            point = given.pop("point", Coded(["" if timed else file_point], one))
            if anchor is not None:
                given["anchor"] = Coded([job.site.anchor_ids[anchor]], one)
            elif ids := given.get("anchor"):
                known = [(name, job.anchor_called(name)) for name in ids.names]
                given["anchor"] = Coded([name if n is None else job.site.anchor_ids[n] for name, n in known], ids.index)
            defaults = {"tag": Coded([job.tag or DEFAULT_TAG], one)} if "tag" not in columns else {}
            with chunk.naming_faults():
                reports = reports_from_columns(job.site, defaults | ({} if timed else {"time_s": one}) | given)
            yield reports, point.values()


def _paired_by_rank(reports: Reports, point: np.ndarray) -> Reports:
    """Make fixes of rows with no time. A stop is a tag at one named point and one true position."""
    keys = np.column_stack([factorize(reports.tag)[1], factorize(point)[1], np.nan_to_num(reports.truth_m)])
    _, first, stop = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    stop = np.argsort(np.argsort(first))[stop]
    if (reports.sequence != NO_SEQUENCE).all():
        order = np.lexsort((reports.sequence, stop))
        fix = run_starts(stop[order], reports.sequence[order]).cumsum() - 1
    else:
        order = np.lexsort((reports.polarization, reports.anchor, stop))
        rank = rank_in_run(run_starts(stop[order], reports.anchor[order], reports.polarization[order]).cumsum())
        fixes = np.zeros(len(first), np.int64)
        np.maximum.at(fixes, stop[order], rank + 1)
        fix = (fixes.cumsum() - fixes)[stop[order]] + rank
    sequence = np.empty(len(reports), np.int64)
    sequence[order] = fix
    return replace(reports, sequence=sequence, time_s=sequence * INTERVAL_S + stop * PAUSE_S)
