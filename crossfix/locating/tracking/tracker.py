"""The tracks of all tags, and the order in which packets reach them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat

import numpy as np

from crossfix.locating.fixes import Fixes, radius95_m
from crossfix.locating.seen import Seen, SeenBearings
from crossfix.locating.tracking.barriers import Barriers
from crossfix.locating.tracking.gateways import LastFixes, Powers
from crossfix.locating.tracking.observing import Observer
from crossfix.locating.tracking.packets import Packets
from crossfix.locating.tracking.particles import Clouds
from crossfix.locating.tracking.reported import Reported, Setting
from crossfix.locating.tracking.state import NO_CLOUD, Pool, State
from crossfix.locating.tracking.step import advance
from crossfix.radio.learned import Learned
from crossfix.shared.columns import even_slices, rank_in_run
from crossfix.shared.site import Site
from crossfix.shared.site.building import Building

#: The most tracks in one step. A step has a fixed cost of half a millisecond, and larger ones outgrow the cache.
TRACKS_PER_STEP = 1500


@dataclass(frozen=True)
class Tracks(Fixes):
    """Packets with their tracks' positions and radii."""

    velocity_m_s: np.ndarray  # (fix, xy)
    shared_id: np.ndarray  # bool (fix,): whether two tags in different places seem to use this id
    #: bool (fix,): levels that were passed over, as the track has far better fixes. They have its place, and no radius.
    outdone: np.ndarray

    def table(self, building: Building) -> dict[str, np.ndarray]:
        """Return the columns that `crossfix locate --track` writes."""
        vx_m_s, vy_m_s = self.velocity_m_s.T
        return super().table(building) | {"vx_m_s": vx_m_s, "vy_m_s": vy_m_s, "shared_id": self.shared_id}


class Tracker:
    """Holds a filter for every tag until it is told to forget the tag."""

    def __init__(self, site: Site) -> None:
        self._rows: dict[str, int] = {}
        self._pools = [Pool(table) for table in _BLANK]
        self._clouds = Pool(Clouds.about(_BLANK.belief))
        # Only the tracks that gateways hear need these, so they are not part of every step.
        self._last_fixes, self._powers = Pool(LastFixes.none()), Pool(Powers(np.zeros(1), np.zeros(1)))
        self._by_track: list[Pool] = [*self._pools, self._last_fixes, self._powers]
        self.reconfigure(site)

    def reconfigure(self, site: Site) -> None:
        """Take a changed site. Every track goes on."""
        self._site, self._barriers, self._setting = site, Barriers(site.building), Setting(site)
        # These are held by the anchors' indices, which may have changed, and are soon learnt again.
        self._states.biases[:] = _BLANK.biases

    def update(
        self,
        fixes: Fixes,
        seen: Seen | None = None,
        learned: Learned | None = None,
        posed: Site | None = None,
        still: np.ndarray | None = None,
    ) -> Tracks:
        """Take packets in order of arrival, and return the track at each.

        Where a fix is vague or missing, what the anchors saw updates the track; left out, that is the fixes' bearings.
        `learned` is what the fixes were made with, if anything, and `posed` the site with the poses that it gives.
        `still` (fix,) marks the tags that say that they are not moving. Fixes that clearly say otherwise still win.
        """
        if posed is not None and posed is not self._setting.site:
            self._setting = Setting(posed)
        count, learned = len(fixes), learned or Learned(self._site.error_model)
        seen, tags = seen or SeenBearings(fixes.bearings, self._setting.site), fixes.tag.tolist()
        still = np.zeros(count, bool) if still is None else still
        packets, reported = (
            Packets.of(fixes, seen.only_of(self._site.surveyed), learned.shared_error_m, still),
            Reported(self._setting, learned, seen),
        )
        position_m, covariance_m2 = np.full((count, 3), np.nan), np.zeros((count, 2, 2))
        velocity_m_s, shared_id = np.full((count, 2), np.nan), np.zeros(count, bool)
        rows = np.fromiter(map(self._rows.get, tags, repeat(-1)), int, count)
        for new in (rows < 0).nonzero()[0].tolist():
            rows[new] = self._row(fixes.tag[new], packets.answered[new])
        if len(unanswered := np.flatnonzero(~packets.answered)):  # With nothing measured either, they change nothing.
            rows[np.delete(unanswered, reported.readings(unanswered).fix)] = -1
        observer = Observer(reported, self._barriers, self._clouds, self._powers.table, rows)
        outdone = np.zeros(count, bool)
        for fix in _rounds(rows):
            row, own = rows[fix], packets[fix]
            if own.by_levels.any():
                course, floors = self._states.course, self._states.floors
                outdone[fix] = spare = self._last_fixes.table[row].outdo(own, course.shown_m[row])
                position_m[fix[spare]] = np.column_stack([course.shown_m[row[spare]], floors.height_m[row[spare]]])
                if spare.all():
                    continue
                fix, row, own = fix[~spare], row[~spare], own[~spare]
            self._last_fixes.table.note(row, own)
            state, shown = advance(observer, State._make(table[row] for table in self._states), own)
            for table, values in zip(self._states, state, strict=True):
                table[row] = values
            position_m[fix], covariance_m2[fix], velocity_m_s[fix] = shown
            shared_id[fix] = state.rivals.shared_id
        radius_m = np.where(outdone, np.inf, radius95_m(covariance_m2))
        tracked = {"position_m": position_m, "covariance_m2": covariance_m2, "radius95_m": radius_m}
        return Tracks(**vars(fixes) | tracked, velocity_m_s=velocity_m_s, shared_id=shared_id, outdone=outdone)

    def forget(self, tag: str) -> None:
        """Free the filter of a tag that is gone."""
        if (row := self._rows.pop(tag, None)) is not None:
            cloud = self._states.course.cloud[[row]]
            self._clouds.free(cloud[cloud != NO_CLOUD])
            for pool in self._by_track:
                pool.free(np.array([row]))

    @property
    def _states(self) -> State:
        return State._make(pool.table for pool in self._pools)

    def _row(self, tag: str, answered: bool) -> int:
        """Return a tag's row in the tables of states. It gets one with its first fix, and has -1 until then."""
        if answered and tag not in self._rows:
            (self._rows[tag],) = {pool.take(1).item() for pool in self._by_track}
        return self._rows.get(tag, -1)


def _rounds(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the packets (packet,) that have a row, in rounds. A tag's are taken in turn, one to a round."""
    packets = np.flatnonzero(rows >= 0)
    bounds = [0, len(packets)]
    if len(set(rows[packets].tolist())) < len(packets):
        packets = packets[np.argsort(rows[packets], kind="stable")]
        turn = rank_in_run(rows[packets])
        packets, bounds = packets[np.argsort(turn, kind="stable")], [0, *np.bincount(turn).cumsum().tolist()]
    for first, last in pairwise(bounds):
        yield from (packets[first:last][part] for part in even_slices(last - first, TRACKS_PER_STEP))


#: A track that ended long ago.
_BLANK = State.first(np.array([-np.inf]), np.zeros((1, 3)), np.eye(2)[None])
