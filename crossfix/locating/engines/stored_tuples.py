"""Running the bundles of format 2, which release 0.2.0 tuned. Nothing else needs this module.

Their model takes every room for a box along x and y, and the site for its area. It is told nothing of silence.
"""

from functools import cached_property

import numpy as np

from crossfix.locating.tuples.beam_directions import Outlook
from crossfix.locating.tuples.engine import PortableEngine, SolutionColumns
from crossfix.locating.tuples.geometry import COLUMNS, origin_m
from crossfix.locating.tuples.tables import SiteTables
from crossfix.radio.enclosure import (
    MIN_CLEARANCE_M,
    OPEN_SIDE_M,
    SIDES,
    Enclosure,
    anchor_enclosures,
    first_hits,
    flat,
    walls_of,
)
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.site import Site

#: The table of anchors. `sides_m` is how far out the area's low sides in x and y lie, and then its high ones.
_COLUMNS = {
    name: COLUMNS.get(name, 4)
    for name in (
        *("position_m", "boresight", "phase_axes_rad", "turned_axes_rad", "cosine_axes", "sides_m", "floor"),
        *("by_floor", "per_drop", "height_weight", "loss_table", "description"),
    )
}
_SOLUTION_COLUMNS = {"position_m": 3, "covariance_m2": 3, "radius95_m": 1, "floor": 1, "floor_chance": 1}
#: The encoder takes only the first this many of `smooth_shapes`.
_SHAPES = 6


class _BoxTables(SiteTables):
    """The inputs of format 2."""

    def encoder(self, anchor: int) -> dict[str, np.ndarray]:
        tables = super().encoder(anchor)
        return tables | {"shapes": tables["shapes"][:_SHAPES]}

    @cached_property
    def combination(self) -> dict[str, np.ndarray]:
        return {"anchors": self._anchors(), "losses_db": self._losses_db()}

    def _anchors(self) -> np.ndarray:
        sides_m = (self.site.building.tag_box_m - origin_m(self.site))[:, :2] * [[-1], [1]]
        return self._anchor_table(_COLUMNS, {"sides_m": sides_m})

    def _enclosures(self) -> Enclosure:
        """The sides of a room are the first walls along x and along y, or else those of the area."""
        site, real, outwards = self.site, anchor_enclosures(self.site), np.array([[-1], [1]])
        building, origins_m = site.building, site.path_origins_m
        clearance_m = (np.array([site.area.min_m, site.area.max_m]) - origins_m[:, None]) * outwards
        for anchor, floor in enumerate(building.floor_of(origins_m[:, 2]).tolist()):
            walls_m, area_m = walls_of(building, floor), clearance_m[anchor, :, :2]
            reach_m = first_hits(walls_m, np.full(4, flat(origins_m[anchor])), SIDES.ravel())[0].reshape(2, 2)
            area_m[:] = np.where(area_m < 0, OPEN_SIDE_M, np.where(np.isfinite(reach_m), reach_m, area_m))
        clearance_m += (origins_m - site.positions_m)[:, None] * outwards
        clearance_m[..., 2] = np.where(real.drawn[..., 2], real.clearance_m[..., 2], clearance_m[..., 2])
        heading = np.ones(len(origins_m), complex)
        return Enclosure(heading, heading[:, None, None] * SIDES, clearance_m.clip(MIN_CLEARANCE_M), real.drawn)

    def _outlook(self, anchor: int) -> Outlook:
        outlook = super()._outlook(anchor)
        outlook.box_m[:, :2] = (self.site.building.tag_box_m - self.site.positions_m[anchor])[:, :2]
        return outlook


class StoredTuplesEngine(PortableEngine):
    """Format 2."""

    def __init__(self, site: Site, bundle: Bundle) -> None:
        super().__init__(site, bundle, _BoxTables, _SOLUTION_COLUMNS)

    def _silence(self, strongest: np.ndarray, heard: np.ndarray, up: np.ndarray | None) -> dict[str, np.ndarray]:
        return {}

    def _settle(self, solved: SolutionColumns) -> None:
        """A position that the model moved onto the area's edge must not be rounded off it."""
        xy_m = solved["position_m"][:, :2]
        inside_m = xy_m.clip(*self.site.building.tag_box_m[:, :2])
        xy_m[:] = np.where(np.abs(inside_m - xy_m) < 1e-3, inside_m, xy_m)
