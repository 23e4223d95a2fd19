"""The error to expect of single fixes, everywhere in a site."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from crossfix.locating.zone_map import ZoneMap
from crossfix.radio.heights import usual_height_m
from crossfix.shared.site import Site
from crossfix.survey.planning.information import covariance_m2, prospect

#: The grid is this fine, unless that would give a floor or the site more places than these.
CELL_M, PLACES_PER_FLOOR, MAX_PLACES = 0.25, 6000, 24_000
#: Where buildings fill little of the area, the grid has up to this many times more cells, most of them outdoors.
_MAX_SPARE_CELLS = 4
#: At each place, this many packets are drawn: who hears them, by which paths, and the error that results.
PACKETS = 24
#: Some links are worse than others in ways that no site file shows. This is the spread of the logarithm of a fix's size
#: of error.
ERROR_SPREAD = 0.3
#: A place where fewer packets than this give a fix is marked as having none.
MIN_ANSWERED = 0.5
#: No anchor hears a tag beyond this distance, or through more slabs.
_REACH_M, _FLOORS_APART = 150.0, 2


@dataclass(frozen=True)
class FloorGrid:
    """Even cells over the area, the same on every floor."""

    min_m: np.ndarray  # (xy,)
    cell_m: np.ndarray  # (xy,)
    places_m: np.ndarray  # (floor, y, x, xyz): their centres, at the middle of the tags' heights
    on_slab: np.ndarray  # bool (floor, y, x): the cells that are part of their floor

    @staticmethod
    def of(site: Site, cell_m: float, most_per_floor: int) -> "FloorGrid":
        """Lay cells of about a size, or as much larger as keeps their number within a limit."""
        low_m, high_m = site.building.tag_box_m[:, :2]
        extent_m = high_m - low_m
        floor_m2 = max(extent_m.prod() / _MAX_SPARE_CELLS, *(outline.shape.area for outline in site.building.outlines))
        cell_m = max(cell_m, np.sqrt(floor_m2 / most_per_floor), extent_m.max() / most_per_floor)
        counts = np.maximum(extent_m / cell_m, 1).round().astype(int)
        x_m, y_m = (low_m[axis] + extent_m[axis] * (np.arange(n) + 0.5) / n for axis, n in enumerate(counts))
        z_m, y_m, x_m = np.meshgrid(usual_height_m(site, slice(None)), y_m, x_m, indexing="ij")
        places_m = np.stack([x_m, y_m, z_m], axis=-1)
        off_m = site.building.off_slab_m(places_m, np.arange(len(places_m))[:, None, None])
        # A floor that is narrower than a cell takes the nearest.
        return FloorGrid(low_m, extent_m / counts, places_m, (off_m < 0) | (off_m == off_m.min((1, 2), keepdims=True)))


@dataclass(frozen=True)
class Forecast:
    """Drawn horizontal errors, with NaN for a packet that gives no fix."""

    site: Site
    grid: FloorGrid
    error_m: np.ndarray  # (floor, y, x, packet)
    #: (floor, y, x): the cells that are forecast. They are those of the floors, and of the zones outdoors.
    covered: np.ndarray

    @property
    def mean_m(self) -> np.ndarray:
        """(floor, y, x): each cell's mean error, or NaN where no fix is possible or none is forecast."""
        answered = np.isfinite(self.error_m).mean(axis=-1)
        mean_m = np.nan_to_num(self.error_m).mean(axis=-1) / np.maximum(answered, 1e-9)
        return np.where(answered >= MIN_ANSWERED, mean_m, np.nan)

    def figures(self) -> dict[str, Any]:
        """Sum up the whole site, each floor and each zone, as plain JSON values."""
        places_m, building = self.grid.places_m.reshape(-1, 3), self.site.building
        error_m, mean_m = self.error_m.reshape(len(places_m), -1), self.mean_m.ravel()
        floor, zones = building.floor_of(places_m[:, 2]), ZoneMap(self.site)
        covered, on_slab = np.flatnonzero(self.covered), self.grid.on_slab.ravel()
        members: dict[str, list[int]] = {name: [] for name in zones.names}
        for place, names in zip(covered.tolist(), zones.holding(places_m[covered]), strict=True):
            for name in names:
                members[name].append(place)
        for zone in self.site.zones:  # One that is smaller than a cell takes the nearest.
            if not members[zone.name]:
                apart_m = np.linalg.norm(places_m[:, :2] - np.mean(zone.polygon_m, axis=0), axis=1)
                elsewhere = zone.floor is not None and floor != building.floor_names.index(zone.floor)
                members[zone.name] = [int(np.where(elsewhere | ~self.covered.ravel(), np.inf, apart_m).argmin())]

        def of(places: Any) -> dict[str, Any]:
            answers_m = error_m[places][np.isfinite(error_m[places])]
            return {
                "mean_m": round(float(answers_m.mean()), 3) if len(answers_m) else None,
                "p95_m": round(float(np.percentile(answers_m, 95)), 3) if len(answers_m) else None,
                "no_fix_share": round(float(np.isnan(mean_m[places]).mean()), 4),
            }

        return of(on_slab) | {
            "floors": [
                {"name": name} | of(on_slab & (floor == index)) for index, name in enumerate(building.floor_names)
            ],
            "zones": [{"name": name} | of(places) for name, places in members.items()],
        }


def forecast(site: Site) -> Forecast:
    """Forecast a site from its file alone."""
    floors = len(site.building.levels_m)
    grid = FloorGrid.of(site, CELL_M, min(PLACES_PER_FLOOR, MAX_PLACES // floors))
    covered, outdoors = grid.on_slab.copy(), ~site.building.inside(grid.places_m)
    outdoors[np.arange(floors) != site.building.ground_floor] = False
    covered[outdoors] |= np.array([bool(names) for names in ZoneMap(site).holding(grid.places_m[outdoors])], bool)
    error_m = np.full((*covered.shape, PACKETS), np.nan, np.float32)
    error_m[covered] = errors_at_m(site, grid.places_m[covered])
    return Forecast(site, grid, error_m, covered)


def figures_and_maps(site: Site) -> dict[str, Any]:
    """Return a forecast's figures, the area's corners, and by floor the mean errors as [y][x], as plain JSON values.

    A cell that is not forecast holds -1.
    """
    expected = forecast(site)
    mean_m = np.where(expected.covered, expected.mean_m.astype(float).round(3), -1)
    maps_m = dict(zip(site.building.floor_names, mean_m.tolist(), strict=True))
    return expected.figures() | {"min_m": site.area.min_m[:2], "max_m": site.area.max_m[:2], "maps_m": maps_m}


def errors_at_m(site: Site, places_m: np.ndarray) -> np.ndarray:
    """Draw errors (place, packet) at places (place, xyz). All places get the same draws, so that a map is smooth."""
    rng, floor = np.random.default_rng(0), site.building.floor_at(places_m)
    information = np.zeros((6, len(places_m), PACKETS), np.float32)
    coordinates = np.zeros((len(places_m), PACKETS), np.float32)

    def evenly() -> np.ndarray:
        return (rng.permutation(PACKETS) + 0.5) / PACKETS

    # These come before the anchors' draws, so that a further anchor changes only what it adds.
    direction_rad, size = np.pi * evenly(), np.quantile(_sizes(), evenly())
    for anchor, position_m in enumerate(site.positions_m):
        near = np.linalg.norm(places_m - position_m, axis=1) < _REACH_M
        near = np.flatnonzero(near & (np.abs(floor - site.served_floors[anchor]) <= _FLOORS_APART))
        seen, draw = prospect(site, anchor, places_m[near]), evenly()
        # They are mostly whole floors, and adding to a slice is several times quicker.
        own = slice(near[0], near[-1] + 1) if len(near) and np.ptp(near) < len(near) else near
        coordinates[own] += np.float32(seen.coordinates) * (draw < seen.heard[:, None])
        information[:, own] += seen.information[..., None] * (draw < (seen.heard * seen.clear)[:, None])
    xx, xy, yy = covariance_m2(site, information)
    cosine, sine = np.cos(direction_rad), np.sin(direction_rad)
    error_m = size * np.sqrt(xx * cosine**2 + 2 * xy * cosine * sine + yy * sine**2)
    return np.where(coordinates >= 2, error_m, np.nan).astype(np.float32)


def _sizes() -> np.ndarray:
    """Return an even sample of an error's size, before the covariance stretches it.

    A Gaussian error has a Rayleigh-distributed size in a uniform direction. `ERROR_SPREAD` scales that size.
    """
    share = (np.arange(100) + 0.5) / 100
    return np.outer(np.sqrt(-2 * np.log(share)), np.exp(ERROR_SPREAD * ndtri(share))).ravel()
