"""Saved `+UUDF` lines, put on one clock."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crossfix.anchor_node.bursts import REASON, stale_rows
from crossfix.anchor_node.vendors.ublox import MARK, reports_from_events
from crossfix.anchor_node.vendors.ublox_log import backlog_lines, read_log
from crossfix.importers.logs import ImportJob, stamps_to_seconds
from crossfix.shared.columns import factorize
from crossfix.shared.errors import InputError
from crossfix.shared.reports import NO_SEQUENCE, Reports

#: Stretches of a log whose times cannot be related are set this far apart, so that they never share a fix.
APART_S = 60.0
#: Two clocks are related if half of the estimates of their offset agree this well.
AGREEMENT_S = 0.5


def read_ublox(job: ImportJob, paths: list[Path]) -> list[Reports]:
    """Use the logger's times if the lines have them, or else relate the anchors' own clocks."""
    parts = [_read(job, path) for path in paths]
    reports = Reports.concat([part for part, _ in parts])
    clock_s = np.concatenate([part for _, part in parts])
    file = np.repeat(np.arange(len(parts)), [len(part) for part, _ in parts])
    timed = np.isfinite(reports.time_s)
    if 2 * timed.sum() <= len(reports):
        return [_on_one_clock(job, replace(reports, time_s=clock_s), file)]
    job.drops.count("no_time", int((~timed).sum()), "some lines have no time, though most do")
    reports, clock_s = reports[timed], clock_s[timed]
    if job.keep_bursts:
        return [reports]
    stale = stale_rows(reports, clock_s)
    job.drops.count("stale_burst", int(stale.sum()), REASON)
    return [reports[~stale]]


def _read(job: ImportJob, path: Path) -> tuple[Reports, np.ndarray]:
    """Return reports with the logger's times, NaN where it gave none, and the anchors' own times (row,)."""
    lines, events = zip(*read_log(path, job.drops), strict=True)
    anchors = {name: job.anchor_called(name) for name in {event.anchor_id for event in events}}
    if len(anchors) == 1 and (job.anchor is not None or None in anchors.values()):
        anchors = dict.fromkeys(anchors, job.anchor_of_file(path))
    if unknown := sorted(name for name, anchor in anchors.items() if anchor is None):
        raise InputError(
            f"{path}: the site has no anchor {unknown[0]!r}. Use the lines' ids in the site file; or, for a log of "
            "one anchor, put its id in the file's name or give --anchor"
        )
    time_s = stamps_to_seconds(path, [line.rpartition(MARK)[0] for line in lines])
    anchor = np.array([anchors[event.anchor_id] for event in events])
    return reports_from_events(job.site, anchor, events, time_s), np.array([event.clock_s for event in events])


def _on_one_clock(job: ImportJob, reports: Reports, file: np.ndarray) -> Reports:
    """Each anchor's clock starts anew when it boots. Place each such stretch against those already placed."""
    order = np.lexsort((file, reports.anchor))
    breaks = (np.diff(reports.anchor[order]) != 0) | (np.diff(file[order]) != 0) | (np.diff(reports.time_s[order]) < -1)
    waiting = np.split(order, np.flatnonzero(breaks) + 1) if len(order) else []
    packet = factorize(reports.tag)[1] << 34 | reports.sequence & (1 << 34) - 1
    time_s = np.full(len(reports), np.nan)
    while waiting:
        for index, rows in enumerate(waiting):
            offset_s = _offset_by_counter(reports, packet, time_s, rows)
            if offset_s is None:
                offset_s = _offset_by_order(reports.time_s, file, time_s, rows)
            if offset_s is not None:
                time_s[rows] = reports.time_s[waiting.pop(index)] + offset_s
                break
        else:
            placed = set(reports.anchor[np.isfinite(time_s)].tolist())
            index = next((n for n, rows in enumerate(waiting) if reports.anchor[rows[0]] not in placed), 0)
            rows = waiting.pop(index)
            start_s = np.nanmax(time_s) + APART_S if reports.anchor[rows[0]] in placed else 0
            if placed and not start_s and not job.same_start:
                raise InputError(
                    "the logs have no times of arrival and no counters in common, and each anchor's clock starts when "
                    "it boots. If all logs began at the same moment, give --same-start; or use `crossfix record`"
                )
            if job.same_start and not job.keep_bursts:
                job.drops.count("stale_burst", first := backlog_lines(reports.time_s[rows]), REASON)
                rows = rows[first:]
            time_s[rows] = reports.time_s[rows] - reports.time_s[rows[0]] + start_s
    return replace(reports, time_s=time_s)[np.isfinite(time_s)]


def _offset_by_counter(reports: Reports, packet: np.ndarray, time_s: np.ndarray, rows: np.ndarray) -> float | None:
    """Match packets that others heard too, after this anchor's earlier stretches, since counters come round again."""
    after_s = np.nanmax(time_s[reports.anchor == reports.anchor[rows[0]]], initial=-np.inf)
    others = np.flatnonzero((time_s > after_s) & (reports.sequence != NO_SEQUENCE))
    others = others[np.argsort(time_s[others], kind="stable")]
    _, own, other = np.intersect1d(packet[rows], packet[others], return_indices=True)
    return _agreed(time_s[others[other]] - reports.time_s[rows[own]])


def _offset_by_order(clock_s: np.ndarray, file: np.ndarray, time_s: np.ndarray, rows: np.ndarray) -> float | None:
    """In a log of several anchors, a line came between its neighbours."""
    others = np.flatnonzero(np.isfinite(time_s) & (file == file[rows[0]]))
    if not len(others) or not len(between := rows[(rows > others[0]) & (rows < others[-1])]):
        return None
    after = others.searchsorted(between)
    return _agreed(
        time_s[others[np.where(between - others[after - 1] <= others[after] - between, after - 1, after)]]
        - clock_s[between]
    )


def _agreed(offsets_s: np.ndarray) -> float | None:
    if not len(offsets_s):
        return None
    offset_s = float(np.median(offsets_s))
    return offset_s if np.median(abs(offsets_s - offset_s)) < AGREEMENT_S else None
