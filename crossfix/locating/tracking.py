"""Following each tag from fix to fix. The server and `--track` run this same causal filter."""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.locating import motion
from crossfix.locating.fixes import Fixes, radius95_m
from crossfix.shared.columns import Columns, rank_in_run
from crossfix.shared.site import Site
from crossfix.shared.site.building import Building

#: After a gap this long, a tag starts afresh.
GAP_S = 5.0
#: A fix beyond this squared Mahalanobis distance is an outlier. This many in a row that agree are a jump.
GATE = 12.0
JUMP_FIXES = 3
#: The time over which heights, and the fixes' lasting error, are averaged.
SMOOTHING_S = 0.5
#: The share of the recent fixes' covariance that stays in a track's, however many fixes are averaged.
LASTING_SHARE = 0.8
_FLOOR_M2 = 1e-4 * np.eye(2)


@dataclass(frozen=True)
class Tracks(Fixes):
    """Fixes whose positions and radii are the filter's."""

    velocity_m_s: np.ndarray  # (fix, xy)

    def table(self, building: Building) -> dict[str, np.ndarray]:
        """Return the columns that `crossfix locate --track` writes."""
        return super().table(building) | {"vx_m_s": self.velocity_m_s[:, 0], "vy_m_s": self.velocity_m_s[:, 1]}


@dataclass(frozen=True)
class _State(motion.Belief):
    time_s: np.ndarray  # (tag,)
    height_m: np.ndarray  # (tag,)
    lasting_m2: np.ndarray  # (tag, xy, xy)
    outliers: np.ndarray  # (tag,): how many in a row have agreed with each other
    last_fix_m: np.ndarray  # (tag, xy)


@dataclass(frozen=True)
class _Measured(Columns):
    time_s: np.ndarray  # (fix,)
    position_m: np.ndarray  # (fix, xyz)
    covariance_m2: np.ndarray  # (fix, xy, xy)

    def first_state(self) -> _State:
        """Start tracks at these fixes."""
        belief = motion.first_belief(self.position_m[:, :2], motion.FRESH_SHARE * self.covariance_m2)
        outliers, xy_m = np.zeros(len(self), int), self.position_m[:, :2]
        return _State(
            belief.modes,
            belief.mean,
            belief.covariance,
            self.time_s,
            self.position_m[:, 2],
            self.covariance_m2,
            outliers,
            xy_m,
        )


class Tracker:
    """Holds a filter for every tag until it is told to forget the tag."""

    def __init__(self, site: Site) -> None:
        self._slots: dict[str, int] = {}
        self._free: list[int] = []
        self._states = _blank(0)
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take a changed site. Every track goes on."""
        self._box_m = site.building.tag_box_m[:, :2]

    def update(self, fixes: Fixes) -> Tracks:
        """Take fixes in order of arrival, and return the track at each. An unanswered fix stays unanswered."""
        position_m, covariance_m2 = fixes.position_m.copy(), fixes.covariance_m2.astype(float)
        velocity_m_s = np.full((len(fixes), 2), np.nan)
        measured = _Measured(fixes.time_s, fixes.position_m, _matching_radius(fixes))
        answered = np.flatnonzero(fixes.answered)
        slots = np.array([self._slot(tag) for tag in fixes.tag[answered].tolist()], int)
        # A tag's fixes must be taken one after another, so each round takes the next fix of every tag.
        by_slot = np.argsort(slots, kind="stable")
        turn = rank_in_run(slots[by_slot])
        for rows in np.split(by_slot[np.argsort(turn, kind="stable")], np.bincount(turn).cumsum()[:-1]):
            fix = answered[rows]
            state = _step(self._states[slots[rows]], measured[fix])
            _assign(self._states, slots[rows], state)
            mean, spread_m2 = motion.summarise(state)
            position_m[fix, :2] = mean[:, :2] - (state.time_s - fixes.time_s[fix])[:, None] * mean[:, 2:]
            position_m[fix, 2], velocity_m_s[fix] = state.height_m, mean[:, 2:]
            covariance_m2[fix] = spread_m2 + LASTING_SHARE * state.lasting_m2
        # Momentum must not carry a track through a wall that the fix itself respects.
        xy_m = fixes.position_m[:, :2]
        position_m[:, :2] = position_m[:, :2].clip(np.fmin(self._box_m[0], xy_m), np.fmax(self._box_m[1], xy_m))
        tracked = replace(
            fixes, position_m=position_m, covariance_m2=covariance_m2, radius95_m=radius95_m(covariance_m2)
        )
        return Tracks(**vars(tracked), velocity_m_s=velocity_m_s)

    def forget(self, tag: str) -> None:
        """Free the filter of a tag that is gone."""
        if (slot := self._slots.pop(tag, None)) is not None:
            self._states.time_s[slot] = -np.inf
            self._free.append(slot)

    def _slot(self, tag: str) -> int:
        slot = self._slots.get(tag)
        if slot is None:
            if not self._free:
                size = len(self._states)
                self._states = _State.concat([self._states, _blank(size + 16)])
                self._free = list(range(size, len(self._states)))
            slot = self._slots[tag] = self._free.pop()
        return slot


def _step(state: _State, fix: _Measured) -> _State:
    """Take one fix into each state. A fix that was overtaken by a later one still counts."""
    gap_s = fix.time_s - state.time_s
    step_s, lag_s = gap_s.clip(0, GAP_S), (-gap_s).clip(0, GAP_S)
    xy_m = fix.position_m[:, :2]
    belief, surprise = motion.update(motion.predict(state, step_s), xy_m, fix.covariance_m2, lag_s)
    reach_m2 = GATE * np.trace(fix.covariance_m2, axis1=1, axis2=2) + (2 * motion.FIRST_SPEED_M_S * step_s) ** 2
    agrees = ((xy_m - state.last_fix_m) ** 2).sum(axis=1) < reach_m2
    outliers = (surprise * motion.FRESH_SHARE > GATE) * (1 + agrees * state.outliers)
    share = -np.expm1(-step_s / SMOOTHING_S)
    height_m = state.height_m + share * (fix.position_m[:, 2] - state.height_m)
    lasting_m2 = state.lasting_m2 + share[:, None, None] * (fix.covariance_m2 - state.lasting_m2)
    state = _State(
        belief.modes, belief.mean, belief.covariance, fix.time_s + lag_s, height_m, lasting_m2, outliers, xy_m
    )
    afresh = (np.abs(gap_s) > GAP_S) | (outliers >= JUMP_FIXES)
    if afresh.any():
        _assign(state, afresh, fix[afresh].first_state())
    return state


def _matching_radius(fixes: Fixes) -> np.ndarray:
    """Return the covariances (fix, xy, xy), scaled to the fixes' 95% radii, which know of heavy tails."""
    covariance_m2 = fixes.covariance_m2 + _FLOOR_M2
    return covariance_m2 * ((fixes.radius95_m / radius95_m(covariance_m2)) ** 2)[:, None, None] + _FLOOR_M2


def _blank(count: int) -> _State:
    return _Measured(np.full(count, -np.inf), np.zeros((count, 3)), np.tile(_FLOOR_M2, (count, 1, 1))).first_state()


def _assign(states: _State, rows: np.ndarray, values: _State) -> None:
    for column, value in zip(vars(states).values(), vars(values).values(), strict=True):
        column[rows] = value
