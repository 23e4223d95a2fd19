"""Which zones each tag is in, steadied so that a tag on a border does not flap."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import shapely

from crossfix.shared.errors import InputError
from crossfix.shared.site import Site

#: A change must last this long. A tag that sends less often than this changes on one fix.
DWELL_S = 0.3
#: The margin grows to a track's 95% radius, but no further than this.
MAX_MARGIN_M = 3.0
#: A fix at most this much older than a tag's last was overtaken, and is passed over. Beyond, the clock was set back.
OVERTAKEN_S = 5.0

Names = tuple[str, ...]
Change = tuple[int, Literal["enter", "exit"], str]


@dataclass(slots=True)
class _Membership:
    zones: int = 0  # One bit to a zone.
    on_border: int = 0  # The zones whose border the tag has stayed near since its zones changed.
    steady_s: float = -math.inf  # The last time that nothing called for a change.
    time_s: float = -math.inf


class Zones:
    """A tag that comes from afar changes zone as soon as it has crossed a border for `DWELL_S`.

    From then until it gets clear of the border by a margin, crossing back counts for nothing.
    """

    def __init__(self, site: Site) -> None:
        self._names = [zone.name for zone in site.zones]
        self._polygons = np.array([shapely.Polygon(zone.polygon_m) for zone in site.zones], object)
        for name, polygon in zip(self._names, self._polygons, strict=True):
            if not polygon.is_valid:
                raise InputError(f"zone {name!r} is not a simple polygon: {shapely.is_valid_reason(polygon)}")
        self._borders = shapely.boundary(self._polygons)
        shapely.prepare([self._polygons, self._borders])
        self._bounds_m = shapely.bounds(self._polygons)
        self._margin_m = site.tracking.zone_margin_m
        # Area over perimeter is half a strip's width: the middle of a narrow zone must still be clear of its border.
        self._widest_margin_m = 0.8 * shapely.area(self._polygons) / shapely.length(self._polygons)
        self._tags: dict[str, _Membership] = {}
        self._named = lru_cache(4096)(self._name)

    def update(
        self, tags: list[str], time_s: list[float], position_m: np.ndarray, radius95_m: np.ndarray
    ) -> tuple[list[Names], list[Change]]:
        """Take tracked positions (fix, xyz). Return each fix's zones, and the changes: (fix, enter or exit, zone)."""
        if not self._names:
            return [()] * len(tags), []
        zones: list[Names] = []
        changes: list[Change] = []
        for fix, (tag, now_s, inside, near) in enumerate(
            zip(tags, time_s, *self._survey(position_m, radius95_m), strict=True)
        ):
            state = self._tags.get(tag) or self._tags.setdefault(tag, _Membership())
            if not 0 < state.time_s - now_s < OVERTAKEN_S:
                state.time_s, changed = now_s, inside ^ state.zones
                due = changed & ~(state.on_border & near) if changed else state.on_border & ~near
                if not due:
                    state.steady_s = now_s
                elif abs(now_s - state.steady_s) >= DWELL_S:
                    changes += [(fix, "exit", name) for name in self._named(changed & state.zones)]
                    changes += [(fix, "enter", name) for name in self._named(changed & inside)]
                    state.zones, state.steady_s = inside, now_s
                    state.on_border = near if changed else near & state.on_border
            zones.append(self._named(state.zones))
        return zones, changes

    def restore(self, tag: str, zones: Names) -> None:
        """Take up a tag where an earlier run left it, with no events."""
        bits = sum(1 << index for index, name in enumerate(self._names) if name in zones)
        self._tags[tag] = _Membership(bits, on_border=-1)

    def forget(self, tag: str) -> None:
        """Drop a tag that is gone."""
        self._tags.pop(tag, None)

    def _survey(self, position_m: np.ndarray, radius95_m: np.ndarray) -> tuple[list[int], list[int]]:
        """Return, as bits for each fix, the zones that hold it and those whose border is within the margin."""
        x_m, y_m = position_m[:, :1], position_m[:, 1:2]
        margin_m = np.maximum(self._margin_m, np.minimum(radius95_m, MAX_MARGIN_M))[:, None]
        left, bottom, right, top = self._bounds_m.T
        gap_m = np.maximum(np.maximum(left - x_m, x_m - right), np.maximum(bottom - y_m, y_m - top))
        fix, zone = np.nonzero(gap_m <= margin_m)
        points = shapely.points(position_m[:, :2])[fix]
        inside = shapely.intersects(self._polygons[zone], points)
        near = shapely.distance(self._borders[zone], points) < np.minimum(margin_m[fix, 0], self._widest_margin_m[zone])
        return _bits(len(x_m), fix[inside], zone[inside]), _bits(len(x_m), fix[near], zone[near])

    def _name(self, bits: int) -> Names:
        return tuple(name for index, name in enumerate(self._names) if bits >> index & 1)


def _bits(fixes: int, fix: np.ndarray, zone: np.ndarray) -> list[int]:
    bits = [0] * fixes
    for index, bit in zip(fix.tolist(), zone.tolist(), strict=True):
        bits[index] |= 1 << bit
    return bits
