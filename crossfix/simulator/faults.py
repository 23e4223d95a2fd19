"""Faults of an anchor, put into recorded or simulated fixes from some time on."""

from dataclasses import replace

import numpy as np

from crossfix.shared.geometry import angles_deg, steering, wrap_deg
from crossfix.shared.reports import Joined, Reports, arrange
from crossfix.shared.site import Site

_MEASURED = ("iq", "azimuth_deg", "elevation_deg", "range_m")


def rehung(site: Site, joined: Joined, anchor: int, from_s: float, **pose: object) -> Joined:
    """Give an anchor other keys of its pose. The fixes need ground truth.

    Each report changes as a perfect one would, so it keeps its errors.
    """
    reports, rows = _copy(joined, anchor, from_s)
    anchors = [each.model_dump() | (pose if index == anchor else {}) for index, each in enumerate(site.anchors)]
    before, after = (_perfect(each, anchor, reports[rows]) for each in (site, site.changed(anchors=anchors)))
    reports.iq[rows, : site.element_counts[anchor]] *= after[0] / before[0]
    for name, old, new in zip(_MEASURED[1:], before[1:], after[1:], strict=True):
        getattr(reports, name)[rows] += new - old
    reports.azimuth_deg[rows] = wrap_deg(reports.azimuth_deg[rows])
    return Joined(reports, joined.fix)


def swapped(joined: Joined, first: int, second: int, from_s: float) -> Joined:
    """Exchange two anchors' ids."""
    anchor, later = joined.reports.anchor, joined.reports.time_s >= from_s
    exchanged = np.select([later & (anchor == first), later & (anchor == second)], [second, first], anchor)
    return arrange(replace(joined.reports, anchor=exchanged.astype(np.int32)), joined.fix)


def frozen(joined: Joined, anchor: int, from_s: float) -> Joined:
    """Have an anchor repeat one measurement."""
    reports, rows = _copy(joined, anchor, from_s)
    for name in _MEASURED:
        getattr(reports, name)[rows] = getattr(reports, name)[rows[0]]
    return Joined(reports, joined.fix)


def noisy(joined: Joined, anchor: int, from_s: float, seed: int = 0) -> Joined:
    """Have an anchor report random phases, angles and ranges, of the kinds that it measured."""
    reports, rows = _copy(joined, anchor, from_s)
    random = np.random.default_rng(seed)
    reports.iq[rows] *= np.exp(2j * np.pi * random.random(reports.iq[rows].shape))
    for name, (low, high) in zip(_MEASURED[1:], ((-90, 90), (-90, 90), (0, 30)), strict=True):
        column = getattr(reports, name)
        column[rows] = np.where(np.isnan(column[rows]), np.nan, random.uniform(low, high, len(rows)))
    return Joined(reports, joined.fix)


def _copy(joined: Joined, anchor: int, from_s: float) -> tuple[Reports, np.ndarray]:
    """Return a copy of the reports, and the indices of the rows that a fault touches."""
    reports = joined.reports
    return reports[np.arange(len(reports))], np.flatnonzero((reports.anchor == anchor) & (reports.time_s >= from_s))


def _perfect(site: Site, anchor: int, reports: Reports) -> tuple[np.ndarray, ...]:
    """Return each of `_MEASURED`, as an anchor with no errors would give it."""
    local_m = (reports.truth_m - site.positions_m[anchor]) @ site.rotations[anchor]
    range_m = np.linalg.norm(local_m, axis=1)
    return steering(site.elements_m[anchor], local_m / range_m[:, None], reports.channel), *angles_deg(local_m), range_m
