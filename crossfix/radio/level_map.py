"""What a survey found of each gateway's levels, beyond what distance and walls explain."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from crossfix.shared.files.arrays import open_arrays
from crossfix.shared.site import Site
from crossfix.shared.site.building import Building

#: A table has this many squares along x and y, of this size, about its gateway. Its rim is 0, for all that lies beyond.
SQUARES, SQUARE_M = 101, 0.5
MAX_BYTES = 1 << 28


@dataclass(frozen=True)
class LevelMap:
    """The contents of a level map's file: a table for each gateway and floor that the survey reached."""

    anchor: np.ndarray  # str (table,): the gateway's id
    floor: np.ndarray  # str (table,): the floor's name
    position_m: np.ndarray  # (table, xyz): where the gateway was
    extra_db: np.ndarray  # (table, x, y): by how much levels are higher than predicted

    def to_npz(self) -> bytes:
        """Return the contents of a NumPy .npz file."""
        np.savez_compressed(file := io.BytesIO(), **vars(self))
        return file.getvalue()

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read and check a file."""
        limit, advice = f"{MAX_BYTES:,} bytes", "Keep it beside the site file, or remove level_map"
        with open_arrays(path, "a level map", max_bytes=MAX_BYTES, limit=limit, advice=advice) as arrays:
            anchor, floor = (arrays[key].astype(str) for key in ("anchor", "floor"))
            found = cls(anchor, floor, arrays["position_m"].astype(float), arrays["extra_db"].astype(np.float32))
            tables = len(found.anchor)
            shapes = [(tables,), (tables,), (tables, 3), (tables, SQUARES, SQUARES)]
            if [each.shape for each in vars(found).values()] != shapes or not (np.abs(found.extra_db) < 100).all():
                raise ValueError("its arrays are not those that `crossfix calibrate` writes")
        return found


class LevelTables:
    """Looks a map up. A gateway that has been moved since the survey, by over a square, has no table."""

    def __init__(self, site: Site, surveyed: LevelMap) -> None:
        floors = {name: index for index, name in enumerate(site.building.floor_names)}
        self._table = np.zeros((len(site.anchors), len(floors)), np.int32)
        for table, (name, floor) in enumerate(zip(surveyed.anchor.tolist(), surveyed.floor.tolist(), strict=True)):
            if (anchor := site.anchor_index.get(name)) is not None and floor in floors:
                stayed = np.linalg.norm(site.positions_m[anchor] - surveyed.position_m[table]) <= SQUARE_M
                self._table[anchor, floors[floor]] = (table + 1) * stayed
        self._extra_db = np.pad(surveyed.extra_db.astype(np.float32), ((1, 0), (0, 0), (0, 0))).ravel()

    def extra_db(self, anchor: np.ndarray, offset_m: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Return (link, cell) for anchors (link,) and places (xyz, link, cell) from them, on floors (link, cell)."""
        x, y = (offset_m[:2] / SQUARE_M + SQUARES / 2).clip(0, SQUARES - 1).astype(np.int32)
        return self._extra_db.take((self._table[anchor[:, None], floor] * SQUARES + x) * SQUARES + y)


#: The engine, the tracker and the learner of a site share its tables. Each site has a `Building` of its own.
_by_building: WeakKeyDictionary[Building, LevelTables] = WeakKeyDictionary()


def level_tables(site: Site) -> LevelTables | None:
    """Return the tables of the map that a site file names, if it names one."""
    if site.level_map and site.building not in _by_building:
        _by_building[site.building] = LevelTables(site, LevelMap.load(site.folder / site.level_map))
    return _by_building[site.building] if site.level_map else None
