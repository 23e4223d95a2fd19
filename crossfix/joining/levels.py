"""Making fixes of the levels that gateways report. Files and the live server both go through `LevelJoin`.

Gateways share no counter and no rhythm, and some report only every few seconds. So a fix is not one packet: it holds
the recent level at every gateway that still hears the tag.
"""

import math
from collections import OrderedDict
from dataclasses import dataclass, field
from heapq import nlargest

import numpy as np

from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site

#: A tag gives a fix this long after the first report that is new.
WINDOW_S = 0.4
#: A link's power is averaged over about this time, which evens out the fades of single packets.
AVERAGE_S = 0.4
#: A level is held for this many of its link's usual pauses, within these bounds.
HELD_PAUSES, HELD_S = 3.0, (3.0, 20.0)
#: The pause that is assumed of a link that has reported once.
FIRST_PAUSE_S = 2.0
#: A fix takes this many levels, the strongest.
MAX_LINKS = 16
MAX_TAGS = 50_000


@dataclass(slots=True)
class _Link:
    """Sums over one gateway's reports of one tag, in which older reports weigh less."""

    heard_s: float
    pause_s: float = FIRST_PAUSE_S
    weight: float = 0.0
    power_mw: float = 0.0
    #: The span that the gateway's own level is a mean of.
    mean_of_s: float = 0.0


@dataclass(slots=True)
class _Tag:
    links: dict[int, _Link] = field(default_factory=dict)
    heard_s: float = 0.0
    truth_m: list[float] | None = None


class LevelJoin:
    """Takes rows that `Reports.is_loose_level` marks, in order of time, and gives fixes with no sequence."""

    def __init__(self) -> None:
        self.window_s = WINDOW_S
        self._tags: OrderedDict[str, _Tag] = OrderedDict()  # Those that gave a fix longest ago come first.
        self._opened_s: OrderedDict[str, float] = OrderedDict()  # The oldest first.
        #: For each fix that is ready, its tag, time and truth, and the anchor, power and span of each row.
        self._fixes: list[tuple[str, float, list[float] | None, list[tuple[int, float, float]]]] = []

    @property
    def deadline_s(self) -> float:
        """When `pop` is next due."""
        return next(iter(self._opened_s.values()), math.inf) + self.window_s

    def add(self, reports: Reports) -> None:
        """Take some rows."""
        power_mw = 10 ** (reports.rssi_dbm.astype(float).clip(-150, 30) / 10)
        span_s = np.nan_to_num(reports.mean_of_s).clip(0, HELD_S[1])
        columns = (each.tolist() for each in (reports.tag, reports.anchor, reports.time_s, power_mw, span_s))
        truths = reports.truth_m.tolist() if np.isfinite(reports.truth_m).any() else [None] * len(reports)
        due_s = self.deadline_s
        for name, anchor, time_s, power, mean_of_s, truth_m in zip(*columns, truths, strict=True):
            if time_s >= due_s:
                self._close(time_s)
                due_s = self.deadline_s
            if name not in self._opened_s:
                self._opened_s[name], due_s = time_s, min(due_s, time_s + self.window_s)
                self._tags[name] = self._tags.pop(name) if name in self._tags else _Tag()
            tag = self._tags[name]
            link = tag.links.get(anchor) or tag.links.setdefault(anchor, _Link(time_s))
            pause_s = max(time_s - link.heard_s, 0)
            if pause_s > WINDOW_S / 4:  # Anything sooner is the same packet, on another channel.
                link.pause_s += (pause_s - link.pause_s) * (0.5 if pause_s > link.pause_s else 0.2)
            kept = math.exp(-pause_s / AVERAGE_S)
            link.weight, link.power_mw = kept * link.weight + 1, kept * link.power_mw + power
            link.heard_s, link.mean_of_s, tag.heard_s, tag.truth_m = time_s, mean_of_s, time_s, truth_m

    def pop(self, site: Site, now_s: float) -> Joined | None:
        """Return the fixes that are due. Each has the time of its last report, and its rows' ages as `mean_of_s`."""
        self._close(now_s)
        if not self._fixes:
            return None
        names, times_s, truths_m, rows = zip(*self._fixes, strict=True)
        anchor, power_mw, span_s = np.array([row for own in rows for row in own]).T
        self._fixes, fix = [], np.arange(len(rows)).repeat([*map(len, rows)])
        columns = {
            "tag": np.array(names, object)[fix],
            "time_s": np.array(times_s)[fix],
            "truth_m": np.array([each or [math.nan] * 3 for each in truths_m])[fix],
        }
        rssi_dbm = 10 * np.log10(power_mw)
        return Joined(Reports.build(site, len(fix), anchor=anchor, rssi_dbm=rssi_dbm, mean_of_s=span_s, **columns), fix)

    def forget(self, tag: str) -> None:
        """Drop all that is held of a tag."""
        self._fixes = [fix for fix in self._fixes if fix[0] != tag]
        self._tags.pop(tag, None)
        self._opened_s.pop(tag, None)

    def _close(self, now_s: float) -> None:
        while self._opened_s and self.deadline_s <= now_s:
            name, _ = self._opened_s.popitem(last=False)
            tag = self._tags[name]
            rows = []
            for anchor, link in list(tag.links.items()):
                age_s = tag.heard_s - link.heard_s
                if age_s <= min(max(HELD_PAUSES * link.pause_s, HELD_S[0], link.mean_of_s), HELD_S[1]):
                    # A mean is on average half of its span old.
                    rows.append((anchor, link.power_mw / link.weight, link.mean_of_s + 2 * age_s))
                elif age_s > HELD_S[1]:
                    del tag.links[anchor]
            rows = nlargest(MAX_LINKS, rows, lambda row: row[1]) if len(rows) > MAX_LINKS else rows
            self._fixes.append((name, tag.heard_s, tag.truth_m, sorted(rows)))
        while self._tags and (oldest := next(iter(self._tags))) not in self._opened_s:
            if len(self._tags) <= MAX_TAGS and self._tags[oldest].heard_s + HELD_S[1] >= now_s:
                break
            del self._tags[oldest]
