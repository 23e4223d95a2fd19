"""The inputs of the multi-view paper's networks, and its data augmentation.

A channel signal vector describes one packet at one anchor on one radio channel. It holds 2 x elements values: the RSSI,
each element's I, and each element's Q but the first. That Q is 0, since phases are relative to the first element.
"""

import math

import torch
from torch import Tensor, nn

#: How many faded copies of each fix the paper adds to the training data.
COPIES = 30
#: The chances that one, two and three anchors fade, and the range of what their amplitudes are divided by.
FADED_ANCHORS = (0.7, 0.2, 0.1)
FADE = (1.1, 5.0)
#: Stands for the RSSI of a packet that was not heard: three standard deviations below the mean.
SILENT = -3.0


def strongest_packets(
    iq: Tensor, channel: Tensor, rssi_dbm: Tensor, valid: Tensor, channels: Tensor
) -> tuple[Tensor, Tensor]:
    """Pick each channel's stronger polarisation from an encoder's inputs.

    Returns the vectors (fix, channel, value), with the RSSI in dBm and phasors of unit mean power whose phases are
    relative to the first element, and which of them were heard (fix, channel).
    """
    measured = (valid > 0) & ~rssi_dbm.isnan()
    level_dbm = torch.where(measured[:, None] & (channel[:, None] == channels[:, None]), rssi_dbm[:, None], -math.inf)
    best_dbm, row = level_dbm.max(dim=2)
    heard = best_dbm > -1e30
    picked = iq.flatten(2).gather(1, row[..., None].expand(-1, -1, 2 * iq.shape[2]))
    picked = picked / (2 * picked.square().mean(dim=2, keepdim=True) + 1e-20).sqrt()
    i, q = picked[..., 0::2], picked[..., 1::2]
    reference = (i[..., :1].square() + q[..., :1].square()).sqrt()
    cos = torch.where(reference > 0, i[..., :1] / reference, 1.0)
    sin = torch.where(reference > 0, q[..., :1] / reference, 0.0)
    vectors = torch.cat([best_dbm[..., None].clamp(-200, 50), i * cos + q * sin, (q * cos - i * sin)[..., 1:]], dim=2)
    return vectors, heard


class Scaling(nn.Module):
    """Standardises each anchor's vectors over the training data.

    The RSSI gets zero mean and unit variance. The IQ first gets the amplitude that its RSSI implies, and then unit
    variance, so that a weak packet has small values.
    """

    mean_dbm: Tensor
    deviation_db: Tensor
    unit_dbm: Tensor

    def __init__(self, anchors: int) -> None:
        super().__init__()
        for name in ("mean_dbm", "deviation_db", "unit_dbm"):
            self.register_buffer(name, torch.ones(anchors, 1))

    def fit(self, vectors: Tensor, heard: Tensor) -> None:
        """Take the scales from unscaled vectors (fix, anchor, channel, value) and their mask (fix, anchor, channel)."""
        rssi_dbm = torch.where(heard, vectors[..., 0], math.nan).double()
        self.mean_dbm[:, 0] = rssi_dbm.nanmean((0, 2)).nan_to_num()
        self.deviation_db[:, 0] = (rssi_dbm - self.mean_dbm).square().nanmean((0, 2)).sqrt().nan_to_num().clamp(min=1)
        self.unit_dbm[:, 0] = (10 * ((10 ** (rssi_dbm / 10)).nanmean((0, 2)) / 2).log10()).nan_to_num()

    def forward(self, vectors: Tensor, heard: Tensor, anchors: int | slice = slice(None)) -> Tensor:
        """Scale vectors (fix, anchor, channel, value), or one anchor's (fix, channel, value)."""
        rssi_dbm = vectors[..., 0]
        level = torch.where(heard, (rssi_dbm - self.mean_dbm[anchors]) / self.deviation_db[anchors], SILENT)
        amplitude = torch.where(heard, 10 ** ((rssi_dbm - self.unit_dbm[anchors]) / 20), 0.0)
        return torch.cat([level[..., None], vectors[..., 1:] * amplitude[..., None]], dim=-1)


def augmented(vectors: Tensor) -> Tensor:
    """Return COPIES copies of unscaled vectors (fix, anchor, channel, value), with random fading.

    In each copy, each channel is weakened at one to three anchors, as if someone stood in the way. Only the RSSI is
    lowered here, since `Scaling` takes the IQ's amplitude from it.
    """
    copies = vectors.repeat(COPIES, 1, 1, 1)
    rssi_dbm = copies[..., 0]
    fixes, _, channels = rssi_dbm.shape
    count = 1 + torch.multinomial(torch.tensor(FADED_ANCHORS), fixes * channels, replacement=True)
    faded = torch.rand(rssi_dbm.shape).argsort(dim=1) < count.reshape(fixes, 1, channels)
    rssi_dbm -= faded * 20 * torch.empty(rssi_dbm.shape).uniform_(*FADE).log10()
    return copies
