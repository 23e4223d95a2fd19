"""The `likelihood` engine."""

from dataclasses import dataclass

import numpy as np

from shared.fixes import Estimates, radius95_m
from shared.geometry import WAVENUMBER_RAD_M, wrap_deg
from shared.reports import Joined
from shared.site import Site


@dataclass(frozen=True)
class LikelihoodMap:
    """Where one fix's tag may be, seen from above."""

    min_m: tuple[float, float]  # the corner (x, y) of the first cell
    cell_m: float
    probability: np.ndarray  # (y, x), summing to 1


class LikelihoodEngine:
    """Scores a grid of places by how well each explains the reports."""

    name = "likelihood"

    def __init__(self, site: Site) -> None:
        self.site = site

    def _grid(self, max_cells: int) -> tuple[float, np.ndarray]:
        low, high = self.site.area.tag_box_m
        cell_m = float(np.sqrt(np.prod((high - low)[:2]) / max_cells))
        x, y = (low[i] + cell_m * (0.5 + np.arange(max(1, int((high - low)[i] / cell_m)))) for i in (0, 1))
        return cell_m, np.stack(np.broadcast_arrays(x, y[:, None], (low[2] + high[2]) / 2), -1)

    def _posterior(self, joined: Joined, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score = np.zeros(len(points_m))
        bearings = np.full((len(self.site.anchors), 3), np.nan, np.float32)
        for anchor in np.unique(joined.reports.anchor):
            rows = joined.reports[joined.reports.anchor == anchor]
            offset_m = points_m - self.site.positions_m[anchor]
            distance_m = np.linalg.norm(offset_m, axis=1) + 1e-9
            local = offset_m @ self.site.rotations[anchor] / distance_m[:, None]
            own = np.zeros(len(points_m))
            if len(heard := rows[rows.has_iq]):
                elements_m = self.site.elements_m[anchor]
                iq = heard.iq[:, : len(elements_m)]
                phase = (WAVENUMBER_RAD_M[heard.channel][:, None, None] * (elements_m @ local[:, 1:].T)).astype("f4")
                power = np.abs((iq[..., None] * (np.cos(phase) - 1j * np.sin(phase))).sum(1)) ** 2
                weight = 10 ** (np.nan_to_num(heard.rssi_dbm, nan=-70).clip(-120, 0) / 10)
                own -= 8 * np.log(1.02 - weight / weight.sum() / (abs(iq) ** 2).sum(1) @ power / len(elements_m))
            for azimuth_deg in rows.azimuth_deg[np.isfinite(rows.azimuth_deg)]:
                own -= 2 * np.log1p((wrap_deg(np.degrees(np.arctan2(local[:, 1], local[:, 0])) - azimuth_deg) / 8) ** 2)
            if own.any():
                bearings[anchor] = (offset_m / distance_m[:, None])[own.argmax()]
            for range_m in rows.range_m[np.isfinite(rows.range_m)]:
                own -= 2 * np.log1p(((distance_m - range_m) / 0.5) ** 2)
            score += own
        probability = np.exp(score - score.max())
        return probability / probability.sum(), bearings

    def locate(self, joined: Joined, *, bearings: bool = False) -> Estimates:
        """Estimate every fix of a batch."""
        cell_m, grid_m = self._grid(1500)
        points_m = grid_m.reshape(-1, 3)
        position_m, covariance_m2 = np.zeros((len(joined), 3)), np.zeros((len(joined), 2, 2))
        directions = np.zeros((len(joined), len(self.site.anchors), 3), np.float32)
        for fix in range(len(joined)):
            probability, directions[fix] = self._posterior(joined[fix : fix + 1], points_m)
            position_m[fix] = probability @ points_m
            offset_m = (points_m - position_m[fix])[:, :2]
            covariance_m2[fix] = offset_m.T * probability @ offset_m + np.eye(2) * cell_m**2 / 4
        anchors = joined.heard(len(self.site.anchors)).sum(axis=1)
        position_m[anchors < 2] = np.nan
        return Estimates(position_m, covariance_m2, radius95_m(covariance_m2), anchors, directions)

    def likelihood_map(self, joined: Joined, max_cells: int = 10_000) -> LikelihoodMap:
        """Return the posterior of a batch of one fix, in at most `max_cells` cells."""
        cell_m, grid_m = self._grid(max_cells)
        probability, _ = self._posterior(joined, grid_m.reshape(-1, 3))
        return LikelihoodMap(self.site.area.min_m[:2], cell_m, probability.reshape(grid_m.shape[:2]))
