"""What the anchors measured of a batch of packets, for the tracks whose fixes do not say enough."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from crossfix.locating.seen import Seen, SeenReports
from crossfix.radio.heights import any_variance_m2
from crossfix.radio.kind import Evidence
from crossfix.radio.kinds import KINDS
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings
from crossfix.radio.walls import WallLosses, wall_losses
from crossfix.shared.columns import rank_in_run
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
    """What the anchors saw of a batch. Most batches need none of it, so all is lazy."""

    def __init__(self, setting: Setting, learned: Learned, seen: Seen) -> None:
        self.setting, self.site, self.learned, self._seen = setting, setting.site, learned, seen

    @property
    def has_likelihoods(self) -> bool:
        """Whether there are reports to ask `evidence` of."""
        return not self._seen.from_model

    def reports(self, packets: np.ndarray) -> Joined:
        """Return the reports of some packets (packet,), in that order."""
        assert isinstance(self._corrected, SeenReports)
        fix, rows = _rows_of(self._corrected.joined.fix, packets)
        return Joined(self._corrected.joined.reports[rows], fix)

    def evidence(self, joined: Joined) -> list[Evidence]:
        """Return all that some of the reports say."""
        return [each for kind in self.setting.kinds for each in kind.read(joined, self.learned.error_model)]

    def readings(self, packets: np.ndarray) -> Readings:
        """Return the ranges and angles of some packets (packet,), which are numbered in that order."""
        fix, rows = _rows_of(self._readings.fix, packets)
        return replace(self._readings[rows], fix=fix)

    @cached_property
    def _corrected(self) -> Seen:
        return self._seen.only_of(self.site.surveyed).corrected(self.site, self.learned)

    @cached_property
    def _readings(self) -> Readings:
        return self._corrected.readings()


def _rows_of(fix: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows of some fixes (wanted,) by their sorted numbers (row,). Return each one's place in `wanted` too."""
    first, last = fix.searchsorted([wanted, wanted + 1])
    place = np.arange(len(wanted)).repeat(last - first)
    return place, first[place] + rank_in_run(place)
