"""The posterior of a batch of fixes: the prior times every link's likelihood."""

import numpy as np

from shared.likelihood.links import Evidence, Sums
from shared.likelihood.prior import Prior
from shared.site import Site


class Posterior:
    """Scores cells. Their centres (fix, xyz, cell) count from each fix's `origin_m`, which keeps float32 precise."""

    def __init__(self, site: Site, evidence: list[Evidence], prior: Prior | None, origin_m: np.ndarray) -> None:
        self.evidence, self.origin_m, self._prior = evidence, origin_m, prior
        self._sums = [Sums(links.fix, len(origin_m)) for links in evidence]
        self._frames = []
        for links in evidence:
            shift_m = links.axes @ (origin_m[links.fix] - site.positions_m[links.anchor])[..., None]
            self._frames.append(np.concatenate([links.axes, shift_m], axis=2).astype(np.float32))

    def _local_m(self, centre_m: np.ndarray) -> list[np.ndarray]:
        """Return the centres as each kind of link sees them: (xyz, link, cell)."""
        points = np.ones((len(centre_m), 4, centre_m.shape[2]), np.float32)
        points[:, :3] = centre_m
        seen = []
        for links, frames in zip(self.evidence, self._frames, strict=True):
            seen.append(np.empty((3, len(frames), centre_m.shape[2]), np.float32))
            np.matmul(frames, points[links.fix], out=seen[-1].swapaxes(0, 1))
        return seen

    def log_density(self, centre_m: np.ndarray, size_m: np.ndarray) -> np.ndarray:
        """Return (fix, cell) for cells of size (fix, xyz).

        Each link's errors are widened by the cell's size, so that a sharp peak shows in the large cell that holds it.
        """
        blur_m2 = np.square([size_m[:, :2].max(axis=1), size_m[:, 2]], dtype=np.float32)[..., None] / 12
        total = np.zeros(centre_m.shape[::2], np.float32)
        if self._prior is not None:
            total += self._prior.log_density(self.origin_m[:, :2], centre_m[:, :2], size_m[:, :2])
        for links, add_up, local_m in zip(self.evidence, self._sums, self._local_m(centre_m), strict=True):
            total += add_up(links.log_likelihood(local_m, blur_m2[:, links.fix]))
        return total

    def support(self, point_m: np.ndarray) -> np.ndarray:
        """Count (fix,) the measured numbers that agree with one point (fix, xyz) for each fix."""
        total = np.zeros(len(point_m))
        for links, local_m in zip(self.evidence, self._local_m(point_m[..., None]), strict=True):
            total += np.bincount(links.fix, links.support(local_m)[:, 0], len(point_m))
        return total
