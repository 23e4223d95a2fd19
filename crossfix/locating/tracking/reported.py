"""What the anchors measured of a batch of packets, for the tracks whose fixes do not say enough."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from crossfix.locating.seen import Seen, rows_of
from crossfix.radio.heights import any_variance_m2
from crossfix.radio.kind import Evidence
from crossfix.radio.kinds import KINDS
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings
from crossfix.radio.walls import WallLosses, wall_losses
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

    def reports(self, packets: np.ndarray) -> Joined:
        """Return the reports of some packets (packet,) that no model had a part in, in that order."""
        assert self._corrected.reported is not None
        return self._corrected.reported[packets].joined

    def evidence(self, joined: Joined) -> list[Evidence]:
        """Return all that some of the reports say."""
        model, up = self.learned.error_model, self._corrected.up
        return [each for kind in self.setting.kinds for each in kind.read(joined, model, up)]

    def readings(self, packets: np.ndarray) -> Readings:
        """Return the ranges and angles of some packets (packet,), which are numbered in that order."""
        fix, rows = rows_of(self._readings.fix, packets)
        return replace(self._readings[rows], fix=fix)

    @cached_property
    def _corrected(self) -> Seen:
        return self._seen.only_of(self.site.surveyed).corrected(self.site, self.learned)

    @cached_property
    def _readings(self) -> Readings:
        return self._corrected.readings()
