"""What is particular to tables of levels: telling them from ranges, and the numbers that stand for "not heard"."""

from dataclasses import replace

import numpy as np

from crossfix.importers.logs import ImportJob
from crossfix.shared.errors import InputError
from crossfix.shared.reports import NO_SEQUENCE, Reports
from crossfix.shared.reports.reports import LEVELS_DBM

#: A failed range may be a little below 0, and no level is above this.
STRONGEST_DBM = -10
#: A table has at most this many numbers that stand for "not heard".
MAX_MARKS = 3
#: A table's lowest level is such a mark too if it is this low, and this many times as common as any within 5 dB of it.
FLOOR_DBM, FLOOR_FACTOR = -100, 5


def look_like_levels(values: np.ndarray) -> bool | None:
    """Whether a column's numbers (row,) are levels and not ranges. None if it has too few different ones to tell."""
    distinct = np.unique(values[np.isfinite(values)])
    levels, ranges = ((distinct > LEVELS_DBM[0]) & (distinct < STRONGEST_DBM)).sum(), (distinct > 0).sum()
    return bool(levels > ranges) if max(levels, ranges) > 1 and levels != ranges else None


def heard_dbm(name: str, values: np.ndarray) -> np.ndarray:
    """Return a column of levels (row,) with NaN for "not heard". Refuse one that is not in dBm."""
    within = (values > LEVELS_DBM[0]) & (values < LEVELS_DBM[1])
    others = np.unique(values[~within & np.isfinite(values)])
    if len(others) > max(MAX_MARKS, len(np.unique(values[within]))):
        raise InputError(
            f"{name} is typically {np.median(others):g}, and a level in dBm lies between -127 and 0: put back its "
            "minus sign, or convert it"
        )
    return np.where(within, values, np.nan)


def tidied_levels(job: ImportJob, reports: Reports, *, timed: bool) -> tuple[Reports, np.ndarray]:
    """Return the reports with the gateways' rows as a server would have them, and a mask (row,) of those rows."""
    stated = np.array([each.is_gateway for each in job.site.anchors])[reports.anchor] & np.isfinite(reports.rssi_dbm)
    if np.isfinite(reports.range_m[stated]).any():
        job.note("The gateways' distances are guesses from their levels, and are left out.")
        reports = replace(reports, range_m=np.where(stated, np.float32(np.nan), reports.range_m))
    # An anchor that measures more has failed to, in a row with only a level.
    measures_more = np.bincount(reports.anchor, reports.has_iq | reports.has_range_or_azimuth) > 0
    rows = reports.is_level & ~measures_more[reports.anchor]
    if not rows.any():
        return reports, rows
    level_dbm, counts = np.unique(reports.rssi_dbm[rows], return_counts=True)
    next_most = counts[1:][level_dbm[1:] <= level_dbm[0] + 5].max(initial=1)
    if len(counts) > 1 and level_dbm[0] <= FLOOR_DBM and counts[0] > FLOOR_FACTOR * next_most:
        job.note(f'A level of {level_dbm[0]:g} is taken to mean "not heard".')
        rows &= reports.rssi_dbm > level_dbm[0]
    if timed and not measures_more.any():  # Gateways count for themselves, and levels with a count are not pooled.
        reports = replace(reports, sequence=np.full(len(reports), NO_SEQUENCE))
    return reports, rows
