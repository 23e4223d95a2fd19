"""The fixed front of an encoder: find the strongest plane wave, and describe each packet by how it differs from it.

Tensors hold the fix on their last axis, so that every operation runs over long stretches of memory.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.models.staged import as_tensor
from crossfix.shared.geometry import WAVENUMBER_RAD_M
from crossfix.shared.site import Site

#: A packet's difference from the wave is told by this many smooth shapes across the array. Finer detail belongs to the
#: make of board, and a network that learns it from a simulator misreads real hardware.
SHAPES = 5
ROW_FEATURES = 2 * SHAPES + 7
LINK_FEATURES = 15
_MAX_BASELINES = 120
_MID_BAND_RAD_M = float(WAVENUMBER_RAD_M.mean())
#: How sharply the peak is picked. A soft maximum moves smoothly between cells, so rounding never makes it jump.
_SHARPNESS = 24


class BeamFeatures(NamedTuple):
    """What the learned layers see of one anchor."""

    rows: Tensor  # (feature, row, fix)
    share: Tensor  # (row, fix): each row's part in a mean over those heard
    link: Tensor  # (feature, fix), starting with the beamformer's direction in the anchor's frame


class Beamformer:
    """One anchor's beamformer, over the directions in which the site has room for a tag."""

    def __init__(self, site: Site, anchor: int) -> None:
        elements_m = site.elements_m[anchor] - site.elements_m[anchor].mean(axis=0)
        first, second = np.triu_indices(len(elements_m), 1)
        baselines_m = elements_m[first] - elements_m[second]
        shortest = np.argsort(np.hypot(*baselines_m.T), kind="stable")[:_MAX_BASELINES]
        baselines_m = baselines_m[shortest]
        spread_rad = _MID_BAND_RAD_M * np.sqrt((baselines_m**2).mean(axis=0).max())
        cells = _cells(site, anchor, float(np.clip(0.42 / (spread_rad + 1e-9), 0.08, 0.2)))
        phase_rad = _MID_BAND_RAD_M * cells[:, 1:] @ baselines_m.T

        self.elements_m = as_tensor(elements_m)
        self.first, self.second = torch.from_numpy(first[shortest]), torch.from_numpy(second[shortest])
        self.beams = as_tensor(
            np.hstack([np.cos(phase_rad), np.sin(phase_rad)]) * (len(elements_m) - 1) / len(shortest)
        )
        self.cells = as_tensor(cells.T)
        self.shapes = as_tensor(_shapes(elements_m))

    def __call__(self, inputs: dict[str, Tensor]) -> BeamFeatures:
        """Describe `encoder_inputs`."""
        count = len(self.elements_m)
        valid, rssi_dbm = inputs["valid"].T, inputs["rssi_dbm"].T
        iq = inputs["iq"].flatten(2).permute(2, 1, 0)
        iq = iq * (iq * iq).sum(0).clamp(min=1e-36).rsqrt()
        real, imag = iq[0::2], iq[1::2]

        has_level = (~rssi_dbm.isnan()).float() * valid
        level_db = torch.where(has_level > 0, rssi_dbm, -70).clamp(-110, 0) + 200 * (valid - 1)
        top_db = level_db.amax(0)
        below_db = (level_db - top_db).clamp(min=-30)
        power = torch.exp(below_db * 0.23026) * valid
        power = power / power.sum(0).clamp(min=1e-6)

        # The share of the power that a plane wave from each cell explains, from the products of pairs of elements.
        first_real, first_imag = (real * power)[self.first], (imag * power)[self.first]
        second_real, second_imag = real[self.second], imag[self.second]
        in_phase = (first_real * second_real + first_imag * second_imag).sum(1)
        quadrature = (first_imag * second_real - first_real * second_imag).sum(1)
        spectrum = self.beams @ torch.cat([in_phase, quadrature])
        peak = spectrum.amax(0)
        explained = (peak + 1 / count).clamp(min=0.02)
        direction = self.cells @ torch.exp(((spectrum - peak) * (_SHARPNESS / explained)).clamp(min=-30))
        direction = direction * (direction * direction).sum(0).rsqrt()

        wavenumber = as_tensor(WAVENUMBER_RAD_M)[inputs["channel"].T]
        phase_rad = (self.elements_m @ direction[1:])[:, None] * wavenumber
        cosine, sine = phase_rad.cos(), phase_rad.sin()
        real, imag = real * cosine + imag * sine, imag * cosine - real * sine
        beam_real, beam_imag = real.sum(0), imag.sum(0)
        real, imag = ((self.shapes @ part.flatten(1)).view(SHAPES, valid.shape[0], -1) for part in (real, imag))
        beam = (beam_real * beam_real + beam_imag * beam_imag + 1e-3).sqrt()
        turn = 2.5 * count**0.5 / beam
        beam_real, beam_imag, beam = beam_real * turn, beam_imag * turn, beam / count**0.5
        polarization = inputs["polarization"].T
        residuals = [real * beam_real + imag * beam_imag, imag * beam_real - real * beam_imag]
        scalars = [
            torch.log(1.02 - beam * beam) + 1.5,
            below_db / 6 + 0.7,
            (polarization == 1).float(),
            (polarization == 2).float(),
            (wavenumber - _MID_BAND_RAD_M) * 1.5,
        ]
        rows = torch.cat([*residuals, torch.stack(scalars), 2 * direction[1:, None] * valid])

        heard = valid.sum(0).clamp(min=1)
        known = has_level.amax(0)
        summary = [
            torch.log(1.02 - explained.clamp(max=1)) + 1.5,
            known * (top_db + 60) / 10,
            known,
            2 / heard.clamp(max=6),
        ]
        waves = torch.cat([4 * direction[1:], 9 * direction[1:]])
        return BeamFeatures(rows, valid / heard, torch.cat([direction, torch.stack(summary), waves.cos(), waves.sin()]))


def _shapes(elements_m: np.ndarray) -> np.ndarray:
    """Return the lowest polynomials (shape, element), orthonormal and of zero mean. A small array leaves some zero."""
    y, z = (elements_m / (np.abs(elements_m).max() + 1e-9)).T
    shapes = np.zeros((0, len(y)))
    for degree in range(SHAPES + 1):
        for power in range(degree + 1):
            shape = y**power * z ** (degree - power)
            shape -= shapes.T @ (shapes @ shape)
            if np.linalg.norm(shape) > 0.02:
                shapes = np.vstack([shapes, shape / np.linalg.norm(shape)])
    return np.vstack([shapes, np.zeros((SHAPES, len(y)))])[1 : SHAPES + 1]


def _cells(site: Site, anchor: int, spacing: float) -> np.ndarray:
    """Return unit vectors (cell, xyz) on a lattice in y and z that point, or nearly, at the space of the tags."""
    axis = spacing * np.arange(-np.ceil(1 / spacing), np.ceil(1 / spacing) + 1)
    y, z = np.meshgrid(axis, axis)
    cells = np.stack([np.sqrt(np.maximum(1 - y**2 - z**2, 0.01)), y, z], -1)
    box_m = site.building.tag_box_m + np.array([[-0.5], [0.5]]) - site.positions_m[anchor]
    hits = np.zeros(y.shape, bool)
    # An array cannot tell front from back.
    for side in (1, -1):
        reach_m = box_m[:, None, None] / ((cells * [side, 1, 1]) @ site.rotations[anchor].T + 1e-9)
        hits |= np.maximum(reach_m.min(axis=0).max(axis=-1), 0) < reach_m.max(axis=0).min(axis=-1)
    visible = np.hypot(y, z) < 1 + spacing / 2
    padded = np.pad(hits & visible, 1)
    near = visible & (hits | padded[2:, 1:-1] | padded[:-2, 1:-1] | padded[1:-1, 2:] | padded[1:-1, :-2])
    return cells[near if near.any() else visible]
