"""The evidence of IQ: how much of what an array received is left unexplained by a plane wave from each direction.

That share is the misfit, from near 0 to near 1. If the wave's amplitude and the noise's power are both unknown, the
likelihood of a direction is a power of its misfit.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from crossfix.radio.beam_grid import MAX_WAVENUMBER_RAD_M, VERTICAL_SPREAD_RAD, BeamGrid
from crossfix.radio.cells import Cells, Sightlines
from crossfix.radio.kind import MOST_SQUARE, Evidence, Kind
from crossfix.radio.levels import levels_dbm
from crossfix.radio.links import Links, Sums
from crossfix.radio.propagation import DB_PER_NEPER, past_barriers
from crossfix.radio.ranges import RANGE
from crossfix.shared.columns import rank_in_run, run_starts
from crossfix.shared.geometry import WAVENUMBER_RAD_M
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import MAX_ANCHORS, Site
from crossfix.shared.site.calibration import ErrorModel

#: A link's log-likelihood is -SHARPNESS log(misfit). Echoes reach all elements alike, so it is below their number.
SHARPNESS = 8.0
#: A link's weight is its received power, against that of the fix's other links, to this exponent.
POWER_EXPONENT = 0.1
#: The share by which the misfit at the true direction usually exceeds the least, for each direction cosine.
USUAL_EXCESS = 0.085
#: A fix takes the IQ of this many anchors, the strongest. Where more hear a tag, the rest are far off or behind walls,
#: and add only time. Their levels still count.
MOST_LINKS = 12
#: Where a wall or a slab is behind a board, echoes come from behind too. They hide this share of the direct waves.
LOST_BEHIND = 0.7
#: Indoors, echoes and a board's flaws tilt the phases across an array by about this much, per radian of spread.
PHASE_ERROR_RAD = 0.08


def unit_rows(iq: np.ndarray) -> np.ndarray:
    """Scale phasors (row, element) to unit length."""
    iq = iq.astype(complex, order="C")
    return iq * np.vecdot(iq.view(float), iq.view(float))[:, None] ** -0.5


def cosine_jacobian(axis: np.ndarray, local_m: np.ndarray) -> np.ndarray:
    """Return (xyz, place) how the direction cosine along an axis (xyz,) changes as a tag at (xyz, place) moves."""
    distance_m = RANGE.predicted(local_m)
    return (axis[:, None] - (axis @ local_m) * local_m / distance_m**2) / distance_m


class IqKind(Kind):
    """A site's shapes of array, and what depends on how each anchor is mounted."""

    measures = ("IQ",)

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._whiteners: dict[int, np.ndarray] = {}

    @cached_property
    def _shapes(self) -> tuple[list[BeamGrid], np.ndarray]:
        """Each shape of array, and (anchor,) which of them each anchor has, or -1."""
        boards, board_of = list[BeamGrid](), np.full(len(self.site.anchors), -1)
        known: dict[bytes, int] = {}
        for anchor in np.flatnonzero(self.site.element_counts):
            elements_m = self.site.elements_m[anchor]
            board_of[anchor] = known.setdefault(elements_m.tobytes(), len(known))
            if len(known) > len(boards):
                boards.append(BeamGrid(elements_m))
        return boards, board_of

    def board(self, anchor: int) -> BeamGrid:
        """Return the array of an anchor that has one."""
        boards, board_of = self._shapes
        return boards[board_of[anchor]]

    def whiteners(self, anchors: np.ndarray) -> np.ndarray:
        """Return (link, pair) for anchors (link,) of one board."""
        distinct, link = np.unique(anchors, return_inverse=True)
        for anchor in set(distinct.tolist()).difference(self._whiteners):
            self._whiteners[anchor] = self.board(anchor).whitener(self.site.rotations[anchor, 2, 1:])
        return np.array([self._whiteners[anchor] for anchor in distinct.tolist()]).take(link, axis=0)

    def locating_rows(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows with usable IQ."""
        return reports.usable_iq() & (self.site.element_counts[reports.anchor] > 0)

    def read(self, joined: Joined, model: ErrorModel, up: np.ndarray | None = None) -> list[Evidence]:
        """See `Kind`."""
        return [*self.beams(joined, MOST_LINKS)]

    def forecast(self, anchor: int, measures: Collection[str], local_m: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """An array measures the direction cosine along each of its principal axes. A line of elements has one."""
        variances_m2, axes = np.linalg.eigh(np.cov(self.site.elements_m[anchor].T, bias=True))
        found = []
        for variance_m2, axis in zip(variances_m2, np.pad(axes, ((1, 0), (0, 0))).T, strict=True):
            if variance_m2 > 1e-3 * variances_m2[-1]:
                error = PHASE_ERROR_RAD / (WAVENUMBER_RAD_M.mean() * np.sqrt(variance_m2))
                upright = self.site.rotations[anchor, 2] @ axis
                found.append((cosine_jacobian(axis, local_m), float(np.hypot(error, VERTICAL_SPREAD_RAD * upright))))
        return found

    def beams(self, joined: Joined, most_links: int = MAX_ANCHORS) -> list["Beams"]:
        """Return a batch's IQ links, one shape of array at a time. Of each fix's, only so many of the strongest."""
        used = self.locating_rows(joined.reports)
        if len(self.site.anchors) > most_links:
            used[used] = _strength_rank(joined, used) < most_links
        board = np.where(used, self._shapes[1][joined.reports.anchor], -1)
        return [Beams(self, joined, np.flatnonzero(board == index)) for index in np.unique(board[board >= 0])]


def _strength_rank(joined: Joined, rows: np.ndarray) -> np.ndarray:
    """Number the links of each fix from the strongest, and return the number of each row in a mask (row,)."""
    fix, level_dbm = joined.fix[rows], levels_dbm(joined.reports)[rows]
    starts = run_starts(fix, joined.reports.anchor[rows])
    link = starts.cumsum() - 1
    order = np.lexsort((-np.bincount(link, level_dbm) / np.bincount(link), fix[starts]))
    rank = np.empty(len(order), int)
    rank[order] = rank_in_run(fix[starts])
    return rank[link]


def _between(start: np.ndarray, end: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Interpolate linearly. The result takes the place of `end`."""
    end -= start
    end *= share
    end += start
    return end


class Beams(Evidence):
    """The IQ links of one shape of array. Each has a map of its misfit, to which its rows add by their power."""

    def __init__(self, arrays: IqKind, joined: Joined, rows: np.ndarray) -> None:
        reports, fix = joined.reports if len(rows) == len(joined.fix) else joined.reports[rows], joined.fix[rows]
        starts = run_starts(fix, reports.anchor)
        self.fix, self.anchor = fix[starts], reports.anchor[starts]
        self.links = Links(arrays.site, self.fix, self.anchor, len(joined))
        self.board = board = arrays.board(self.anchor[0])

        link = starts.cumsum() - 1
        power_mw = np.exp(levels_dbm(reports) / DB_PER_NEPER)
        total_mw = np.bincount(link, power_mw)
        share = power_mw / total_mw[link]
        iq = (unit_rows(reports.iq[:, : len(board.elements_m)]) * np.sqrt(share)[:, None]).astype(np.complex64)
        covariance = Sums(link, len(self.fix))(board.products(iq))
        self._maps = board.maps(covariance * arrays.whiteners(self.anchor))
        flat = self._maps.reshape(len(self.fix), -1)
        self._least, self._mean = flat.min(axis=1, keepdims=True), np.einsum("lc->l", flat)[:, None] / board.side**2
        self._per_least = 1 / self._least
        self._wavenumber_rad_m = np.bincount(link, share * WAVENUMBER_RAD_M[reports.channel])
        self._to_steps = (self._wavenumber_rad_m / board.step_rad_m).astype(np.float32)[:, None]
        self._first_cell = np.arange(len(self.fix))[:, None] * board.side**2
        #: Near its least, the misfit grows by this much for each squared radian.
        self._curvature = float(WAVENUMBER_RAD_M.mean() * board.spread_m) ** 2

        has_level = np.bincount(link, np.isfinite(reports.rssi_dbm)) > 0
        level_db = 10 * np.log10(total_mw / np.bincount(link)) * has_level
        mean_db = (np.bincount(self.fix, level_db) / np.maximum(np.bincount(self.fix, has_level), 1))[self.fix]
        weight = 10 ** (POWER_EXPONENT * has_level * (level_db - mean_db).clip(-20, 20) / 10)
        self._sharpness = (SHARPNESS * weight).astype(np.float32)[:, None]
        #: The share of all directions that the peak fills, which makes the likelihood's mean over them 1.
        self._peak_share = np.minimum(self._least / (self._curvature * self._sharpness), 1) ** (board.rank / 2)

    def _misfit(self, lines: Sightlines) -> np.ndarray:
        """Interpolate the maps bilinearly, in the directions of the cells' centres: (link, cell)."""
        side = self.board.side
        place = lines.local_m[1:] * (self._to_steps / lines.distance_m)
        place += (side - 1) / 2
        corner = np.floor(place)
        place -= corner
        (y, z), cell = place, (corner[0] * side + corner[1]).astype(np.intp)
        cell += self._first_cell
        maps = self._maps.ravel()
        low, low_next, high, high_next = (maps[shift:].take(cell, mode="clip") for shift in (0, 1, side, side + 1))
        return _between(_between(low, low_next, z), _between(high, high_next, z), y)

    def log_likelihood(self, cells: Cells) -> np.ndarray:
        """See `Evidence`. The engine spends most of its time here, so arrays are changed in place."""
        lines = cells.seen_by(self.links)
        excess = self._misfit(lines)
        # A flat array cannot tell front from back. In the open, its antennas hear a tag behind it less than the echoes.
        open_behind = lines.behind if lines.loss_db is None else lines.behind * (lines.loss_db == 0)
        excess += (0.5 - 0.5 * excess) * open_behind
        # From here on, misfits count in units of the link's least.
        excess *= self._per_least
        excess -= 1
        np.abs(excess, out=excess)
        # A large cell may hold the peak although its centre is off it, but the peak then fills only a part of it.
        blur = (self._curvature * (cells.wide_m2 + cells.tall_m2 / 2)).take(self.fix, axis=0) / lines.distance_m2
        blur *= self._per_least
        blur *= blur / (blur + 1)  # A cell that is small against the peak needs none.
        excess *= excess / (2 * blur + excess + 1e-8)
        excess += 1
        direct = np.log(excess, out=excess)
        direct *= -self._sharpness
        dilution = SHARPNESS * blur + 1
        if lines.loss_db is None:
            direct -= np.log(dilution, out=dilution)
            return self.links.per_fix(direct)
        # Where the direct wave is lost in a wall, the IQ comes from echoes and says nothing of the tag's direction.
        dilution *= self._peak_share
        clear, direct = past_barriers(lines.loss_db), np.exp(direct, out=direct)
        clear *= 1 - LOST_BEHIND * (lines.behind - open_behind)
        direct *= clear / dilution
        direct += 1 - clear + 1e-20
        return self.links.per_fix(np.log(direct, out=direct))

    def support(self, points: Cells) -> np.ndarray:
        """Count the direction cosines of the links that fit better there than in their average direction."""
        fits = self._misfit(points.seen_by(self.links)) < self._mean
        return self.links.per_fix(self.board.rank * fits)

    def disagreement(self, points: Cells) -> tuple[np.ndarray, np.ndarray]:
        """See `Evidence`. A link counts as far as it is likely to be clear."""
        lines, rank = points.seen_by(self.links), self.board.rank
        found = (np.maximum(self._misfit(lines) / self._least - 1, 0) / USUAL_EXCESS).clip(max=MOST_SQUARE * rank)
        weight = np.ones_like(found) if lines.loss_db is None else past_barriers(lines.loss_db)
        return self.links.per_fix(weight * found), self.links.per_fix(weight * rank)

    @property
    def least_misfit(self) -> np.ndarray:
        """(link,): the misfit in each link's best direction. The stronger the echoes, the larger it is."""
        return self._least[:, 0]

    @cached_property
    def cosines(self) -> np.ndarray:
        """(link, yz): each link's best direction in the anchor's frame. What a line array cannot measure is 0."""
        board, link = self.board, np.arange(len(self.fix))
        # The slight slope picks the middle of a line array's ridge.
        radius = np.hypot(board.grid_rad_m[:, None], board.grid_rad_m) / MAX_WAVENUMBER_RAD_M
        penalty = np.where(radius > 1, 1, (0.02 if board.rank < 2 else 0) * radius**2).astype(np.float32)
        best = (self._maps + penalty)[:, 1:-1, 1:-1].reshape(len(link), -1).argmin(axis=1)
        y, z = np.array(np.divmod(best, board.side - 2)) + 1
        # One Newton step on the nine cells around the best.
        near = self._maps[link, y + np.arange(-1, 2)[:, None, None], z + np.arange(-1, 2)[:, None]].astype(float)
        slope = np.array([near[2, 1] - near[0, 1], near[1, 2] - near[1, 0]]).T / 2
        yy, zz = near[2, 1] + near[0, 1] - 2 * near[1, 1], near[1, 2] + near[1, 0] - 2 * near[1, 1]
        yz = (near[2, 2] + near[0, 0] - near[2, 0] - near[0, 2]) / 4
        damping = 0.01 * (abs(yy) + abs(zz)) + 1e-9
        yy, zz = abs(yy) + damping, abs(zz) + damping
        step = np.array([yz * slope[:, 1] - zz * slope[:, 0], yz * slope[:, 0] - yy * slope[:, 1]])
        step = np.clip(step / np.maximum(yy * zz - yz * yz, 1e-20), -1, 1)
        cosines = (board.grid_rad_m[[y, z]] + step * board.step_rad_m).T / self._wavenumber_rad_m[:, None] @ board.span
        return cosines / np.maximum(np.linalg.norm(cosines, axis=1, keepdims=True), 1)

    def bearings(self) -> np.ndarray:
        """Return each link's best direction (link, xyz) in the world."""
        forward = np.sqrt(np.maximum(1 - np.square(self.cosines).sum(axis=1), 0))
        return np.einsum("la,lax->lx", np.column_stack([forward, self.cosines]), self.links.anchor_from_world)
