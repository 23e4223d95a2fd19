"""What each anchor saw of a batch of fixes, whichever engine made them.

Anchors either pass on their reports, or run a model and give a bearing. Tracks, checks and routes ask the same of both.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import ClassVar, Self

import numpy as np

from crossfix.locating.engine import Engine, LikelihoodMap
from crossfix.locating.fixes import Estimates
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings, links_of
from crossfix.shared.columns import rank_in_run, run_starts
from crossfix.shared.geometry import angles_deg, direction
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site


@dataclass(frozen=True)
class FixRows:
    """The reports of a batch in which a fix may have none."""

    reports: Reports
    fix: np.ndarray  # (row,), rising

    def __getitem__(self, fixes: np.ndarray) -> "FixRows":
        """Keep some fixes (wanted,), which are numbered in that order."""
        fix, rows = rows_of(self.fix, fixes)
        return FixRows(self.reports[rows], fix)

    @property
    def joined(self) -> Joined:
        """The fixes that have any rows."""
        return Joined(self.reports, run_starts(self.fix).cumsum() - 1)


def rows_of(fix: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows of some fixes (wanted,) by their sorted numbers (row,). Return each one's place in `wanted` too."""
    first, last = fix.searchsorted([wanted, wanted + 1])
    place = np.arange(len(wanted)).repeat(last - first)
    return place, first[place] + rank_in_run(place)


class Seen(ABC):
    """Indexing it by a mask, a slice or rising indices picks fixes."""

    #: Whether a model on the anchors made it. Its fixes then say more than it does, and cannot be made anew from it.
    from_model: ClassVar[bool]
    #: (anchor,): the anchors whose silence was evidence. None means all.
    up: np.ndarray | None

    @abstractmethod
    def __getitem__(self, fixes: np.ndarray | slice) -> Self: ...

    @classmethod
    @abstractmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join one or more batches end to end."""

    @property
    @abstractmethod
    def rows(self) -> int:
        """How many rows of reports it holds."""

    @abstractmethod
    def only_of(self, anchors: np.ndarray) -> Self:
        """Blank what all but the marked anchors (anchor,) saw. Every fix keeps its place."""

    def corrected(self, site: Site, learned: Learned) -> Self:
        """Take off the errors that a site has learned of its anchors' reports."""
        return self

    @property
    @abstractmethod
    def reported(self) -> "FixRows | None":
        """The reports that no model has taken, if there may be any."""

    @property
    @abstractmethod
    def modelled(self) -> np.ndarray:
        """Mark (fix,) the fixes that a model had a part in."""

    @abstractmethod
    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (link,) the fix and the anchor of each, and its strongest level in dBm, or NaN."""

    @abstractmethod
    def readings(self) -> Readings:
        """Return the ranges and angles, in the anchors' own frames."""

    @abstractmethod
    def bearings(self, engine: Engine) -> np.ndarray:
        """Return (fix, anchor, xyz) as in `Estimates`."""

    def likelihood_map(self, engine: Engine, max_cells: int) -> LikelihoodMap | None:
        """Return the map of a batch of one fix, if the engine can make one."""
        return None


@dataclass(frozen=True)
class SeenReports(Seen):
    """The calibrated reports."""

    joined: Joined
    up: np.ndarray | None = None
    from_model = False

    def __getitem__(self, fixes: np.ndarray | slice) -> Self:
        if not isinstance(fixes, slice) and fixes.dtype != bool and len(fixes) == 1:  # One fix costs only its own rows.
            first, last = self.joined.fix.searchsorted(fixes + np.arange(2))
            return replace(self, joined=self.joined.where(np.arange(first, last)))
        return replace(self, joined=self.joined[fixes])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """See `Seen`."""
        return cls(Joined.concat([part.joined for part in parts]), parts[-1].up)

    @property
    def rows(self) -> int:
        """See `Seen`."""
        return len(self.joined.fix)

    @property
    def reported(self) -> FixRows:
        """See `Seen`."""
        return FixRows(self.joined.reports, self.joined.fix)

    @property
    def modelled(self) -> np.ndarray:
        """See `Seen`."""
        return np.zeros(len(self.joined), bool)

    def only_of(self, anchors: np.ndarray) -> Self:
        """See `Seen`."""
        joined = Joined(self.joined.reports.only_of(anchors), self.joined.fix)
        return replace(self, joined=joined, up=anchors if self.up is None else self.up & anchors)

    def corrected(self, site: Site, learned: Learned) -> Self:
        """See `Seen`."""
        return replace(self, joined=learned.corrected(site, self.joined))

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """See `Seen`."""
        return _links_of(self.reported)

    def readings(self) -> Readings:
        """See `Seen`."""
        return links_of(self.joined)

    def bearings(self, engine: Engine) -> np.ndarray:
        """Engines that take reports work bearings out only when asked."""
        return engine.locate(self.joined, bearings=True).bearings

    def likelihood_map(self, engine: Engine, max_cells: int) -> LikelihoodMap | None:
        """See `Seen`."""
        return engine.likelihood_map(self.joined, max_cells)


@dataclass(frozen=True)
class SeenBearings(Seen):
    """A model's bearings (fix, anchor, xyz) in the world, and the site with the poses under which it gave them."""

    directions: np.ndarray
    site: Site
    #: The angles, ranges and levels of the receivers that give the model nothing.
    others: FixRows | None = None
    up: np.ndarray | None = None
    from_model = True

    def __getitem__(self, fixes: np.ndarray | slice) -> Self:
        others = self.others and self.others[np.arange(len(self.directions))[fixes]]
        return replace(self, directions=self.directions[fixes], others=others if others and len(others.fix) else None)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """All are brought under the poses of the last."""
        site = parts[-1].site
        directions = [
            part.directions
            if part.site is site or not part.directions.size
            else np.matvec(site.rotations, np.vecmat(part.directions, part.site.rotations)).astype(np.float32)
            for part in parts
        ]
        firsts = accumulate(map(len, directions), initial=0)
        own = [(p.others.reports, p.others.fix + first) for p, first in zip(parts, firsts, strict=False) if p.others]
        others = FixRows(Reports.concat([a for a, _ in own]), np.concatenate([b for _, b in own])) if own else None
        return cls(np.concatenate(directions), site, others, parts[-1].up)

    @property
    def rows(self) -> int:
        """See `Seen`."""
        return len(self.others.fix) if self.others else 0

    @property
    def reported(self) -> FixRows | None:
        """See `Seen`."""
        return self.others

    @property
    def modelled(self) -> np.ndarray:
        """See `Seen`."""
        if self.others is None:
            return np.ones(len(self.directions), bool)
        return np.isfinite(self.directions[..., 0]).any(axis=1)

    def corrected(self, site: Site, learned: Learned) -> Self:
        """See `Seen`."""
        if self.others is None:
            return self
        return replace(self, others=FixRows(learned.corrected(site, self.others.joined).reports, self.others.fix))

    def only_of(self, anchors: np.ndarray) -> Self:
        """See `Seen`."""
        if anchors.all() or not self.directions.size:
            return self
        directions = np.where(anchors[:, None], self.directions, np.float32(np.nan))
        others = self.others and FixRows(self.others.reports.only_of(anchors), self.others.fix)
        return replace(self, directions=directions, others=others, up=anchors if self.up is None else self.up & anchors)

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A bearing shows that its anchor heard the packet, but not how strongly."""
        fix, anchor = np.nonzero(np.isfinite(self.directions[..., 0]))
        own = fix, anchor, np.full(len(fix), np.nan)
        if self.others is None:
            return own
        fix, anchor, level_dbm = map(np.concatenate, zip(own, _links_of(self.others), strict=True))
        order = np.lexsort((anchor, fix))
        return fix[order], anchor[order], level_dbm[order]

    def readings(self) -> Readings:
        """Level bearings and level line arrays give no elevation."""
        site, (fix, anchor, unknown) = self.site, replace(self, others=None).links()
        world = self.directions[fix, anchor].astype(float)
        azimuth_deg, elevation_deg = angles_deg(np.vecmat(world, site.rotations[anchor]))
        heard, link = np.unique(anchor, return_inverse=True)
        flat = [site.element_counts[each] > 0 and np.ptp(site.elements_m[each][:, 1]) == 0 for each in heard.tolist()]
        elevation_deg[(world[:, 2] == 0) | np.array(flat, bool)[link]] = np.nan
        own = Readings(fix, anchor, unknown, azimuth_deg, elevation_deg)
        if self.others is None:
            return own
        both = Readings.concat([own, links_of(Joined(self.others.reports, self.others.fix))])
        return both[np.lexsort((both.anchor, both.fix))]

    def bearings(self, engine: Engine) -> np.ndarray:
        """See `Seen`."""
        if self.others is None:
            return self.directions
        directions, said = self.directions.copy(), links_of(Joined(self.others.reports, self.others.fix))
        rotations = self.site.rotations[said.anchor]
        directions[said.fix, said.anchor] = np.matvec(
            rotations, direction(said.azimuth_deg, np.nan_to_num(said.elevation_deg))
        )
        return directions


def _links_of(rows: FixRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts = np.flatnonzero(run_starts(rows.fix, rows.reports.anchor))
    return rows.fix[starts], rows.reports.anchor[starts], np.fmax.reduceat(rows.reports.rssi_dbm, starts)


def seen_by(engine: Engine, joined: Joined, estimates: Estimates, up: np.ndarray | None = None) -> Seen:
    """Return what a server that runs an engine would have of some reports, which gave these estimates."""
    if not (model := engine.distributed):
        return SeenReports(joined, up)
    rows = model.left_to_others(joined.reports)
    others = FixRows(joined.reports[rows], joined.fix[rows]) if rows.any() else None
    return SeenBearings(estimates.bearings, engine.site, others, up)
