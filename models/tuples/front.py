"""The fixed front of the encoder: find the strongest plane wave, and describe each row by how it differs from it.

Tensors hold the link (one anchor's hearing of one packet) on their last axis, so that every operation runs over long
stretches of memory. Constants that are not named only bring a feature to about -1 to 1.

Phases are given along two axes of the array that turn with the wave: the first is the way the wave would move if the
tag rose, and the second is across that. Floors and ceilings disturb the first and walls the second, however the anchor
is turned, so the network learns this once.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from crossfix.locating.tuples.beam_tables import MID_BAND_RAD_M
from crossfix.models.staged import as_tensor
from crossfix.shared.geometry import WAVENUMBER_RAD_M

ROW_FEATURES, LINK_FEATURES = 16, 23
#: A link's features start with this many that go into its latent unchanged: strength, direction (xyz), axis (2).
MEASURED = 6
#: How sharply the peak is picked. A soft maximum moves smoothly between beams, so rounding never makes it jump.
_SHARPNESS = 24
#: A row without a level is taken to have this one.
_USUAL_DBM = -70
_NEPERS_PER_DB = 0.23026


class Features(NamedTuple):
    """What the learned layers see of an anchor's links."""

    rows: Tensor  # (feature, row, link)
    share: Tensor  # (row, link): each row's part in a mean over those heard
    link: Tensor  # (feature, link)


def features(inputs: dict[str, Tensor]) -> Features:
    """Describe the encoder's inputs: an anchor's rows (link, row, ...), its `BeamTables` and its `Mounting`."""
    valid, rssi_dbm, polarization = inputs["valid"].T, inputs["rssi_dbm"].T, inputs["polarization"].T
    iq = inputs["iq"].flatten(1).T.reshape(valid.shape[0], -1, 2, valid.shape[1]).permute(2, 1, 0, 3)
    real, imag = iq * (iq * iq).sum((0, 1)).clamp(min=1e-36).rsqrt()  # (element, row, link)

    has_level = rssi_dbm == rssi_dbm
    level_db = torch.where(has_level, rssi_dbm, _USUAL_DBM).clamp(-110, 0) + 200 * (valid - 1)
    top_db = level_db.amax(0, keepdim=True)
    below_db = (level_db - top_db).clamp(min=-30)
    power = torch.exp(below_db * _NEPERS_PER_DB) * valid
    total, heard = power.sum(0, keepdim=True).clamp(min=1e-6), valid.sum(0, keepdim=True).clamp(min=1)
    power = power / total

    direction, explained = _strongest_wave(real, imag, power, inputs)
    world, walls, tilt_rad, phases_rad = (inputs["projections"] @ direction).split([3, 2, 2, 2])
    # The small constant gives a wave from straight below an axis too.
    axis = inputs["upright_rad"] - tilt_rad * world[2:] + 1e-4
    axis = axis * (axis * axis).sum(0).rsqrt()

    wavenumber = as_tensor(WAVENUMBER_RAD_M)[inputs["channel"].T]
    steered_rad = (inputs["elements_m"] @ direction[1:])[:, None] * wavenumber
    residuals, beam = _residuals(real, imag, steered_rad, inputs["shapes"], axis)
    scalars = [torch.log(1.02 - beam) + 1.5, below_db / 6 + 0.7, 2 * power, (wavenumber - MID_BAND_RAD_M) * 1.5]
    ports = (polarization == torch.tensor([1, 2])[:, None, None]).float()
    rows = torch.cat([*residuals, torch.stack(scalars), ports])

    # A clean wave is more likely to be the direct one, so it counts as up to 5 dB stronger.
    strength = (top_db + torch.log(total / heard) / _NEPERS_PER_DB + 65) / 10 + explained / 2
    cosine, sine = axis.split(1)
    turned_rad = cosine * phases_rad + sine * (phases_rad.flip(0) * as_tensor([[1], [-1]]))
    known = (has_level * valid).amax(0, keepdim=True)
    summary = [3 * direction[:1] - 2, 2 * walls, turned_rad, torch.log(1.02 - explained) + 1.5, known, 2 / heard]
    waves = as_tensor([[0, 4, 0], [0, 0, 4], [0, 9, 0], [0, 0, 9]]) @ direction
    link = torch.cat([strength, world, axis, 3 * world[2:] + 1.5, *summary, waves.cos(), waves.sin()])
    return Features(rows, valid / heard, link)


def _strongest_wave(real: Tensor, imag: Tensor, power: Tensor, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Return the direction (xyz, link) of the Bartlett beamformer's peak, and the share (1, link) that it explains."""
    first, second = inputs["pairs"]
    first_real, first_imag = (real * power).index_select(0, first), (imag * power).index_select(0, first)
    second_real, second_imag = real.index_select(0, second), imag.index_select(0, second)
    in_phase = inputs["pair_sums"] @ (first_real * second_real + first_imag * second_imag).sum(1)
    quadrature = inputs["pair_sums"] @ (first_imag * second_real - first_real * second_imag).sum(1)
    spectrum = inputs["beams"] @ torch.cat([in_phase, quadrature, power.sum(0, keepdim=True)])
    peak = spectrum.amax(0, keepdim=True)
    explained = peak.clamp(0.02, 1)
    direction = inputs["directions"] @ torch.exp(((spectrum - peak) * (_SHARPNESS / explained)).clamp(min=-30))
    return direction * (direction * direction).sum(0).rsqrt(), explained


def _residuals(
    real: Tensor, imag: Tensor, steered_rad: Tensor, shapes: Tensor, axis: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Take the wave's phases (element, row, link) out of the rows, and measure the smooth shapes in what is left.

    Returns ten numbers in parts (feature, row, link), and the share (row, link) of each row that the wave explains.
    """
    cosine, sine = steered_rad.cos(), steered_rad.sin()
    (flat_real, real), (flat_imag, imag) = (
        (shapes @ part.flatten(1)).view(6, part.shape[1], -1).split([1, 5])
        for part in (real * cosine + imag * sine, imag * cosine - real * sine)
    )
    beam = flat_real * flat_real + flat_imag * flat_imag
    turn = 2.5 * (beam + 1e-3).rsqrt()
    flat_real, flat_imag = flat_real * turn, flat_imag * turn
    aligned = torch.stack([real * flat_real + imag * flat_imag, imag * flat_real - real * flat_imag], 1)
    bowl, first, second = aligned.split([1, 2, 2])  # (shape, real and imaginary, row, link)
    cosine, sine = axis
    cosines = torch.stack([cosine, cosine * cosine - sine * sine])[:, None, None]
    sines = torch.stack([sine, 2 * cosine * sine])[:, None, None]
    parts = [bowl, first * cosines + second * sines, second * cosines - first * sines]
    return [part.flatten(0, 1) for part in parts], beam[0]
