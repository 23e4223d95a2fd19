"""Tags that walk about a site, and now and then stand still."""

from collections.abc import Mapping, Sequence

import numpy as np

from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.ways.legs import FURNITURE_CLEARANCE_M, is_clear
from crossfix.ways.roadmap import Roadmap

STOPS = 24
SPEED_M_S = (0.6, 1.3)
PAUSE_S = (1.0, 8.0)
PAUSE_SHARE = 0.5
#: On a large open floor, a leg goes no further than this along either axis.
LEG_M = 10.0
#: Among walls, the way from one stop to the next is about this long.
STROLL_M = (2.0, 22.0)
#: Among walls a route takes some finding, so more tags than this share routes, each at a point of its own.
_MAX_ROUTES = 64
#: On an open floor, this many ends are tried for each leg.
_CANDIDATES = 16
#: Longer than any recording.
_FOREVER_S = 1e8


class Walkers:
    """Tags that each repeat a walk. Where they are depends only on the time, so separate processes agree on it.

    A walk is (waypoint, time x y z), with rising times from 0. Between waypoints a tag moves straight and evenly.
    """

    def __init__(self, tags: Sequence[str], walks: Sequence[np.ndarray]) -> None:
        """With more tags than walks, the walks are dealt out again, and those tags begin part of the way along."""
        self._tags = np.array(tags, object)
        # The walks are laid end to end on one time axis, a second apart, so one interpolation serves all tags.
        laps_s = np.array([walk[-1, 0] for walk in walks])
        starts_s = np.append(0, (laps_s + 1).cumsum()[:-1])
        self._times_s = np.concatenate([walk[:, 0] + start_s for walk, start_s in zip(walks, starts_s, strict=True)])
        self._waypoints_m = np.concatenate(walks)[:, 1:].T.copy()
        deal, walk = np.divmod(np.arange(len(tags)), len(walks))
        self._start_s, self._lap_s = starts_s[walk], laps_s[walk]
        self._head_start_s = self._lap_s * deal / (deal[-1] + 1)

    def positions(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the tags (tag,) and where they are (tag, xyz)."""
        at_s = self._start_s + (time_s + self._head_start_s) % self._lap_s
        return self._tags, np.column_stack([np.interp(at_s, self._times_s, axis_m) for axis_m in self._waypoints_m])


def walk_once(walks: Mapping[str, np.ndarray]) -> Walkers:
    """Return tags that wait at their first waypoints (waypoint, time x y z) until due, and stay at their last."""
    held = [np.vstack([[0, *walk[0, 1:]], walk, [_FOREVER_S, *walk[-1, 1:]]]) for walk in walks.values()]
    return Walkers(list(walks), held)


def numbered_tags(count: int) -> list[str]:
    """Return the ids of simulated tags that have no other."""
    return [f"tag{number + 1}" for number in range(count)]


def random_walks(site: Site, count: int, seed: int) -> list[np.ndarray]:
    """Draw walks for `count` tags. They begin on each floor in turn, and stay inside."""
    rng = np.random.default_rng(seed)
    if site.building.barriers or not site.building.is_box:
        roadmap = Roadmap(site, rng)
        return [_walk_among_walls(site, roadmap, number, rng) for number in range(min(count, _MAX_ROUTES))]
    stops_m = _stops_in_the_open(site, count, rng)
    speeds_m_s, pauses_s = rng.uniform(*SPEED_M_S, count), _pauses_s(rng, count, STOPS + 1)
    low_m, high_m = site.building.tag_heights_m[0]
    stops_m[..., 2] = rng.uniform(low_m, high_m, (count, 1))
    return list(there_and_back(stops_m, pauses_s, speeds_m_s[:, None]))


def there_and_back(waypoints_m: np.ndarray, pauses_s: np.ndarray, speed_m_s: np.ndarray | float) -> np.ndarray:
    """Time walks (..., waypoint, time x y z) along points (..., point, xyz) and back, so they repeat with no jump.

    `pauses_s` (..., point) is how long the tag waits at each point, both ways.
    """
    order = np.r_[: pauses_s.shape[-1], pauses_s.shape[-1] - 2 : -1 : -1]
    # Each point is two waypoints: it is reached, then left.
    waypoints_m = waypoints_m[..., order.repeat(2), :]
    steps_s = np.linalg.norm(np.diff(waypoints_m, axis=-2), axis=-1) / speed_m_s
    steps_s[..., ::2] = pauses_s[..., order]
    times_s = np.insert(np.maximum(steps_s, 1e-3).cumsum(axis=-1), 0, 0, axis=-1)
    return np.concatenate([times_s[..., None], waypoints_m], axis=-1)


def carried_m(site: Site, share: float) -> np.ndarray:
    """Return the step (xyz,) from a floor's surface to a tag, `share` of the way up the range of tag heights."""
    low_m, high_m = site.building.tag_heights_m[0] - site.building.levels_m[0]
    return np.array([0, 0, low_m + share * (high_m - low_m)])


def _pauses_s(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.uniform(*PAUSE_S, shape) * (rng.random(shape) < PAUSE_SHARE)


def _walk_among_walls(site: Site, roadmap: Roadmap, number: int, rng: np.random.Generator) -> np.ndarray:
    levels_m = np.unique(roadmap.nodes_m[: roadmap.stops, 2])
    if not len(levels_m):
        raise InputError(f"site {site.name!r}: its walls and furniture leave simulated tags nowhere to stand")
    starts = np.flatnonzero(roadmap.nodes_m[: roadmap.stops, 2] == levels_m[number % len(levels_m)])
    nodes, stops = [int(rng.choice(starts))], [0]
    for length_m in rng.uniform(*STROLL_M, STOPS):
        nodes += roadmap.stroll(nodes[-1], length_m)
        stops.append(len(nodes) - 1)
    pauses_s = np.zeros(len(nodes))
    pauses_s[stops] = _pauses_s(rng, len(stops))
    return there_and_back(roadmap.nodes_m[nodes] + carried_m(site, rng.random()), pauses_s, rng.uniform(*SPEED_M_S))


def _stops_in_the_open(site: Site, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw stops (tag, stop, xyz) that see each other. A tag that finds no clear leg stays where it is."""
    low_m, high_m = site.building.tag_box_m[:, :2]
    margin_m = np.minimum(2 * FURNITURE_CLEARANCE_M, (high_m - low_m) / 4)
    low_m, high_m = low_m + margin_m, high_m - margin_m

    def clear_legs(start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
        legs_m = np.insert(np.broadcast_arrays(start_m, end_m), 2, 0, axis=-1)
        return is_clear(site, *legs_m.reshape(2, -1, 3)).reshape(count, _CANDIDATES)

    tag = np.arange(count)
    ends_m = rng.uniform(low_m, high_m, (count, _CANDIDATES, 2))
    stops_m = [ends_m[tag, clear_legs(ends_m, ends_m).argmax(axis=1)]]
    for _ in range(STOPS):
        here_m = stops_m[-1][:, None]
        ends_m = rng.uniform(np.maximum(low_m, here_m - LEG_M), np.minimum(high_m, here_m + LEG_M), ends_m.shape)
        clear = clear_legs(here_m, ends_m)
        stops_m.append(np.where(clear.any(axis=1, keepdims=True), ends_m[tag, clear.argmax(axis=1)], stops_m[-1]))
    return np.insert(np.stack(stops_m, axis=1), 2, 0, axis=-1)
