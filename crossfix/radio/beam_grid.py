"""One shape of antenna array, and its response to a plane wave from each direction."""

import numpy as np

from crossfix.shared.columns import run_starts
from crossfix.shared.geometry import WAVENUMBER_RAD_M

#: The share of the power that even the true direction leaves unexplained.
NOISE_SHARE = 0.08
#: Floor and ceiling echoes share the direct path's azimuth, and smear it vertically by about this angle.
VERTICAL_SPREAD_RAD = 0.08
#: The step of a misfit map, in root-mean-square phase across the array.
MAP_STEP_RAD = 0.16
MAX_MAP_SIDE = 257
#: A little beyond the highest channel, so that a wave along the board still falls inside the map.
MAX_WAVENUMBER_RAD_M = 1.02 * float(WAVENUMBER_RAD_M.max())
#: This many products at a time stay in the processor's cache.
_PRODUCTS_PER_STEP = 1 << 15


class BeamGrid:
    """A square grid of wave vectors (ky, kz): direction cosines times the wavenumber, so one serves every channel."""

    def __init__(self, elements_m: np.ndarray) -> None:
        self.elements_m = elements_m
        variances_m2, axes = np.linalg.eigh(np.cov(elements_m.T, bias=True))
        self.spread_m = float(np.sqrt(max(variances_m2[-1], 1e-6)))
        measured = axes[:, variances_m2 > 1e-3 * self.spread_m**2]
        #: How many direction cosines it measures: one for a line of elements. `span` (yz, yz) projects onto them.
        self.rank, self.span = measured.shape[1], measured @ measured.T
        half = int(np.ceil(MAX_WAVENUMBER_RAD_M * self.spread_m / MAP_STEP_RAD))
        self.side = int(np.clip(2 * half + 1, 17, MAX_MAP_SIDE))
        self.step_rad_m = 2 * MAX_WAVENUMBER_RAD_M / (self.side - 1)
        self.grid_rad_m = np.linspace(-MAX_WAVENUMBER_RAD_M, MAX_WAVENUMBER_RAD_M, self.side)
        self._first, self._second, self._starts = _pairs_by_baseline(elements_m)
        baselines_m = (elements_m[self._first] - elements_m[self._second])[self._starts]
        turns_y, turns_z = np.exp(-1j * self.grid_rad_m[:, None] * baselines_m.T[:, None]).astype(np.complex64)
        self._turns_y, self._turns_z = turns_y, np.ascontiguousarray(turns_z.conj().view(np.float32).T)

    def whitener(self, up: np.ndarray) -> np.ndarray:
        """Return the weights (pair,) of `products`: the inverse covariance of a smeared wave in noise.

        `up` (yz) is the vertical.
        """
        height_m = self.elements_m @ up
        phase_rad = WAVENUMBER_RAD_M.mean() * VERTICAL_SPREAD_RAD * (height_m[:, None] - height_m)
        inverse = np.linalg.inv(np.eye(len(height_m)) + np.exp(-(phase_rad**2) / 2) / (NOISE_SHARE * len(height_m)))
        # A pair of two elements also stands for its mirror image in the Hermitian matrix.
        return (inverse[self._first, self._second] * (1 + (self._first != self._second))).astype(np.float32)

    def products(self, iq: np.ndarray) -> np.ndarray:
        """Return (row, pair) half of each row's (row, element) covariance matrix, with its diagonal."""
        return iq.take(self._first, axis=1) * iq.conj().take(self._second, axis=1)

    def maps(self, forms: np.ndarray) -> np.ndarray:
        """Evaluate Hermitian forms (link, pair) on every steering vector: (link, ky, kz)."""
        by_baseline = np.add.reduceat(forms, self._starts, axis=1)
        maps = np.empty((len(forms), self.side, self.side), np.float32)
        step = 1 + _PRODUCTS_PER_STEP // self._turns_y.size
        for start in range(0, len(forms), step):
            along_y = np.multiply(by_baseline[start : start + step, None], self._turns_y, order="C")
            np.matmul(along_y.view(np.float32), self._turns_z, out=maps[start : start + step])
        return maps


def _pairs_by_baseline(elements_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both elements (pair,) of every pair, and where (baseline,) each run of pairs with one baseline starts.

    Such pairs turn alike with the direction, so they are steered together. Of a 4 x 4 array's 136, 25 are left.
    """
    first, second = np.triu_indices(len(elements_m))
    baseline_um = np.round(1e6 * (elements_m[first] - elements_m[second])) @ [1, 1j]
    backwards = baseline_um < 0  # Complex numbers compare by their real parts, and then by the imaginary ones.
    first, second = np.where(backwards, [second, first], [first, second])
    baseline_um[backwards] *= -1
    order = np.argsort(baseline_um, kind="stable")
    return first[order], second[order], np.flatnonzero(run_starts(baseline_um[order]))
