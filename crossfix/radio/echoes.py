"""The echoes that the surfaces around an anchor are expected to give, by the image method.

A path off a surface is as long as the straight one from the tag's mirror image in it, and arrives from there. Along
each of x, y and z, an image is the tag itself, or its mirror image in the low or in the high surface of a box. That
makes 27 paths, of which the first is the direct one.
"""

from typing import NamedTuple

import numpy as np

from crossfix.shared.geometry import WAVENUMBER_RAD_M, phasor
from crossfix.shared.site import Site
from crossfix.shared.site.enclosure import rooms_m

#: (path, xyz): 0 where a path meets no surface of that axis, 1 for the low one and 2 for the high one.
_MIRRORS = np.argwhere(np.ones((3, 3, 3)))
#: A usual surface, between plasterboard and concrete.
_PERMITTIVITY = 4.0
#: An element's amplitude is ((1 + cos off boresight) / 2) to this power, but no less than the second figure.
_PATTERN_EXPONENT, _BACK_LOBE = 1.5, 0.1
#: A wall this close to an anchor is near: the phase of its echo changes only slowly as the tag moves.
NEAR_WALL_M = 0.55
#: A board that is drawn on a surface still has its case and bracket between them.
_LEAST_CLEARANCE_M = 0.08
#: A tag in another room is taken to have that room's walls this far behind it.
_BEHIND_TAG_M = 1.5


class Echoes(NamedTuple):
    """The paths from some places to one anchor."""

    cosines: np.ndarray  # (place, path, yz): where each arrives from, in the anchor's frame
    excess_m: np.ndarray  # (place, path): how much longer it is than the direct one
    amplitude: np.ndarray  # (V and H, place, path): signed, over the direct path's
    near: np.ndarray  # bool (path,): it meets no surface but near walls


def clearances_m(site: Site) -> np.ndarray:
    """Return how far (anchor, low and high, xyz) the surfaces of each anchor's room are from it, by the site file."""
    room_m = rooms_m(site.building, site.path_origins_m)
    room_m = np.where(np.isnan(room_m), [site.area.min_m, site.area.max_m], room_m)
    return ((room_m - site.positions_m[:, None]) * [[-1], [1]]).clip(_LEAST_CLEARANCE_M)


def near_walls(clearance_m: np.ndarray) -> np.ndarray:
    """Mark (low and high, xyz) the surfaces that are near walls."""
    return (clearance_m < NEAR_WALL_M) & [True, True, False]


def echoes(rotation: np.ndarray, clearance_m: np.ndarray, offset_m: np.ndarray, *, only_near: bool = False) -> Echoes:
    """Trace the paths from places (place, xyz), which count from an anchor with a rotation (world from anchor)."""
    near = np.asarray(np.vstack([np.ones(3, bool), near_walls(clearance_m)])[_MIRRORS, np.arange(3)].all(axis=1))
    mirrors, near = (_MIRRORS[near], near[near]) if only_near else (_MIRRORS, near)
    offset_m, outwards = offset_m.astype(np.float32), np.array([[-1], [1]], np.float32)
    reach_m = offset_m[:, None] * outwards
    walls_m = np.where(reach_m > clearance_m + 1e-3, reach_m + _BEHIND_TAG_M, clearance_m.astype(np.float32)) * outwards
    images_m = np.concatenate([offset_m[:, None], 2 * walls_m - offset_m[:, None]], 1)[:, mirrors, np.arange(3)]
    length_m = np.linalg.norm(images_m, axis=2) + 1e-4
    arrival = images_m / length_m[..., None]
    local = arrival @ rotation.astype(np.float32)

    # Fresnel's coefficients, for a field across the plane of incidence and one along it. A vertical field lies in
    # that plane at the floor and the ceiling, and nearly across it at a wall.
    cosine = np.abs(arrival)
    root = np.sqrt(_PERMITTIVITY - 1 + cosine**2)
    across, along = (
        np.where(mirrors > 0, (factor * cosine - root) / (factor * cosine + root), 1) for factor in (1, _PERMITTIVITY)
    )
    vertical, horizontal = (
        across[..., 0] * across[..., 1] * along[..., 2],
        along[..., 0] * along[..., 1] * across[..., 2],
    )
    # A board that is rolled or tilted has its V port partly on the horizontal field.
    up, direct = rotation[:, 2].astype(np.float32), arrival[:, 0]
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
    site: Site, anchor: int, clearance_m: np.ndarray, tag_m: np.ndarray, channel: np.ndarray, polarization: np.ndarray
) -> np.ndarray:
    """Return the IQ (row, element) of the direct wave, of amplitude 1, with its echoes off an anchor's near walls."""
    found = echoes(site.rotations[anchor], clearance_m, tag_m - site.positions_m[anchor], only_near=True)
    # A row of unknown polarisation counts half for each.
    amplitude = np.einsum("rp,prk->rk", np.array([[0.5, 0.5], [1, 0], [0, 1]], "f4")[polarization], found.amplitude)
    arriving = waves(found, site.elements_m[anchor], WAVENUMBER_RAD_M[channel, None, None])
    return (amplitude[..., None] * arriving).sum(axis=1)
