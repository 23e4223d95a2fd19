"""The fixes on which anchors are judged: a few a second, from as many places as can be."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.radio.links import Readings
from crossfix.shared.geometry import angles_deg
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.sightings import AZIMUTH, COSINES, ELEVATION, RANGE, Sightings

#: However busy a site is, about this many fixes a second are looked at, or one for each anchor if that is more.
LEAST_LOOKS_HZ, MOST_LOOKS_HZ = 20, 60
_LOOKS_PER_PACING = 32
#: A tag gives a new sample when it has moved this far, but no sooner and no later than these times after its last.
STEP_M, SOONEST_S, LATEST_S = 0.2, 0.19, 5.0
MAX_TAGS = 4096


class Sampler:
    """Picks fixes. What it picks depends on their order and times, and not on how they are cut into batches."""

    def __init__(self, anchors: int) -> None:
        self._looks_hz = min(max(anchors, LEAST_LOOKS_HZ), MOST_LOOKS_HZ)
        # Random gaps, since tags that send in turn would alias with a fixed stride.
        self._random = np.random.default_rng(0)
        self._mean_gap, self._skip = 1.0, 0
        #: How many fixes have gone by, up to the latest that was looked at.
        self.passed = 0
        self._gap = 1
        self._looks, self._paced_s = 0, -np.inf
        self._last: OrderedDict[str, tuple[float, np.ndarray]] = OrderedDict()

    def pick(self, fixes: Fixes) -> Iterator[int]:
        """Yield the indices of a batch's samples. A caller that stops early brings the fixes after that one again."""
        index = self._skip
        while index < len(fixes):
            self._pace(time_s := float(fixes.time_s[index]))
            self.passed, self._gap = self.passed + self._gap, int(self._random.geometric(1 / self._mean_gap))
            self._skip = self._gap - 1
            if self._is_new(fixes.tag[index], time_s, fixes.position_m[index].copy()):
                yield index
            index += self._skip + 1
        self._skip = index - len(fixes)

    def forget(self, tag: str) -> None:
        """Drop where a tag was last sampled. The samples themselves name no tag."""
        self._last.pop(tag, None)

    def _pace(self, time_s: float) -> None:
        self._looks += 1
        if self._looks % _LOOKS_PER_PACING == 0:
            too_fast_by = _LOOKS_PER_PACING / self._looks_hz / max(abs(time_s - self._paced_s), 1e-9)
            self._mean_gap, self._paced_s = max(self._mean_gap * min(too_fast_by, 8), 1), time_s

    def _is_new(self, tag: str, time_s: float, position_m: np.ndarray) -> bool:
        last_s, last_m = self._last.get(tag, (-np.inf, position_m))
        # A fix with no position may be a fault's doing, so it counts as having moved.
        still = np.hypot(*(position_m - last_m)[:2]) < STEP_M
        if abs(time_s - last_s) < (LATEST_S if still else SOONEST_S):
            return False
        self._last[tag] = time_s, position_m
        self._last.move_to_end(tag)
        if len(self._last) > MAX_TAGS:
            self._last.popitem(last=False)
        return True


class CheckedFix(NamedTuple):
    """One fix. Its sightings are in the anchors' own frames, so they hold whatever the anchors' poses are."""

    number: int  # Counts up.
    sightings: Sightings
    clear: np.ndarray  # (link,): the chance that each is of the direct path
    loudest: int  # The anchor that heard it best, or -1 if that is not known.
    position_m: np.ndarray  # (xyz,), as it was located


class CheckedFixes(NamedTuple):
    """Some samples, with their columns joined."""

    number: np.ndarray  # (fix,)
    sightings: Sightings
    clear: np.ndarray  # (link,)
    loudest: np.ndarray  # (fix,)
    position_m: np.ndarray  # (fix, xyz)

    @staticmethod
    def of(samples: list[CheckedFix]) -> "CheckedFixes":
        """Join one or more samples."""
        numbers, parts, clear, loudest, positions_m = zip(*samples, strict=True)
        sightings = replace(Sightings.concat(parts), fix=np.arange(len(parts)).repeat([*map(len, clear)]))
        return CheckedFixes(
            np.array(numbers), sightings, np.concatenate(clear), np.array(loudest), np.array(positions_m)
        )


def as_reports(site: Site, sightings: Sightings) -> Joined:
    """Return sightings as reports of angles and ranges. Fixes that have none are left out."""
    azimuth_deg, elevation_deg = np.degrees(sightings.values[:, AZIMUTH : ELEVATION + 1]).T
    from_iq = np.isfinite(sightings.values[:, 0])
    cosines = sightings.values[from_iq, COSINES]
    forward = np.sqrt(np.maximum(1 - np.square(cosines).sum(axis=1), 0))
    azimuth_deg[from_iq], elevation_deg[from_iq] = angles_deg(np.column_stack([forward, cosines]))
    elevation_deg[from_iq & (sightings.span[:, 1, 1] < 0.5)] = np.nan  # A level line array measures none.
    range_m = sightings.values[:, RANGE]
    return Readings(sightings.fix, sightings.anchor, range_m, azimuth_deg, elevation_deg).as_reports(site)
