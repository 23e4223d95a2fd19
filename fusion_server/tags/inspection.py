"""The last minute of a few chosen tags' packets, to see why a position is wrong."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crossfix.fusion_server.assets.ledger import Period
from crossfix.locating.fixes import Fixes
from crossfix.locating.seen import Seen
from crossfix.locating.tracking import Tracks
from crossfix.locating.trusted import Trusted

#: A tag's packets are kept for this long before its latest, up to a number.
KEPT_S, MAX_PACKETS = 60.0, 1200
#: An inspection ends, and its packets are dropped, this long after it was last read or asked for.
LEASE_S = 900.0
MAX_TAGS = 8


class Packet(NamedTuple):
    """Batches of one."""

    fix: Fixes
    track: Tracks
    #: Of all anchors, trusted or not.
    seen: Seen
    #: What located it. Its site is the one whose anchors `seen` numbers.
    trusted: Trusted


@dataclass
class _Inspection:
    until_s: float
    packets: deque[Packet] = field(default_factory=lambda: deque(maxlen=MAX_PACKETS))


class Inspections:
    """Safe to use from any thread. Times are UTC."""

    def __init__(self) -> None:
        self._by_tag: dict[str, _Inspection] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._by_tag)

    def start(self, tag: str, utc_s: float) -> None:
        """Keep a tag's packets from now on. One too many ends the inspection that was read longest ago."""
        with self._lock:
            self._by_tag.setdefault(tag, _Inspection(0)).until_s = utc_s + LEASE_S
            if len(self._by_tag) > MAX_TAGS:
                del self._by_tag[min(self._by_tag, key=lambda other: self._by_tag[other].until_s)]

    def read(self, tag: str, utc_s: float) -> list[Packet] | None:
        """Return a tag's packets, the oldest first, or None if it is not being inspected."""
        with self._lock:
            if (found := self._by_tag.get(tag)) is None:
                return None
            found.until_s = utc_s + LEASE_S
            return sorted(found.packets, key=lambda packet: packet.fix.time_s.item())

    def take(self, fixes: Fixes, tracks: Tracks, seen: Seen, trusted: Trusted) -> None:
        """Keep the chosen tags' packets of a batch, whether or not they gave a position."""
        with self._lock:
            for index in np.flatnonzero([tag in self._by_tag for tag in fixes.tag.tolist()])[:, None]:
                packets = self._by_tag[fixes.tag[index].item()].packets
                packets.append(Packet(fixes[index], tracks[index], seen[index], trusted))
                while abs(packets[-1].fix.time_s - packets[0].fix.time_s) > KEPT_S:
                    packets.popleft()

    def sweep(self, utc_s: float) -> None:
        """End the inspections that nobody reads."""
        with self._lock:
            self._by_tag = {tag: each for tag, each in self._by_tag.items() if 0 < each.until_s - utc_s <= 2 * LEASE_S}

    def forget(self, tag: str) -> None:
        """End a tag's inspection."""
        with self._lock:
            self._by_tag.pop(tag, None)

    def forget_period(self, period: Period) -> None:
        """A minute may span two bearers, so all of it goes."""
        self.forget(period.tag)
