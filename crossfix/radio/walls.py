"""The loss through walls and slabs from each anchor to any place, tabulated once for a site."""

import hashlib
from collections import OrderedDict
from weakref import WeakKeyDictionary

import numpy as np

from crossfix.radio.heights import usual_height_m
from crossfix.radio.propagation import MOST_LOSS_DB, effective_loss_db
from crossfix.radio.shadows import shadows_db
from crossfix.shared.site import Site
from crossfix.shared.site.building import Building

#: An anchor's table has this many squares along x and along y. They are 0.25 m wide under the anchor and grow with
#: distance, fourfold at `HALF_WAY_M`, so that a table of one size covers a site of any extent.
SQUARES = 80
HALF_WAY_M = 10.0
#: A table has a layer for the anchor's own floor and for the two above and below. Further floors use the last.
LAYERS = 5
#: Calibration makes many engines whose anchors and walls are the same, so this many anchors' tables are kept.
_KEPT_TABLES = 512
_kept: OrderedDict[bytes, np.ndarray] = OrderedDict()


class WallLosses:
    """Looks up the effective loss to a tag at its usual height."""

    def __init__(self, site: Site, headings: np.ndarray | None = None) -> None:
        """`headings` (anchor,), as unit complex numbers, turn each table's x axis. `loss_db` takes offsets in those."""
        building, headings = site.building, np.ones(len(site.anchors)) if headings is None else headings
        self._floor = site.served_floors
        parts = (building.segments_m, building.segment_floor, building.barrier_loss_db, building.ceilings_m)
        fingerprint = hashlib.sha256(
            b"".join(p.tobytes() for p in (*parts, building.tag_heights_m, building.tag_box_m))
            + b"".join(outline.shape.wkb for outline in building.outlines)
        )
        tables = []
        for anchor, origin_m in enumerate(site.path_origins_m):
            key = fingerprint.digest() + np.round([origin_m, site.positions_m[anchor]], 2).tobytes()
            key += np.complex64(headings[anchor]).tobytes()
            table = _kept.pop(key, None)
            tables.append(_tabulate(site, anchor, headings[anchor]) if table is None else table)
            _kept[key] = tables[-1]
            if len(_kept) > _KEPT_TABLES:
                _kept.popitem(last=False)
        #: Flat (anchor, layer, x, y).
        self.tables_db = np.concatenate(tables, axis=None)

    def loss_db(self, anchor: np.ndarray, offset_m: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Return (link, cell) for anchors (link,) and places (xyz, link, cell) from them, on floors (link, cell)."""
        warped = np.abs(offset_m[:2])
        warped += HALF_WAY_M
        np.divide(offset_m[:2], warped, out=warped)
        warped *= SQUARES / 2 - 1e-3
        warped += SQUARES / 2
        x, y = warped.astype(np.int32)
        # Numbered through all anchors' tables, this is the first layer of each link's.
        first = LAYERS * anchor[:, None].astype(np.int32)
        index = floor + (first + LAYERS // 2 - self._floor[anchor, None]).astype(np.int32)
        np.minimum(np.maximum(index, first, out=index), first + (LAYERS - 1), out=index)
        for square in (x, y):
            index *= SQUARES
            index += square
        return self.tables_db.take(index)


#: The engine and the tracker of a site share its tables. Each site has a `Building` of its own.
_by_building: WeakKeyDictionary[Building, WallLosses] = WeakKeyDictionary()


def wall_losses(site: Site, headings: np.ndarray | None = None) -> WallLosses | None:
    """Return a site's tables, or None if it has nothing that could stand in a signal's way."""
    if not site.building.barriers:
        return None
    if headings is not None:
        return WallLosses(site, headings)
    if site.building not in _by_building:
        _by_building[site.building] = WallLosses(site)
    return _by_building[site.building]


def _tabulate(site: Site, anchor: int, heading: complex) -> np.ndarray:
    """Return one anchor's table (layer, x, y)."""
    building, origin_m = site.building, site.path_origins_m[anchor]
    warped = (np.arange(SQUARES) + 0.5) * (2 / SQUARES) - 1
    side_m = HALF_WAY_M * warped / (1 - np.abs(warped))
    offset_m = heading * (side_m[:, None] + 1j * side_m).ravel()
    xy_m = (np.array([offset_m.real, offset_m.imag]) + site.positions_m[anchor, :2, None]).T
    floors = site.served_floors[anchor] + np.arange(LAYERS) - LAYERS // 2
    exists = (floors >= 0) & (floors < len(building.levels_m))
    heights_m, shift_m = (
        usual_height_m(site, floors[exists]),
        (site.positions_m[anchor] - origin_m)[:2] @ [1, 1j] / heading,
    )
    loss_db = shadows_db(building, origin_m, heading, side_m + np.array([[shift_m.real], [shift_m.imag]]), heights_m)
    for layer_db, height_m in zip(loss_db, heights_m, strict=True):
        layer_db += building.slab_loss_db(origin_m, xy_m, height_m).reshape(SQUARES, SQUARES)
    table_db = np.full((LAYERS, SQUARES, SQUARES), MOST_LOSS_DB, np.float32)
    table_db[exists] = effective_loss_db(loss_db.astype(np.float32))
    return table_db
