"""What each anchor saw of a batch of fixes, whichever engine made them.

Anchors either pass on their reports, or run a model and give a bearing. Tracks, checks and routes ask the same of both.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from crossfix.locating.engine import Engine, LikelihoodMap
from crossfix.locating.fixes import Estimates
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings, links_of
from crossfix.shared.columns import run_starts
from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site


class Seen(ABC):
    """Indexing it by a mask, a slice or rising indices picks fixes."""

    #: Whether a model on the anchors made it. Its fixes then say more than it does, and cannot be made anew from it.
    from_model: ClassVar[bool]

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
    from_model = False

    def __getitem__(self, fixes: np.ndarray | slice) -> Self:
        if not isinstance(fixes, slice) and fixes.dtype != bool and len(fixes) == 1:  # One fix costs only its own rows.
            first, last = self.joined.fix.searchsorted(fixes + np.arange(2))
            return replace(self, joined=self.joined.where(np.arange(first, last)))
        return replace(self, joined=self.joined[fixes])

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """See `Seen`."""
        return cls(Joined.concat([part.joined for part in parts]))

    @property
    def rows(self) -> int:
        """See `Seen`."""
        return len(self.joined.fix)

    def only_of(self, anchors: np.ndarray) -> Self:
        """See `Seen`."""
        return replace(self, joined=Joined(self.joined.reports.only_of(anchors), self.joined.fix))

    def corrected(self, site: Site, learned: Learned) -> Self:
        """See `Seen`."""
        return replace(self, joined=learned.corrected(site, self.joined))

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """See `Seen`."""
        fix, reports = self.joined.fix, self.joined.reports
        starts = np.flatnonzero(run_starts(fix, reports.anchor))
        return fix[starts], reports.anchor[starts], np.fmax.reduceat(reports.rssi_dbm, starts)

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
    from_model = True

    def __getitem__(self, fixes: np.ndarray | slice) -> Self:
        return replace(self, directions=self.directions[fixes])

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
        return cls(np.concatenate(directions), site)

    @property
    def rows(self) -> int:
        """See `Seen`."""
        return 0

    def only_of(self, anchors: np.ndarray) -> Self:
        """See `Seen`."""
        if anchors.all() or not self.directions.size:
            return self
        return replace(self, directions=np.where(anchors[:, None], self.directions, np.float32(np.nan)))

    def links(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A bearing shows that its anchor heard the packet, but not how strongly."""
        fix, anchor = np.nonzero(np.isfinite(self.directions[..., 0]))
        return fix, anchor, np.full(len(fix), np.nan)

    def readings(self) -> Readings:
        """Level bearings and level line arrays give no elevation."""
        site, (fix, anchor, unknown) = self.site, self.links()
        world = self.directions[fix, anchor].astype(float)
        azimuth_deg, elevation_deg = angles_deg(np.vecmat(world, site.rotations[anchor]))
        heard, link = np.unique(anchor, return_inverse=True)
        flat = [site.element_counts[each] > 0 and np.ptp(site.elements_m[each][:, 1]) == 0 for each in heard.tolist()]
        elevation_deg[(world[:, 2] == 0) | np.array(flat, bool)[link]] = np.nan
        return Readings(fix, anchor, unknown, azimuth_deg, elevation_deg)

    def bearings(self, engine: Engine) -> np.ndarray:
        """See `Seen`."""
        return self.directions


def seen_by(engine: Engine, joined: Joined, estimates: Estimates) -> Seen:
    """Return what a server that runs an engine would have of some reports, which gave these estimates."""
    return SeenBearings(estimates.bearings, engine.site) if engine.distributed else SeenReports(joined)
