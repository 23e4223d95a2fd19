"""Range and angle maps on a grid, with the Gaussian observation model of the likelihood-map paper.

The maps use arithmetic operators only, so numpy arrays and torch tensors both pass through them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crossfix.shared.geometry import angles_deg, wrap_deg
from crossfix.shared.site import Site

GRID_SIDE = 62
RANGE_SIGMA_M = 0.3
AZIMUTH_SIGMA_DEG = 3.0


@dataclass(frozen=True)
class MapGrid:
    """GRID_SIDE x GRID_SIDE cells over a site's area, half way up the tags' heights. Cells run along y first."""

    centres_m: np.ndarray  # (cell, xyz)
    cell_m: np.ndarray  # (xy,): the size of one cell
    #: float32 (anchor, cell): what each anchor would measure of a tag in each cell.
    range_m: np.ndarray
    azimuth_deg: np.ndarray

    @staticmethod
    def of(site: Site) -> "MapGrid":
        """Work out the known terms."""
        low_m, high_m = site.building.tag_box_m
        shares = np.column_stack([*np.divmod(np.arange(GRID_SIDE**2), GRID_SIDE), np.zeros(GRID_SIDE**2)]) + 0.5
        step_m = (high_m - low_m) / [GRID_SIDE, GRID_SIDE, 1]
        centres_m = low_m + shares * step_m
        offsets_m = ((centres_m - site.positions_m[:, None]) @ site.rotations).astype(np.float32)
        return MapGrid(centres_m, step_m[:2], np.linalg.norm(offsets_m, axis=2), angles_deg(offsets_m)[0])


def residual_maps(known_range_m: Any, known_azimuth_deg: Any, range_m: Any, azimuth_deg: Any) -> tuple[Any, Any]:
    """Return the range and angle residuals (..., cell) of measurements (...) against known terms (..., cell)."""
    # Both angles are within half a turn of zero, so the shorter way round needs no remainder for each cell.
    apart_deg = abs(known_azimuth_deg - wrap_deg(azimuth_deg)[..., None])
    return known_range_m - range_m[..., None], 180 - abs(180 - apart_deg)


def log_likelihood_maps(range_residual_m: Any, azimuth_residual_deg: Any) -> tuple[Any, Any]:
    """Return the logarithms of the range and angle likelihoods, which are 0 where a residual is."""
    return (
        range_residual_m * range_residual_m * (-0.5 / RANGE_SIGMA_M**2),
        azimuth_residual_deg * azimuth_residual_deg * (-0.5 / AZIMUTH_SIGMA_DEG**2),
    )
