"""Where each fix's tag is looked for, cut into the first tiles of the search.

Tiles are float32 (fix, field, tile). Their fields are a centre and a size along three axes, of which the last is the
height; the logarithm of the prior chance of their range of heights; and their floor.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache

import numpy as np

from crossfix.radio.heights import layers
from crossfix.radio.links import medians
from crossfix.shared.columns import Columns
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

CENTRE, SIZE, LOG_CHANCE, FLOOR, USUAL = slice(0, 3), slice(3, 6), 6, 7, 8
FIELDS = 9
#: The search reaches at least this far beyond the anchors that heard a tag, but a tag is usually nearer to them.
REACH_M = 25.0
NEAR_M = 10.0
#: How far the inner belt of tiles around the area reaches, and the middle one that a site with walls also has.
BELT_M, MIDDLE_BELT_M = 5.0, 11.0
#: The floor of the anchor that heard a tag best is searched, and those on either side. Without levels it is the floor
#: of the middle one of the anchors that heard it.
FLOORS = 3
#: A tag this many times further from a cluster of ranging anchors than they are from their middle is far from it.
FAR = 2.0
#: The layers of the first tiles: those of `layers`, and the usual heights standing in for all three.
_USUAL_LAYER, _ROUGH_LAYER = 0, 3


def empty_tiles(fixes: int, count: int) -> np.ndarray:
    """Make room for tiles. Each field lies in one piece of memory, which numpy runs through twice as fast."""
    return np.empty((FIELDS, fixes, count), np.float32).swapaxes(0, 1)


@dataclass(frozen=True)
class Neighbourhoods(Columns):
    """The anchors that heard each fix (fix, ...), in brief."""

    low_m: np.ndarray  # (fix, xy): the corners of the box around them
    high_m: np.ndarray
    first_floor: np.ndarray  # the lowest that is searched
    range_m: np.ndarray  # the median, or NaN

    @staticmethod
    def of(site: Site, joined: Joined) -> "Neighbourhoods":
        """Sum up a batch."""
        heard_m, building = site.positions_m[joined.reports.anchor], site.building
        low_m, high_m = (edge.reduceat(heard_m[:, :2], joined.first_row) for edge in (np.minimum, np.maximum))
        first_floor = np.zeros(len(joined), int)
        if (spare := len(building.levels_m) - FLOORS) > 0:
            floors, rssi_dbm = site.served_floors[joined.reports.anchor], joined.reports.rssi_dbm
            loudest = np.lexsort((-rssi_dbm, joined.fix))[joined.first_row]  # NaN sorts last.
            middle = medians(floors.astype(float), joined.fix, len(joined)).astype(int)
            floor = np.where(np.isfinite(rssi_dbm[loudest]), floors[loudest], middle)
            first_floor = (floor - FLOORS // 2).clip(0, spare)
        range_m = medians(joined.reports.range_m, joined.fix, len(joined)).astype(float).clip(0, 1e4)
        return Neighbourhoods(low_m, high_m, first_floor, range_m)

    @property
    def middle_m(self) -> np.ndarray:
        """(fix, xy): the centre of each neighbourhood."""
        return (self.low_m + self.high_m) / 2

    @property
    def spread_m(self) -> np.ndarray:
        """How far the furthest may be from their middle."""
        return np.linalg.norm(self.high_m - self.low_m, axis=1) / 2

    @property
    def near_m(self) -> np.ndarray:
        """The tag is seldom further from their middle than this."""
        return self.spread_m + np.fmax(NEAR_M, self.range_m)

    @property
    def far(self) -> np.ndarray:
        """Mark the fixes whose ranges put the tag on a thin ring around the anchors."""
        return self.range_m > FAR * self.spread_m + 1

    def core_m(self, site: Site) -> tuple[np.ndarray, np.ndarray]:
        """Return the corners (fix, xy) of the part of the area that lies near the anchors."""
        low_m, high_m = site.building.tag_box_m[:, :2]
        near_m = np.fmax(NEAR_M, 1.5 * self.range_m)[:, None]
        return (
            np.maximum(np.minimum(self.low_m, high_m) - near_m, low_m),
            np.minimum(np.maximum(self.high_m, low_m) + near_m, high_m),
        )


class Space(ABC):
    """Coordinates for the search of a batch of fixes, counted from the middle of the anchors that heard each."""

    def __init__(self, site: Site, around: Neighbourhoods) -> None:
        self.site, self.around = site, around
        self.origin_m = np.column_stack([around.middle_m, site.building.levels_m[around.first_floor]])

    @abstractmethod
    def first_tiles(self) -> np.ndarray:
        """Cover the space."""

    @abstractmethod
    def centres_m(self, tiles: np.ndarray) -> np.ndarray:
        """Return (fix, xyz, tile), from `origin_m`."""

    @abstractmethod
    def sides_m(self, tiles: np.ndarray) -> np.ndarray:
        """Return the lengths (fix, axis, tile) of the tiles' sides."""

    def blur_m(self, tiles: np.ndarray) -> np.ndarray:
        """Return (fix, axis, tile) how much a range may change along each side."""
        return self.sides_m(tiles)

    def _stack(self, plan: np.ndarray, layer: np.ndarray) -> np.ndarray:
        """Raise a plan (fix, centre or size, axis, tile) into its layers (tile,), on every floor that is searched."""
        floor = self.around.first_floor[:, None] + np.arange(min(FLOORS, len(self.site.building.levels_m)))
        usual, *unusual = layers(self.site, floor)
        bottom_m, top_m, share = map(np.array, zip(usual, *unusual, usual._replace(share=1), strict=True))
        heights_m = np.array([(bottom_m + top_m) / 2 - self.origin_m[:, 2:], top_m - bottom_m], np.float32)
        tiles = empty_tiles(len(floor), floor.shape[1] * len(layer))
        by_floor = tiles.reshape(len(floor), FIELDS, -1, len(layer))
        by_floor[:, :2], by_floor[:, 3:5] = plan[:, 0, :, None], plan[:, 1, :, None]
        by_floor[:, 2], by_floor[:, 5] = heights_m.transpose(0, 2, 3, 1).take(layer, axis=3)
        by_floor[:, LOG_CHANCE], by_floor[:, FLOOR] = np.log(share, dtype="f4")[layer], floor[..., None].astype("f4")
        by_floor[:, USUAL] = (layer == _USUAL_LAYER) | (layer == _ROUGH_LAYER)
        return tiles


class Grid(Space):
    """The world's own axes. Small tiles cover the area near the anchors, and belts of large ones lie around it."""

    def __init__(self, site: Site, around: Neighbourhoods, columns: int) -> None:
        """`columns` of the 64 small tiles lie along x."""
        super().__init__(site, around)
        self._columns = columns

    def first_tiles(self) -> np.ndarray:
        """See `Space`."""
        low_m, high_m = (corner_m - self.around.middle_m for corner_m in self.around.core_m(self.site))
        reach_m = np.fmax(REACH_M, self.around.range_m)[:, None]
        (fixed_m, *weights), layer = _grid_plan(self._columns, walled=bool(self.site.walls))
        parts_m = (each[:, None, :, None].astype(np.float32) for each in (low_m, high_m, reach_m))
        return self._stack(sum(map(np.multiply, weights, parts_m), fixed_m), layer)

    def centres_m(self, tiles: np.ndarray) -> np.ndarray:
        """See `Space`."""
        return tiles[:, CENTRE]

    def sides_m(self, tiles: np.ndarray) -> np.ndarray:
        """See `Space`."""
        return tiles[:, SIZE]


class Rings(Space):
    """Distance and bearing, for a tag far from a cluster of ranging anchors.

    Its likelihood is a long, thin arc, which square tiles would have to be tiny to follow.
    """

    def first_tiles(self) -> np.ndarray:
        """The narrowest rings lie about the median range. Wide ones inside and outside allow for wrong ranges."""
        range_m, band_m = self.around.range_m[:, None], self.around.spread_m[:, None] + 1
        edges_m = np.hstack([0 * range_m, range_m + band_m * [-1, -1 / 3, 1 / 3, 1], range_m + band_m + NEAR_M])

        def sectors(count: int) -> np.ndarray:
            return _plan(edges_m, np.tile(np.linspace(-np.pi, np.pi, count + 1), (len(edges_m), 1)))

        return self._stack(*_layered(sectors(20), sectors(4), sectors(4)))

    def centres_m(self, tiles: np.ndarray) -> np.ndarray:
        """See `Space`."""
        return np.stack([tiles[:, 0] * np.cos(tiles[:, 1]), tiles[:, 0] * np.sin(tiles[:, 1]), tiles[:, 2]], axis=1)

    def sides_m(self, tiles: np.ndarray) -> np.ndarray:
        """See `Space`."""
        sides_m = tiles[:, SIZE].copy()
        sides_m[:, 1] *= np.abs(tiles[:, 0])
        return sides_m

    def blur_m(self, tiles: np.ndarray) -> np.ndarray:
        """Along a ring, an anchor's range changes only as much as the anchor lies off the ring's centre."""
        blur_m = tiles[:, SIZE].copy()
        blur_m[:, 1] *= np.maximum(self.around.spread_m, 1).astype(np.float32)[:, None]
        return blur_m


@cache
def _grid_plan(columns: int, *, walled: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return a `Grid`'s plan (term, centre or size, axis, tile), and its tiles' layers (tile,).

    A plan is linear in the low corner of the small tiles, their high corner, and the reach. The terms are a constant,
    and the weights of those three.
    """
    metre, low, high, reach = np.eye(4)[..., None]

    def core(columns: int, rows: int) -> np.ndarray:
        return _plan(*(np.linspace(low[:, 0], high[:, 0], count + 1, axis=1) for count in (columns, rows)))

    def belt(inner: np.ndarray, outer: np.ndarray, parts: int) -> np.ndarray:
        edges = np.hstack([low - outer, np.hstack([*np.linspace(low - inner, high + inner, parts + 1)]), high + outer])
        return _plan(edges, edges)[..., _rim(parts + 2)]

    rows, inner, middle = 64 // columns, BELT_M * metre, MIDDLE_BELT_M * metre
    belts = [belt(0 * metre, inner, 4), belt(inner, reach, 2)]
    if walled:  # Their losses change from place to place, so a large tile's centre says little of it.
        belts[1:] = belt(inner, middle, 4), belt(middle, reach, 2)
    unusual = core(columns // 2, rows // 2)
    return _layered(core(columns, rows), unusual, unusual, np.concatenate(belts, -1))


def _layered(*plans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join plans (..., tile) for the layers in their order, and return each tile's layer (tile,) too."""
    return np.concatenate(plans, -1), np.arange(len(plans)).repeat([plan.shape[-1] for plan in plans])


def _plan(first_edges: np.ndarray, second_edges: np.ndarray) -> np.ndarray:
    """Return (fix, centre or size, axis, tile) for the rectangles between edges (fix, edge) along two axes."""
    plan = np.empty((len(first_edges), 2, 2, first_edges.shape[1] - 1, second_edges.shape[1] - 1), np.float32)
    for axis, edges in enumerate((first_edges[:, :, None], second_edges[:, None])):
        size = np.diff(edges, axis=1 + axis)
        plan[:, 0, axis], plan[:, 1, axis] = np.delete(edges, -1, axis=1 + axis) + size / 2, size
    return plan.reshape(len(plan), 2, 2, -1)


def _rim(side: int) -> np.ndarray:
    """Mark (tile,) the outermost tiles of a square plan."""
    return np.pad(np.zeros((side - 2, side - 2), bool), 1, constant_values=True).ravel()
