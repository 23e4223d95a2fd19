"""Recognising stored reports that a gateway sends late, by the times that it gives them.

Anchors' clocks need not agree or be right, so a report is judged only against the same anchor's other reports.
"""

import math
from typing import NamedTuple

import numpy as np

from crossfix.shared.transport.drops import Drops

#: Live reports overtake each other, or run ahead of the clock, by up to this much.
JITTER_S = 2.0
#: Reports that come in order may be this old, since some gateways collect them for a while before sending.
MAX_AGE_S = 10.0
#: A clock has stepped once the reports have kept to the new time for this long, to within `PACE_S`. A backlog does not:
#: it is sent faster than it was measured, or between live reports.
SETTLE_S, PACE_S = 3.0, 1.0
#: Where live reports are rare, a step back is believed only once the next one is overdue. This bounds that wait.
MAX_PAUSE_S = 120.0
#: No age is given as more than this.
MAX_STORED_S = 1e7


class _Reading(NamedTuple):
    """What the anchor's clock showed, and when that arrived."""

    clock_s: float
    arrived_s: float

    def lead_s(self, later: "_Reading") -> float:
        """Return how far a later reading is ahead of the time that has really passed."""
        return later.clock_s - self.clock_s - (later.arrived_s - self.arrived_s)


class BacklogFilter:
    """Follows one anchor's clock, and tells the reports that lag behind it. Times of arrival are monotonic."""

    def __init__(self, drops: Drops) -> None:
        self._drops = drops
        #: The newest live report, and the one since which the clock has kept time.
        self._newest = self._steady_since = _Reading(math.nan, math.nan)
        #: Whether the clock keeps time; None until that shows. That of a replay at another speed does not.
        self._keeps_time: bool | None = None
        #: The first of a run of reports that agree with each other, and not with the clock.
        self._step: _Reading | None = None
        #: The longest recent pause between live reports.
        self._pause_s = 0.0

    def live(self, clock_s: np.ndarray, now_s: float) -> np.ndarray:
        """Mark (row,) the live ones among reports that arrive together, and count the rest.

        `clock_s` (row,) is their time on the anchor's clock. A report with NaN there is taken as live.
        """
        if math.isnan(latest_s := float(np.fmax.reduce(clock_s, initial=math.nan))):
            return np.ones(len(clock_s), bool)
        latest, overtaken_s = _Reading(latest_s, now_s), -math.inf
        if math.isnan(self._newest.clock_s):
            self._newest = self._steady_since = latest
        elif self._has_stepped(latest):
            self._newest, self._step = latest, None
        else:
            overtaken_s = self._newest.clock_s - JITTER_S
        expected_s = self._expected_s(now_s)
        late = clock_s < max(overtaken_s, expected_s - MAX_AGE_S)
        if late.any():  # A clock that stands still tells no age.
            late &= (clock_s != self._newest.clock_s) & ~self._rebooted(clock_s, now_s)
        # A time in the future is a slip that moves nothing, until it proves to be a step.
        latest_s = float(clock_s[~late & (clock_s <= expected_s + JITTER_S)].max(initial=-math.inf))
        if latest_s >= self._newest.clock_s:
            self._advance(_Reading(latest_s, now_s))
        if count := int(np.count_nonzero(late)):
            age_s = expected_s - clock_s[late].max()
            reason = f"dropped stored reports: by the anchor's own clock they are {age_s:.0f} s old or more"
            self._drops.count("backlog", count, reason)
        return ~late

    def ages_s(self, clock_s: np.ndarray, now_s: float) -> np.ndarray:
        """As `live`, but return (row,) how long each report was stored, which is 0 for a live one."""
        live = self.live(clock_s, now_s)
        return np.where(live, 0.0, np.clip(self._expected_s(now_s) - clock_s, JITTER_S, MAX_STORED_S))

    def _expected_s(self, now_s: float) -> float:
        return self._newest.clock_s + now_s - self._newest.arrived_s

    def _rebooted(self, clock_s: np.ndarray | float, now_s: float) -> np.ndarray:
        """Mark times that have gone back to less than the anchor's silence, as after a reboot they do."""
        longest_s = min(now_s - self._newest.arrived_s + JITTER_S, self._newest.clock_s - JITTER_S)
        return np.logical_and(clock_s >= 0, clock_s < longest_s)

    def _has_stepped(self, latest: _Reading) -> bool:
        """Weigh the latest of some reports as evidence that the clock has been set."""
        now_s, step, lead_s = latest.arrived_s, self._step, self._newest.lead_s(latest)
        if -MAX_AGE_S <= lead_s <= JITTER_S and latest.clock_s >= self._newest.clock_s - JITTER_S:
            return False
        ahead = lead_s > JITTER_S
        if (ahead and not self._keeps_time) or self._rebooted(latest.clock_s, now_s):
            return True
        # After a clock that kept no time, and from one that stands still, no pace can be expected.
        paced = self._keeps_time is not False and not (step and step.clock_s == latest.clock_s)
        if step is None or (paced and abs(step.lead_s(latest)) > PACE_S):
            step = self._step = latest
        overdue = now_s > self._newest.arrived_s + 1.5 * self._pause_s
        return now_s >= step.arrived_s + SETTLE_S and (ahead or overdue)

    def _advance(self, live: _Reading) -> None:
        pause_s = live.arrived_s - self._newest.arrived_s
        self._pause_s = min(max(pause_s, self._pause_s - pause_s / 2), MAX_PAUSE_S)
        self._newest = live
        if self._step and live.lead_s(self._step) < 0:  # Reports that lag between live ones are a backlog.
            self._step = None
        if abs(self._steady_since.lead_s(live)) > JITTER_S:
            self._steady_since, self._keeps_time = live, False
        elif live.arrived_s >= self._steady_since.arrived_s + SETTLE_S:
            self._steady_since, self._keeps_time = live, True
