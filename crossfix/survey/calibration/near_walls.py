"""Measuring how far an anchor is from the walls beside it, by their echoes in its IQ.

The phase of such an echo turns once for each 6 cm or so, and few site files are that exact. It changes only slowly as
the tag moves, so the tags' positions need only be rough, and traffic serves as well as a survey.
"""

from dataclasses import replace

import numpy as np

from crossfix.radio.echoes import NEAR_WALL_M, echoes, near_walls, path_waves
from crossfix.radio.enclosure import MIN_CLEARANCE_M, Enclosure, anchor_enclosures
from crossfix.radio.iq import unit_rows
from crossfix.shared.geometry import WAVENUMBER_RAD_M, phasor
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.survey.edits import with_anchors
from crossfix.survey.folds import some_of
from crossfix.survey.points import squares
from crossfix.survey.sightings import likely_clear

#: The changes of a distance that are tried, round by round.
_ROUNDS_M = np.arange(-30, 31) * 0.01, np.arange(-30, 31) * 0.01, np.arange(-5, 6) * 0.002
#: A distance is taken if it lowers the mean log misfit by this many standard errors: against no wall at all, and
#: against every distance that is another turn of the phase. A board's own flaws look a little like an echo, but at no
#: one distance.
_OVER_NONE, _OVER_RIVALS, _RIVAL_M = 3.0, 1.5, 0.04
#: The echo of a wall that is nearer than this hardly changes with the direction, and cannot be told from such flaws.
_LEAST_M = 0.11
#: The rows of one square of this side share their echoes, and count as one. It takes more squares than this.
_SQUARE_M, _FEW_SQUARES = 0.2, 10
#: A distance that is within this of the site file's bears the site file out.
_SAME_M = 0.008
#: Echoes are sought at this share of their usual strength, which finds those of light walls too.
_ECHO_SHARE = 0.5
_MAX_ROWS, _NUDGE_M = 600, 0.002


class _Rows:
    """Some of an anchor's IQ, against the direct wave and its echoes off the near walls."""

    def __init__(self, site: Site, anchor: int, reports: Reports, tag_m: np.ndarray) -> None:
        self._site, self._anchor, self._reports = site, anchor, reports
        self._offset_m = tag_m - site.positions_m[anchor]
        self._iq = unit_rows(reports.iq[:, : site.element_counts[anchor]]).astype(np.complex64)
        self._square = squares(site, tag_m, _SQUARE_M)
        self.squares = int(self._square.max()) + 1

    def log_misfits(self, around: Enclosure, wall: tuple[int, ...], changes_m: np.ndarray) -> np.ndarray:
        """Return (change, square) with one wall further off by each change. Only its echoes' phases follow that."""
        site, reports, nearer_m = self._site, self._reports, around.clearance_m.copy()
        nearer_m[wall] -= _NUDGE_M
        found, nudged = (
            echoes(site.rotations[self._anchor], each, self._offset_m, only_near=True)
            for each in (around, replace(around, clearance_m=nearer_m))
        )
        paths = path_waves(found, site.elements_m[self._anchor], reports.channel, reports.polarization)
        paths[:, 1:] *= _ECHO_SHARE
        rate_rad_m = WAVENUMBER_RAD_M[reports.channel, None] * (nudged.excess_m - found.excess_m) / _NUDGE_M
        turns = phasor((rate_rad_m[:, None] * changes_m[:, None]).astype(np.float32))  # (row, change, path)
        power = np.vecdot(turns, turns @ (paths @ paths.conj().mT)).real
        explained = np.abs(np.matvec(turns, np.matvec(paths, self._iq.conj()))) ** 2 / power
        totals = np.zeros((self.squares, len(changes_m)))
        np.add.at(totals, self._square, np.log(1.05 - explained))
        return totals.T / np.bincount(self._square)


def measured_walls_m(site: Site, anchor: int, around: Enclosure, joined: Joined, tag_m: np.ndarray) -> np.ndarray:
    """Measure an anchor's clearances (low and high, xyz) from calibrated fixes of tags at about (fix, xyz).

    They are NaN, but for the near walls whose echoes the IQ shows.
    """
    measured_m, walls = np.full((2, 3), np.nan), [*map(tuple, np.argwhere(near_walls(around.clearance_m)).tolist())]
    rows = np.flatnonzero(joined.reports.anchor == anchor) if walls else np.empty(0, int)
    rows = rows[joined.reports[rows].usable_iq() & np.isfinite(tag_m[joined.fix[rows], 0])]
    rows = rows[likely_clear(site, np.full(len(rows), anchor), tag_m[joined.fix[rows]])] if len(rows) else rows
    rows = rows[some_of(len(rows), _MAX_ROWS)]
    if not len(rows):
        return measured_m
    heard = _Rows(site, anchor, joined.reports[rows], tag_m[joined.fix[rows]])
    if heard.squares <= _FEW_SQUARES:
        return measured_m
    clearance_m = around.clearance_m.copy()
    around = replace(around, clearance_m=clearance_m)

    def possible(wall: tuple[int, ...], changes_m: np.ndarray) -> np.ndarray:
        tried_m = clearance_m[wall] + changes_m
        return changes_m[(changes_m == 0) | ((tried_m > MIN_CLEARANCE_M) & (tried_m < NEAR_WALL_M))]

    for changes_m in _ROUNDS_M:
        for wall in walls:
            tried_m = possible(wall, changes_m)
            clearance_m[wall] += tried_m[heard.log_misfits(around, wall, tried_m).mean(axis=1).argmin()]
    for wall in walls:
        tried_m, without_m = possible(wall, _ROUNDS_M[0]), clearance_m.copy()
        misfits, without_m[wall] = heard.log_misfits(around, wall, tried_m), 2 * NEAR_WALL_M
        none = heard.log_misfits(replace(around, clearance_m=without_m), wall, np.zeros(1))
        gains = np.vstack([none, misfits[np.abs(tried_m) >= _RIVAL_M]]) - misfits[tried_m == 0]
        over_none, *over_rivals = gains.mean(axis=1) / (gains.std(axis=1) + 1e-12) * np.sqrt(heard.squares)
        if over_none > _OVER_NONE and min(over_rivals) > _OVER_RIVALS and clearance_m[wall] > _LEAST_M:
            measured_m[wall] = clearance_m[wall]
    return measured_m


def set_off_walls(site: Site, joined: Joined, tag_m: np.ndarray) -> tuple[Site, np.ndarray]:
    """Move anchors to the distances from their near walls that `measured_walls_m` finds.

    Also mark (anchor, xy) the coordinates that those distances bear on, whether they have moved or not.
    """
    around, settled = anchor_enclosures(site), np.zeros((len(site.anchors), 2), bool)
    wanted_m = {}
    for anchor in np.flatnonzero(site.element_counts).tolist():
        measured_m = measured_walls_m(site, anchor, around[anchor], joined, tag_m)[:, :2]
        normals = around.normals[anchor][np.isfinite(measured_m)]
        settled[anchor] = (np.abs([normals.real, normals.imag]) > 0.1).any(axis=1)
        if (np.abs(measured_m - around.clearance_m[anchor, :, :2]) > _SAME_M).any():
            wanted_m[anchor] = measured_m
    # Twice, since an anchor that is drawn on its wall has a clearance that is not its distance.
    for _ in range(2 * bool(wanted_m)):
        around, changes = anchor_enclosures(site), {}
        for anchor, clearance_m in wanted_m.items():
            normals, too_far_m = around.normals[anchor], around.clearance_m[anchor, :, :2] - clearance_m
            known = np.isfinite(too_far_m)
            move_m = np.linalg.lstsq(np.column_stack([normals[known].real, normals[known].imag]), too_far_m[known], 0.1)
            changes[anchor] = {"position_m": site.positions_m[anchor] + np.append(move_m[0], 0).round(3)}
        site = with_anchors(site, changes)
    return site, settled
