"""One anchor's own view of a simulated scene."""

import math
import time

from crossfix.anchor_node.sources.base import Source, Wanted
from crossfix.shared.reports import Reports
from crossfix.shared.site import Site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.simulator.load import Load
from crossfix.simulator.scene import Scene

#: Ticks that are overdue by more than this are skipped.
MAX_LAG_S = 0.25


class Simulated(Source):
    """The wall clock stands in for the air: it is how simulated anchors hear a packet at the same moment."""

    name = "simulate"

    def __init__(self, scene: Scene | Load, anchor: int, start_utc_s: float, drops: Drops) -> None:
        self._drops = drops
        self._scene, self._anchor, self._start_utc_s = scene, anchor, start_utc_s
        self._last_tick: int | None = None

    def read(self, messages: list[Message], now_s: float) -> list[Reports]:
        """Return what the anchor has heard since the last call."""
        return [self._scene.reports(ticks, [self._anchor])] if (ticks := self._take_ticks()) else []

    def read_wanted(self, messages: list[Message], wanted: Wanted, now_s: float) -> list[Reports]:
        """See `Source`."""
        if not isinstance(self._scene, Load):
            return super().read_wanted(messages, wanted, now_s)
        return [self._scene.reports(ticks, wanted=wanted)] if (ticks := self._take_ticks()) else []

    def due_s(self, now_s: float) -> float:
        """When the next tick comes."""
        return now_s + (max((self._last_tick or 0) + 1, 0) - self._ticks()) / self._scene.rate_hz

    def depends_on(self, site: Site, anchor: int) -> str | None:
        """The scene is made from the whole site."""
        return site.revision

    def _take_ticks(self) -> range:
        tick = math.floor(self._ticks())
        first = max(tick if self._last_tick is None else self._last_tick + 1, 0)
        ticks = range(max(first, tick - int(MAX_LAG_S * self._scene.rate_hz)), tick + 1)
        self._drops.count("overflow", ticks.start - first)
        self._last_tick = tick
        return ticks

    def _ticks(self) -> float:
        return (time.time() - self._start_utc_s) * self._scene.rate_hz
