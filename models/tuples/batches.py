"""Training batches: fixes with the encoder's fixed features worked out once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.tuples.geometry import COLUMNS, origin_m
from crossfix.locating.tuples.pairing import MAX_SLOTS, MIN_SLOTS, anchors_nearby, first_silent, neighbours
from crossfix.locating.tuples.tables import SiteTables
from crossfix.models.staged import as_tensor
from crossfix.models.tuples.front import LINK_FEATURES, MEASURED, ROW_FEATURES, features
from crossfix.models.tuples.links import Tables
from crossfix.radio.walls import LAYERS, SQUARES
from crossfix.shared.columns import Columns
from crossfix.shared.reports import Joined, Reports, arrange
from crossfix.shared.site import Site

#: The rows of a link in training: three channels in two polarisations. A trained model takes any number.
ROWS = 6
#: A batch has one of these numbers of slots, and rows, so that little of it is padding.
_SLOT_COUNTS, _ROW_COUNTS = (MIN_SLOTS, 6, 8, MAX_SLOTS), (2, ROWS)
#: Where each of `COLUMNS` begins.
_COLUMN = dict(zip(COLUMNS, accumulate(COLUMNS.values(), initial=0), strict=False))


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
    radius_weight: np.ndarray  # (fix,): how much it counts that the radius holds this fix

    def joined(self, site: Site) -> Joined:
        """Return the fixes that any anchor heard, as an engine takes them."""
        fix, slot, _ = rows = np.nonzero(self.iq.any(axis=-1))
        columns = {name: getattr(self, name)[rows] for name in ("iq", "channel", "polarization", "rssi_dbm")}
        reports = Reports.build(site, len(fix), anchor=self.anchor[fix, slot], truth_m=self.truth_m[fix], **columns)
        return arrange(reports, np.unique(fix, return_inverse=True)[1])


class TrainingBatch(NamedTuple):
    """`TrainingFixes` after the encoder's front, with the strongest link first. Features may be float16."""

    rows: Tensor  # (feature, row, slot, fix)
    share: Tensor  # (row, slot, fix)
    measured: Tensor  # (feature, slot, fix)
    link: Tensor  # (feature, slot, fix)
    anchor: Tensor  # (slot, fix): a row of `Tables.anchors`
    neighbour: Tensor  # (slot, fix): the slot of the tuple's other member, or the link's own if that heard nothing
    silent_anchor: Tensor  # (silent slot, fix): another row
    silent: Tensor  # (silent slot, fix): 1 if that anchor heard nothing, and 0 for padding
    traits: Tensor  # (trait, fix)
    radius_weight: Tensor  # (fix,)
    truth_m: Tensor  # (xyz, fix), from the site's origin
    floor: Tensor  # (fix,)
    outside: Tensor  # (fix,)

    def part(self, fixes: Tensor | slice) -> "TrainingBatch":
        """Pick fixes."""
        return TrainingBatch(*(tensor[..., fixes].contiguous() for tensor in self))

    @staticmethod
    def concat(batches: Sequence["TrainingBatch"]) -> "TrainingBatch":
        """Join batches with the same numbers of rows and slots."""
        return TrainingBatch(*(torch.cat(tensors, -1) for tensors in zip(*batches, strict=True)))


def atlas_of(sites: Sequence[SiteTables]) -> Tables:
    """Number the anchors of some sites one after another. Sites without walls share the first losses, of zeros."""
    anchors, losses_db = [], [np.zeros(LAYERS * SQUARES**2, np.uint8)]
    lines: list[np.ndarray] = []
    for each in sites:
        tables = each.combination
        anchors.append(tables["anchors"].copy())
        anchors[-1][:, _COLUMN["first_square"]] += sum(map(len, lines))
        lines.append(tables["lines"])
        if each.site.building.barriers:
            anchors[-1][:, _COLUMN["loss_table"]] += sum(map(len, losses_db)) // (LAYERS * SQUARES**2)
            losses_db.append(tables["losses_db"].round().astype(np.uint8))
    return Tables(*(torch.from_numpy(np.concatenate(parts)) for parts in (anchors, losses_db, lines)))


def with_faults(heard: TrainingFixes, rng: np.random.Generator) -> TrainingFixes:
    """Lose some anchors, rows, elements and levels, and make a few anchors report nonsense."""
    count, slots, rows, elements = heard.iq.shape
    iq, rssi_dbm = heard.iq.copy(), heard.rssi_dbm.copy()
    iq[rng.random((count, slots, rows)) < 0.4 * (rng.random((count, 1, 1)) < 0.12)] = 0
    fix, slot = np.nonzero(rng.random((count, slots)) < 0.01)
    iq[fix, slot, :, rng.integers(elements, size=len(fix))] = 0
    fix, slot = np.nonzero(rng.random((count, slots)) < 0.01)
    iq[fix, slot] = np.where(iq[fix, slot] != 0, heard.iq[rng.integers(count, size=len(fix)), slot, :1].conj(), 0)
    rssi_dbm[rng.random((count, 1)) + rng.random((count, slots)) * 0.01 < 0.035] = np.nan

    # Any anchor may miss a packet. Now and then all the strongest are away, as in a half-finished rollout.
    kind = rng.random((count, 1))
    lost = rng.random((count, slots)) < 0.2 * (kind < 0.4) + 0.4 * (kind < 0.05)
    rank = np.argsort(np.argsort(-np.where(heard.iq.any(axis=-1), heard.rssi_dbm, -200).max(axis=2)))
    lost |= (kind > 0.97) & (rank < rng.integers(1, slots + 1, (count, 1)) * 0.8)
    iq[lost] = 0
    return replace(heard, iq=iq, rssi_dbm=rssi_dbm)


@torch.no_grad()
def batches(
    site_tables: SiteTables, heard: TrainingFixes, dtype: type = np.float16, first_anchor: int = 0
) -> list[TrainingBatch]:
    """Run the encoders' fronts, and sort the fixes that were heard into a batch for each number of rows and slots.

    `first_anchor` is where the site's anchors begin in their atlas.
    """
    valid = np.asarray(heard.iq.any(axis=-1))
    count, slots, rows = valid.shape
    site = site_tables.site
    tables: list[np.ndarray] = [
        np.zeros((count, max(slots, MAX_SLOTS), *shape), dtype)
        for shape in ((ROW_FEATURES, rows), (rows,), (MEASURED,), (LINK_FEATURES,))
    ]
    for anchor in np.unique(heard.anchor[valid.any(axis=2)]).tolist():
        links = np.nonzero((heard.anchor == anchor) & valid.any(axis=2))
        # The rows that were heard come first.
        picked = (*(index[:, None] for index in links), np.argsort(~valid[links], kind="stable"))
        inputs = {name: torch.from_numpy(table) for name, table in site_tables.encoder(anchor).items()} | {
            "iq": torch.view_as_real(torch.from_numpy(heard.iq[picked][..., : site.element_counts[anchor]])),
            "channel": torch.from_numpy(heard.channel[picked]).long(),
            "polarization": torch.from_numpy(heard.polarization[picked]).long(),
            "rssi_dbm": as_tensor(heard.rssi_dbm[picked]),
            "valid": as_tensor(valid[picked]),
        }
        for table, part in zip(tables, features(inputs), strict=True):
            table[links] = part.movedim(-1, 0).numpy()

    used = tables[1][..., 0] > 0
    order = np.argsort(np.where(used, -tables[2][..., 0], np.inf), kind="stable")[:, :MAX_SLOTS]
    used = np.take_along_axis(used, order, 1)
    anchor = np.take_along_axis(heard.anchor, np.where(used, order, order[:, :1]), 1)
    is_neighbour = (neighbours(site)[anchor][..., None] == anchor[:, None]) & used[:, None]
    neighbour = np.where(is_neighbour.any(axis=2) & used, is_neighbour.argmax(axis=2), np.arange(MAX_SLOTS))
    # An anchor that was not simulated counts as one that is down.
    nearby, unheard = anchors_nearby(site)[anchor[:, 0]], np.where(valid.any(axis=2), -1, heard.anchor)
    silent_anchor, silent = first_silent(nearby, (nearby[..., None] == unheard[:, None]).any(axis=2))
    building = site.building
    of_fix = [silent, heard.traits, heard.radius_weight, heard.truth_m - origin_m(site)]
    of_fix += [building.floor_of(heard.truth_m[:, 2]), ~building.inside(heard.truth_m)]

    slot_count = np.take(_SLOT_COUNTS, np.searchsorted(_SLOT_COUNTS, used.sum(axis=1))) * used[:, 0]
    row_count = np.take(_ROW_COUNTS, np.searchsorted(_ROW_COUNTS, valid.sum(axis=2).max(axis=1)))
    found = []
    for slots, rows in np.unique(np.column_stack([slot_count, row_count])[used[:, 0]], axis=0).tolist():
        fix = np.flatnonzero((slot_count == slots) & (row_count == rows))
        row_features, share, *of_links = (table[fix[:, None], order[fix, :slots]] for table in tables)
        of_link = (row_features[..., :rows], share[..., :rows], *of_links, anchor[fix, :slots] + first_anchor)
        indices = neighbour[fix, :slots], silent_anchor[fix] + first_anchor
        parts = [torch.from_numpy(part).movedim((0, 1), (-1, -2)) for part in (*of_link, *indices)]
        found.append(
            TrainingBatch(
                *(part.contiguous() for part in parts), *(as_tensor(part[fix].T).contiguous() for part in of_fix)
            )
        )
    return found


def regrouped(parts: Sequence[TrainingBatch], links: int, rng: np.random.Generator) -> list[TrainingBatch]:
    """Shuffle the fixes of some batches into batches of about so many links."""
    by_shape: dict[tuple[int, ...], list[TrainingBatch]] = {}
    for part in parts:
        by_shape.setdefault(part.share.shape[:2], []).append(part)
    found: list[TrainingBatch] = []
    for (_, slots), alike in by_shape.items():
        whole = TrainingBatch.concat(alike)
        order = torch.from_numpy(rng.permutation(len(whole.floor)))
        found += map(whole.part, order.tensor_split(max(round(len(order) * slots / links), 1)))
    return found
