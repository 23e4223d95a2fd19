"""Links: all that one anchor measured of one fix."""

from dataclasses import dataclass

import numpy as np

from crossfix.shared.columns import Columns, rank_in_run, run_starts
from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import Joined, Reports, arrange
from crossfix.shared.site import Site


class Sums:
    """Adds up rows by a sorted key. The order of adding is fixed, so that a sum never depends on its batch."""

    def __init__(self, key: np.ndarray, keys: int) -> None:
        rank = rank_in_run(key)
        self._shape = (int(rank.max(initial=0)) + 1, keys)
        self._place = rank * keys + key

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Turn (row, ...) into (key, ...)."""
        # Where every key has as many rows, they need no padding. Single numbers would be added up in another order.
        if len(values) == self._shape[0] * self._shape[1] and values.size > len(values):
            by_rank = values.reshape(*self._shape[::-1], *values.shape[1:]).swapaxes(0, 1)
        else:
            by_rank = np.zeros((*self._shape, *values.shape[1:]), values.dtype)
            by_rank.reshape(self._shape[0] * self._shape[1], *values.shape[1:])[self._place] = values
        return by_rank.sum(axis=0)


class Links:
    """Pairs (link,) of a fix and an anchor, in order of fix."""

    def __init__(self, site: Site, fix: np.ndarray, anchor: np.ndarray, fixes: int) -> None:
        self.fix, self.anchor = fix, anchor.astype(np.int32)
        self.key = fix.tobytes() + self.anchor.tobytes()
        self.anchor_m = site.positions_m[anchor]
        self.anchor_from_world = site.rotations[anchor].mT.astype(np.float32, order="C")
        #: Adds (link, ...) up into (fix, ...).
        self.per_fix = Sums(fix, fixes)


@dataclass(frozen=True)
class Readings(Columns):
    """Reported ranges and angles, one row to a link. NaN is "not measured"."""

    fix: np.ndarray
    anchor: np.ndarray
    range_m: np.ndarray
    azimuth_deg: np.ndarray
    elevation_deg: np.ndarray

    def as_reports(self, site: Site) -> Joined:
        """Return them as reports. Fixes that have no link are left out."""
        columns = {name: column for name, column in vars(self).items() if name != "fix"}
        return arrange(Reports.build(site, len(self), **columns), np.unique(self.fix, return_inverse=True)[1])


def medians(values: np.ndarray, key: np.ndarray, keys: int) -> np.ndarray:
    """Return each key's median (key,) of the finite values (row,): the lower of two, and NaN if there are none."""
    given = np.isfinite(values)
    values, key = values[given], key[given]
    counts = np.bincount(key, minlength=keys)
    ordered = np.append(values[np.lexsort((values, key))], np.float32(np.nan))
    return ordered[np.where(counts > 0, counts.cumsum() - counts // 2 - 1, -1)]


def links_of(joined: Joined) -> Readings:
    """Return the links that hold a range or an angle.

    An anchor's several reports of one fix came by the same path and share their errors, so they count once, by
    their median.
    """
    reports = joined.reports
    values = np.array([reports.range_m, reports.azimuth_deg, reports.elevation_deg])
    given = np.isfinite(values)
    rows = given.any(axis=0)
    range_m, azimuth_deg, elevation_deg = np.where(given, values, np.float32(np.nan))[:, rows]
    fix, anchor = joined.fix[rows], reports.anchor[rows]
    starts = run_starts(fix, anchor)
    if not starts.all():
        link, count = starts.cumsum() - 1, int(starts.sum())
        phasors = np.nan_to_num(np.exp(1j * np.radians(azimuth_deg)))
        centre_deg = np.angle(Sums(link, count)(phasors), deg=True)
        azimuth_deg = centre_deg + medians(wrap_deg(azimuth_deg - centre_deg[link]), link, count)
        range_m, elevation_deg = medians(range_m, link, count), medians(elevation_deg, link, count)
    return Readings(fix[starts], anchor[starts], range_m, azimuth_deg, elevation_deg)
