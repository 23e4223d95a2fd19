"""The tracks of all tags, and the order in which packets reach them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat

import numpy as np

from crossfix.locating.fixes import Fixes, radius95_m
from crossfix.locating.tracking.barriers import Barriers
from crossfix.locating.tracking.biases import Biases
from crossfix.locating.tracking.measurements import NO_MEASUREMENTS, Measurements
from crossfix.locating.tracking.packets import Packets, vague
from crossfix.locating.tracking.state import State
from crossfix.locating.tracking.step import advance
from crossfix.shared.columns import even_slices, rank_in_run
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.shared.site.building import Building

#: The most tracks in one step. A step has a fixed cost of half a millisecond, and larger ones outgrow the cache.
TRACKS_PER_STEP = 1500


@dataclass(frozen=True)
class Tracks(Fixes):
    """Packets with their tracks' positions and radii."""

    velocity_m_s: np.ndarray  # (fix, xy)
    shared_id: np.ndarray  # bool (fix,): whether two tags in different places seem to use this id

    def table(self, building: Building) -> dict[str, np.ndarray]:
        """Return the columns that `crossfix locate --track` writes."""
        vx_m_s, vy_m_s = self.velocity_m_s.T
        return super().table(building) | {"vx_m_s": vx_m_s, "vy_m_s": vy_m_s, "shared_id": self.shared_id}


class Tracker:
    """Holds a filter for every tag until it is told to forget the tag."""

    def __init__(self, site: Site) -> None:
        self._rows: dict[str, int] = {}
        self._free: list[int] = []
        self._states = _blank(0)
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take a changed site. Every track goes on."""
        self._site, self._barriers = site, Barriers(site.building)
        # These are held by the anchors' indices, which may have changed, and are soon learnt again.
        self._states = self._states._replace(biases=Biases.none(len(self._states.biases)))

    def update(self, fixes: Fixes, joined: Joined | None = None) -> Tracks:
        """Take packets in order of arrival, and return the track at each.

        A packet that gave no fix still updates a track that exists, by the ranges and angles in its reports
        (`joined`). Where there are no reports, as when the anchors run a model, the model's bearings serve.
        """
        count, measurements = len(fixes), self._measurements(fixes, joined)
        packets = Packets.of(fixes, measurements)
        position_m, covariance_m2 = np.full((count, 3), np.nan), np.zeros((count, 2, 2))
        velocity_m_s, shared_id = np.full((count, 2), np.nan), np.zeros(count, bool)
        rows = np.fromiter(map(self._rows.get, fixes.tag.tolist(), repeat(-1)), int, count)
        for new in (rows < 0).nonzero()[0].tolist():
            rows[new] = self._row(fixes.tag[new], packets.answered[new])
        for fix in _rounds(rows, (rows >= 0) & (packets.answered | (packets.links > 0))):
            row = rows[fix]
            state = State._make(table[row] for table in self._states)
            state, shown = advance(self._site, self._barriers, state, packets[fix], measurements)
            self._store(row, state)
            position_m[fix], covariance_m2[fix], velocity_m_s[fix] = shown
            shared_id[fix] = state.rivals.shared_id
        tracked = {"position_m": position_m, "covariance_m2": covariance_m2, "radius95_m": radius95_m(covariance_m2)}
        return Tracks(**vars(fixes) | tracked, velocity_m_s=velocity_m_s, shared_id=shared_id)

    def forget(self, tag: str) -> None:
        """Free the filter of a tag that is gone."""
        if (row := self._rows.pop(tag, None)) is not None:
            self._store(np.array([row]), _BLANK)
            self._free.append(row)

    def _measurements(self, fixes: Fixes, joined: Joined | None) -> Measurements:
        wanted = vague(fixes)
        if not wanted.any():
            return NO_MEASUREMENTS
        if joined is None:
            return Measurements.along(self._site, fixes.bearings, wanted)
        return Measurements.reported(self._site, joined, wanted)

    def _row(self, tag: str, answered: bool) -> int:
        """Return a tag's row in the table of states. It gets one with its first fix, and has -1 until then."""
        row = self._rows.get(tag, -1)
        if row < 0 and answered:
            if not self._free:
                size = len(self._states.belief)
                more = zip(self._states, _blank(size + 16), strict=True)
                self._states = State._make(table.concat([table, blank]) for table, blank in more)
                self._free = list(range(size, 2 * size + 16))
            row = self._rows[tag] = self._free.pop()
        return row

    def _store(self, rows: np.ndarray, state: State) -> None:
        for table, values in zip(self._states, state, strict=True):
            table[rows] = values


def _rounds(rows: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the wanted packets (packet,) in rounds. A tag's must be taken in turn, so a round has one at most."""
    packets = wanted.nonzero()[0]
    bounds = [0, len(packets)]
    if len(set(rows[packets].tolist())) < len(packets):
        packets = packets[np.argsort(rows[packets], kind="stable")]
        turn = rank_in_run(rows[packets])
        packets, bounds = packets[np.argsort(turn, kind="stable")], [0, *np.bincount(turn).cumsum().tolist()]
    for first, last in pairwise(bounds):
        yield from (packets[first:last][part] for part in even_slices(last - first, TRACKS_PER_STEP))


def _blank(tags: int) -> State:
    """Return tracks that ended long ago."""
    return State.first(np.full(tags, -np.inf), np.zeros((tags, 3)), np.tile(np.eye(2), (tags, 1, 1)))


_BLANK = _blank(1)
