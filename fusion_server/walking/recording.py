"""One tag's reports, held in memory, with the true positions of the points at which its carrier stood."""

from dataclasses import replace
from typing import TypedDict

import numpy as np

from crossfix.joining.rows import Keys, number_fixes
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined, Reports, join
from crossfix.shared.site import Site

#: About an hour of a tag that sends ten times a second, or 130 MB.
MAX_ROWS = 600_000
MAX_POINTS = 500
#: After "I am here", the tag is given a moment to come to rest, and then counts as at the point for a while.
SETTLE_S, STAND_S = 1.0, 8.0


class Point(TypedDict):
    """A surveyed point, and how many reports it has."""

    position_m: tuple[float, float, float]
    reports: int


class Progress(TypedDict):
    """What has been recorded so far."""

    tag: str
    #: By anchor id, of those that have any.
    reports: dict[str, int]
    points: list[Point]
    #: For how much longer the tag must stay at the last point.
    stand_s: float
    is_full: bool


class WalkRecording:
    """Times are on the clock of the reports."""

    def __init__(self, site: Site, tag: str) -> None:
        self._site, self._tag = site, tag
        self._batches = [Reports.build(site, 0)]
        self._rows = np.zeros(len(site.anchors), int)
        self._points: list[Point] = []
        #: By point, when it starts to count.
        self._starts_s: list[float] = []

    def hear(self, reports: Reports) -> None:
        """Keep the tag's reports, and none of any other tag."""
        reports = reports[reports.tag == self._tag][: MAX_ROWS - int(self._rows.sum())]
        if len(reports):
            self._batches.append(reports)
            self._rows += np.bincount(reports.anchor, minlength=len(self._rows))
            if self._points:
                self._points[-1]["reports"] += int(_during(self._starts_s[-1], reports.time_s).sum())

    def stand(self, position_m: tuple[float, float, float], now_s: float) -> None:
        """Note that the tag is now at a point, and will stay there."""
        if len(self._points) >= MAX_POINTS:
            raise InputError(f"a survey may have at most {MAX_POINTS} points")
        if self._stand_s(now_s):
            raise InputError("the tag must first stay at the last point for its full time")
        if (np.clip(position_m, self._site.area.min_m, self._site.area.max_m) != position_m).any():
            raise InputError("the point is outside the site's area")
        self._points.append(Point(position_m=position_m, reports=0))
        self._starts_s.append(now_s + SETTLE_S)

    def drop_point(self) -> None:
        """Forget the last point. Its reports stay, as part of the walk."""
        del self._points[-1:], self._starts_s[-1:]

    def progress(self, now_s: float) -> Progress:
        """Describe the recording."""
        reports = {name: rows for name, rows in zip(self._site.anchor_ids, self._rows.tolist(), strict=True) if rows}
        is_full = bool(self._rows.sum() >= MAX_ROWS)
        return Progress(
            tag=self._tag, reports=reports, points=self._points, stand_s=self._stand_s(now_s), is_full=is_full
        )

    def fixes(self, site: Site) -> Joined:
        """Return the uncalibrated fixes, for the site as it now is, without anchors that it has lost or replaced."""
        index = {key: anchor for anchor, key in enumerate(zip(site.anchor_ids, site.array_ids, strict=True))}
        now = np.array([index.get(key, -1) for key in zip(self._site.anchor_ids, self._site.array_ids, strict=True)])
        reports = Reports.concat(self._batches)
        reports = replace(reports, anchor=now[reports.anchor].astype(np.int32))
        reports = reports[reports.anchor >= 0].fitted(site)
        if not len(reports):
            raise InputError(f"no anchor has heard the tag {self._tag!r} yet")
        truth_m = np.full((len(reports), 3), np.nan)
        for point, start_s in zip(self._points, self._starts_s, strict=True):
            truth_m[_during(start_s, reports.time_s)] = point["position_m"]
        return join(replace(reports, truth_m=truth_m, sequence=number_fixes(site, Keys.of(reports)).sequence))

    def _stand_s(self, now_s: float) -> float:
        return max(self._starts_s[-1] + STAND_S - now_s, 0.0) if self._starts_s else 0.0


def _during(start_s: float, time_s: np.ndarray) -> np.ndarray:
    return (time_s >= start_s) & (time_s < start_s + STAND_S)
