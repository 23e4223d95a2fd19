"""A learned prior: where tags go, seen from above."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crossfix.shared.files.arrays import open_arrays
from crossfix.shared.site import Site

MAX_CELLS = 1 << 21


@dataclass(frozen=True)
class Occupancy:
    """The contents of a prior's file."""

    min_m: np.ndarray  # (xy,): the corner of the first cell
    cell_m: float
    weight: np.ndarray  # (y, x) for all floors alike, or (floor, y, x); in any unit
    #: The names of the floors, if each has its own weights.
    floors: tuple[str, ...] = ()

    def to_npz(self) -> bytes:
        """Return the contents of a NumPy .npz file."""
        file = io.BytesIO()
        weight, floors = self.weight.astype(np.float32), np.array(self.floors, str)
        np.savez_compressed(file, min_m=self.min_m, cell_m=self.cell_m, weight=weight, floors=floors)
        return file.getvalue()


def load_occupancy(path: Path) -> Occupancy:
    """Read and check a prior's file."""
    limit, advice = f"{MAX_CELLS} cells", "Keep the prior beside the site file, or remove [prior]"
    with open_arrays(path, "a prior", max_bytes=8 * MAX_CELLS + 4096, limit=limit, advice=advice) as arrays:
        min_m, cell_m, weight = (arrays[key].astype(float) for key in ("min_m", "cell_m", "weight"))
        floors = tuple(map(str, np.ravel(arrays.get("floors", ()))))
        layers = (len(floors),) if floors else ()
        if (min_m.shape, cell_m.shape, weight.ndim, weight.shape[:-2]) != ((2,), (), 2 + len(layers), layers):
            raise ValueError("it needs min_m (x, y), a single cell_m and weight (y, x), or floors and (floor, y, x)")
        if not (np.isfinite(min_m).all() and 1e-3 <= cell_m <= 1e3 and 0 < weight.sum() < np.inf and weight.min() >= 0):
            raise ValueError("cell_m must be from 0.001 to 1000, and weight finite, not negative and not all zero")
    return Occupancy(min_m, float(cell_m), weight, floors)


class Prior:
    """Gives the prior's mean density over any rectangle, from a summed-area table for each floor.

    It says where on a floor tags go, and not on which floor. A floor that it does not know is even.
    """

    def __init__(self, site: Site, occupancy: Occupancy, even_share: float) -> None:
        self._min_m, self._cell_m = occupancy.min_m, occupancy.cell_m
        weight = occupancy.weight.reshape(-1, *occupancy.weight.shape[-2:]).astype(float)
        totals = weight.sum(axis=(1, 2), keepdims=True)
        area_m2 = np.prod(np.subtract(site.area.max_m, site.area.min_m)[:2])
        density = weight * (area_m2 / occupancy.cell_m**2 / np.where(totals > 0, totals, 1))
        self._table = np.pad(density.cumsum(axis=1).cumsum(axis=2), ((0, 0), (1, 0), (1, 0)))
        self._last = np.array(weight.shape[:0:-1], np.float32)[:, None]
        names = site.building.floor_names
        layer_of = {name: layer for layer, name in enumerate(occupancy.floors)} or dict.fromkeys(names, 0)
        layer = np.array([layer_of.get(name, -1) for name in names])
        #: (floor,): where each floor's table starts, and the share of its prior that the table holds.
        self._first = np.maximum(layer, 0) * self._table[0].size
        self._learned = np.where((layer >= 0) & (totals[layer, 0, 0] > 0), 1 - even_share, 0).astype(np.float32)

    def density(self, origin_m: np.ndarray, centre_m: np.ndarray, size_m: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Return (fix, cell), against an even prior.

        Cells have centres and sizes (fix, xy, cell) from origins (fix, xy), and lie on floors (fix, cell).
        """
        width = np.maximum(size_m / self._cell_m, 1).astype(np.float32)
        start = ((origin_m - self._min_m) / self._cell_m).astype(np.float32)[..., None] - width / 2 + 0.5
        start = start + centre_m / self._cell_m
        low, high = np.floor(start), np.floor(start + width)
        cells = np.maximum((high - low).prod(axis=1), 1)
        (x0, y0), (x1, y1) = (np.clip(edge, 0, self._last).astype(np.intp).swapaxes(0, 1) for edge in (low, high))
        first, learned = self._first.take(floor), self._learned.take(floor)
        y0, y1 = first + y0 * self._table.shape[2], first + y1 * self._table.shape[2]
        total = self._table.take(y1 + x1) - self._table.take(y1 + x0) - self._table.take(y0 + x1)
        return learned * (total + self._table.take(y0 + x0)).astype(np.float32) / cells + (1 - learned)
