"""Which zones each tag is in, steadied so that a tag on a border does not flap."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.locating.zone_map import Names, ZoneMap
from crossfix.shared.site import Site

#: A change must last this long. A tag that sends less often than this changes on one fix.
DWELL_S = 0.3
#: A tag that is on a border must be clear of it for this long, on either side, to count as having left it.
CLEAR_S = 1.0
#: A zone takes a tag with at least this chance of being in it. On a border the chance is just under a half.
LIKELY = 0.4
#: Positions too vague to tell whether a tag has left its zone must lie outside it for this long.
VAGUE_DWELL_S = 5.0
#: Levels seldom give a small room the chance `LIKELY`. So a tag with a radius over `VAGUE_M` that has stayed in a zone
#: for `VAGUE_DWELL_S` enters it with the chance `POSSIBLE`, if that is `LIKELIER` times that of each zone it leaves.
VAGUE_M, POSSIBLE, LIKELIER = 2.0, 0.1, 2.0
#: A new track is vague until its 95% radius is down to this, or for `VAGUE_DWELL_S`.
SETTLED_M = 1.0
#: A tag that has stayed just across a border for this long changes zone if it is this sure to be there.
SETTLE_S = 5.0
SURE = 0.95
#: The margin grows to a track's 95% radius, but no further than this.
MAX_MARGIN_M = 3.0
#: A fix at most this much older than a tag's last was overtaken, and is passed over. Beyond, the clock was set back.
OVERTAKEN_S = 5.0

__all__ = ["Names", "Zones"]

Change = tuple[int, Literal["enter", "exit"], str]


@dataclass(slots=True)
class _Membership:
    zones: Names = ()
    #: The zones whose border the tag has stayed near since its zones changed. None is "whichever it is near".
    on_border: Names | None = ()
    steady_s: float = -math.inf  # The last time that nothing called for a change.
    across_s: float = math.inf  # Since when the positions have lain in other zones.
    holding: Names = ()  # The zones that the last position lay in,
    holding_s: float = math.inf  # and since when it has been the same ones.
    time_s: float = -math.inf
    #: Until when the tag's track is new, if its zones are from an earlier one. It is infinite before the first fix.
    new_until_s: float = -math.inf


class Zones:
    """A tag that comes from afar changes zone as soon as it has crossed a border for `DWELL_S`.

    From then until it gets clear of the border by a margin, crossing back counts only once it is sure. A tag that
    leaves a zone's floor, or its side of the outer walls, exits at once, since the tracker has steadied both. A new
    track is not steady yet, so a restored tag keeps its zones while that track is too vague to rule them out.
    """

    def __init__(self, site: Site) -> None:
        self._tags: dict[str, _Membership] = {}
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take a changed site. Tags stay in the zones whose names remain, and drop out of the others with no event."""
        self._map, self._margin_m = ZoneMap(site), site.tracking.zone_margin_m
        for state in self._tags.values():
            state.zones = self._map.in_order(state.zones)
            state.on_border = state.on_border and self._map.in_order(state.on_border)

    def update(self, tracks: Fixes) -> tuple[list[Names], list[Change]]:
        """Take tracked positions. Return each fix's zones, and the changes: (fix, enter or exit, zone)."""
        if not self._map.names:
            return [()] * len(tracks), []
        layer = self._map.layer_of(tracks.position_m)
        margin_m = np.maximum(self._margin_m, np.minimum(tracks.radius95_m, MAX_MARGIN_M))
        around = self._map.around(tracks.position_m[:, :2], layer, margin_m)
        zones: list[Names] = []
        changes: list[Change] = []
        known = self._tags
        for fix, (tag, now_s, holding, near) in enumerate(
            zip(tracks.tag.tolist(), tracks.time_s.tolist(), *around, strict=True)
        ):
            state = known.get(tag) or known.setdefault(tag, _Membership())
            before = state.zones
            if not 0 < state.time_s - now_s < OVERTAKEN_S:
                state.time_s = now_s
                if holding != state.holding:
                    state.holding, state.holding_s = holding, now_s
                if holding == before and (state.on_border == () or state.on_border == near):
                    state.steady_s, state.across_s = now_s, math.inf
                    zones.append(before)
                    continue
                if now_s < state.new_until_s and self._may_have_stayed(state, holding, tracks, fix):
                    zones.append(before)
                    continue
                self._review(state, holding, near, tracks, fix)
            if state.zones != holding:
                state.zones = self._map.in_layer(state.zones, layer[fix])
            if state.zones != before:
                changes += [(fix, "exit", name) for name in before if name not in state.zones]
                changes += [(fix, "enter", name) for name in state.zones if name not in before]
            zones.append(state.zones)
        return zones, changes

    def restore(self, tag: str, zones: Names) -> None:
        """Take up a tag where an earlier run left it, with no events."""
        self._tags[tag] = _Membership(self._map.in_order(zones), on_border=None, new_until_s=math.inf)

    def forget(self, tag: str) -> None:
        """Drop a tag that is gone."""
        self._tags.pop(tag, None)

    def _may_have_stayed(self, state: _Membership, holding: Names, tracks: Fixes, fix: int) -> bool:
        """Whether a new track's position lies outside some of its tag's zones, but is vague and reaches them all."""
        state.new_until_s = min(state.new_until_s, state.time_s + VAGUE_DWELL_S)
        xy_m, radius_m, left = tracks.position_m[fix, :2], tracks.radius95_m[fix], set(state.zones).difference(holding)
        if not left or radius_m <= SETTLED_M or not all(self._map.reaches(name, xy_m, radius_m) for name in left):
            return False
        state.across_s = min(state.across_s, state.time_s)
        return True

    def _review(self, state: _Membership, holding: Names, near: Names, tracks: Fixes, fix: int) -> None:
        """Judge a position that lies in other zones (`holding`) than its tag's, or has left a border."""
        on_border = set(near if state.on_border is None else state.on_border)
        crossed = set(holding).symmetric_difference(state.zones)
        state.across_s = min(state.across_s, state.time_s) if crossed else math.inf
        if state.time_s - state.holding_s >= VAGUE_DWELL_S and self._has_moved_in(state, holding, tracks, fix):
            state.zones, state.on_border, state.steady_s, state.across_s = holding, near, state.time_s, math.inf
            return
        due = crossed - on_border.intersection(near) if crossed else on_border.difference(near)
        if not due and state.time_s - state.across_s >= SETTLE_S:
            state.across_s = state.time_s
            if all(abs(self._chance(name, tracks, fix) - (name in state.zones)) >= SURE for name in crossed):
                self._move(state, crossed, near, tracks, fix)
        elif not due:
            state.steady_s, state.on_border = state.time_s, self._map.in_order(on_border)
        elif abs(state.time_s - state.steady_s) >= (CLEAR_S if due <= on_border else DWELL_S):
            if crossed:
                self._move(state, crossed, near, tracks, fix)
            else:
                state.steady_s, state.on_border = state.time_s, self._map.in_order(on_border - due)

    def _move(self, state: _Membership, crossed: set[str], near: Names, tracks: Fixes, fix: int) -> None:
        """Take a tag over those of some zones' borders that its position is sharp enough for."""
        left = crossed.intersection(state.zones)
        entered = {name for name in crossed - left if self._chance(name, tracks, fix) >= LIKELY}
        if not entered and state.time_s - state.across_s < VAGUE_DWELL_S:
            xy_m, radius_m = tracks.position_m[fix, :2], tracks.radius95_m[fix]
            left = {name for name in left if not self._map.cannot_rule_out(name, xy_m, radius_m)}
        if entered or left:
            state.zones = self._map.in_order(entered.union(state.zones) - left)
            state.on_border, state.steady_s, state.across_s = near, state.time_s, math.inf

    def _has_moved_in(self, state: _Membership, holding: Names, tracks: Fixes, fix: int) -> bool:
        """Whether a vague position makes the zones that it lies in clearly likelier than its tag's."""
        if tracks.radius95_m[fix] <= VAGUE_M or not (entered := set(holding).difference(state.zones)):
            return False
        rivals = [LIKELIER * self._chance(name, tracks, fix) for name in state.zones if name not in holding]
        return min(self._chance(name, tracks, fix) for name in entered) >= max([POSSIBLE, *rivals])

    def _chance(self, name: str, tracks: Fixes, fix: int) -> float:
        return self._map.chance(name, tracks.position_m[fix, :2], tracks.covariance_m2[fix])
