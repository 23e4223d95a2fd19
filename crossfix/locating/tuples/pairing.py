"""Which anchors work together: in a tuple, and in a fix."""

import numpy as np

from crossfix.shared.columns import rank_in_run
from crossfix.shared.site import Site

#: The combination takes the latents of at most this many anchors, the strongest, so a fix costs the same in a site of
#: any size. It is padded to at least the smaller number.
MIN_SLOTS, MAX_SLOTS = 4, 12
#: It is also told of this many anchors that were up and heard nothing, of those nearest to the strongest.
SILENT_SLOTS = 6
#: The combination tries this many places on its anchors' floors, and this many in all where there are other floors.
SAME_FLOOR_PLACES, PLACES = 10, 16
#: A link's strength is its level, plus up to this much for a clean wave, which is more likely to be the direct one.
CLEAN_WAVE_DB = 5.0
#: The encoder takes levels to lie within these bounds.
LEVEL_BOUNDS_DBM = (-110, 0)


def neighbours(site: Site) -> np.ndarray:
    """Return (anchor,) the nearest other anchor with an array, on the same floor if any is. A lone one is its own."""
    used, nearest = np.flatnonzero(site.element_counts), np.arange(len(site.anchors))
    floor = site.served_floors[used]
    for index, anchor in enumerate(used):
        apart_m = np.linalg.norm(site.positions_m[used] - site.positions_m[anchor], axis=1)
        nearest[anchor] = used[np.lexsort((apart_m.round(3), floor != floor[index], used == anchor))[0]]
    return nearest


def anchors_nearby(site: Site) -> np.ndarray:
    """Return (anchor, MAX_SLOTS) the anchors with arrays that are nearest to each, padded with the anchor itself."""
    used, nearby = np.flatnonzero(site.element_counts), np.arange(len(site.anchors))[:, None].repeat(MAX_SLOTS, axis=1)
    for anchor in used:
        apart_m = np.linalg.norm(site.positions_m[used] - site.positions_m[anchor], axis=1)
        nearby[anchor, : len(used)] = used[np.argsort(apart_m.round(3), kind="stable")[:MAX_SLOTS]]
    return nearby


def contenders(level_dbm: np.ndarray, fix: np.ndarray) -> np.ndarray:
    """Mark (link,) the links whose levels are high enough that they may get one of their fixes' (link,) slots."""
    order = np.lexsort((-level_dbm, fix))
    last = order[rank_in_run(fix[order]) == MAX_SLOTS - 1]
    least_dbm = np.full(fix.max() + 1, -np.inf)
    least_dbm[fix[last]] = level_dbm[last] - CLEAN_WAVE_DB
    return level_dbm >= least_dbm[fix]


def first_silent(nearby: np.ndarray, is_silent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the first `SILENT_SLOTS` of anchors (fix, nearby) that are marked, and return them with their marks."""
    kept = np.arange(len(nearby))[:, None], np.argsort(~is_silent, kind="stable")[:, :SILENT_SLOTS]
    return nearby[kept], is_silent[kept]
