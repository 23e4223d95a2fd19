"""What an anchor's encoder is told of its array and of the directions in which tags can be.

A direction is a unit vector in the anchor's frame. A planar array measures only its y and z, the direction cosines.
"""

from typing import NamedTuple

import numpy as np

from crossfix.shared.geometry import WAVENUMBER_RAD_M
from crossfix.shared.site import Site

MID_BAND_RAD_M = float(WAVENUMBER_RAD_M.mean())
#: The beamformer uses this many pairs of elements, the closest first: all those of a 4 x 4 array.
_MAX_PAIRS = 120
#: Beams are this far apart, in radians of phase across the array (rms), within these limits in direction cosines.
_BEAM_STEP_RAD, _BEAM_STEP_LIMITS = 0.29, (0.06, 0.2)
#: A beam that can only meet a tag outside the area, at an odd height or behind the board counts for this much.
_UNUSUAL_BEAM = 0.8
#: How far (xyz) beyond their usual places tags are looked for, and how far the site file may be off.
_UNUSUAL_M, _SLACK_M = np.array([15, 15, 0.8]), 0.5


class BeamTables(NamedTuple):
    """The encoder's inputs that follow from the site file."""

    elements_m: np.ndarray  # (element, yz), from their centre
    pairs: np.ndarray  # int64 (first and second, pair)
    pair_sums: np.ndarray  # (baseline, pair): adds up the pairs that are the same distance and direction apart
    beams: np.ndarray  # (beam, cosine and sine of each baseline's phase, then a constant): the steering vectors
    directions: np.ndarray  # (xyz, beam)
    shapes: np.ndarray  # (shape, element): see `smooth_shapes`


def beam_tables(site: Site, anchor: int) -> BeamTables:
    """Tabulate an anchor's beamformer."""
    elements_m = site.elements_m[anchor] - site.elements_m[anchor].mean(axis=0)
    count = len(elements_m)
    pairs = np.array(np.triu_indices(count, 1))
    apart_m = elements_m[pairs[0]] - elements_m[pairs[1]]
    closest = np.argsort(np.hypot(*apart_m.T).round(6), kind="stable")[:_MAX_PAIRS]
    baselines_m, baseline = np.unique(apart_m[closest].round(6) + 0.0, axis=0, return_inverse=True)

    step = np.clip(_BEAM_STEP_RAD / (np.linalg.norm(phase_spread_rad(elements_m), 2) + 1e-9), *_BEAM_STEP_LIMITS)
    directions, weight = _beam_directions(site, anchor, float(step))
    phase_rad = MID_BAND_RAD_M * directions[:, 1:] @ baselines_m.T
    # With these factors, a beam gives the share of the power that a plane wave from its direction explains.
    waves = np.hstack([np.cos(phase_rad), np.sin(phase_rad)]) * (count - 1) / len(closest)
    beams = np.column_stack([waves, np.full(len(waves), 1 / count)]) * weight[:, None]
    return BeamTables(
        _single(elements_m),
        np.ascontiguousarray(pairs[:, closest], np.int64),
        _single(np.arange(len(baselines_m))[:, None] == baseline.ravel()),
        _single(beams),
        _single(directions.T),
        _single(smooth_shapes(elements_m)),
    )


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


def _beam_directions(site: Site, anchor: int, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return directions (beam, xyz) on a lattice of cosines that may point at a tag, and how much each counts."""
    axis = step * np.arange(-np.ceil(1 / step), np.ceil(1 / step) + 1)
    y, z = np.meshgrid(axis, axis)
    lattice = np.stack([np.sqrt(np.maximum(1 - y**2 - z**2, 0.01)), y, z], -1)
    visible = np.hypot(y, z) < 1 + step / 2
    building = site.building
    box_m = building.tag_box_m.copy()
    box_m[:, 2] = building.tag_heights_m[building.floor_of(site.path_origins_m[anchor, 2])]

    def meets(directions: np.ndarray, margin_m: np.ndarray | float) -> np.ndarray:
        """Mark the rays that pass through the box (the slab method), and their neighbours on the lattice."""
        corners_m = box_m + np.array([[-1], [1]]) * margin_m - site.positions_m[anchor]
        reach_m = corners_m[:, None, None] / (directions @ site.rotations[anchor].T + 1e-9)
        hits = np.pad(visible & (reach_m.min(axis=0).max(axis=-1).clip(0) < reach_m.max(axis=0).min(axis=-1)), 1)
        return hits[1:-1, 1:-1] | hits[2:, 1:-1] | hits[:-2, 1:-1] | hits[1:-1, 2:] | hits[1:-1, :-2]

    # An array cannot tell front from back.
    kept = visible & (meets(lattice, _UNUSUAL_M) | meets(lattice * [-1, 1, 1], _UNUSUAL_M))
    kept = kept if kept.any() else visible
    return lattice[kept], np.where(meets(lattice, _SLACK_M), 1, _UNUSUAL_BEAM)[kept]


def _single(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)
