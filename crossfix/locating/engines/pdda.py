"""The multi-view paper's baseline: the peak of each anchor's PDDA spectrum, crossed by plain least squares."""

from functools import lru_cache

import numpy as np

from crossfix.locating.crossing import cross_azimuths
from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Estimates, radius95_m
from crossfix.shared.columns import run_starts
from crossfix.shared.geometry import direction, steering
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.shared.site.arrays import Array

#: The error of a bearing indoors that the radius allows for, beyond the bearings' disagreement.
SIGMA_DEG = 7.0
FIXES_PER_PASS = 256
#: The peak is found on a coarse grid, and then among neighbours at each of these steps.
COARSE_DEG = np.arange(-88.0, 90.0, 4.0)
FINE_STEPS_DEG = (2.0, 1.0, 0.5, 0.25)


def _is_level_line(array: Array) -> bool:
    return len({z_m for _, z_m in array.elements_m}) == 1


def _angles_deg(array: Array, side_deg: np.ndarray) -> np.ndarray:
    """Return a grid (azimuth and elevation, direction). A line of elements tells no elevation, so that stays 0."""
    return np.reshape(np.meshgrid(side_deg, [0] if _is_level_line(array) else side_deg), (2, -1))


@lru_cache(maxsize=256)
def _coarse_weights(array: Array, channel: int) -> np.ndarray:
    """Return the conjugate steering vectors (element, direction) of the coarse search's directions."""
    directions = direction(*_angles_deg(array, COARSE_DEG))
    return steering(np.array(array.elements_m), directions, channel).conj().T.astype(np.complex64)


def peak_directions(array: Array, iq: np.ndarray, channel: np.ndarray, fix: np.ndarray) -> np.ndarray:
    """Return the peaks (fix, xyz), in the anchor's frame, of the product of each fix's spectra.

    `iq` is (packet, element); `channel` and the sorted `fix` are (packet,). The propagator of a single snapshot is
    its phasors over the first one. That common factor does not move a peak, so unit length stands in for it.
    """
    starts = run_starts(fix)
    first, group = np.flatnonzero(starts), starts.cumsum() - 1
    propagator = iq / np.linalg.norm(iq, axis=1, keepdims=True)
    coarse_deg = _angles_deg(array, COARSE_DEG)
    product = np.ones((len(first), coarse_deg.shape[1]), np.float32)
    for index in np.unique(channel).tolist():
        product[group[channel == index]] *= np.abs(propagator[channel == index] @ _coarse_weights(array, index))
    peak_deg = coarse_deg[:, product.argmax(axis=1)]
    around = _angles_deg(array, np.array([0, -1, 1]))
    for step_deg in FINE_STEPS_DEG:
        near_deg = np.clip(peak_deg[..., None] + step_deg * around[:, None], -90, 90)
        waves = steering(np.array(array.elements_m), direction(*near_deg)[group], channel[:, None])
        product = np.multiply.reduceat(np.abs(np.einsum("pde,pe->pd", waves, propagator.conj())), first)
        peak_deg = near_deg[:, np.arange(len(first)), product.argmax(axis=1)]
    return direction(*peak_deg)


class PddaEngine(Engine):
    """Takes each channel's stronger polarisation. The height is the middle of the tags' range."""

    name = "pdda"
    needs = "IQ from two anchors whose arrays give a bearing on the floor"

    def __init__(self, site: Site) -> None:
        self.site = site
        self._middle_m = site.building.tag_box_m.mean(axis=0)
        self._arrays = [
            Array.model_construct(elements_m=tuple(map(tuple, elements_m.tolist()))) if len(elements_m) else None
            for elements_m in site.elements_m
        ]
        self._usable = np.array([self._gives_bearing(anchor) for anchor in range(len(site.anchors))])

    def _gives_bearing(self, anchor: int) -> bool:
        """A line of elements does so only if it is level, on a board that stands more or less upright."""
        if (array := self._arrays[anchor]) is None:
            return False
        if _is_level_line(array):
            return abs(self.site.rotations[anchor, 2, 2]) > 0.7
        return np.linalg.matrix_rank(np.diff(array.elements_m, axis=0), tol=1e-4) == 2

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Estimate every fix of a batch."""
        starts = range(0, max(len(joined), 1), FIXES_PER_PASS)
        return Estimates.concat([self._locate(joined[start : start + FIXES_PER_PASS], bearings) for start in starts])

    def _locate(self, joined: Joined, keep_bearings: bool) -> Estimates:
        site, reports = self.site, joined.reports
        rows = np.flatnonzero(reports.has_iq & self._usable[reports.anchor])
        packet = run_starts(joined.fix[rows], reports.anchor[rows], reports.channel[rows])
        rows = rows[np.lexsort((-reports.rssi_dbm[rows], packet.cumsum()))[packet]]
        bearings = np.zeros((len(joined), len(site.anchors), 3))
        for anchor in np.unique(reports.anchor[rows]).tolist():
            own = rows[reports.anchor[rows] == anchor]
            iq = reports.iq[own, : site.element_counts[anchor]]
            peaks = peak_directions(self._arrays[anchor], iq, reports.channel[own], joined.fix[own])
            bearings[np.unique(joined.fix[own]), anchor] = peaks @ site.rotations[anchor].T
        used = bearings.any(axis=2)
        anchors_m = (site.positions_m - self._middle_m)[:, :2]
        crossing_m, covariance_m2 = cross_azimuths(np, anchors_m, bearings, used, np.radians(SIGMA_DEG))
        position_m = self._middle_m + np.pad(crossing_m, ((0, 0), (0, 1)))
        position_m[used.sum(axis=1) < 2] = np.nan
        bearings[~used] = np.nan
        kept = bearings[:, : None if keep_bearings else 0].astype(np.float32)
        return Estimates(
            position_m, covariance_m2, radius95_m(covariance_m2), used.sum(axis=1), kept, np.zeros_like(position_m)
        )
