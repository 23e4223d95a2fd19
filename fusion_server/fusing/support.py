"""Withholding fixes while some anchors run another bundle, or another revision of the site.

A tag beside those anchors may then be heard only by far ones, through walls and by echoes. What they report says little
of the tag's place, yet a model can make a neat fix of it. So while any anchor is left out, a fix must show that it was
heard from close by.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.fixes import Estimates
from crossfix.shared.site import Site

#: A bearing agrees with a position within this angle, which the errors of a clear link seldom exceed.
AGREE_DEG = 15.0
#: Of the anchors nearest to a position, whether left out or not, this many must agree with it. Echoes seldom do.
NEAREST, AGREEING = 4, 3


class Attendance(NamedTuple):
    """The ids of the anchors that are up, as the join of one bundle sees them."""

    #: They run that bundle, so a fix waits for their parts.
    awaited: list[str]
    #: They run another, or their messages are refused.
    left_out: list[str]


def only_well_supported(site: Site, estimates: Estimates, left_out: list[str]) -> Estimates:
    """Take away the positions that too few of the anchors around them agree with. `left_out` holds ids."""
    hearing = np.flatnonzero(site.element_counts)
    missing = sum(name in site.anchor_index and site.element_counts[site.anchor_index[name]] > 0 for name in left_out)
    if not missing:
        return estimates
    offset_m = estimates.position_m[:, None] - site.positions_m[hearing]
    distance_m = np.linalg.norm(offset_m, axis=2) + 1e-9
    agrees = np.vecdot(offset_m, estimates.bearings[:, hearing]) > np.cos(np.radians(AGREE_DEG)) * distance_m
    floors = site.served_floors[hearing]
    other_floor = floors != site.building.floor_at(estimates.position_m[:, None])
    nearest = np.lexsort((distance_m, other_floor))[:, :NEAREST]
    # In a site so small that all its anchors are the nearest, there are no far ones, and two will do.
    needed = AGREEING if len(hearing) > NEAREST else 2
    supported = np.take_along_axis(agrees, nearest, axis=1).sum(axis=1) >= needed
    # Even if every anchor that is left out heard such a tag, over two thirds of those that did have had their say.
    supported |= estimates.anchors > 2 * missing
    return replace(estimates, position_m=np.where(supported[:, None], estimates.position_m, np.nan))
