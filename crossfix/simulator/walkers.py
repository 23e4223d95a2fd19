"""Tags that walk about a site, round the furniture, and now and then stand still."""

import numpy as np

from crossfix.shared.site import Site

STOPS = 24
SPEED_M_S = (0.6, 1.3)
PAUSE_S = (1.0, 8.0)
PAUSE_SHARE = 0.5
CLEARANCE_M = 0.25
#: On a large site a leg goes no further than this along either axis.
LEG_M = 10.0
_CANDIDATES = 16


class Walkers:
    """Where the tags are depends only on the site, the seed and the time, so separate processes agree on it."""

    def __init__(self, site: Site, count: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._tags = np.array([f"tag{number + 1}" for number in range(count)], object)
        stops_m = _route(site, count, rng)
        # There and back again, so that the walk can repeat with no jump. Each stop is reached, then left.
        self._knots_m = np.concatenate([stops_m, stops_m[:, -2::-1]], axis=1).repeat(2, axis=1)
        steps_s = np.linalg.norm(np.diff(self._knots_m, axis=1), axis=2) / rng.uniform(*SPEED_M_S, (count, 1))
        pauses = steps_s[:, ::2].shape
        steps_s[:, ::2] = rng.uniform(*PAUSE_S, pauses) * (rng.random(pauses) < PAUSE_SHARE)
        self._knots_s = np.pad(np.maximum(steps_s, 1e-3).cumsum(axis=1), ((0, 0), (1, 0)))
        self._heights_m = rng.uniform(*site.area.tag_height_m, count)

    def positions(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the tags (tag,) and where they are (tag, xyz)."""
        lap_s = time_s % self._knots_s[:, -1]
        tag, leg = np.arange(len(lap_s)), (self._knots_s[:, 1:-1] <= lap_s[:, None]).sum(axis=1)
        share = (lap_s - self._knots_s[tag, leg]) / (self._knots_s[tag, leg + 1] - self._knots_s[tag, leg])
        start_m, end_m = self._knots_m[tag, leg], self._knots_m[tag, leg + 1]
        return self._tags, np.column_stack([start_m + share[:, None] * (end_m - start_m), self._heights_m])


def _route(site: Site, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw stops (tag, stop, xy) that see each other. A tag that finds no clear leg stays where it is."""
    low_m, high_m = site.building.tag_box_m[:, :2]
    margin_m = np.minimum(2 * CLEARANCE_M, (high_m - low_m) / 4)
    low_m, high_m = low_m + margin_m, high_m - margin_m
    tag = np.arange(count)
    ends_m = rng.uniform(low_m, high_m, (count, _CANDIDATES, 2))
    stops_m = [ends_m[tag, _is_clear(site, ends_m, ends_m).argmax(axis=1)]]
    for _ in range(STOPS):
        here_m = stops_m[-1][:, None]
        ends_m = rng.uniform(np.maximum(low_m, here_m - LEG_M), np.minimum(high_m, here_m + LEG_M), ends_m.shape)
        clear = _is_clear(site, here_m, ends_m)
        stops_m.append(np.where(clear.any(axis=1, keepdims=True), ends_m[tag, clear.argmax(axis=1)], stops_m[-1]))
    return np.stack(stops_m, axis=1)


def _is_clear(site: Site, start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
    """Mark (...) the legs (..., xy) that keep clear of all furniture."""
    span_m = end_m - start_m + 1e-9
    clear = np.ones(span_m.shape[:-1], bool)
    for box in site.furniture:
        near = (np.array(box.min_m[:2]) - CLEARANCE_M - start_m) / span_m
        far = (np.array(box.max_m[:2]) + CLEARANCE_M - start_m) / span_m
        clear &= np.minimum(near, far).max(axis=-1, initial=0) > np.maximum(near, far).min(axis=-1, initial=1)
    return clear
