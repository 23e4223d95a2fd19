"""The likelihood-map paper's baseline: the peak of the product of Gaussian range and angle maps."""

import numpy as np

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Estimates, radius95_m
from crossfix.locating.gaussian_maps import MapGrid, log_likelihood_maps, residual_maps
from crossfix.shared.geometry import direction
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: The maps of this many fixes stay in the processor's cache.
FIXES_PER_PASS = 8


class GaussianEngine(Engine):
    """Takes every measurement for a line-of-sight one. The height is the middle of the tags' range."""

    name = "gaussian"
    needs = "range_m or azimuth_deg: two azimuths, or three measurements from two or more anchors"

    def __init__(self, site: Site) -> None:
        self.site = site
        self.grid = MapGrid.of(site)

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Estimate every fix of a batch."""
        fixes, reports = len(joined), joined.reports
        ranged, angled = np.isfinite(reports.range_m), np.isfinite(reports.azimuth_deg)
        ranges, azimuths = np.bincount(joined.fix, ranged, fixes), np.bincount(joined.fix, angled, fixes)
        used = np.zeros((fixes, len(self.site.anchors)), bool)
        used[joined.fix[ranged | angled], reports.anchor[ranged | angled]] = True
        anchors = used.sum(axis=1)
        position_m, covariance_m2 = np.empty((fixes, 3)), np.empty((fixes, 2, 2))
        bounds = np.append(joined.first_row, len(reports))
        for start in range(0, fixes, FIXES_PER_PASS):
            part = slice(start, start + FIXES_PER_PASS)
            rows = slice(bounds[start], bounds[min(part.stop, fixes)])
            log_product = self._log_product(joined, rows)
            position_m[part], covariance_m2[part] = self._peak(log_product, (ranges + azimuths)[part])
        position_m[(anchors < 2) | ((azimuths < 2) & (ranges + azimuths < 3))] = np.nan
        world = np.full((fixes, len(self.site.anchors) if bearings else 0, 3), np.nan, np.float32)
        if bearings:
            seen = direction(reports.azimuth_deg[angled], np.nan_to_num(reports.elevation_deg[angled]))
            rotations = self.site.rotations[reports.anchor[angled]]
            world[joined.fix[angled], reports.anchor[angled]] = np.einsum("rij,rj->ri", rotations, seen)
        return Estimates(
            position_m, covariance_m2, radius95_m(covariance_m2), anchors, world, np.zeros_like(position_m)
        )

    def _log_product(self, joined: Joined, rows: slice) -> np.ndarray:
        """Return the logarithm (fix, cell) of the paper's equation 3, for some whole fixes' rows."""
        reports, fix = joined.reports, joined.fix[rows]
        anchor, measured = reports.anchor[rows], (reports.range_m[rows], reports.azimuth_deg[rows])
        residuals = residual_maps(self.grid.range_m[anchor], self.grid.azimuth_deg[anchor], *np.nan_to_num(measured))
        belongs = fix == np.arange(fix[0], fix[-1] + 1)[:, None]
        range_maps, angle_maps = log_likelihood_maps(*residuals)
        range_weights, angle_weights = (belongs & np.isfinite(measured)[:, None]).astype(np.float32)
        return range_weights @ range_maps + angle_weights @ angle_maps

    def _peak(self, log_product: np.ndarray, measurements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the best cells (fix, xyz) and the spread (fix, xy, xy) of the maps around them.

        The Gaussian model is far too sure of itself when a link is blocked, so the spread is that of a map with
        every variance grown until the best cell's misfit is the one to expect.
        """
        best = log_product.max(axis=1, keepdims=True)
        inflation = np.maximum(-2 * best / np.maximum(measurements - 2, 1)[:, None], 1)
        weights = np.exp(np.maximum((log_product - best) / inflation.astype(np.float32), -40))
        position_m = self.grid.centres_m[log_product.argmax(axis=1)]
        offset_m = self.grid.centres_m[:, :2].T - position_m[:, :2, None]
        spread_m2 = (offset_m * weights[:, None]) @ offset_m.transpose(0, 2, 1) / weights.sum(axis=1)[:, None, None]
        return position_m, spread_m2 + np.diag(self.grid.cell_m**2 / 12)
