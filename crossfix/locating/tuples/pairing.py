"""Which anchors work together: in a tuple, and in a fix."""

import numpy as np

from crossfix.shared.site import Site

#: The combination takes the latents of at most this many anchors, the strongest, so a fix costs the same in a site of
#: any size. It is padded to at least the smaller number.
MIN_SLOTS, MAX_SLOTS = 4, 12


def neighbours(site: Site) -> np.ndarray:
    """Return (anchor,) the nearest other anchor with an array, on the same floor if any is. A lone one is its own."""
    used, nearest = np.flatnonzero(site.element_counts), np.arange(len(site.anchors))
    floor = site.building.floor_of(site.path_origins_m[used, 2])
    for index, anchor in enumerate(used):
        apart_m = np.linalg.norm(site.positions_m[used] - site.positions_m[anchor], axis=1)
        nearest[anchor] = used[np.lexsort((apart_m.round(3), floor != floor[index], used == anchor))[0]]
    return nearest
