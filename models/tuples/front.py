"""The fixed front of the encoder: find the likeliest direction, and say how each row differs from a wave from there.

Tensors hold the link (one anchor's hearing of one packet) on their last axis. Complex numbers are a first axis of real
and imaginary parts. Constants that are not named only bring a feature to about -1 to 1.

Phases are given along two axes of the array that turn with the wave: the first is the way the wave would move if the
tag rose, and the second is across that. Floors and ceilings disturb the first and walls the second, however the anchor
is turned, so the network learns this once.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.tuples.beam_tables import MARKS, MID_BAND_RAD_M
from crossfix.locating.tuples.pairing import CLEAN_WAVE_DB, LEVEL_BOUNDS_DBM
from crossfix.models.staged import as_tensor
from crossfix.models.tuples.layers import length
from crossfix.shared.geometry import WAVENUMBER_RAD_M

ROW_FEATURES, MEASURED, LINK_FEATURES = 24, 8, 28
#: A beam's weight falls by e for each 1 / 8.5 of the least misfit by which its own is greater. Such a soft minimum
#: moves smoothly between beams, so rounding never makes it jump.
_SHARPNESS = 8.5
#: A smaller misfit than this is taken as this, or a clean wave would snap to the nearest beam.
_MIN_MISFIT = {"plain": 0.33, "room": 0.1}
#: A row without a level is taken to have this one.
_USUAL_DBM = -70
_NEPERS_PER_DB = 0.23026
#: (channel,): wavenumbers over that of the middle of the band.
_BAND = as_tensor(WAVENUMBER_RAD_M / MID_BAND_RAD_M)
#: Sines of the direction cosines, with which tuning can learn what goes wrong in one direction: (wave, xyz), (wave, 1).
_WAVES_RAD = as_tensor(np.tile([[0, 4, 0], [0, 0, 4], [0, 9, 0], [0, 0, 9]], (2, 1)))
_WAVE_PHASES_RAD = as_tensor(np.repeat([[0], [np.pi / 2]], 4, axis=0))
#: Each shape after the flat one mixes with this one when the axes turn, by this multiple of the angle. The second of a
#: pair takes its part with a minus. See `smooth_shapes`.
_PARTNERS, _MULTIPLES = torch.tensor([0, 3, 4, 1, 2, 7, 8, 5, 6]), np.array([0, 1, 2, -1, -2, 1, 3, -1, -3])
#: The cosines and the sines (multiple, power) of multiples of an angle, from the powers cos, sin, cos^2, sin^2, cos^3,
#: sin^3 and cos sin.
_COSINES = np.array([[0, 0, 1, 1, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0], [0, 0, 1, -1, 0, 0, 0], [-3, 0, 0, 0, 4, 0, 0]])
_SINES = np.array([[0, 0, 0, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 2], [0, 3, 0, 0, 0, -4, 0]])
#: From those powers: what each shape keeps of itself, and then what it takes of its partner.
_MIXING = as_tensor(
    np.vstack([_COSINES[np.abs(_MULTIPLES)], np.sign(_MULTIPLES)[:, None] * _SINES[np.abs(_MULTIPLES)]])
)
_SWAP, _MINUS_J = torch.tensor([1, 0]), as_tensor([1, -1]).view(2, 1, 1, 1)


class Features(NamedTuple):
    """What the front finds in an anchor's links."""

    rows: Tensor  # (feature, row, link)
    share: Tensor  # (row, link): each row's part in a mean over those heard
    #: (MEASURED, link), which goes into the latent unchanged: strength, direction in the world (xyz), axis (2), and the
    #: phases (2) by which the room beams differ from that direction.
    measured: Tensor
    link: Tensor  # (feature, link), which says nothing in the world's axes


def features(inputs: dict[str, Tensor]) -> Features:
    """Describe the encoder's inputs: an anchor's rows (link, row, ...), its `BeamTables` and its `Mounting`."""
    valid, rssi_dbm, polarization = inputs["valid"].T, inputs["rssi_dbm"].T, inputs["polarization"].T
    rows, links = valid.shape
    iq = inputs["iq"].flatten(1).T.reshape(rows, -1, 2, links).permute(2, 1, 0, 3)
    iq = iq / ((iq * iq).sum((0, 1)) + 1e-36).sqrt()
    turned_iq = _times_minus_j(iq)

    has_level = rssi_dbm == rssi_dbm
    # Levels are in nepers of power, from -65 dBm.
    level = (torch.where(has_level, rssi_dbm, _USUAL_DBM).clamp(*LEVEL_BOUNDS_DBM) + 65) * _NEPERS_PER_DB
    power, heard = level.exp() * valid, valid.sum(0, keepdim=True).clamp(min=1)
    total = power.sum(0, keepdim=True) + 1e-9
    power, mean_level = power / total, (total / heard).log()
    band = _BAND.expand(rows, -1).gather(1, inputs["channel"].T)

    kinds = (polarization == torch.arange(3).view(3, 1, 1)).float()
    cosines, fits = _beams(iq, turned_iq, (inputs["ports"] @ kinds.flatten(1)).view(-1, rows, links) * power, inputs)
    plain, by_room = (cosines / (power * band).sum(0).clamp(min=0.9)).split(2)
    direction = torch.cat([(1 - (plain * plain).sum(0, keepdim=True)).clamp(min=0.01).sqrt(), plain])
    direction = direction / length(direction)
    projected = inputs["projections"] @ torch.cat([direction, by_room])
    flat, up, tilt_rad, along_rad, across_rad, surroundings = projected.split([2, 1, 2, 4, 4, 3])
    axis = inputs["upright_rad"] - tilt_rad * up
    axis = axis / length(axis, least_square=1e-12)
    cosine, sine = axis.split(1)
    shift_rad, phases_rad = (cosine * along_rad + sine * across_rad).split(2)

    steered_rad = (inputs["lead_rad"] @ direction)[:, None] * band
    residuals, beam = _residuals(iq * steered_rad.cos() + turned_iq * steered_rad.sin(), inputs["shapes"], axis)
    below = (level - mean_level).clamp(min=-7) * 0.7
    scalars = torch.stack([torch.log(4.5 * (1.02 - beam)), below, 2 * power, 75 * (band - 1)])
    row_features = torch.cat([scalars, kinds[1:], residuals])

    # Strength is in tens of decibels.
    explained = (beam * power).sum(0, keepdim=True)
    strength = mean_level * (0.1 / _NEPERS_PER_DB) + explained * (CLEAN_WAVE_DB / 10)
    logs = torch.log(torch.cat([1.02 - explained, fits]) * as_tensor([4.5, 3.5, 2, 100, 100, 100, 100])[:, None])
    waves = torch.addmm(_WAVE_PHASES_RAD, _WAVES_RAD, direction).sin()
    known = (has_level * valid).amax(0, keepdim=True)
    link = [strength, axis, 3 * shift_rad, 2 * up, surroundings, phases_rad, logs, known, 2 / heard, waves]
    return Features(row_features, valid / heard, torch.cat([strength, flat, up, axis, shift_rad]), torch.cat(link))


def _times_minus_j(values: Tensor) -> Tensor:
    return values.index_select(0, _SWAP) * _MINUS_J


def _beams(iq: Tensor, turned_iq: Tensor, power: Tensor, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Weigh the plain beams and the room beams, for rows (part, element, row, link) with powers (port, row, link).

    Returns their mean cosines (4, link), plain and then room, and (6, link): their least misfits, and the variances
    of their cosines and of their headings.
    """
    # For a row y = a + jb, (a + b) a + (b - a) b is the sum of the real and the imaginary part of y y*.
    left, right = (each.transpose(0, 1).index_select(0, inputs["used"]) for each in (iq + turned_iq, iq))
    products = ((left * power[:, None, None])[:, :, None] * right).sum((3, 4))
    # As a product, the sum over the ports is several times faster in onnxruntime.
    of_all_ports, found = torch.ones_like(inputs["ports"].T[:1]) @ products.flatten(1), []
    for kind, terms in (("plain", of_all_ports), ("room", products)):
        misfit = terms.reshape(-1, power.shape[2]).T @ inputs[f"{kind}_beams"]
        least = misfit.amin(1, keepdim=True)
        weight = (misfit * (-_SHARPNESS / least.clamp(min=_MIN_MISFIT[kind]))).softmax(1)
        found += [weight @ inputs[f"{kind}_marks"], least]
    marks = torch.cat(found, 1).T.reshape(2, MARKS + 1, -1)
    means, squares, least = marks.split([4, 2, 1], 1)
    variances = squares - (means * means).view(2, 2, 2, -1).sum(2)
    return means[:, :2].reshape(4, -1), torch.cat([least.view(2, -1), variances.view(4, -1)]).clamp(min=1e-4)


def _residuals(iq: Tensor, shapes: Tensor, axis: Tensor) -> tuple[Tensor, Tensor]:
    """Measure the smooth shapes in rows (part, element, row, link) from which the wave's phases have been taken.

    Returns two numbers for each shape but the flat one (feature, row, link), and the share (row, link) of each row
    that the wave explains.
    """
    _, _, rows, links = iq.shape
    flat, others = (shapes @ iq.flatten(2)).view(2, -1, rows, links).split([1, len(_PARTNERS)], 1)
    beam = (flat * flat).sum((0, 1))
    real, imag = (flat / (beam * 0.16 + 1e-4).sqrt()).split(1)
    others = others * real + _times_minus_j(others) * imag
    squares = axis * axis
    kept, taken = (_MIXING @ torch.cat([axis, squares, squares * axis, axis[:1] * axis[1:]]))[:, None].split(
        len(_PARTNERS)
    )
    return (others * kept + others.index_select(1, _PARTNERS) * taken).view(-1, rows, links), beam
