"""Ground truth from a file of its own: timed stops, waypoints or named points."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crossfix.importers.foreign_table import ForeignTable, by_column
from crossfix.importers.logs import ImportJob
from crossfix.joining.rows import Keys, number_fixes
from crossfix.shared.columns import Columns, factorize
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.bad_rows import Reject
from crossfix.shared.reports.ids import find_id, id_key
from crossfix.shared.reports.rows import TRUTH_COLUMNS, Coded
from crossfix.shared.site import Site

#: Rows with one counter that are further apart than this are different packets: the counter came round again.
_PACKET_S = 1.0


@dataclass(frozen=True)
class _Truth(Columns):
    """The rows of a truth file. Text is "" and times are NaN where it gives none; a waypoint has no end."""

    tag: np.ndarray
    point: np.ndarray
    start_s: np.ndarray
    end_s: np.ndarray
    position_m: np.ndarray  # (row, xyz)


def attach_truth(job: ImportJob, path: Path, spec: str | None, reports: Reports, point: np.ndarray | None) -> Reports:
    """Label the reports that the file covers. `point` (row,) names their survey points, if the log does."""
    truth = _read(job, path, spec)
    if np.isfinite(truth.start_s).all():
        truth_m = _by_time(job, path, truth, reports)
        cause = (
            f"it begins at {truth.start_s.min():.0f} s and the log at {reports.time_s.min():.0f} s (dates count as UTC)"
        )
        if truth.tag.any() and set(map(id_key, set(truth.tag))).isdisjoint(map(id_key, set(reports.tag))):
            cause = f"it names tags such as {truth.tag[0]!r}, and the log has {reports.tag[0]!r}"
    else:
        names = truth.point if truth.point.any() else truth.tag
        if len(row_of := {id_key(name): row for row, name in enumerate(names)}) < len(names):
            raise InputError(f"{path}: it has no times, and lists a point twice")
        labels = Coded.of(point if point is not None and truth.point.any() else reports.tag)
        _note_unmatched(job, path, "points" if truth.point.any() else "tags", names, labels.names)
        row = labels.map(lambda name: row_of.get(id_key(name), -1), int)
        truth_m = np.where(row[:, None] >= 0, truth.position_m[row], np.nan)
        cause = f"it names points such as {names[0]!r}, and the log has {labels.names[0]!r}"
    covered = np.isfinite(truth_m[:, :1])
    if not covered.any():
        raise InputError(f"{path}: it covers none of the reports: {cause}")
    return replace(reports, truth_m=np.where(covered, truth_m, reports.truth_m))


def with_heights(job: ImportJob, columns: dict[str, Any], reject: Reject) -> dict[str, Any]:
    """Put true positions that have no height in the middle of the tag heights of their floor."""
    if "true_x_m" not in columns:
        return columns
    building, placed = job.site.building, np.isfinite(columns["true_x_m"])
    height_m = columns.get("true_z_m", np.full(len(placed), np.nan))
    flat, floor = placed & np.isnan(height_m), np.zeros(len(placed), int)
    if len(names := building.floor_names) > 1:
        given: Coded = columns.get("floor", Coded([""], floor))
        floor, texts = given.map(lambda name: find_id(name, names), float), given.values()
        reject(
            placed & np.isnan(floor) & (texts != ""),
            lambda row: f"the site has no floor {texts[row][:80]!r}; {suggest(texts[row][:80], names)}",
        )
        reject(
            flat & np.isnan(floor),
            lambda _: f"the site has {len(names)} floors, so a true position needs a column z or a column floor",
        )
        reject(
            placed & ~flat & np.isfinite(floor) & (building.floor_of(height_m) != floor),
            lambda row: (
                f"z = {height_m[row]:g} is not on floor {texts[row]!r}: z counts from the site's zero, not the floor"
            ),
        )
        floor = np.nan_to_num(floor).astype(int)
    if flat.any():
        usual_m = sum(job.site.area.tag_height_m) / 2
        job.note(f"The true positions have no height, so they get the site's {usual_m:g} m above the floor.")
    return columns | {"true_z_m": np.where(flat, building.tag_heights_m.mean(axis=1)[floor], height_m)}


def _read(job: ImportJob, path: Path, spec: str | None) -> _Truth:
    table = ForeignTable(job, path, spec, truth=True)
    have = {role.column for role in table.roles.values()}
    timed = "time_s" in have or have >= {"start_s", "end_s"}
    named = have & {"point", "tag"} and not have & {"start_s", "end_s"}
    if not (timed or named) or not have >= {"true_x_m", "true_y_m"}:
        raise InputError(
            f"{path}: it needs the columns x and y, with start and end (stops), time (waypoints) or point; "
            "--truth-columns says which is which"
        )
    parts = []
    for chunk, values, bad in table.chunks():
        given, empty = with_heights(job, by_column(values), bad), np.full(len(chunk), np.nan)
        start_s, end_s = given.get("start_s", empty), given.get("end_s", empty)
        start_s = np.where(np.isnan(start_s), given.get("time_s", empty), start_s)
        position_m = np.column_stack([given.get(name, empty) for name in TRUTH_COLUMNS]).astype(float)
        bad(~(np.abs(position_m[:, :2]) < 1e7).all(axis=1), lambda _: "x and y must be numbers")
        bad(~np.isfinite(start_s) & timed, lambda _: "it has no time")
        bad(end_s < start_s, lambda _: "the stop ends before it starts")
        tag, point = (
            given[name].values() if name in given else np.full(len(chunk), "", object) for name in ("tag", "point")
        )
        parts.append(_Truth(tag, point, start_s.astype(float), end_s.astype(float), position_m))
    if not parts:
        raise InputError(f"{path}: it has no rows")
    return _Truth.concat(parts)


def _by_time(job: ImportJob, path: Path, truth: _Truth, reports: Reports) -> np.ndarray:
    """Return true positions (row, xyz), NaN where the file gives none."""
    tags, tag = factorize(reports.tag)
    if not truth.tag.any():
        if len(tags) > 1:
            raise InputError(f"{path}: it has no column of tags, and the log has {len(tags)}: pick one with --tag")
        truth = replace(truth, tag=np.full(len(truth), tags[0], object))
    _note_unmatched(job, path, "tags", truth.tag, tags)
    owner, keys = Coded.of(truth.tag).map(id_key, object), np.array(list(map(id_key, tags)), object)
    time_s, truth_m = _packet_times_s(job.site, tag, reports), np.full((len(reports), 3), np.nan)
    for key in set(owner) & set(keys):
        rows = (keys == key)[tag]
        truth_m[rows] = _positions_m(path, truth[owner == key], time_s[rows])
    return truth_m


def _packet_times_s(site: Site, tag: np.ndarray, reports: Reports) -> np.ndarray:
    """Give (row,) all rows of one numbered packet the time of its first, so that they get one position."""
    sequence = number_fixes(site, Keys.of(reports, tag)).sequence
    _, packet = np.unique(np.column_stack([tag, sequence]), axis=0, return_inverse=True)
    first_s = np.full(len(reports), np.inf)
    np.minimum.at(first_s, packet, reports.time_s)
    same_moment = (reports.sequence != NO_SEQUENCE) & (reports.time_s - first_s[packet] < _PACKET_S)
    return np.where(same_moment, first_s[packet], reports.time_s)


def _positions_m(path: Path, truth: _Truth, time_s: np.ndarray) -> np.ndarray:
    """Follow one tag. It stands at a stop, and goes straight and at an even speed to and from each waypoint.

    Its way from one stop to the next is unknown.
    """
    truth = truth[np.argsort(truth.start_s, kind="stable")]
    is_stop, left_s = np.isfinite(truth.end_s), np.fmax(truth.start_s, truth.end_s)
    if len(overlap := np.flatnonzero(truth.start_s[1:] < left_s[:-1])):
        raise InputError(
            f"{path}: the row that starts at {truth.start_s[overlap[0] + 1]:.3f} s overlaps the stop before"
        )
    corners_s, corners_m = np.column_stack([truth.start_s, left_s]).ravel(), truth.position_m.repeat(2, axis=0)
    position_m = np.stack([np.interp(time_s, corners_s, axis_m, np.nan, np.nan) for axis_m in corners_m.T], axis=1)
    last = truth.start_s.searchsorted(time_s, "right") - 1
    position_m[(time_s > left_s[last]) & is_stop[last] & np.append(is_stop[1:], True)[last]] = np.nan
    return position_m


def _note_unmatched(job: ImportJob, path: Path, what: str, names: np.ndarray, in_log: list[str]) -> None:
    """Report the rows whose name (row,) the log lacks, which are most often mistyped."""
    known = set(map(id_key, in_log))
    if unknown := [name for name in names if id_key(name) not in known]:
        listed = ", ".join(map(repr, list(dict.fromkeys(unknown))[:10]))
        nearest = suggest(unknown[0], in_log)
        job.note(f"{path}: left out {len(unknown)} of its rows, for {what} with no report: {listed}; {nearest}.")
