"""What the anchors measured of a batch of packets, for the tracks whose fixes do not say enough."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from crossfix.radio.heights import any_variance_m2
from crossfix.radio.kind import Evidence
from crossfix.radio.kinds import KINDS
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings, links_of
from crossfix.radio.walls import WallLosses, wall_losses
from crossfix.shared.columns import rank_in_run
from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site


class Setting:
    """What tracking needs of a site's radio model, worked out once."""

    def __init__(self, site: Site) -> None:
        self.site, self.kinds, self.height_m2 = site, [kind(site) for kind in KINDS], any_variance_m2(site)

    @cached_property
    def walls(self) -> WallLosses | None:
        """What stands in the signals' way."""
        return wall_losses(self.site)


class Reported:
    """A batch's reports or, where the anchors run a model, its bearings. Most batches need neither, so all is lazy."""

    def __init__(self, setting: Setting, learned: Learned, joined: Joined | None, bearings: np.ndarray) -> None:
        self.setting, self.site, self.learned = setting, setting.site, learned
        self._joined, self._bearings = joined, bearings

    @property
    def has_likelihoods(self) -> bool:
        """Whether there are reports to ask `evidence` of. A model's fix says more than its bearings would."""
        return self._joined is not None

    def reports(self, packets: np.ndarray) -> Joined:
        """Return the reports of some packets (packet,), in that order."""
        assert self._joined is not None
        fix, rows = _rows_of(self._joined.fix, packets)
        return Joined(self._joined.reports[rows].only_of(self.site.surveyed), fix)

    def evidence(self, joined: Joined) -> list[Evidence]:
        """Return all that some of the reports say."""
        return [each for kind in self.setting.kinds for each in kind.read(joined, self.learned.error_model)]

    def readings(self, packets: np.ndarray) -> Readings:
        """Return the ranges and angles of some packets (packet,), which are numbered in that order."""
        if self._joined is not None:
            fix, rows = _rows_of(self._readings.fix, packets)
            return replace(self._readings[rows], fix=fix)
        bearings = self._bearings[packets]
        fix, anchor = np.nonzero(np.isfinite(bearings[..., 0]))
        local = np.vecmat(bearings[fix, anchor], self.site.rotations[anchor])
        return Readings(fix, anchor, np.full(len(fix), np.nan), *angles_deg(local))

    @cached_property
    def _readings(self) -> Readings:
        assert self._joined is not None
        readings = links_of(self._joined)
        return readings[self.site.surveyed[readings.anchor]]


def _rows_of(fix: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows of some fixes (wanted,) by their sorted numbers (row,). Return each one's place in `wanted` too."""
    first, last = fix.searchsorted([wanted, wanted + 1])
    place = np.arange(len(wanted)).repeat(last - first)
    return place, first[place] + rank_in_run(place)
