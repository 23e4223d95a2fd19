"""Links: all that one anchor measured of one fix."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from crossfix.shared.columns import Columns, rank_in_run, run_starts
from crossfix.shared.geometry import wrap_deg
from crossfix.shared.reports import Joined

#: Keeps divisions finite at an anchor's own position.
TINY_M2 = np.float32(1e-6)


@dataclass(frozen=True)
class Links(Columns):
    """Reported ranges and angles, one row (link,) to a fix and anchor. NaN is "not measured"."""

    fix: np.ndarray
    anchor: np.ndarray
    range_m: np.ndarray
    azimuth_deg: np.ndarray
    elevation_deg: np.ndarray


class Sums:
    """Adds up rows by a sorted key. The order of adding is fixed, so that a sum never depends on its batch."""

    def __init__(self, key: np.ndarray, keys: int) -> None:
        rank = rank_in_run(key)
        self._shape = (int(rank.max(initial=0)) + 1, keys)
        self._place = rank * keys + key

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Turn (row, ...) into (key, ...)."""
        padded = np.zeros((self._shape[0] * self._shape[1], *values.shape[1:]), values.dtype)
        padded[self._place] = values
        return padded.reshape(*self._shape, *values.shape[1:]).sum(axis=0)


class Evidence(Protocol):
    """Links of one kind, in order of fix.

    A cell is given by its centre `local_m` (xyz, link, cell) in each link's `axes`, from the anchor, and by the
    variances `blur_m2` (horizontal and vertical, link, 1) of a point spread evenly in it.
    """

    fix: np.ndarray  # (link,)
    anchor: np.ndarray  # (link,)
    axes: np.ndarray  # (link, axis, xyz): in the world

    def log_likelihood(self, local_m: np.ndarray, blur_m2: np.ndarray) -> np.ndarray:
        """Return (link, cell), up to a constant for each link."""

    def support(self, local_m: np.ndarray) -> np.ndarray:
        """Count (link, cell) the numbers that a link measured and that agree with a tag at the cell's centre."""

    def bearings(self) -> np.ndarray:
        """Return each link's own best direction (link, xyz) in the world, or NaN."""


def medians(values: np.ndarray, key: np.ndarray, keys: int) -> np.ndarray:
    """Return each key's median (key,) of the finite values (row,): the lower of two, and NaN if there are none."""
    given = np.isfinite(values)
    values, key = values[given], key[given]
    counts = np.bincount(key, minlength=keys)
    ordered = np.append(values[np.lexsort((values, key))], np.float32(np.nan))
    return ordered[np.where(counts > 0, counts.cumsum() - counts // 2 - 1, -1)]


def links_of(joined: Joined) -> Links:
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
    return Links(fix[starts], anchor[starts], range_m, azimuth_deg, elevation_deg)
