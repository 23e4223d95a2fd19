"""The sample of traffic that a site learns from. It is bounded, spread over places, and names no tag and no time."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.radio.iq import IqKind
from crossfix.shared.columns import rank_in_run
from crossfix.shared.site import Site
from crossfix.survey.checks.samples import Sampler
from crossfix.survey.learning.level_sample import LevelCollector, LevelSample
from crossfix.survey.sightings import Sightings, sightings_in

#: Fixes in one cell of this size share their errors. It keeps this many, which together count as one.
CELL_M, PER_CELL = (0.7, 0.7, 3.0), 2
#: The sample keeps this many cells for each anchor, within these bounds. Those that were visited longest ago go first.
CELLS_PER_ANCHOR, MIN_CELLS, MAX_CELLS = 50, 400, 4000
#: A fix keeps this many sightings: those of its own floor first, and the nearest. The rest add only time and echoes.
MAX_LINKS = 12
#: A fit is due when the fixes taken since the last are this share of all before, or this many.
NEW_SHARE, MAX_NEW = 0.5, 2000


@dataclass(frozen=True)
class TrafficSample:
    """Some fixes. Their sightings are in the anchors' own frames, so they hold whatever the anchors' poses are."""

    #: What the sightings' anchor indices stand for.
    anchor_ids: tuple[str, ...]
    #: Calibrated by the site file, and not corrected by what has been learned.
    sightings: Sightings
    track_m: np.ndarray  # (fix, xyz): where each tag's track was
    #: What gateways gave, of other fixes.
    levels: LevelSample | None = None

    def __len__(self) -> int:
        return len(self.track_m)

    def __bool__(self) -> bool:
        return bool(len(self) or self.levels)

    @property
    def cell(self) -> np.ndarray:
        """(fix,): the cells, numbered from 0."""
        return np.unique(self.track_m // CELL_M, axis=0, return_inverse=True)[1]

    def where(self, links: np.ndarray) -> Self:
        """Keep the sightings of a mask (link,), and the fixes that then still can show errors."""
        seen = self.sightings[links]
        # Two numbers go into the position, and only further ones show errors.
        telling = np.bincount(seen.fix, seen.dimensions, len(self)) > 2.5
        seen = seen[telling[seen.fix]]
        return replace(self, sightings=replace(seen, fix=telling.cumsum()[seen.fix] - 1), track_m=self.track_m[telling])

    def for_site(self, site: Site) -> Self:
        """Number the anchors as a site does. Those that it lacks, or has not surveyed, are left out."""
        index = np.array([site.anchor_index.get(name, -1) for name in self.anchor_ids])[self.sightings.anchor]
        renumbered = replace(self, anchor_ids=tuple(site.anchor_ids), sightings=replace(self.sightings, anchor=index))
        return renumbered.where((index >= 0) & site.surveyed[index])

    def to_json(self) -> dict[str, Any]:
        """Return it as plain JSON values."""
        columns = vars(self.sightings) | {"track_m": self.track_m}
        plain = {name: np.where(np.isnan(each), np.array(None), each).tolist() for name, each in columns.items()}
        return {"anchor_ids": list(self.anchor_ids), "levels": self.levels and self.levels.to_json()} | plain

    @classmethod
    def from_json(cls, values: Any) -> Self:
        """Undo `to_json`. Raises ValueError for anything else."""
        try:
            ids, track_m = tuple(map(str, values["anchor_ids"])), np.array(values["track_m"], float).reshape(-1, 3)
            fix, anchor = (np.array(values[name], int).ravel() for name in ("fix", "anchor"))
            shapes = {"values": (5,), "span": (2, 2), "misfit": ()}
            rest = (np.array(values[name], float).reshape(len(fix), *shape) for name, shape in shapes.items())
            sightings = Sightings(fix, anchor.reshape(len(fix)), *rest)
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError(f"not a sample of traffic: {error!r}") from error
        within = ((fix >= 0) & (fix < len(track_m)) & (anchor >= 0) & (anchor < len(ids))).all()
        if not (within and (np.diff(fix) >= 0).all() and np.isfinite(track_m).all()):
            raise ValueError("not a sample of traffic: its sightings do not match its fixes and anchors")
        return cls(ids, sightings, track_m, LevelSample.from_json(values["levels"]) if values.get("levels") else None)


class _Kept(NamedTuple):
    sightings: Sightings
    track_m: np.ndarray  # (xyz,)


class Collector:
    """Keeps the sample. This is all of the learning that runs for every batch."""

    def __init__(self, site: Site, sample: TrafficSample | None = None) -> None:
        """`sample` is one to go on from, perhaps of another revision of the site."""
        self.site, self.sampler, self._arrays = site, Sampler(len(site.anchors)), IqKind(site)
        self._most_cells = min(max(CELLS_PER_ANCHOR * len(site.anchors), MIN_CELLS), MAX_CELLS)
        self._cells: dict[tuple[int, ...], list[_Kept]] = {}
        self._taken = self._handed_over = 0
        self.levels = LevelCollector(site, sample.levels if sample else None)
        if sample is not None:
            self.add(sample.for_site(site))

    def take(self, tracks: Fixes, seen: Seen) -> None:
        """Take some tracked packets, with what the trusted anchors saw of them."""
        before = self.levels.taken
        self.levels.take(tracks, seen)
        self._taken += self.levels.taken - before
        measured = tracks.anchors > 0
        if self.levels.taken and (rows := seen.reported):
            measured &= seen.modelled | (np.bincount(rows.fix, ~rows.reports.is_level, len(tracks)) > 0)
        if not measured.any():
            return
        if not measured.all():
            tracks, seen = tracks[measured], seen[measured]
        picked = np.array([index for index in self.sampler.pick(tracks) if np.isfinite(tracks.position_m[index, 0])])
        if len(picked):
            self.add(self.sample_of(tracks.position_m[picked], seen[picked]))

    def sample_of(self, track_m: np.ndarray, seen: Seen) -> TrafficSample:
        """Make a sample of all of some fixes at (fix, xyz)."""
        site, found = self.site, sightings_in(self.site, seen, self._arrays)
        elsewhere = site.served_floors[found.anchor] != site.building.floor_at(track_m)[found.fix]
        distance_m = np.linalg.norm(track_m[found.fix] - site.positions_m[found.anchor], axis=1)
        order = np.lexsort((distance_m, elsewhere, found.fix))
        order = np.sort(order[rank_in_run(found.fix[order]) < MAX_LINKS])
        sample = TrafficSample(
            tuple(site.anchor_ids), found[order[np.argsort(found.fix[order], kind="stable")]], track_m
        )
        return sample.where(np.ones(len(order), bool))

    def add(self, sample: TrafficSample) -> None:
        """Put every fix of a sample of this site into its cell."""
        bounds = sample.sightings.fix.searchsorted(np.arange(len(sample) + 1))
        for fix, cell in enumerate(map(tuple, (sample.track_m // CELL_M).astype(int).tolist())):
            # Indexing by an array copies, so that a cell does not keep a whole batch alive.
            kept = _Kept(sample.sightings[np.arange(bounds[fix], bounds[fix + 1])], sample.track_m[fix].copy())
            self._cells[cell] = [*self._cells.pop(cell, [])[1 - PER_CELL :], kept]
            if len(self._cells) > self._most_cells:
                del self._cells[next(iter(self._cells))]
        self._taken += len(sample)

    def sample(self) -> TrafficSample | None:
        """Return all that is kept, if anything is."""
        ids, levels = tuple(self.site.anchor_ids), self.levels.sample()
        if not self._cells:
            none = Sightings(np.empty(0, int), np.empty(0, int), np.empty((0, 5)), np.empty((0, 2, 2)), np.empty(0))
            return TrafficSample(ids, none, np.empty((0, 3)), levels) if levels else None
        parts, tracks_m = zip(*(kept for cell in self._cells.values() for kept in cell), strict=True)
        sightings = replace(Sightings.concat(parts), fix=np.arange(len(parts)).repeat([*map(len, parts)]))
        return TrafficSample(ids, sightings, np.array(tracks_m), levels)

    def due(self) -> TrafficSample | None:
        """Return the sample if enough is new for another fit."""
        if self._taken - self._handed_over <= min(NEW_SHARE * self._handed_over, MAX_NEW):
            return None
        self._handed_over = self._taken
        return self.sample()

    def forget_anchor(self, anchor_id: str) -> None:
        """Drop what an anchor has measured so far, as when it was knocked. Fits then come often again."""
        sample, self._cells = self.sample(), {}
        if sample is not None:
            self.add(sample.where(sample.sightings.anchor != self.site.anchor_index[anchor_id]))
        self._taken = self._handed_over = min(self._taken, CELLS_PER_ANCHOR)
