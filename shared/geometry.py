"""Frames, directions and wavelengths, as docs/reference/conventions.md defines them."""

import numpy as np
from numpy.typing import ArrayLike

SPEED_OF_LIGHT_M_S = 299_792_458.0

#: Centre frequency by logical BLE channel index.
CHANNEL_HZ = 1e6 * np.array([*range(2404, 2426, 2), *range(2428, 2480, 2), 2402, 2426, 2480])
WAVENUMBER_RAD_M = 2 * np.pi * CHANNEL_HZ / SPEED_OF_LIGHT_M_S


def world_from_anchor(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """Return Rz(yaw) Ry(-pitch) Rx(roll), (3, 3). Its columns are the anchor's axes in the world."""
    angles_rad = np.radians([yaw_deg, pitch_deg, roll_deg])
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles_rad), np.sin(angles_rad)
    yaw = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    pitch = np.array([[cp, 0, -sp], [0, 1, 0], [sp, 0, cp]])
    roll = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    return yaw @ pitch @ roll


def yaw_pitch_roll_deg(rotation: np.ndarray, near_deg: ArrayLike | None = None) -> np.ndarray:
    """Invert `world_from_anchor`: return the angles (3,) of a rotation (3, 3).

    Many sets of angles give one rotation. This returns the set nearest to `near_deg` or, without it, the one whose
    pitch is within 90 degrees.
    """
    level = np.hypot(rotation[0, 0], rotation[1, 0])
    yaw, pitch, roll = np.degrees(np.arctan2(rotation[[1, 2, 2], [0, 0, 1]], [rotation[0, 0], level, rotation[2, 2]]))
    near = np.zeros(3) if near_deg is None else np.asarray(near_deg, float)
    if level < 1e-6:  # Gimbal lock: facing straight down or up, yaw and roll are one turn.
        roll = near[2]
        yaw = np.degrees(np.arctan2(-rotation[0, 1], rotation[1, 1])) - np.sign(pitch) * roll
    if near_deg is None:
        return np.array([yaw, pitch, roll])
    changes = wrap_deg(np.array([[yaw, pitch, roll], [yaw + 180, 180 - pitch, roll + 180]]) - near)
    return near + changes[np.abs(changes[:, ::2]).sum(axis=1).argmin()]


def direction(azimuth_deg: ArrayLike, elevation_deg: ArrayLike) -> np.ndarray:
    """Return unit vectors (..., xyz) for angles (...)."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1)


def angles_deg(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the azimuths and elevations (...) of vectors (..., xyz) of any length."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def comparable_m(towards_m: np.ndarray, bearings: np.ndarray, rotations: np.ndarray) -> np.ndarray:
    """Reduce the lines (..., anchor, xyz) from anchors to tags to what the bearings (..., anchor, xyz) measured.

    Both are in the world's frame, and `rotations` (anchor, 3, 3) are the anchors' poses. An anchor that measures no
    elevation gives a bearing in its own xy plane. Its line is projected onto that plane, so only the azimuths differ.
    """
    up = rotations[..., 2]
    in_plane = np.abs(np.vecdot(bearings, up)) < 1e-6  # Zero, but for the rounding of float32.
    return towards_m - (in_plane * np.vecdot(towards_m, up))[..., None] * up


def angle_between_deg(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the angles (...) between vectors (..., xyz) of any length."""
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), np.vecdot(first, second)))


def wrap_deg(angle_deg: np.ndarray) -> np.ndarray:
    """Bring angles into [-180, 180)."""
    return (angle_deg + 180) % 360 - 180


def steering(elements_m: np.ndarray, directions: np.ndarray, channel: ArrayLike) -> np.ndarray:
    """Return the phasors (..., element) of plane waves.

    `elements_m` is (element, yz). `directions` (..., xyz) are unit vectors towards the tag in the anchor's
    frame, and `channel` broadcasts against their leading axes.
    """
    phase_rad = WAVENUMBER_RAD_M[np.asarray(channel)][..., None] * (directions[..., 1:] @ elements_m.T)
    return np.exp(1j * phase_rad)


def phasor(phase_rad: np.ndarray) -> np.ndarray:
    """Return exp(j phase) as complex64, several times faster than `np.exp`."""
    result = np.empty(phase_rad.shape, np.complex64)
    result.real, result.imag = np.cos(phase_rad), np.sin(phase_rad)
    return result


def norm(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the lengths of vectors by their parts. `np.hypot` guards against overflow, and is five times slower."""
    return np.sqrt(x * x + y * y)
