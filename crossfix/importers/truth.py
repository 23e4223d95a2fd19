"""Ground truth from a file of its own: timed stops, waypoints or named points."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crossfix.importers.logs import ImportJob
from crossfix.importers.roles import ForeignTable, by_column
from crossfix.shared.columns import factorize
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.reports.bad_rows import RowError
from crossfix.shared.reports.rows import TRUTH_COLUMNS, Coded

TruthColumns = dict[str, np.ndarray]


def attach_truth(job: ImportJob, path: Path, spec: str | None, reports: Reports, point: np.ndarray | None) -> Reports:
    """Label the reports that the file covers. `point` (row,) names their survey points, if the log does."""
    truth = _read(job, path, spec)
    position_m = np.stack([truth.get(name, np.full(len(truth["true_x_m"]), np.nan)) for name in TRUTH_COLUMNS], axis=1)
    tags, tag = factorize(reports.tag)
    truth_m = np.full((len(reports), 3), np.nan)
    if "start_s" in truth or "time_s" in truth:
        if "tag" not in truth and len(tags) > 1:
            raise InputError(f"{path}: it has no column of tags, and the log has {len(tags)}: pick one with --tag")
        # All rows of a fix get the position at its first.
        _, fix = np.unique(np.column_stack([tag, reports.sequence]), axis=0, return_inverse=True)
        time_s = np.full(len(reports), np.inf)
        np.minimum.at(time_s, fix, reports.time_s)
        owner = np.array([name.casefold() for name in truth.get("tag", tags * len(position_m))])
        for name in set(owner) & {name.casefold() for name in tags}:
            rows, own = np.array([other.casefold() == name for other in tags])[tag], owner == name
            locate = _at_stops if "start_s" in truth else _along_path
            truth_m[rows] = locate(
                path, {key: column[own] for key, column in truth.items()}, position_m[own], time_s[fix[rows]]
            )
        times_s = truth.get("start_s", truth.get("time_s", time_s))
        cause = f"it begins at {times_s.min():.0f} s and the log at {reports.time_s.min():.0f} s (dates count as UTC)"
    else:
        names = [name.casefold() for name in truth["point" if "point" in truth else "tag"]]
        if len(row_of := {name: row for row, name in enumerate(names)}) < len(names):
            raise InputError(f"{path}: it has no times, and lists a point twice")
        labels = Coded.of(reports.tag if point is None or "point" not in truth else point)
        row = labels.map(lambda name: row_of.get(name.casefold(), -1), int)
        truth_m[row >= 0] = position_m[row[row >= 0]]
        cause = f"it names points such as {names[0]!r}, and the log has {labels.names[0]!r}"
    covered = np.isfinite(truth_m[:, :1])
    if not covered.any():
        raise InputError(f"{path}: it covers none of the reports: {cause}; do the tags match too?")
    return replace(reports, truth_m=np.where(covered, truth_m, reports.truth_m))


def with_heights(job: ImportJob, reports: Reports) -> Reports:
    """Put true positions that have no height in the middle of the site's tag heights."""
    flat = np.isfinite(reports.truth_m[:, 0]) & np.isnan(reports.truth_m[:, 2])
    if not flat.any():
        return reports
    truth_m = reports.truth_m.copy()
    truth_m[flat, 2] = height_m = sum(job.site.area.tag_height_m) / 2
    job.note(f"The true positions have no height, so they get the site's {height_m:g} m.")
    return replace(reports, truth_m=truth_m)


def _read(job: ImportJob, path: Path, spec: str | None) -> TruthColumns:
    table = ForeignTable(job, path, spec, "--truth-columns")
    have = {role.column for role in table.roles.values()}
    keys = next((keys for keys in ({"start_s", "end_s"}, {"time_s"}, {"point"}, {"tag"}) if keys <= have), None)
    if keys is None or not have >= {"true_x_m", "true_y_m"} or len(have & {"start_s", "end_s"}) == 1:
        raise InputError(
            f"{path}: it needs the columns x and y, with start and end (stops), time (waypoints) or point; "
            "--truth-columns says which is which"
        )
    needed, parts = keys | {"true_x_m", "true_y_m"} | (have & {"tag", "true_z_m"}), []
    for chunk, values in table.chunks():
        given = by_column(values)
        columns = {name: given.get(name, np.full(len(chunk), np.nan)) for name in needed}
        with chunk.naming_faults():
            for name in sorted(needed - {"point", "tag", "true_z_m"}):
                if (empty := ~np.isfinite(columns[name])).any():
                    raise RowError(int(empty.argmax()), f"{name} must be a number")
            if "start_s" in keys and (wrong := columns["end_s"] < columns["start_s"]).any():
                raise RowError(int(wrong.argmax()), "the stop ends before it starts")
        parts.append({name: cells.values() if isinstance(cells, Coded) else cells for name, cells in columns.items()})
    if not parts:
        raise InputError(f"{path}: it has no rows")
    return {name: np.concatenate([part[name] for part in parts]) for name in needed}


def _at_stops(path: Path, stops: TruthColumns, position_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    order = np.argsort(stops["start_s"], kind="stable")
    start_s, end_s = stops["start_s"][order], stops["end_s"][order]
    if len(overlap := np.flatnonzero(start_s[1:] < end_s[:-1])):
        raise InputError(f"{path}: the stop that starts at {start_s[overlap[0] + 1]:.3f} s overlaps the one before")
    stop = start_s.searchsorted(time_s, "right") - 1
    return np.where(((stop >= 0) & (time_s <= end_s[stop]))[:, None], position_m[order[stop]], np.nan)


def _along_path(_: Path, waypoints: TruthColumns, position_m: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """The tag moves straight and at an even speed from each waypoint to the next."""
    order = np.argsort(waypoints["time_s"], kind="stable")
    return np.stack(
        [np.interp(time_s, waypoints["time_s"][order], axis, np.nan, np.nan) for axis in position_m[order].T], 1
    )
