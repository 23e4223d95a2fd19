"""The likelihood of IQ: how much of what an array received is left unexplained by a wave from each direction."""

from functools import cached_property

import numpy as np

from crossfix.locating.likelihood.links import TINY_M2, Sums
from crossfix.shared.columns import run_starts
from crossfix.shared.geometry import WAVENUMBER_RAD_M
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site

#: A link's log-likelihood is -SHARPNESS log(misfit).
SHARPNESS = 8.0
#: The share of the power that even the true direction leaves unexplained.
NOISE_SHARE = 0.08
#: Floor and ceiling echoes share the direct path's azimuth, and smear it vertically by about this angle.
VERTICAL_SPREAD_RAD = 0.08
#: A link's weight is its received power, against that of the fix's other links, to this exponent.
POWER_EXPONENT = 0.1
#: The scale of the errors of received levels, against free-space loss from a tag of unknown power.
LEVEL_ERROR_DB = 4.5
#: Rows without a level count as this.
USUAL_LEVEL_DBM = -70.0
#: The step of a misfit map, in root-mean-square phase across the array.
MAP_STEP_RAD = 0.12
MAX_MAP_SIDE = 257
_PRODUCTS_PER_STEP = 1 << 15
_MAX_WAVENUMBER_RAD_M = 1.02 * float(WAVENUMBER_RAD_M.max())


def unit_rows(iq: np.ndarray) -> np.ndarray:
    """Scale phasors (row, element) to unit length."""
    iq = iq.astype(complex)
    return iq / np.linalg.norm(iq, axis=1, keepdims=True)


def levels_dbm(reports: Reports) -> np.ndarray:
    """Return (row,) the levels by which rows are weighed."""
    return np.where(np.isfinite(reports.rssi_dbm), reports.rssi_dbm, USUAL_LEVEL_DBM).clip(-150, 30).astype(float)


class BeamGrid:
    """One shape of array. Its maps span wave vectors (ky, kz), so that one table serves every channel."""

    def __init__(self, elements_m: np.ndarray) -> None:
        self.elements_m = elements_m
        variances_m2, axes = np.linalg.eigh(np.cov(elements_m.T, bias=True))
        self.spread_m = float(np.sqrt(max(variances_m2[-1], 1e-6)))
        measured = axes[:, variances_m2 > 1e-3 * self.spread_m**2]
        #: How many direction cosines it measures: one for a line of elements. `span` (yz, yz) projects onto them.
        self.rank, self.span = measured.shape[1], measured @ measured.T
        half = int(np.ceil(_MAX_WAVENUMBER_RAD_M * self.spread_m / MAP_STEP_RAD))
        self.side = int(np.clip(2 * half + 1, 17, MAX_MAP_SIDE))
        self.step_rad_m = 2 * _MAX_WAVENUMBER_RAD_M / (self.side - 1)
        self.grid_rad_m = np.linspace(-_MAX_WAVENUMBER_RAD_M, _MAX_WAVENUMBER_RAD_M, self.side)
        self._first, self._second = np.triu_indices(len(elements_m), 1)
        baselines_m = elements_m[self._first] - elements_m[self._second]
        turns_y, turns_z = np.exp(-1j * self.grid_rad_m[:, None] * baselines_m.T[:, None]).astype(np.complex64)
        self._turns_y, self._turns_z = turns_y, np.ascontiguousarray(turns_z.conj().view(np.float32).T)

    def whitener(self, up: np.ndarray) -> np.ndarray:
        """Return the inverse covariance (element, element) of a smeared wave in noise. `up` (yz) is the vertical."""
        height_m = self.elements_m @ up
        phase_rad = WAVENUMBER_RAD_M.mean() * VERTICAL_SPREAD_RAD * (height_m[:, None] - height_m)
        return np.linalg.inv(np.eye(len(height_m)) + np.exp(-(phase_rad**2) / 2) / (NOISE_SHARE * len(height_m)))

    def maps(self, forms: np.ndarray) -> np.ndarray:
        """Evaluate Hermitian forms (link, element, element) on every steering vector: (link, ky, kz)."""
        pairs = (2 * forms[:, self._first, self._second]).astype(np.complex64)
        maps = np.empty((len(forms), self.side, self.side), np.float32)
        step = 1 + _PRODUCTS_PER_STEP // self._turns_y.size
        for start in range(0, len(forms), step):
            along_y = np.multiply(pairs[start : start + step, None], self._turns_y, order="C")
            np.matmul(along_y.view(np.float32), self._turns_z, out=maps[start : start + step])
        maps += np.trace(forms, axis1=1, axis2=2).real.astype(np.float32)[:, None, None]
        return maps


class SiteArrays:
    """A site's boards, and what depends on how each anchor is mounted."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.boards: list[BeamGrid] = []
        #: (anchor,): an index into `boards`, or -1.
        self.board_of = np.full(len(site.anchors), -1)
        self._whiteners: dict[int, np.ndarray] = {}
        known: dict[bytes, int] = {}
        for anchor in np.flatnonzero(site.element_counts):
            elements_m = site.elements_m[anchor]
            self.board_of[anchor] = known.setdefault(elements_m.tobytes(), len(known))
            if len(known) > len(self.boards):
                self.boards.append(BeamGrid(elements_m))

    def whiteners(self, anchors: np.ndarray) -> np.ndarray:
        """Return (link, element, element) for anchors (link,) of one board."""
        for anchor in set(anchors.tolist()).difference(self._whiteners):
            self._whiteners[anchor] = self.boards[self.board_of[anchor]].whitener(self.site.rotations[anchor, 2, 1:])
        return np.array([self._whiteners[anchor] for anchor in anchors.tolist()])

    def beams(self, joined: Joined) -> list["Beams"]:
        """Return a batch's IQ links, board by board."""
        board = np.where(joined.reports.usable_iq(), self.board_of[joined.reports.anchor], -1)
        return [Beams(self, joined, np.flatnonzero(board == index)) for index in np.unique(board[board >= 0])]


class Beams:
    """The IQ links of one board. `Evidence` gives the axes."""

    def __init__(self, arrays: SiteArrays, joined: Joined, rows: np.ndarray) -> None:
        reports, fix = joined.reports[rows], joined.fix[rows]
        starts = run_starts(fix, reports.anchor)
        self.fix, self.anchor = fix[starts], reports.anchor[starts]
        self.axes = arrays.site.rotations[self.anchor].mT
        self.board = board = arrays.boards[arrays.board_of[self.anchor[0]]]

        link = starts.cumsum() - 1
        power_mw = 10 ** (levels_dbm(reports) / 10)
        total_mw = np.bincount(link, power_mw)
        share = power_mw / total_mw[link]
        iq = unit_rows(reports.iq[:, : len(board.elements_m)])
        covariance = Sums(link, len(self.fix))((share[:, None] * iq)[:, :, None] * iq.conj()[:, None])
        self._maps = board.maps(covariance * arrays.whiteners(self.anchor))
        self._least = self._maps.min(axis=(1, 2))[:, None]
        self._wavenumber_rad_m = np.bincount(link, share * WAVENUMBER_RAD_M[reports.channel])
        self._to_steps = (self._wavenumber_rad_m / board.step_rad_m).astype(np.float32)[:, None]
        self._first_cell = np.arange(len(self.fix))[:, None] * board.side**2
        self._phase_rad2 = float(WAVENUMBER_RAD_M.mean() * board.spread_m) ** 2

        # Levels only count against those of the fix's other links, because the tag's power is unknown.
        self._by_fix = Sums(self.fix, len(joined))
        self._has_level = (np.bincount(link, np.isfinite(reports.rssi_dbm)) > 0).astype(np.float32)[:, None]
        self._with_level = np.maximum(np.bincount(self.fix, self._has_level[:, 0]), 1).astype(np.float32)[self.fix]
        level_db = (10 * np.log10(total_mw / np.bincount(link)))[:, None]
        self._level_db = (level_db * self._has_level).astype(np.float32)
        mean_db = (np.bincount(self.fix, self._level_db[:, 0])[self.fix] / self._with_level)[:, None]
        weight = 10 ** (POWER_EXPONENT * self._has_level * (level_db - mean_db).clip(-20, 20) / 10)
        self._sharpness = (SHARPNESS * weight).astype(np.float32)

    def _misfit(self, local_m: np.ndarray, distance_m: np.ndarray) -> np.ndarray:
        """Interpolate the maps: (link, cell)."""
        side = self.board.side
        place = local_m[1:] * (self._to_steps / distance_m) + (side - 1) / 2
        corner = np.floor(place)
        (y, z), cell = place - corner, (corner[0] * side + corner[1]).astype(np.intp) + self._first_cell
        maps = self._maps.ravel()
        low, low_next, high, high_next = (maps[shift:].take(cell, mode="clip") for shift in (0, 1, side, side + 1))
        low += z * (low_next - low)
        high += z * (high_next - high)
        return low + y * (high - low)

    def log_likelihood(self, local_m: np.ndarray, blur_m2: np.ndarray) -> np.ndarray:
        """Return (link, cell)."""
        distance_m2 = local_m[0] * local_m[0] + local_m[1] * local_m[1] + local_m[2] * local_m[2] + TINY_M2
        distance_m = np.sqrt(distance_m2)
        misfit = self._misfit(local_m, distance_m)
        # A flat array cannot tell front from back, but its antennas hear little from behind.
        behind = np.clip(-4 * (local_m[0] + np.sqrt(3 * blur_m2[0] + 3 * blur_m2[1])) / distance_m, 0, 1)
        misfit += (1 - misfit) * behind / 2
        # A large cell may hold the peak although its centre is off it, but the peak then fills only a part of it.
        blur = self._phase_rad2 * (blur_m2[0] + blur_m2[1] / 2) / distance_m2
        blur *= blur / (blur + self._least)  # A cell that is small against the peak needs none.
        excess = np.abs(misfit - self._least)
        misfit = self._least + excess * excess / (excess + 2 * blur + 1e-9)
        dilution = 1 + blur * (SHARPNESS / self._least)
        sent_db = self._level_db + self._has_level * (10 / np.log(10).item()) * np.log(distance_m2 + 2 * blur_m2[0] + 1)
        error_db = self._has_level * (sent_db - self._by_fix(sent_db)[self.fix] / self._with_level[:, None])
        level_misfit = 1 + error_db * error_db / (4 * LEVEL_ERROR_DB**2)
        return -self._sharpness * np.log(misfit) - np.log(dilution * level_misfit * level_misfit)

    def support(self, local_m: np.ndarray) -> np.ndarray:
        """Count (link, cell) the direction cosines of the links that fit better than in their average direction."""
        misfit = self._misfit(local_m, np.sqrt(np.square(local_m).sum(axis=0) + TINY_M2))
        return self.board.rank * (misfit < self._maps.mean(axis=(1, 2))[:, None])

    @cached_property
    def cosines(self) -> np.ndarray:
        """(link, yz): each link's best direction in the anchor's frame. What a line array cannot measure is 0."""
        board, link = self.board, np.arange(len(self.fix))
        # The slight slope picks the middle of a line array's ridge.
        radius = np.hypot(board.grid_rad_m[:, None], board.grid_rad_m) / _MAX_WAVENUMBER_RAD_M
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
        return np.einsum("la,lax->lx", np.column_stack([forward, self.cosines]), self.axes)
