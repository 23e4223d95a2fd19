"""Choosing where anchors go: greedy placement on the ceilings, improved by moving each anchor in turn."""

from collections import Counter
from typing import Any

import numpy as np
import shapely
from scipy.spatial import KDTree

from crossfix.shared.errors import InputError
from crossfix.shared.site import Anchor, Site
from crossfix.shared.site.building import Building
from crossfix.survey.planning.forecast import FloorGrid, forecast
from crossfix.survey.planning.information import Prospect, covariance_m2, measured_by, prospect

MAX_PROPOSED = 1000
#: The finest spacing of the places that are scored and of the spots that are tried, and the most of each on a floor.
PLACE_M, PLACES_PER_FLOOR = 0.6, 900
SPOT_M, SPOTS_PER_FLOOR = 0.8, 600
#: A wall this near an array bends its bearings.
WALL_CLEARANCE_M = 1.0
#: On a floor with no anchor to copy, they hang this far under the next slab, and no higher than this.
UNDER_SLAB_M, HIGHEST_M = 0.3, 6.0
#: The layout minimises the mean of the error to this power, which favours the worst places.
POWER = 3
SWEEPS = 2
#: With this many anchors on each floor, the forecast shows whether more could ever reach a target.
PLENTY_PER_FLOOR = 8


class _FloorLayout:
    """One floor's free spots, and those that are taken. Anchors on other floors are not counted on."""

    def __init__(self, site: Site, floor: int, kept: list[int]) -> None:
        """The site's last anchor is the one to copy. `kept` are those that stay."""
        self._site, building, pattern = site, site.building, len(site.anchors) - 1
        grids = FloorGrid.of(site, PLACE_M, PLACES_PER_FLOOR), FloorGrid.of(site, SPOT_M, SPOTS_PER_FLOOR)
        places_m, spots_m = (grid.places_m[floor][grid.on_slab[floor]] for grid in grids)
        #: The cost is a mean over the places, and this makes it a sum that floors of any size can compare.
        self._share = building.outlines[floor].shape.area / max(outline.shape.area for outline in building.outlines)
        walls = shapely.multilinestrings(building.segments_m[building.segment_floor == floor])
        crowded = shapely.dwithin(walls, shapely.points(spots_m[:, :2]), WALL_CLEARANCE_M)
        self.spots_m = spots_m if crowded.all() else spots_m[~crowded]
        self.spots_m[:, 2] = _mounting_heights_m(site, floor, self.spots_m)
        shifts_m = self.spots_m - site.positions_m[pattern]
        #: (entry, spot, place)
        self._gains = np.stack([_expected(prospect(site, pattern, places_m, shift_m)) for shift_m in shifts_m], axis=1)
        own = [anchor for anchor in kept if site.served_floors[anchor] == floor]
        self._given = sum((_expected(prospect(site, n, places_m)) for n in own), np.zeros_like(self._gains[:, 0]))
        self.taken: list[int] = []
        self.best = self._best_spot()

    def take_best(self) -> None:
        """Add an anchor where it helps most."""
        self.taken.append(self.best[0])
        self.best = self._best_spot()

    def improve(self) -> None:
        """Take each anchor down in turn, and put it up again where it now helps most."""
        for _ in range(SWEEPS * len(self.taken)):
            self.taken.pop(0)
            self.taken.append(self._best_spot()[0])
        self.best = self._best_spot()

    def _best_spot(self) -> tuple[int, float]:
        """Return the free spot that lowers the cost most, and by how much."""
        present = self._given + self._gains[:, self.taken].sum(axis=1)
        saving = self._cost(present) - self._cost(present[:, None] + self._gains)
        saving[self.taken] = -np.inf
        return int(saving.argmax()), float(saving.max())

    def _cost(self, information: np.ndarray) -> np.ndarray:
        xx, _, yy = covariance_m2(self._site, information)
        return self._share * ((xx + yy) ** (POWER / 2)).mean(axis=-1)


def propose(
    site: Site, *, count: int | None = None, p95_m: float | None = None, keep: bool = False
) -> list[dict[str, Any]]:
    """Return the tables of new anchors: `count` of them, or as few as give a forecast within `p95_m` everywhere.

    They are of the site's commonest hardware, and face the floor. With `keep` they add to the site's own anchors.
    """
    if (count is None) == (p95_m is None):
        raise InputError("give either a number of anchors or a target error")
    hardware = _commonest_hardware(site)
    # The longest id sorts last.
    pattern = Anchor.model_validate({"id": "~" * 64, "position_m": site.positions_m[0].tolist()} | hardware)
    with_pattern = site.changed(anchors=[*site.anchors, pattern])
    kept = list(range(len(site.anchors))) if keep else []
    floors = [_FloorLayout(with_pattern, floor, kept) for floor in range(len(site.building.levels_m))]
    most = min(MAX_PROPOSED, sum(len(floor.spots_m) for floor in floors))
    if count is not None and not 1 <= count <= most:
        raise InputError(f"this site has room for 1 to {most} new anchors")

    def grown_to(wanted: int) -> list[dict[str, Any]]:
        while sum(len(floor.taken) for floor in floors) < wanted:
            max(floors, key=lambda floor: floor.best[1]).take_best()
        for floor in floors:
            floor.improve()
        spots_m = np.concatenate([floor.spots_m[sorted(floor.taken)] for floor in floors]).round(2).tolist()
        used = set(site.anchor_ids) if keep else set()
        ids = (name for number in range(1, len(used) + wanted + 1) if (name := f"anchor-{number}") not in used)
        return [{"id": name, "position_m": spot_m} | hardware for name, spot_m in zip(ids, spots_m, strict=False)]

    if p95_m is None:
        return grown_to(count or 0)
    wanted = 0 if keep else len(floors)
    while True:
        tables = grown_to(wanted)
        figures = forecast(with_proposal(site, tables, keep=keep)).figures()
        reached_m = np.inf if figures["no_fix_share"] else figures["p95_m"]
        if reached_m <= p95_m:
            return tables
        # The error falls about as the root of the number of anchors, which says how many would be needed.
        present, excess = wanted + len(kept), reached_m / p95_m
        if wanted == most or (present > PLENTY_PER_FLOOR * len(floors) and np.inf > present * excess > most):
            raise InputError(f"no layout of up to {most} new anchors reaches {p95_m:g} m everywhere")
        # A far more cautious step than that seldom passes the least that will do.
        wanted = min(max(wanted + 1, int(present * min(excess, 3) ** 0.5) - len(kept)), most)


def with_proposal(site: Site, tables: list[dict[str, Any]], *, keep: bool) -> Site:
    """Return the site with new anchors, beside its own or in their place."""
    return site.changed(anchors=[*(site.anchors if keep else ()), *tables])


def _expected(seen: Prospect) -> np.ndarray:
    """Weigh information (entry, place) by its chance, squared: an unreliable link does little for the tail."""
    return (seen.information * np.square(seen.heard * seen.clear)).astype(np.float32)


def _commonest_hardware(site: Site) -> dict[str, Any]:
    kinds = Counter((anchor.array, measured_by(site, anchor)) for anchor in site.anchors)
    array, measures = kinds.most_common(1)[0][0]
    hardware = {"measures": list(measures)} if array is None else {"array": array}
    if measures == ("level",):
        return hardware
    # An azimuth alone says nothing from a board that faces the floor.
    return {"yaw_deg": 0, "pitch_deg": 0 if array is None and "elevation" not in measures else -90} | hardware


def _mounting_heights_m(site: Site, floor: int, spots_m: np.ndarray) -> np.ndarray:
    """Return (spot,) the height of the anchors that hang under the same ceiling as each spot, or else of the storey."""
    building, anchors_m = site.building, site.positions_m[:-1]
    anchors_m = anchors_m[(site.served_floors[:-1] == floor) & (anchors_m[:, 2] > building.tag_heights_m[floor, 1])]
    ceilings_m, over_anchors_m = (_ceilings_m(building, floor, places_m) for places_m in (spots_m, anchors_m))
    storey_m = min(building.ceilings_m[floor] - UNDER_SLAB_M, building.levels_m[floor] + HIGHEST_M)
    heights_m = np.full(len(spots_m), storey_m)
    for ceiling_m in np.unique(over_anchors_m):
        own, alike_m = ceilings_m == ceiling_m, anchors_m[over_anchors_m == ceiling_m]
        if ceiling_m == building.ceilings_m[floor]:
            heights_m[own] = np.median(alike_m[:, 2])
        else:  # With no slab above, it may be a tall hall or a low wing, and only the anchors nearby tell which.
            heights_m[own] = alike_m[KDTree(alike_m[:, :2]).query(spots_m[own, :2])[1], 2]
    return heights_m


def _ceilings_m(building: Building, floor: int, places_m: np.ndarray) -> np.ndarray:
    """Return (place,) the height of the next slab above a floor at places (place, xyz), or of the roof."""
    ceilings_m = np.full(len(places_m), building.ceilings_m[-1])
    for above in range(len(building.levels_m) - 1, floor, -1):
        ceilings_m[building.on_slab(places_m, above)] = building.levels_m[above]
    return ceilings_m
