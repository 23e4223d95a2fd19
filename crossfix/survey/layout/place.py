"""Placing anchors from a walk: searches and adjustments in turn, until no anchor finds a better pose."""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.layout.judgement import Placement, judge
from crossfix.survey.layout.poses import poses_of, with_poses
from crossfix.survey.layout.search import Search
from crossfix.survey.layout.walk import Walk
from crossfix.survey.layout.walk_fit import Layout, WalkFit

#: Each round carries the surveyed anchors' certainty a few rooms further.
_MAX_ROUNDS = 6
#: A pose (x y yaw) that a round changes by less than this, in metres and radians, has settled.
_SETTLED = np.array([0.3, 0.3, 0.1])


@dataclass(frozen=True)
class LaidOut:
    """A site in which the anchors that could be placed are, and what became of each that was not surveyed."""

    site: Site
    placements: list[Placement]


def lay_out(site: Site, joined: Joined) -> LaidOut:
    """Find the x, y and yaw of the anchors that have `surveyed = false`, from uncalibrated fixes.

    Fixes need no ground truth, and any that they have is used.
    """
    rough, poses = ~site.surveyed, poses_of(site)
    walk = Walk.of(with_poses(site, poses, rough), joined)
    sought = np.intersect1d(np.flatnonzero(rough), walk.sightings.anchor).tolist()
    trusted, layout = site.surveyed, None
    placements = [Placement.unheard(site, anchor) for anchor in np.flatnonzero(rough).tolist()]
    for _ in range(_MAX_ROUNDS if sought else 0):
        search = Search(site, with_poses(site, poses, rough), walk, trusted)
        scores = {anchor: search.scores(anchor) for anchor in sought}
        moved = [anchor for anchor in sought if layout is None or scores[anchor].lead(poses[anchor]) < 0]
        last_poses, poses, tags_m = poses, poses.copy(), search.places.position_m
        for anchor in moved:
            poses[anchor] = scores[anchor].best
        start = replace(layout, poses=poses, tags_m=tags_m) if layout else Layout.start(poses, tags_m)
        adjustment = WalkFit(site, walk, start)
        layout = adjustment.run(is_near=not moved)
        poses, placements = layout.poses, judge(site, walk, adjustment, scores)
        before, trusted = trusted, site.surveyed.copy()
        trusted[rough] = [placement.helps for placement in placements]
        if (np.abs(poses - last_poses)[trusted] < _SETTLED).all() and (trusted <= before).all():
            break
    placed = rough.copy()
    placed[rough] = [placement.placed for placement in placements]
    return LaidOut(with_poses(site, poses, placed), placements)
