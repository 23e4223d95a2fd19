"""Locating without the anchors that are not trusted."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Estimates, Fixes, radius95_m
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.seen import Seen
from crossfix.radio.learned import Learned
from crossfix.shared.reports import Joined

if TYPE_CHECKING:
    from crossfix.locating.engine import NeuralEngine

Found = TypeVar("Found", bound=Estimates)


class Trusted(Engine):
    """An engine that leaves some anchors out, and uses what the site has learned.

    Where the anchors run a model, leaving them out takes `revised` afterwards.
    """

    def __init__(
        self, engine: Engine, distrusted_ids: frozenset[str] = frozenset(), learned: Learned | None = None
    ) -> None:
        self.engine, self.distrusted_ids, self.name = engine, distrusted_ids, engine.name
        self.learned = learned or Learned(engine.site.error_model)
        #: The engine and its site, with the anchors' poses as they were learned.
        self.posed_engine = engine.posed(self.learned)
        self.site = self.posed_engine.site
        self._trusted = np.array([name not in distrusted_ids for name in engine.site.anchor_ids])

    @property
    def distributed(self) -> "NeuralEngine | None":
        """See `Engine`."""
        return self.posed_engine.distributed

    @property
    def bundle_id(self) -> str | None:
        """See `Engine`."""
        return self.engine.bundle_id

    def only_trusted(self, seen: Seen) -> Seen:
        """Blank what distrusted anchors saw."""
        return seen.only_of(self._trusted) if self.distrusted_ids else seen

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """See `Engine`."""
        if model := self.distributed:
            # A distrusted array's IQ stays, for `revised`.
            reports = self.learned.corrected(self.site, joined).reports
            reports = reports.only_rows(self._trusted[reports.anchor] | ~model.left_to_others(reports))
            return model.under(self.learned.error_model).locate(Joined(reports, joined.fix), bearings=bearings, up=up)
        if self.distrusted_ids:
            up = self._trusted if up is None else up & self._trusted
        joined = self.learned.corrected(self.site, Joined(joined.reports.only_of(self._trusted), joined.fix))
        return self._widened(self.posed_engine.under(self.learned.error_model).locate(joined, bearings=bearings, up=up))

    def revised(self, fixes: Fixes, seen: Seen) -> Fixes:
        """Locate anew, from the trusted anchors' bearings, each of a model's fixes that a distrusted one took part in.

        The anchors have mixed its IQ into their latents before the server sees them, and must go on doing so: its own
        bearings are what shows that it has been mended.
        """
        if not seen.from_model:
            return fixes
        if not self.distrusted_ids or not fixes.bearings.size:
            return self._widened(fixes)
        tainted = np.flatnonzero(np.isfinite(fixes.bearings[:, ~self._trusted, 0]).any(axis=1))
        fixes = fixes[np.arange(len(fixes))]  # A copy.
        fixes.position_m[tainted] = np.nan
        if len(readings := self.only_trusted(seen[tainted]).corrected(self.site, self.learned).readings()):
            found = self._crossing.locate(readings.as_reports(self.site))
            for name in ("position_m", "covariance_m2", "radius95_m", "anchors"):
                getattr(fixes, name)[tainted[np.unique(readings.fix)]] = getattr(found, name)
        return self._widened(fixes)

    def _widened(self, found: Found) -> Found:
        """Add the error that all anchors share, which no single fix shows."""
        if not self.learned.shared_error_m:
            return found
        shared_m2 = self.learned.shared_error_m**2 * np.eye(2)
        radius_m = np.hypot(found.radius95_m, radius95_m(shared_m2[None]))
        return replace(found, covariance_m2=found.covariance_m2 + shared_m2, radius95_m=radius_m)

    @cached_property
    def _crossing(self) -> LikelihoodEngine:
        return LikelihoodEngine(self.site)
