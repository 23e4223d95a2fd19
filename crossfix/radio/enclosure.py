"""The six surfaces around a point of a building, off which its echoes come: four walls, a floor and a ceiling.

Flat vectors are complex numbers here, x + iy, so that a product turns one.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from crossfix.shared.site import Site
from crossfix.shared.site.building import Building
from crossfix.shared.site.segments import meetings

#: (low and high, xy): the directions in which the four walls are looked for, in an enclosure's own axes.
SIDES = np.array([[-1, -1j], [1, 1j]])
#: A side that has no wall gets one so far away that its echo is lost.
OPEN_SIDE_M = 1000.0
#: A board that is drawn on a surface still has its case and bracket between them.
MIN_CLEARANCE_M = 0.08
#: A ceiling is a slab's thickness under the next floor, but always a little above what hangs from it.
_SLAB_THICKNESS_M, _HEADROOM_M = 0.3, 0.15
#: A wall that faces further than 44 degrees from a side belongs to the next side.
_MIN_FACING = 0.72
#: To find the nearest piece of wall, each is sampled at about this step.
_SAMPLE_STEP_M = 0.25


@dataclass(frozen=True)
class Enclosure:
    """The surfaces around some points (...), as planes. Its own x and y follow the walls, whatever the site's axes."""

    heading: np.ndarray  # complex (...): its x axis, within 45 degrees of the site's
    normals: np.ndarray  # complex (..., low and high, xy): each wall's outward unit normal, in the site's axes
    clearance_m: np.ndarray  # (..., low and high, xyz): how far each surface is
    #: bool (..., low and high, xyz): the site file has a wall or slab there. Else it is only where the site ends.
    drawn: np.ndarray

    def __getitem__(self, index: np.ndarray | int | None) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    def outwards_m(self, offset_m: np.ndarray) -> np.ndarray:
        """Return how far (..., low and high, xyz) offsets (..., xyz) lead towards each surface."""
        walls_m = (flat(offset_m)[..., None, None] * self.normals.conj()).real
        levels_m = np.broadcast_to(offset_m[..., 2, None] * [-1, 1], walls_m.shape[:-1])
        return np.concatenate([walls_m, levels_m[..., None]], -1)

    def seen_from(self, offset_m: np.ndarray) -> Self:
        """Return the same surfaces, measured from points that are some offsets (..., xyz) away."""
        return replace(self, clearance_m=self.clearance_m - self.outwards_m(offset_m))

    def confined_m(self, offset_m: np.ndarray) -> np.ndarray:
        """Move offsets (..., xyz) that lie beyond a surface back onto it."""
        beyond_m = np.maximum(self.outwards_m(offset_m) - self.clearance_m, 0)
        back_m = (beyond_m[..., :2] * self.normals).sum(axis=(-2, -1))
        return offset_m - np.stack([back_m.real, back_m.imag, beyond_m[..., 1, 2] - beyond_m[..., 0, 2]], -1)


def flat(vectors: np.ndarray) -> np.ndarray:
    """Turn vectors (..., xy or xyz) into complex numbers (...)."""
    return vectors[..., 0] + 1j * vectors[..., 1]


def anchor_enclosures(site: Site) -> Enclosure:
    """Return the surfaces around each anchor (anchor,), whose axes follow the wall that is nearest to it."""
    building, origins_m = site.building, site.path_origins_m
    heading, level = np.ones(len(origins_m), complex), building.floor_of(origins_m[:, 2])
    for number in np.unique(level).tolist():
        pieces_m = np.concatenate([walls_of(building, number), building.indoors[number].edges_m])
        start_m, end_m = nearest_pieces_m(pieces_m, flat(origins_m[level == number]))
        heading[level == number] = np.exp(0.25j * np.angle((end_m - start_m) ** 4))
    found = enclosures(building, origins_m, heading).seen_from(site.positions_m - origins_m)
    return replace(found, clearance_m=found.clearance_m.clip(MIN_CLEARANCE_M))


def enclosures(building: Building, points_m: np.ndarray, heading: np.ndarray) -> Enclosure:
    """Return the surfaces around points (point, xyz), whose x axes are given as unit complex numbers (point,).

    The walls are the first that are met along each axis, so an enclosure reaches through a door that is in line with
    the point. Where no wall is met, the building's outline stands in. From outdoors, it is the outer face.
    """
    rays = (heading[:, None, None] * SIDES).ravel()
    starts_m, level = flat(points_m).repeat(SIDES.size), building.floor_of(points_m[:, 2])
    reach_m, normals, drawn = np.full(len(rays), np.inf), rays.copy(), np.zeros(len(rays), bool)
    for number in np.unique(level).tolist():
        own = np.flatnonzero(level.repeat(SIDES.size) == number)
        reach_m[own], normals[own] = first_hits(walls_of(building, number), starts_m[own], rays[own])
        drawn[own] = np.isfinite(reach_m[own])
        own = own[~drawn[own]]
        reach_m[own], normals[own] = first_hits(building.indoors[number].edges_m, starts_m[own], rays[own])
    facing = (rays * normals.conj()).real
    found = np.isfinite(reach_m) & (facing > _MIN_FACING)
    walls_m, normals = np.where(found, reach_m * facing, OPEN_SIDE_M), np.where(found, normals, rays)

    ceiling_m, covered = np.full(len(points_m), building.ceilings_m[-1]), np.zeros(len(points_m), bool)
    for number in range(len(building.levels_m) - 1, level.min(initial=len(building.levels_m)), -1):
        under = (level < number) & building.on_slab(points_m, number)
        ceiling_m[under] = np.maximum(building.levels_m[number] - _SLAB_THICKNESS_M, points_m[under, 2] + _HEADROOM_M)
        covered |= under
    levels_m = np.column_stack(
        [points_m[:, 2] - building.levels_m[building.floor_at(points_m)], ceiling_m - points_m[:, 2]]
    )
    slabs = np.column_stack([np.full(len(points_m), len(building.levels_m) > 1), covered])
    shape = (-1, *SIDES.shape)
    return Enclosure(
        heading,
        normals.reshape(shape),
        np.dstack([walls_m.reshape(shape), levels_m]),
        np.dstack([drawn.reshape(shape), slabs]),
    )


def walls_of(building: Building, floor: int) -> np.ndarray:
    """Return the pieces of wall (piece, start and end, xy) of one floor that have a length."""
    pieces_m = building.segments_m[building.segment_floor == floor]
    return pieces_m[(pieces_m[:, 0] != pieces_m[:, 1]).any(axis=1)]


def first_hits(pieces_m: np.ndarray, starts_m: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow rays, given as complex starts and unit directions (ray,), to the first of some pieces (piece, end, xy).

    Returns how far (ray,) that is, or infinity, and the piece's unit normal that leads away from the start.
    """
    reach_m, normals = np.full(len(rays), np.inf), rays.copy()
    if not (len(pieces_m) and len(rays)):
        return reach_m, normals
    across = 1j * np.sign(flat(pieces_m[:, 1] - pieces_m[:, 0]))
    with np.errstate(divide="ignore", invalid="ignore"):  # A ray along a wall gives NaN, which meets nothing.
        for ray, piece, met_m in meetings(_pairs(starts_m), _pairs(rays), pieces_m):
            np.fmin.at(reach_m, ray, np.where(met_m > 0, met_m, np.inf))
            first = met_m == reach_m[ray]
            normals[ray[first]] = across[piece[first]]
    return reach_m, np.where((rays * normals.conj()).real < 0, -normals, normals)


def nearest_pieces_m(pieces_m: np.ndarray, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the complex starts and ends (point,) of the pieces (piece, end, xy) nearest to complex points (point,)."""
    start_m, end_m = flat(pieces_m).T
    counts = np.round(np.abs(end_m - start_m) / _SAMPLE_STEP_M).astype(int).clip(0, 4000) + 1
    piece = np.arange(len(counts)).repeat(counts)
    share = (np.arange(len(piece)) - (counts.cumsum() - counts)[piece] + 0.5) / counts[piece]
    samples_m = start_m[piece] + share * (end_m - start_m)[piece]
    nearest = piece[KDTree(_pairs(samples_m), balanced_tree=False).query(_pairs(points_m))[1]]
    return start_m[nearest], end_m[nearest]


def _pairs(numbers: np.ndarray) -> np.ndarray:
    return np.column_stack([numbers.real, numbers.imag])
