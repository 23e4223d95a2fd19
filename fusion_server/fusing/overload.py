"""The server's part in shedding load: setting the limit on each tag's packets, and dropping fixes that it cut up."""

import logging
import math
from collections import deque
from collections.abc import Mapping

import numpy as np

from crossfix.joining.gather import Closed, Rows
from crossfix.shared.site.service import Tracking
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import HEARTBEAT_S, REPORT_S, Status
from crossfix.shared.transport.thinning import LONGEST_GAP, REASON, TagRates
from crossfix.shared.transport.topics import SERVER_NODE

log = logging.getLogger(__name__)

#: Shedding begins when some node has lagged by this much for this long, or has had to drop its oldest input.
#: A site near its capacity rides out any smaller lag with nothing lost. A larger one makes fixes miss their deadlines.
OVERLOADED_LAG_S, OVERLOADED_FOR_S = 0.15, 0.5
#: The limit starts so low that the backlog soon clears, yet leaves every tag a fix a second.
FIRST_LIMIT_HZ = LONGEST_GAP
#: It is then steered to hold the worst lag at this. A fix waits for up to six batches on its way. Smaller batches
#: would cost so much more that a site under its capacity, once thinned by a hiccup, would stay so.
TARGET_LAG_S = 0.055
#: Each step multiplies it by (target / lag) to the power of a gain, within these bounds. Changes must be gentle, since
#: the anchors learn of each at slightly different times, and disagree meanwhile.
MIN_FACTOR, MAX_FACTOR = 0.8, 1.3
#: Near capacity a few percent more load doubles the lag, so a high gain would swing. The gain grows with each step for
#: which the lag stays on one side of its target, and falls back to its least when the lag crosses that.
LEAST_GAIN, MOST_GAIN, GAIN_GROWTH = 0.035, 0.2, 1.1
#: A smaller lag counts as this. Twice in a row, it shows that the site is far below its capacity.
IDLE_LAG_S = 0.012
#: Shedding ends when the limit has cost no packet for this long.
CALM_S = 2.0
#: Two nodes may differ by this much on the time over which they measure a tag's rate.
JITTER_S = 0.25
#: A rate says little until it is measured over this long. It is also the time for which an earlier limit, or input
#: that was dropped, may still show in the fixes.
SETTLING_S = 1.0
#: A tag that has had no fix for this long takes a doubtful one, and stays on the map.
PATIENCE_S = 2.0
#: A row of history costs half as much as a fix, so about one in this many of a thinned tag's fixes is stored.
FIXES_PER_SAMPLE = 8


class Overload:
    """Follows every node's lag. The server of partition 0 (`leads`) sets the limit, and the others take it from there.

    Times are monotonic.
    """

    def __init__(self, tracking: Tracking, drops: Drops, *, leads: bool) -> None:
        self.tracking, self._drops, self._leads = tracking, drops, leads
        #: The most packets a second that a tag keeps. None while nothing is shed.
        self.limit_hz: float | None = None
        #: The worst lag of any other node within the last `SETTLING_S` or so.
        self.anchors_lag_s = 0.0
        self._worst_lags_s: deque[float] = deque(maxlen=round(SETTLING_S / REPORT_S))
        self._lags_s: dict[str, tuple[float, float]] = {}  # By node: when it reported, and what.
        self._counts: dict[str, tuple[int, int]] = {}  # By node: its `shed` and `overflow` drops.
        self._due_s = self._shed_s = self._behind_s = self._overflowed_s = self._told_s = -math.inf
        self._lagging_since_s = math.inf
        self._target_s, self._gain, self._lag_s = TARGET_LAG_S, LEAST_GAIN, 0.0
        #: When the limit was last above its least.
        self._loose_s = -math.inf
        self._limits_hz: deque[float] = deque(maxlen=round(SETTLING_S / REPORT_S))
        self._rates = TagRates(sees_all=False)

    @property
    def least_sample_s(self) -> float:
        """How far apart a tag's stored positions must be. The map still joins them with a line."""
        return min(FIXES_PER_SAMPLE / self.limit_hz, 0.8 * self.tracking.stale_s) if self.limit_hz else 0.0

    def note(self, node: str, status: Status, now_s: float) -> None:
        """Take the status of any of the site's other nodes."""
        self._note(node, status.lag_s or 0.0, status.drops, now_s)
        if node == SERVER_NODE and not self._leads:
            self.limit_hz, self._told_s = status.tag_limit_hz, now_s

    def step(self, own_lag_s: float | None, now_s: float) -> bool:
        """Revise the limit if that is due, and say whether the other nodes must be told."""
        self._note("", own_lag_s or 0.0, self._drops.counts, now_s)
        overflowed = self._leads and self.limit_hz is None and now_s < self._overflowed_s + REPORT_S
        if now_s < self._due_s and not overflowed:
            return False
        self._due_s, before_hz = now_s + REPORT_S, self.limit_hz
        self._lags_s = {node: told for node, told in self._lags_s.items() if now_s < told[0] + 2 * HEARTBEAT_S}
        self._worst_lags_s.append(max((lag_s for node, (_, lag_s) in self._lags_s.items() if node), default=0.0))
        self.anchors_lag_s = min(max(self._worst_lags_s), OVERLOADED_LAG_S)
        if self._leads:
            self._steer(max((lag_s for _, lag_s in self._lags_s.values()), default=0.0), overflowed, now_s)
        elif now_s > self._told_s + CALM_S:
            self.limit_hz = None
        if self.limit_hz is not None:
            self._limits_hz.append(self.limit_hz)
        elif self._limits_hz:
            self._limits_hz.clear()
            self._rates = TagRates(sees_all=False)
        return self._leads and self.limit_hz != before_hz

    def sift(self, closed: Closed[Rows], counter: np.ndarray, whole: np.ndarray, now_s: float) -> Closed[Rows] | None:
        """While there is a limit, keep the joined fixes that are to be solved, and count the others.

        A fix that is not `whole` (fix,) lacks an anchor. It goes on only if no anchor can have shed its packet, since
        the engine would take that for silence. The anchors cannot agree on reports with no counter (a negative
        one in `counter`), so those are thinned here.
        """
        assert self.limit_hz is not None
        fixes, lowest_hz = self._rates.rank(closed.tag, counter, now_s), min([self.limit_hz, *self._limits_hz])
        first = fixes.baseline_s == 0  # Every anchor keeps the first packet that it hears of a tag.
        span_s = fixes.baseline_s - (now_s - closed.opened_s)  # The wait for its deadline is no part of its tag's rate.
        most_needed_hz = fixes.needs_hz * fixes.baseline_s / (np.maximum(span_s, SETTLING_S) - JITTER_S)
        kept_by_all = first | ((span_s >= SETTLING_S) & (most_needed_hz < lowest_hz))
        kept = whole | (kept_by_all & (now_s > self._behind_s + SETTLING_S))
        kept |= fixes.unkept_s > max(LONGEST_GAP / self.limit_hz, PATIENCE_S)
        kept = np.where(counter < 0, first | (fixes.unkept_s * self.limit_hz >= 1), kept)
        self._rates.note_kept(fixes, kept, now_s)
        self._drops.count("shed", len(kept) - int(np.count_nonzero(kept)), REASON)
        return closed.where(kept[closed.fix])

    def forget(self, tag: str) -> None:
        """Drop a tag's rate."""
        self._rates.forget(tag)

    def _note(self, node: str, lag_s: float, drops: Mapping[str, int], now_s: float) -> None:
        counts = drops.get("shed", 0), drops.get("overflow", 0)
        (shed, overflow), self._counts[node] = self._counts.get(node, counts), counts
        self._lags_s[node] = now_s, lag_s
        if counts[0] > shed:
            self._shed_s = now_s
        if counts[1] > overflow and lag_s > OVERLOADED_LAG_S:
            self._overflowed_s = now_s
        if counts[1] > overflow or lag_s > OVERLOADED_LAG_S:
            self._behind_s = now_s

    def _steer(self, lag_s: float, overflowed: bool, now_s: float) -> None:
        least_hz = LONGEST_GAP / self.tracking.stale_s  # Any lower, and tags would turn stale.
        if self.limit_hz is None:
            self._lagging_since_s = min(self._lagging_since_s, now_s) if lag_s > OVERLOADED_LAG_S else math.inf
            if overflowed or now_s >= self._lagging_since_s + OVERLOADED_FOR_S:
                log.warning("more packets come than the site can take, so its fastest tags are thinned")
                self.limit_hz, self._shed_s, self._behind_s = max(FIRST_LIMIT_HZ, least_hz), now_s, now_s
                self._target_s, self._gain, self._lag_s, self._loose_s = TARGET_LAG_S, LEAST_GAIN, lag_s, now_s
        elif lag_s <= 2 * self._target_s and now_s > self._shed_s + CALM_S:
            log.info("the overload is over")
            self.limit_hz, self._lagging_since_s = None, math.inf
        else:
            # A limit that holds no tag back rises no further, so that it is still near when the load returns.
            most = MAX_FACTOR if now_s < self._shed_s + HEARTBEAT_S + REPORT_S else 1.0
            if self.limit_hz > round(least_hz, 6):
                self._loose_s = now_s
            elif now_s > self._loose_s + CALM_S:  # On a slow machine, so much of the lag cannot be shed.
                self._target_s = min(TARGET_LAG_S + lag_s, OVERLOADED_LAG_S - TARGET_LAG_S)
            factor = min(max(self._factor(lag_s), MIN_FACTOR), most)
            self.limit_hz = round(max(self.limit_hz * factor, least_hz), 6)
            log.debug("the worst lag is %.0f ms, and a tag keeps %.2f packets a second", 1e3 * lag_s, self.limit_hz)

    def _factor(self, lag_s: float) -> float:
        """Adapt the gain, and return what would bring the lag towards its target."""
        lag_s, before_s, self._lag_s = max(lag_s, IDLE_LAG_S), self._lag_s, lag_s
        if (lag_s > self._target_s) != (before_s > self._target_s):
            self._gain = LEAST_GAIN
        else:
            self._gain = min(self._gain * GAIN_GROWTH, MOST_GAIN)
        return MAX_FACTOR if max(lag_s, before_s) <= IDLE_LAG_S else float((self._target_s / lag_s) ** self._gain)
