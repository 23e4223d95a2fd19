"""The posterior of a batch of fixes: the prior times every link's likelihood."""

from dataclasses import dataclass

import numpy as np

from crossfix.locating.likelihood.links import Evidence, Sums
from crossfix.locating.likelihood.prior import Prior
from crossfix.shared.columns import Columns
from crossfix.shared.site import Site


@dataclass(frozen=True)
class Boxes(Columns):
    """Where each fix's tag is looked for."""

    origin_m: np.ndarray  # (fix, xyz): the low corner
    extent_m: np.ndarray  # (fix, xyz)
    #: A tag is seldom further from the middle (fix, xy) of the anchors that heard it than `near_m` (fix,).
    middle_m: np.ndarray
    near_m: np.ndarray


class Posterior:
    """Scores cells. Their centres (fix, xyz, cell) count from each fix's `origin_m`, which keeps float32 precise."""

    def __init__(self, site: Site, evidence: list[Evidence], prior: Prior | None, boxes: Boxes) -> None:
        self.evidence, self.boxes, self._prior = evidence, boxes, prior
        origin_m = boxes.origin_m
        self._middle_m = (boxes.middle_m - origin_m[:, :2]).astype(np.float32)[..., None]
        self._near_m2 = np.square(boxes.near_m, dtype=np.float32)[:, None]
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
        away_m2 = np.square(centre_m[:, :2] - self._middle_m)
        total = -np.log(1 + np.square((away_m2[:, 0] + away_m2[:, 1]) / self._near_m2))
        if self._prior is not None:
            total += self._prior.log_density(self.boxes.origin_m[:, :2], centre_m[:, :2], size_m[:, :2])
        for links, add_up, local_m in zip(self.evidence, self._sums, self._local_m(centre_m), strict=True):
            total += add_up(links.log_likelihood(local_m, blur_m2[:, links.fix]))
        return total

    def support(self, point_m: np.ndarray) -> np.ndarray:
        """Count (fix,) the measured numbers that agree with one point (fix, xyz) for each fix."""
        total = np.zeros(len(point_m))
        for links, local_m in zip(self.evidence, self._local_m(point_m[..., None]), strict=True):
            total += np.bincount(links.fix, links.support(local_m)[:, 0], len(point_m))
        return total
