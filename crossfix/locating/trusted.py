"""Locating without the anchors that are not trusted."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Estimates, Fixes, radius95_m
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings
from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

if TYPE_CHECKING:
    from crossfix.locating.engine import NeuralEngine

Found = TypeVar("Found", bound=Estimates)


def _as_readings(site: Site, bearings: np.ndarray) -> Readings:
    """Return a model's bearings (fix, anchor, xyz) as angles. Level ones and level line arrays give no elevation."""
    fix, anchor = np.nonzero(np.isfinite(bearings[..., 0]))
    world = bearings[fix, anchor].astype(float)
    azimuth_deg, elevation_deg = angles_deg(np.vecmat(world, site.rotations[anchor]))
    heard, link = np.unique(anchor, return_inverse=True)
    flat = [site.element_counts[each] > 0 and np.ptp(site.elements_m[each][:, 1]) == 0 for each in heard.tolist()]
    elevation_deg[(world[:, 2] == 0) | np.array(flat, bool)[link]] = np.nan
    return Readings(fix, anchor, np.full(len(fix), np.nan), azimuth_deg, elevation_deg)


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

    def reports(self, joined: Joined) -> Joined:
        """Blank what distrusted anchors measured. Their rows stay, so that every fix keeps its place in the batch."""
        reports = joined.reports
        if not self.distrusted_ids or (kept := self._trusted[reports.anchor]).all():
            return joined
        names = ("rssi_dbm", "azimuth_deg", "elevation_deg", "range_m")
        blanked = {name: np.where(kept, getattr(reports, name), np.float32(np.nan)) for name in names}
        return Joined(replace(reports, iq=reports.iq * kept[:, None], **blanked), joined.fix)

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """See `Engine`."""
        if self.distributed:
            return self.posed_engine.locate(joined, bearings=bearings, up=up)
        if self.distrusted_ids:
            up = self._trusted if up is None else up & self._trusted
        joined = self.learned.corrected(self.site, self.reports(joined))
        return self._widened(self.posed_engine.under(self.learned.error_model).locate(joined, bearings=bearings, up=up))

    def revised(self, fixes: Fixes) -> Fixes:
        """Locate anew, from the trusted anchors' bearings, each of a model's fixes that a distrusted one took part in.

        The anchors have mixed its IQ into their latents before the server sees them, and must go on doing so: its own
        bearings, which are kept, are what shows that it has been mended.
        """
        if not self.distrusted_ids or not fixes.bearings.size:
            return self._widened(fixes)
        tainted = np.flatnonzero(np.isfinite(fixes.bearings[:, ~self._trusted, 0]).any(axis=1))
        fixes = fixes[np.arange(len(fixes))]  # A copy.
        fixes.position_m[tainted] = np.nan
        if len(readings := _as_readings(self.site, self.without_bearings(fixes[tainted]).bearings)):
            found = self._crossing.locate(readings.as_reports(self.site))
            for name in ("position_m", "covariance_m2", "radius95_m", "anchors"):
                getattr(fixes, name)[tainted[np.unique(readings.fix)]] = getattr(found, name)
        return self._widened(fixes)

    def without_bearings(self, fixes: Fixes) -> Fixes:
        """Blank the distrusted anchors' bearings, which would otherwise move tracks."""
        if not self.distrusted_ids or not fixes.bearings.size:
            return fixes
        return replace(fixes, bearings=np.where(self._trusted[:, None], fixes.bearings, np.float32(np.nan)))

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
