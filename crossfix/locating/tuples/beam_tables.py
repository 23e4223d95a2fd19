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

from crossfix.locating.tuples.beam_directions import Outlook, lattice, tag_offsets_m, wall_directions
from crossfix.radio.echoes import Echoes, echoes, waves
from crossfix.shared.geometry import WAVENUMBER_RAD_M

MID_BAND_RAD_M = float(WAVENUMBER_RAD_M.mean())
#: What `BeamTables` says of each beam: its cosines (yz), its heading (xy), and the squared lengths of both.
MARKS = 6
#: The beams use at most this many elements, those nearest to the array's centre.
_MAX_ELEMENTS = 16
#: Plain beams and room beams are this far apart, in radians of phase across the array (rms). Beside a wall the room
#: beams are closer, so fewer plain ones do.
_PLAIN_STEP_RAD, _PLAIN_STEP_BESIDE_WALL_RAD, _ROOM_STEP_RAD = 0.3, 0.38, 0.25
#: Furniture hides some echoes, so they count with this share of their power. Noise is a share of the signal's.
_ECHO_SHARE, _NOISE_SHARE = 0.7, 0.045
#: This share of the power of a near wall's echo is not predictable.
_UNSURE_SHARE = 0.1
#: On the misfit of a plain beam that can only meet a tag outside the area, at an odd height or behind the board.
_UNUSUAL_FACTOR = 1.5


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


def beam_tables(elements_m: np.ndarray, outlook: Outlook) -> BeamTables:
    """Tabulate the beams of an anchor with an array (element, yz)."""
    rotation, centred_m = outlook.rotation, elements_m - elements_m.mean(axis=0)
    used = np.sort(np.argsort(np.hypot(*centred_m.T).round(6), kind="stable")[:_MAX_ELEMENTS])
    used_m = elements_m[used]
    spread_rad = np.linalg.norm(phase_spread_rad(used_m), 2) + 1e-9
    room = wall_directions(outlook)
    if len(room):
        ports, plain_step_rad = np.eye(2), _PLAIN_STEP_BESIDE_WALL_RAD
    else:
        room, unusual = lattice(outlook, _ROOM_STEP_RAD / spread_rad)
        room, ports, plain_step_rad = room[unusual == unusual.min()], np.ones((1, 2)), _PLAIN_STEP_RAD
    plain, unusual = lattice(outlook, plain_step_rad / spread_rad)
    parts = (
        np.pad(MID_BAND_RAD_M * centred_m, ((0, 0), (1, 0))),
        smooth_shapes(centred_m),
        used,
        np.column_stack([ports.mean(axis=1), ports]),
        _plain_beams(plain, used_m) * np.where(unusual, _UNUSUAL_FACTOR, 1),
        _marks(plain, rotation),
        _room_beams(echoes(rotation, outlook.around, tag_offsets_m(outlook.box_m, room @ rotation.T)), used_m, ports),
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
    """Return ten patterns (shape, element) across an array, which describe how a packet differs from a plane wave.

    They are Zernike's: flat, bowl, slope in y, saddle, slope in z and turned saddle, and then coma in y, trefoil, coma
    in z and turned trefoil. Finer detail belongs to the make of board, and a network that learns it from a simulator
    misreads real hardware. Turning the axes by an angle mixes each pair of slopes or comas by that angle, the saddles
    by twice and the trefoils by three times as much. A pattern that an array is too small to show is zero.
    """
    y, z = np.linalg.pinv(phase_spread_rad(elements_m), 1e-3) @ (MID_BAND_RAD_M * elements_m.T)

    def beyond(patterns: np.ndarray, simpler: np.ndarray) -> np.ndarray:
        return patterns - patterns @ np.linalg.pinv(simpler, 1e-3) @ simpler

    plane, square, cube = np.stack([np.ones_like(y), y, z]), y * y + z * z, (y + 1j * z) ** 3
    bowl, saddle, turned = curves = 0.7 * beyond(np.stack([square, y * y - z * z, 2 * y * z]), plane)
    cubics = 0.4 * beyond(np.stack([2 * square * y, cube.real, 2 * square * z, cube.imag]), np.vstack([plane, curves]))
    return np.stack([plane[0], bowl, y, saddle, z, turned, *cubics]) / len(y) ** 0.5


def _plain_beams(directions: np.ndarray, elements_m: np.ndarray) -> np.ndarray:
    """Return (product, beam). With no echoes, inv(C) takes the wave out of a row, all but the noise's share."""
    steering, count = np.exp(1j * MID_BAND_RAD_M * directions[:, 1:] @ elements_m.T), len(elements_m)
    return _linear(np.eye(count) - steering[:, :, None] * steering[:, None].conj() / (count + _NOISE_SHARE))


def _room_beams(found: Echoes, elements_m: np.ndarray, ports: np.ndarray) -> np.ndarray:
    """Return (port x product, beam) for the paths of each beam, and `ports` (port, V and H)."""
    arriving, mean = waves(found, elements_m, MID_BAND_RAD_M), ports / ports.sum(axis=1, keepdims=True)
    sure = np.einsum("pv,vbk,bke->pbe", mean, found.amplitude[..., found.near], arriving[:, found.near])
    power = _ECHO_SHARE * np.tensordot(mean, np.square(found.amplitude), 1) * np.where(found.near, _UNSURE_SHARE, 1)
    return np.vstack([_misfits(sure[port], arriving, power[port]) for port in range(len(ports))])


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
