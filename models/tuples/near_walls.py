"""Measuring from a survey how far an anchor is from the walls beside it.

The phase of such a wall's echo turns once for each 6 cm or so, and few site files are that exact.
"""

from dataclasses import replace

import numpy as np

from crossfix.radio.echoes import NEAR_WALL_M, near_walls, near_waves
from crossfix.radio.enclosure import Enclosure
from crossfix.radio.iq import unit_rows
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.folds import some_of

#: The changes of a distance that are tried.
_TRIALS_M = np.arange(-0.15, 0.151, 0.005)
#: A wall is taken to be there if it lowers the rows' mean log misfit by this many standard errors, since the best of
#: many trials always gains a little.
_CLEAR_GAIN = 3.5
_MAX_ROWS, _ROUNDS = 1500, 2


def fitted_clearance_m(site: Site, anchor: int, around: Enclosure, survey: Joined) -> np.ndarray | None:
    """Return an anchor's clearances (low and high, xyz) with those of its near walls fitted, one after the other.

    Returns None if it has no such wall, or the survey shows no echo off any.
    """
    clearance_m = around.clearance_m
    rows = np.flatnonzero((survey.reports.anchor == anchor) & survey.reports.usable_iq())
    rows, walls = rows[some_of(len(rows), _MAX_ROWS)], np.argwhere(near_walls(clearance_m))
    if not (len(walls) and len(rows)):
        return None
    reports, fix = survey.reports[rows], survey.fix[rows]
    iq, tag_m = unit_rows(reports.iq[:, : site.element_counts[anchor]]), survey.truth_m[fix]

    def log_misfits(trial_m: np.ndarray) -> np.ndarray:
        trial = replace(around, clearance_m=trial_m)
        expected = unit_rows(near_waves(site, anchor, trial, tag_m, reports.channel, reports.polarization))
        return np.log(1.05 - np.abs(np.vecdot(expected, iq)) ** 2)

    best_m = clearance_m.copy()
    for wall in map(tuple, [*walls] * _ROUNDS):
        trials_m = best_m[None].repeat(len(_TRIALS_M), axis=0)
        trials_m[:, *wall] = (clearance_m[wall] + _TRIALS_M).clip(0.01, NEAR_WALL_M - 0.001)
        best_m = min(trials_m, key=lambda trial_m: log_misfits(trial_m).mean())
    # The rows of one square of 10 cm share their echoes, so they count as one.
    place = np.unique(np.round(tag_m, 1), axis=0, return_inverse=True)[1]
    gains = np.bincount(place, log_misfits(np.full((2, 3), NEAR_WALL_M)) - log_misfits(best_m)) / np.bincount(place)
    is_clear = len(gains) > 10 and gains.mean() > _CLEAR_GAIN * gains.std() / len(gains) ** 0.5
    return best_m if is_clear else None
