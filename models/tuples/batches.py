"""Training batches: fixes with their fixed features worked out once."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.models.staged import as_tensor
from crossfix.models.tuples.beams import LINK_FEATURES, ROW_FEATURES
from crossfix.models.tuples.network import Tuples
from crossfix.shared.columns import Columns
from crossfix.shared.reports import Joined, Reports, arrange
from crossfix.shared.site import Site
from crossfix.simulator.channel import hear_anywhere

#: The rows of a link in training: three channels in two polarisations. A trained model takes any number.
ROWS = 6


@dataclass(frozen=True)
class TrainingFixes(Columns):
    """Fixes, each with the same number of anchors and rows. A row that was not heard has zero IQ."""

    truth_m: np.ndarray  # (fix, xyz)
    anchor: np.ndarray  # (fix, slot)
    iq: np.ndarray  # complex64 (fix, slot, row, element)
    channel: np.ndarray  # (fix, slot, row)
    polarization: np.ndarray  # (fix, slot, row)
    rssi_dbm: np.ndarray  # (fix, slot, row)
    traits: np.ndarray  # (fix, trait) of the simulated scene, or zeros

    def joined(self, site: Site) -> Joined:
        """Return the fixes that any anchor heard, as an engine takes them."""
        fix, slot, _ = rows = np.nonzero(self.iq.any(axis=-1))
        columns = {name: getattr(self, name)[rows] for name in ("iq", "channel", "polarization", "rssi_dbm")}
        reports = Reports.build(site, len(fix), anchor=self.anchor[fix, slot], truth_m=self.truth_m[fix], **columns)
        return arrange(reports, np.unique(fix, return_inverse=True)[1])


class Batch(NamedTuple):
    """`TrainingFixes` after the beamformers. The features are float16, to save memory."""

    rows: Tensor  # (feature, row, slot, fix)
    share: Tensor  # (row, slot, fix)
    link: Tensor  # (feature, slot, fix)
    anchor: Tensor  # (slot, fix)
    neighbour: Tensor  # (slot, fix): the slot of the tuple's other member, or the link's own if that has none
    real: Tensor  # (fix,): 1 if surveyed, 0 if simulated
    traits: Tensor  # (trait, fix)
    truth_m: Tensor  # (xyz, fix), relative to the model's origin


def nearest_anchors(model: Tuples, positions_m: np.ndarray) -> np.ndarray:
    """Return the anchors (fix, slot) that serve tags at positions (fix, xyz)."""
    used = np.array(model.used)
    apart_m2 = ((positions_m[:, None] - model.site.positions_m[used]) ** 2).sum(axis=2)
    return used[np.sort(np.argpartition(apart_m2, model.slots - 1)[:, : model.slots])]


def simulated(model: Tuples, rng: np.random.Generator, count: int) -> TrainingFixes:
    """Simulate fixes all over a site, from tags and radios of every habit."""
    positions_m = model.site.building.anywhere_m(rng, count)
    anchor = nearest_anchors(model, positions_m)
    channel = (rng.integers(37, size=(count, 1)) + rng.integers(1, 13, (count, 3)).cumsum(axis=1)) % 37
    advertising = rng.random(count) < 0.6
    channel[advertising] = 37 + (rng.integers(3, size=(advertising.sum(), 1)) + np.arange(3)) % 3
    iq, rssi_dbm, traits = hear_anywhere(model.site, positions_m, anchor, channel, rng)

    iq[rng.random(count) < np.where(advertising, 0.08, 0.8), :, 1:] = 0
    # Some radios report one polarisation only: a fixed one, or whichever is stronger.
    kind = rng.random((count, 1, 1))
    port = np.where(kind < 0.1, rssi_dbm.argmax(axis=-1), kind < 0.17)
    iq[(kind < 0.24)[..., None] & (port[..., None] != np.arange(2))] = 0
    named = rng.random((count, 1, 1, 1)) < np.where(kind[..., None] < 0.24, 0.3, 1)
    shape = (*anchor.shape, ROWS)
    return TrainingFixes(
        positions_m,
        anchor,
        iq.reshape(*shape, -1),
        np.broadcast_to(channel[:, None, :, None], rssi_dbm.shape).reshape(shape),
        np.broadcast_to(named * np.array([1, 2]), rssi_dbm.shape).reshape(shape),
        rssi_dbm.reshape(shape),
        traits,
    )


def with_faults(heard: TrainingFixes, rng: np.random.Generator) -> TrainingFixes:
    """Lose some rows, elements and levels, and make a few anchors report nonsense."""
    count, slots, rows, elements = heard.iq.shape
    iq, rssi_dbm = heard.iq.copy(), heard.rssi_dbm.copy()
    iq[rng.random((count, slots, rows)) < 0.4 * (rng.random((count, 1, 1)) < 0.12)] = 0
    fix, slot = np.nonzero(rng.random((count, slots)) < 0.015)
    iq[fix, slot, :, rng.integers(elements, size=len(fix))] = 0
    fix, slot = np.nonzero(rng.random((count, slots)) < 0.012)
    iq[fix, slot] = np.where(iq[fix, slot] != 0, heard.iq[rng.integers(count, size=len(fix)), slot, :1].conj(), 0)
    rssi_dbm[rng.random((count, 1)) + rng.random((count, slots)) * 0.01 < 0.045] = np.nan
    return replace(heard, iq=iq, rssi_dbm=rssi_dbm)


@torch.no_grad()
def batches(model: Tuples, heard: TrainingFixes, size: int, *, real: bool) -> list[Batch]:
    """Run the beamformers, and cut the fixes into batches of `size`."""
    count, slots, rows, _ = heard.iq.shape
    features = [
        torch.zeros((slots, count, *shape), dtype=torch.float16)
        for shape in ((ROW_FEATURES, rows), (rows,), (LINK_FEATURES,))
    ]
    for anchor in np.unique(heard.anchor).tolist():
        fix, slot = links = np.nonzero(heard.anchor == anchor)
        iq = torch.from_numpy(heard.iq[links][..., : model.site.element_counts[anchor]])
        inputs = {
            "iq": torch.view_as_real(iq),
            "channel": torch.from_numpy(heard.channel[links]).long(),
            "polarization": torch.from_numpy(heard.polarization[links]).long(),
            "rssi_dbm": as_tensor(heard.rssi_dbm[links]),
            "valid": (iq != 0).any(-1).float(),
        }
        for table, part in zip(features, model.beamformers[anchor](inputs), strict=True):
            table[slot, fix] = part.half().movedim(-1, 0)
    is_neighbour = model.neighbour[heard.anchor][..., None] == heard.anchor[:, None]
    neighbour = np.where(is_neighbour.any(axis=2), is_neighbour.argmax(axis=2), np.arange(slots))
    whole = (
        *(table.movedim((0, 1), (-2, -1)) for table in features),
        torch.from_numpy(heard.anchor.T),
        torch.from_numpy(neighbour.T),
        torch.full((count,), int(real)),
        as_tensor(heard.traits.T),
        as_tensor((heard.truth_m - model.origin_m).T),
    )
    return [Batch(*(part[..., start : start + size].contiguous() for part in whole)) for start in range(0, count, size)]
