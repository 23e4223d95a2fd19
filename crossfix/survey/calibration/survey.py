"""What calibration fits to: recorded fixes with their positions, thinned and weighed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.folds import thinned
from crossfix.survey.sightings import likely_clear

#: Fixes within one such square share their multipath, and together count as at most `FIXES_PER_PLACE`.
PLACE_M = 0.3
FIXES_PER_PLACE = 2
#: More reports than this add time and no accuracy, unless there are many anchors.
MAX_ROWS = 20_000
ROWS_PER_ANCHOR = 1500
#: This bounds the time and memory of a very large site.
MAX_SITE_ROWS = 150_000


@dataclass(frozen=True)
class Survey:
    """Uncalibrated fixes and where their tags were. Arrays are (fix, ...)."""

    joined: Joined
    position_m: np.ndarray
    #: What is held out together, as `held_out_groups` numbers it.
    group: np.ndarray
    #: The square of side `PLACE_M` in which the tag was.
    place: np.ndarray
    #: If not, the positions are only first guesses.
    has_truth: bool

    def __getitem__(self, fixes: np.ndarray) -> Self:
        """Keep the fixes picked by a mask (fix,)."""
        picked = self.joined[fixes], self.position_m[fixes], self.group[fixes], self.place[fixes]
        return type(self)(*picked, self.has_truth)

    def clear_links(self, site: Site) -> Self:
        """Keep the reports whose paths are likely clear. One that came through walls says little about its anchor."""
        fix, anchor = self.joined.fix, self.joined.reports.anchor
        first = run_starts(fix, anchor)  # A link has a row for each channel and polarisation, but one path.
        clear = likely_clear(site, anchor[first], self.position_m[fix[first]])[first.cumsum() - 1]
        return replace(self[np.bincount(fix, clear, len(self.joined)) > 0], joined=self.joined.where(clear))

    @cached_property
    def sample(self) -> Self:
        """As many of the fixes as a fit needs."""
        anchors = len(np.unique(self.joined.reports.anchor))
        return self[thinned(self.joined, self.group, min(max(MAX_ROWS, ROWS_PER_ANCHOR * anchors), MAX_SITE_ROWS))]

    @cached_property
    def weight(self) -> np.ndarray:
        """(fix,): how much each fix says that the others at its place do not."""
        return np.minimum(FIXES_PER_PLACE / np.bincount(self.place)[self.place], 1)
