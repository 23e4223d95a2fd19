"""The sample of gateways' levels that a site learns from. It is bounded, spread over places, and names no tag."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.shared.columns import run_starts
from crossfix.shared.reports.reports import ANCHOR_TAG
from crossfix.shared.site import Site
from crossfix.survey.checks.samples import Sampler

#: The sample keeps this many fixes in each cell of this size, and this many cells. Those visited longest ago go first.
CELL_M, PER_CELL, MAX_CELLS = (2.0, 2.0, 3.0), 10, 400
#: A track that arrays or ranges hold is taken to be this good.
SHARP_RADIUS_M = 0.7


@dataclass(frozen=True)
class LevelSample:
    """Some fixes' levels, calibrated by the site file and not corrected by what has been learned."""

    #: What `anchor` stands for.
    anchor_ids: tuple[str, ...]
    fix: np.ndarray  # (link,), rising
    anchor: np.ndarray  # (link,)
    level_dbm: np.ndarray  # (link,)
    position_m: np.ndarray  # (fix, xyz): where the sender seemed to be
    radius95_m: np.ndarray  # (fix,)
    from_anchor: np.ndarray  # bool (fix,): whether the sender was an anchor, whose power is no tag's

    def __len__(self) -> int:
        return len(self.position_m)

    def of_anchors(self, anchor_ids: list[str]) -> Self:
        """Keep the levels at some anchors, numbered in that order, and the fixes that still have two."""
        index = {name: number for number, name in enumerate(anchor_ids)}
        anchor = np.array([index.get(name, -1) for name in self.anchor_ids])[self.anchor]
        fixes = np.bincount(self.fix, anchor >= 0, len(self)) >= 2
        links = (anchor >= 0) & fixes[self.fix]
        by_fix = self.position_m[fixes], self.radius95_m[fixes], self.from_anchor[fixes]
        by_link = fixes.cumsum()[self.fix[links]] - 1, anchor[links], self.level_dbm[links]
        return type(self)(tuple(anchor_ids), *by_link, *by_fix)

    def to_json(self) -> dict[str, Any]:
        """Return it as plain JSON values."""
        return {name: np.asarray(column).tolist() for name, column in vars(self).items()}

    @classmethod
    def from_json(cls, values: Any) -> Self:
        """Undo `to_json`. Raises ValueError for anything else."""
        try:
            ids = tuple(map(str, values["anchor_ids"]))
            fix, anchor, level_dbm = np.array([values[key] for key in ("fix", "anchor", "level_dbm")], float)
            position_m = np.array(values["position_m"], float).reshape(-1, 3)
            radius_m, from_anchor = np.array([values["radius95_m"], values["from_anchor"]], float)
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"not a sample of levels: {error!r}") from error
        within = ((fix >= 0) & (fix < len(position_m)) & (anchor >= 0) & (anchor < len(ids))).all()
        finite = all(np.isfinite(each).all() for each in (level_dbm, position_m, radius_m))
        if not (within and finite and (np.diff(fix) >= 0).all() and len(radius_m) == len(position_m)):
            raise ValueError("not a sample of levels: its links do not match its fixes and anchors")
        return cls(ids, fix.astype(int), anchor.astype(int), level_dbm, position_m, radius_m, from_anchor > 0)


class _Kept(NamedTuple):
    anchor: np.ndarray
    level_dbm: np.ndarray
    position_m: np.ndarray
    radius95_m: float
    from_anchor: bool


class LevelCollector:
    """Keeps the sample."""

    def __init__(self, site: Site, sample: LevelSample | None = None) -> None:
        """`sample` is one to go on from, perhaps of another revision of the site."""
        self._site, self.sampler = site, Sampler(len(site.anchors))
        self._cells: dict[tuple[int, ...], list[_Kept]] = {}
        #: How many fixes it has ever taken.
        self.taken = 0
        if sample is not None:
            self.add(sample)

    def take(self, tracks: Fixes, seen: Seen) -> None:
        """Take some tracked packets, with what the trusted anchors saw of them."""
        if (rows := seen.reported) is None or not (alone := rows.reports.is_level).any():
            return
        having = np.unique(rows.fix[alone])
        if len(picked := having[list(self.sampler.pick(tracks[having]))]):
            self.add(sample_of(self._site, tracks[picked], seen[picked]))

    def add(self, sample: LevelSample) -> None:
        """Put every fix of a sample into its cell."""
        sample = sample.of_anchors(self._site.anchor_ids)
        bounds = sample.fix.searchsorted(np.arange(len(sample) + 1))
        cells = np.column_stack([sample.position_m // CELL_M, sample.from_anchor]).astype(int).tolist()
        for fix, cell in enumerate(map(tuple, cells)):
            own = np.arange(bounds[fix], bounds[fix + 1])  # Indexing by an array copies, and lets the batch go.
            where = sample.position_m[fix].copy(), sample.radius95_m.item(fix), sample.from_anchor.item(fix)
            kept = _Kept(sample.anchor[own], sample.level_dbm[own], *where)
            self._cells[cell] = [*self._cells.pop(cell, [])[1 - PER_CELL :], kept]
            if len(self._cells) > MAX_CELLS:
                del self._cells[next(iter(self._cells))]
        self.taken += len(sample)

    def sample(self) -> LevelSample | None:
        """Return all that is kept, if anything is."""
        if not self._cells:
            return None
        anchors, levels, *by_fix = zip(*(kept for cell in self._cells.values() for kept in cell), strict=True)
        by_link = np.arange(len(anchors)).repeat([*map(len, anchors)]), np.concatenate(anchors), np.concatenate(levels)
        return LevelSample(tuple(self._site.anchor_ids), *by_link, *map(np.array, by_fix))


def sample_of(site: Site, tracks: Fixes, seen: Seen) -> LevelSample:
    """Make a sample of all of some packets that have levels and a place."""
    position_m = tracks.position_m.copy()
    radius_m = np.where(np.isinf(tracks.radius95_m), SHARP_RADIUS_M, tracks.radius95_m)  # See `Tracks.outdone`.
    senders = [tag.startswith(ANCHOR_TAG) and tag.removeprefix(ANCHOR_TAG) for tag in tracks.tag.tolist()]
    sender = np.array([site.anchor_index.get(name, -1) for name in senders], int)
    from_anchor = (sender >= 0) & site.surveyed[sender]
    position_m[from_anchor], radius_m[from_anchor] = site.positions_m[sender[from_anchor]], 0

    rows = seen.reported
    assert rows is not None
    used = rows.reports.is_level & np.isfinite(position_m[rows.fix, 0]) & site.surveyed[rows.reports.anchor]
    fix, anchor, level_dbm = rows.fix[used], rows.reports.anchor[used], rows.reports.rssi_dbm[used].clip(-150, 30)
    starts = run_starts(fix, anchor)
    link = starts.cumsum() - 1
    level_dbm = 10 * np.log10(np.bincount(link, 10 ** (level_dbm / 10.0)) / np.bincount(link))
    found = LevelSample((), fix[starts], anchor[starts], level_dbm.round(1), position_m, radius_m, from_anchor)
    return replace(found, anchor_ids=tuple(site.anchor_ids)).of_anchors(site.anchor_ids)
