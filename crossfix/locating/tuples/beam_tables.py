"""What an anchor's encoder is told of its array and of the directions in which tags can be.

A direction is a unit vector in the anchor's frame. A planar array measures only its y and z, the direction cosines.

A beam stands for a tag in one direction, which gives the elements a covariance C. For IQ y of unknown power, the
likeliest beam has the least misfit, y* inv(C) y det(C)^(1/n) with n elements. That is linear in the products of the
elements, so one matrix product gives the misfit of every beam.

Plain beams look everywhere for a single plane wave. Room beams look at the usual places, and expect the echoes that
the room would give from there. Those off a wall beside the anchor are added with their phase; that of the others is
unknown. Room beams are the sharper ones, as far as the room is what the site file says.
"""

from typing import NamedTuple

import numpy as np

from crossfix.locating.tuples.echoes import echoes, near_walls, waves
from crossfix.shared.geometry import WAVENUMBER_RAD_M
from crossfix.shared.site import Site

MID_BAND_RAD_M = float(WAVENUMBER_RAD_M.mean())
#: What `BeamTables` says of each beam: its cosines (yz), its heading (east, north), and the squared lengths of both.
MARKS = 6
#: The beams use at most this many elements, those nearest to the array's centre.
_MAX_ELEMENTS = 16
#: Plain beams and room beams are this far apart, in radians of phase across the array (rms), within these limits in
#: direction cosines.
_PLAIN_STEP_RAD, _PLAIN_STEP_BESIDE_WALL_RAD, _ROOM_STEP_RAD, _STEP_LIMITS = 0.3, 0.38, 0.25, (0.06, 0.2)
#: Beside a wall, room beams have this many elevations. Their headings are 2.5 degrees apart, and closer if the wall is
#: farther than this.
_ELEVATIONS, _HEADING_STEP_RAD, _FULL_STEP_M = 5, np.radians(2.5), 0.32
#: Furniture hides some echoes, so they count with this share of their power. Noise is a share of the signal's.
_ECHO_SHARE, _NOISE_SHARE = 0.7, 0.045
#: This share of the power of a near wall's echo is not predictable.
_UNSURE_SHARE = 0.1
#: On the misfit of a plain beam that can only meet a tag outside the area, at an odd height or behind the board.
_UNUSUAL_FACTOR = 1.5
#: How far (xyz) beyond their usual places tags are looked for, and how far the site file may be off.
_UNUSUAL_M, _SLACK_M = np.array([15, 15, 0.8]), 0.5
#: The least and the greatest distance at which a beam puts its tag.
_REACH_M = (0.5, 25)


class BeamTables(NamedTuple):
    """The encoder's inputs that follow from the site file."""

    lead_rad: np.ndarray  # (element, xyz): times a direction, each element's phase against their centre's, mid-band
    shapes: np.ndarray  # (shape, element): see `smooth_shapes`
    used: np.ndarray  # int64 (used element,)
    #: (port, polarization): one port for all rows, or beside a wall one for V and one for H, since they echo
    #: differently. A row of unknown polarisation counts half for each.
    ports: np.ndarray
    #: (product, beam). The products of a row y are the sums of the real and the imaginary part of y y*, which together
    #: hold all of that Hermitian matrix.
    plain_beams: np.ndarray
    plain_marks: np.ndarray  # (beam, MARKS)
    room_beams: np.ndarray  # (port x product, beam)
    room_marks: np.ndarray  # (beam, MARKS)


def beam_tables(site: Site, anchor: int, clearance_m: np.ndarray) -> BeamTables:
    """Tabulate the beams of an anchor, whose room's surfaces are `clearance_m` (low and high, xyz) away."""
    rotation, elements_m = site.rotations[anchor], site.elements_m[anchor]
    centred_m = elements_m - elements_m.mean(axis=0)
    used = np.sort(np.argsort(np.hypot(*centred_m.T).round(6), kind="stable")[:_MAX_ELEMENTS])
    spread_rad = np.linalg.norm(phase_spread_rad(elements_m[used]), 2) + 1e-9

    room, ports = _wall_directions(site, anchor, clearance_m), np.eye(2)
    plain, unusual = _lattice(
        site, anchor, (_PLAIN_STEP_BESIDE_WALL_RAD if len(room) else _PLAIN_STEP_RAD) / spread_rad
    )
    steering = np.exp(1j * MID_BAND_RAD_M * plain[:, 1:] @ elements_m[used].T)
    # With no echoes, inv(C) takes the wave out of the rows, all but the noise's share.
    forms = np.eye(len(used)) - steering[:, :, None] * steering[:, None].conj() / (len(used) + _NOISE_SHARE)
    plain_beams = _linear(forms) * np.where(unusual, _UNUSUAL_FACTOR, 1)

    if not len(room):
        room, unusual = _lattice(site, anchor, _ROOM_STEP_RAD / spread_rad)
        room, ports = room[unusual == unusual.min()], np.ones((1, 2))
    found = echoes(rotation, clearance_m, _offsets_m(site, anchor, room @ rotation.T))
    arriving, mean = waves(found, elements_m[used], MID_BAND_RAD_M), ports / ports.sum(axis=1, keepdims=True)
    sure = np.einsum("pv,vbk,bke->pbe", mean, found.amplitude[..., found.near], arriving[:, found.near])
    power = _ECHO_SHARE * np.tensordot(mean, np.square(found.amplitude), 1) * np.where(found.near, _UNSURE_SHARE, 1)
    parts = (
        np.pad(MID_BAND_RAD_M * centred_m, ((0, 0), (1, 0))),
        smooth_shapes(centred_m),
        used,
        np.column_stack([ports.mean(axis=1), ports]),
        plain_beams,
        _marks(plain, rotation),
        np.vstack([_misfits(sure[port], arriving, power[port]) for port in range(len(ports))]),
        _marks(room, rotation),
    )
    return BeamTables(*(np.ascontiguousarray(part, np.int64 if part is used else np.float32) for part in parts))


def phase_spread_rad(elements_m: np.ndarray) -> np.ndarray:
    """Return the matrix (yz, yz) that turns a change of direction cosines into the rms phase that it adds to an array.

    In that unit, every array measures about equally well in every direction. A line has a singular matrix.
    """
    values, vectors = np.linalg.eigh(np.cov(MID_BAND_RAD_M * elements_m.T, bias=True))
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T


def smooth_shapes(elements_m: np.ndarray) -> np.ndarray:
    """Return six patterns (shape, element) across an array: flat, bowl, slope in y, saddle, slope in z, turned saddle.

    They describe how a packet differs from a plane wave. Finer detail belongs to the make of board, and a network that
    learns it from a simulator misreads real hardware. Turning the axes by an angle mixes the two slopes by that angle,
    and the two saddles by twice as much. A pattern that an array is too small to show is zero.
    """
    y, z = np.linalg.pinv(phase_spread_rad(elements_m), 1e-3) @ (MID_BAND_RAD_M * elements_m.T)
    plane = np.stack([np.ones_like(y), y, z])
    curves = np.stack([y * y + z * z, y * y - z * z, 2 * y * z])
    bowl, saddle, turned = 0.7 * (curves - curves @ np.linalg.pinv(plane, 1e-3) @ plane)
    return np.stack([plane[0], bowl, y, saddle, z, turned]) / len(y) ** 0.5


def _misfits(sure: np.ndarray, unsure: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Return (product, beam) for waves (beam, element), and echoes (beam, path, element) of some power (beam, path)."""
    count, sure, power = sure.shape[1], sure.astype(np.complex64), power.astype(np.float32)
    covariance = sure[:, :, None] * sure[:, None].conj() + (unsure.mT * power[:, None]) @ unsure.conj()
    covariance += _NOISE_SHARE / count * np.einsum("bee->b", covariance)[:, None, None] * np.eye(count, dtype="f4")
    return _linear(np.linalg.inv(covariance)) * np.exp(np.linalg.slogdet(covariance).logabsdet / count)


def _linear(forms: np.ndarray) -> np.ndarray:
    """Lay Hermitian forms (beam, element, element) out as (product, beam). See `BeamTables`."""
    return (forms.real + forms.imag).reshape(len(forms), -1).T


def _marks(directions: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    cosines, flat = directions[:, 1:], directions @ rotation[:2].T
    heading = flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-6)
    return np.column_stack([cosines, heading, np.square(cosines).sum(axis=1), np.ones(len(flat))])


def _usual_box_m(site: Site, anchor: int) -> np.ndarray:
    """Return the box (low and high, xyz) of the tags on an anchor's floor, counted from the anchor."""
    building = site.building
    box_m = building.tag_box_m.copy()
    box_m[:, 2] = building.tag_heights_m[building.floor_of(site.path_origins_m[anchor, 2])]
    return box_m - site.positions_m[anchor]


def _offsets_m(site: Site, anchor: int, rays: np.ndarray) -> np.ndarray:
    """Follow rays (beam, xyz) in the world down to the tags' height, but stop short of the area's edge."""
    box_m, rays = _usual_box_m(site, anchor), rays + 1e-9
    level_m, edge_m = box_m[:, 2].mean() / rays[:, 2], (box_m[:, None, :2] / rays[:, :2]).max(axis=0).min(axis=1)
    return rays * np.minimum(np.where(level_m > 0, level_m, np.inf), 0.9 * edge_m).clip(*_REACH_M)[:, None]


def _wall_directions(site: Site, anchor: int, clearance_m: np.ndarray) -> np.ndarray:
    """Return the directions (beam, xyz) of usual tags that lead away from the near walls, if there are any."""
    near = near_walls(clearance_m)
    if not near.any():
        return np.empty((0, 3))
    box_m = _usual_box_m(site, anchor)
    farthest_m = np.clip(0.8 * np.hypot(*np.abs(box_m[:, :2]).max(axis=0)), 2, _REACH_M[1])
    # A tag within a metre or so drowns all echoes, and the plain beams do for it.
    limits_rad = np.arctan2(box_m[:, 2], [[1.2], [farthest_m]])
    headings = 4 * np.ceil(np.pi / 2 / _HEADING_STEP_RAD * max(clearance_m[near].max() / _FULL_STEP_M, 1))
    heading_rad, elevation_rad = np.meshgrid(
        2 * np.pi * np.arange(headings) / headings, np.linspace(limits_rad.min(), limits_rad.max(), _ELEVATIONS)
    )
    flat = np.cos(elevation_rad)
    rays = np.stack([flat * np.cos(heading_rad), flat * np.sin(heading_rad), np.sin(elevation_rad)], -1).reshape(-1, 3)
    away = ((rays[:, None] * [[-1], [1]])[:, near] < 0.05).all(axis=1)
    directions = rays[away] @ site.rotations[anchor]
    return directions[directions[:, 0] > 0]


def _lattice(site: Site, anchor: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return directions (beam, xyz) on a lattice of cosines that may point at a tag, and mark the unusual ones."""
    step = float(np.clip(step, *_STEP_LIMITS))
    axis = step * np.arange(-np.ceil(1 / step), np.ceil(1 / step) + 1)
    y, z = np.meshgrid(axis, axis)
    lattice = np.stack([np.sqrt(np.maximum(1 - y**2 - z**2, 0.01)), y, z], -1)
    visible = np.hypot(y, z) < 1 + step / 2
    box_m = _usual_box_m(site, anchor)

    def meets(directions: np.ndarray, margin_m: np.ndarray | float) -> np.ndarray:
        """Mark the rays that pass through the box (the slab method), and their neighbours on the lattice."""
        corners_m = box_m + np.array([[-1], [1]]) * margin_m
        reach_m = corners_m[:, None, None] / (directions @ site.rotations[anchor].T + 1e-9)
        hits = np.pad(visible & (reach_m.min(axis=0).max(axis=-1).clip(0) < reach_m.max(axis=0).min(axis=-1)), 1)
        return hits[1:-1, 1:-1] | hits[2:, 1:-1] | hits[:-2, 1:-1] | hits[1:-1, 2:] | hits[1:-1, :-2]

    # An array cannot tell front from back.
    kept = visible & (meets(lattice, _UNUSUAL_M) | meets(lattice * [-1, 1, 1], _UNUSUAL_M))
    kept = kept if kept.any() else visible
    return (lattice / np.linalg.norm(lattice, axis=2, keepdims=True))[kept], ~meets(lattice, _SLACK_M)[kept]
