"""The echoes off the surfaces of an enclosure, by the image method. The simulator and the model's tables both use it.

A path off a surface is as long as the straight one from the tag's mirror image in it, and arrives from there. A path
off several has the image of an image. Surfaces are numbered: x low, x high, y low, y high, floor, ceiling.
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from crossfix.radio.enclosure import Enclosure
from crossfix.shared.geometry import WAVENUMBER_RAD_M, phasor
from crossfix.shared.site import Site

FLOOR, CEILING, NO_SURFACE = 4, 5, 6
#: A wall this close to an anchor is near: the phase of its echo changes only slowly as the tag moves.
NEAR_WALL_M = 0.55
#: (path, bounce): the paths that a model expects. Each meets at most one surface of each axis, and the first none.
_EXPECTED = np.array(list(product((NO_SURFACE, 0, 1), (NO_SURFACE, 2, 3), (NO_SURFACE, FLOOR, CEILING))))
#: A usual surface, between plasterboard and concrete.
_PERMITTIVITY = np.full((1, 6), 4.0, np.float32)
#: An element's amplitude is ((1 + cos off boresight) / 2) to this power, but no less than the second figure.
_PATTERN_EXPONENT, _BACK_LOBE = 1.5, 0.1
#: A tag in another room is taken to have that room's walls this far behind it.
_BEHIND_TAG_M = 1.5


class Images(NamedTuple):
    """The paths of some links, in the site's axes."""

    arrival_m: np.ndarray  # (xyz, link, path): from the anchor to the tag's image
    length_m: np.ndarray  # (link, path)
    departure: np.ndarray  # (xyz, link, path): the unit vector along which the path leaves the tag
    reflection: np.ndarray  # (vertical and horizontal, link, path): the product of Fresnel's coefficients


class Echoes(NamedTuple):
    """The paths from some places to one anchor, as that anchor meets them."""

    cosines: np.ndarray  # (place, path, yz): where each arrives from, in the anchor's frame
    excess_m: np.ndarray  # (place, path): how much longer it is than the direct one
    amplitude: np.ndarray  # (V and H, place, path): signed, over the direct path's
    near: np.ndarray  # bool (path,): it meets no surface but near walls


def fresnel(permittivity: np.ndarray | float, cosine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the reflection coefficients of a field across the plane of incidence, and of one along it.

    A vertical field lies in that plane at the floor and the ceiling, and nearly across it at a wall.
    """
    root = np.sqrt(permittivity - 1 + cosine**2)
    return (cosine - root) / (cosine + root), (permittivity * cosine - root) / (permittivity * cosine + root)


def images(around: Enclosure, tag_m: np.ndarray, bounces: np.ndarray, permittivity: np.ndarray) -> Images:
    """Trace paths from tags (link, xyz) to the points from which they and the enclosures (link,) are measured.

    `bounces` (path, bounce) lists each path's surfaces, from the tag on, and `permittivity` is (link or 1, surface).
    """
    links = len(tag_m)
    # (normal's xyz, clearance and permittivity; link, surface). The last surface is none, and mirrors nothing.
    planes = np.zeros((5, links, NO_SURFACE + 1), np.float32)
    walls = around.normals.mT.reshape(-1, 4)
    planes[0, :, :FLOOR], planes[1, :, :FLOOR], planes[2, :, FLOOR:NO_SURFACE] = walls.real, walls.imag, (-1, 1)
    planes[3, :, :NO_SURFACE] = around.clearance_m.mT.reshape(-1, NO_SURFACE)
    planes[4, :, :NO_SURFACE], planes[4, :, NO_SURFACE] = permittivity, 2
    met = [planes[..., surface] for surface in bounces.T]

    image_m = tag_m.T.astype(np.float32)[..., None]
    # Of two walls that form a corner, a path first meets the one to which the tag is nearer, against the anchor. The
    # order matters only where the corner is not square.
    first, second = bounces.T[:2]
    corner = np.flatnonzero((first < FLOOR) & (second < FLOOR) & (first // 2 != second // 2))
    one, other = met[0][..., corner], met[1][..., corner]
    swap = _dot(image_m, one) * other[3] < _dot(image_m, other) * one[3]
    met[0][..., corner], met[1][..., corner] = np.where(swap, other, one), np.where(swap, one, other)
    for plane in met:
        image_m = image_m + 2 * (plane[3] - _dot(image_m, plane)) * plane[:3]

    length_m = np.sqrt(_dot(image_m, image_m) + 1e-8)
    backwards, reflection = image_m / length_m, np.ones((2, *length_m.shape), np.float32)
    for plane, surface in zip(met[::-1], bounces.T[::-1], strict=True):
        cosine = _dot(backwards, plane)
        backwards = backwards - 2 * cosine * plane[:3]
        both = np.stack(fresnel(plane[4], np.abs(cosine)))
        reflection *= np.where(surface == NO_SURFACE, 1, np.where(surface < FLOOR, both, both[::-1]))
    return Images(image_m, length_m, -backwards, reflection)


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]


def near_walls(clearance_m: np.ndarray) -> np.ndarray:
    """Mark (low and high, xyz) the surfaces that are near walls."""
    return (clearance_m < NEAR_WALL_M) & [True, True, False]


def echoes(rotation: np.ndarray, around: Enclosure, offset_m: np.ndarray, *, only_near: bool = False) -> Echoes:
    """Trace the paths from places (place, xyz), which count from an anchor with a rotation (site from anchor)."""
    near = np.asarray(np.append(near_walls(around.clearance_m).T, True)[_EXPECTED].all(axis=1))
    bounces, near = (_EXPECTED[near], near[near]) if only_near else (_EXPECTED, near)
    reach_m = around.outwards_m(offset_m)
    clearance_m = np.where(reach_m > around.clearance_m + 1e-3, reach_m + _BEHIND_TAG_M, around.clearance_m)
    found = images(replace(around, clearance_m=clearance_m), offset_m, bounces, _PERMITTIVITY)
    arrival, length_m = np.moveaxis(found.arrival_m / found.length_m, 0, -1), found.length_m
    local = arrival @ rotation.astype(np.float32)

    # A board that is rolled or tilted has its V port partly on the horizontal field.
    (vertical, horizontal), up, direct = found.reflection, rotation[:, 2].astype(np.float32), arrival[:, 0]
    upright, sideways = up[2] - local[:, 0, 2] * direct[:, 2], up[0] * direct[:, 1] - up[1] * direct[:, 0]
    share = (upright**2 / (upright**2 + sideways**2 + 1e-9))[:, None]
    ports = np.stack([horizontal + share * (vertical - horizontal), vertical + share * (horizontal - vertical)])

    gain = np.maximum(np.abs((1 + local[..., 0]) / 2) ** _PATTERN_EXPONENT, _BACK_LOBE) / length_m
    return Echoes(local[..., 1:], length_m - length_m[:, :1], ports * gain / gain[:, :1], near)


def waves(found: Echoes, elements_m: np.ndarray, wavenumber_rad_m: np.ndarray | float) -> np.ndarray:
    """Return what each path gives at elements (element, yz), before its amplitude: complex (place, path, element).

    The wavenumber is one for all, or (place, 1, 1).
    """
    lead_m = found.cosines @ elements_m.T.astype(np.float32) - found.excess_m[..., None]
    return phasor((wavenumber_rad_m * lead_m).astype(np.float32))


def near_waves(
    site: Site, anchor: int, around: Enclosure, tag_m: np.ndarray, channel: np.ndarray, polarization: np.ndarray
) -> np.ndarray:
    """Return the IQ (row, element) of the direct wave, of amplitude 1, with its echoes off an anchor's near walls."""
    found = echoes(site.rotations[anchor], around, tag_m - site.positions_m[anchor], only_near=True)
    return path_waves(found, site.elements_m[anchor], channel, polarization).sum(axis=1)


def path_waves(found: Echoes, elements_m: np.ndarray, channel: np.ndarray, polarization: np.ndarray) -> np.ndarray:
    """Return what each path adds to the IQ of some rows (row,): complex (row, path, element)."""
    # A row of unknown polarisation counts half for each.
    amplitude = np.einsum("rp,prk->rk", np.array([[0.5, 0.5], [1, 0], [0, 1]], "f4")[polarization], found.amplitude)
    return amplitude[..., None] * waves(found, elements_m, WAVENUMBER_RAD_M[channel, None, None])
