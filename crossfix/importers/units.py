"""Settling the unit of a table's column, or refusing to guess it."""

import numpy as np

from crossfix.importers.logs import ImportJob, unix_scale
from crossfix.importers.roles import LENGTH_UNITS, TIME_UNITS, Role
from crossfix.shared.errors import InputError
from crossfix.shared.reports.rows import TRUTH_COLUMNS

#: A log's rows do not follow one another this slowly: an hour, or a day if the user has vouched for the unit.
_MAX_STEP_S, _MAX_VOUCHED_STEP_S = 3600, 86_400
#: Fewer steps than this prove nothing.
_MIN_STEPS = 5
#: Spreadsheets count days from 1900; these are the years 2000 to 2100. As seconds, they would come impossibly fast.
_SHEET_DAYS = (36_526, 73_051)
_MAX_ROWS_PER_S = 10_000


def unit_scale(job: ImportJob, name: str, role: Role, values: np.ndarray) -> float:
    """Return what turns a column's values (row,), which are finite, into a recording's unit."""
    if role.column.endswith("_s"):
        return _time_scale(name, values, role.scale, TIME_UNITS.get(job.time_unit or ""))
    if role.scale or not role.column.endswith("_m"):
        return role.scale or 1.0
    if job.length_unit:
        return LENGTH_UNITS[job.length_unit]
    low_m, high_m = np.array(job.site.area.min_m), np.array(job.site.area.max_m)
    corners_m = np.vstack([low_m, high_m, job.site.positions_m])
    centre_m = (low_m + high_m)[TRUTH_COLUMNS.index(role.column)] / 2 if role.column in TRUTH_COLUMNS else 0
    if np.median(abs(values - centre_m)) > 1.5 * np.linalg.norm(np.ptp(corners_m, axis=0)):
        raise InputError(
            f"{name} is typically {np.median(values):g}, which in metres is far outside the site: give "
            "--length-unit cm or --length-unit mm"
        )
    return 1.0


def refuse_ticks(job: ImportJob, name: str, values: np.ndarray, scale: float) -> None:
    """Refuse a log's times (row,) if they are a radio's own counter, which runs fast and wraps round.

    Its 32 or 40 bits are as large as Unix times, but as times they leap by hours or years from each row to the next.
    """
    steps_s = scale * np.abs(np.diff(values))
    steps_s = steps_s[steps_s > 0]
    limit_s = _MAX_VOUCHED_STEP_S if job.time_unit else _MAX_STEP_S
    if len(steps_s) >= _MIN_STEPS and np.median(steps_s) > limit_s and (values == values.round()).all():
        leap_h = np.median(steps_s) / 3600
        raise InputError(
            f"the column {name!r} looks like a radio's ticks, not a time: it would leap by {leap_h:,.0f} "
            f"hours from row to row. Leave it out with --columns skip={name}; or, if it is a time, sort the rows by it "
            "and give --time-unit"
        )


def _time_scale(name: str, values: np.ndarray, named: float | None, chosen: float | None) -> float:
    """Weigh the unit in the column's name, the one from `--time-unit`, and the look of Unix time."""
    unix = unix_scale(values)
    if unix and unix < 1:
        return unix  # No other time is this large.
    if unix and named not in (None, 1) and not chosen:
        raise InputError(f"{name} looks like Unix time in seconds, despite its name: give --time-unit")
    if scale := (chosen or unix) if unix else (named or chosen):
        return scale
    if _SHEET_DAYS[0] < np.median(values) < _SHEET_DAYS[1] and 0 < np.ptp(values) < len(values) / _MAX_ROWS_PER_S:
        raise InputError(f"{name} looks like a spreadsheet's count of days: format it as a date and time, with seconds")
    if (values == values.round()).all() and np.ptp(values) > 0:
        raise InputError(
            f"{name} may be in seconds or in milliseconds: give --time-unit s or --time-unit ms. If it counts a "
            f"radio's ticks, leave it out with --columns skip={name.removeprefix('column ')}"
        )
    return 1.0
