"""Whether a pose that a walk gave is sure enough to locate tags with and, if it is not, where to walk more."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from crossfix.shared.site import Site
from crossfix.survey.layout.poses import YAW
from crossfix.survey.layout.search import Scores
from crossfix.survey.layout.walk import Walk
from crossfix.survey.layout.walk_fit import WalkFit
from crossfix.survey.points import squares
from crossfix.survey.sightings import AZIMUTH

#: An anchor is placed if its pose is this sure, 95 times in 100. It then adds less error than its echoes do.
MAX_RADIUS_M, MAX_YAW_ERROR_DEG = 1.0, 10.0
#: Anchors whose reported angles err by more than this are allowed more in proportion, up to this factor.
_PRECISE_RAD, _MAX_ALLOWANCE = 0.07, 1.6
#: Its pose must also have this much more log-likelihood than any quite different one,
_MIN_LEAD = 2.0
#: and its sightings must fit the layout in this many squares of a metre, and this share of them in all.
_MIN_SQUARES, _MIN_AGREEMENT = 4, 0.35
#: A pose that is up to this many times less sure still helps to place the anchors beyond it.
_HELPFUL_EXCESS = 3.0
#: 95% of normal errors lie within this many standard errors: on a line, and as the root of both axes' variances.
_YAW_95, _RADIUS_95 = 1.96, 1.8
#: In simulated rooms, errors are this much larger than the bootstrap finds: it sees no error that fits well.
_WIDENING = 1.7


@dataclass(frozen=True)
class Placement:
    """What a walk says of one anchor."""

    anchor: str
    #: How far its position and its yaw may be off, 95 times in 100. An anchor that only ranges has no yaw to find.
    radius95_m: float
    yaw95_deg: float | None
    #: Why it is not placed, or "" if it is.
    doubt: str
    #: Whether it is sure enough to help in placing its neighbours, even if not to be placed itself.
    helps: bool = False

    @property
    def placed(self) -> bool:
        """Whether it now counts as surveyed."""
        return not self.doubt

    @staticmethod
    def unheard(site: Site, anchor: int) -> "Placement":
        """Describe an anchor that has no sightings."""
        return Placement(site.anchor_ids[anchor], np.inf, None, "it reported no direction or range of the tag")


def judge(site: Site, walk: Walk, adjustment: WalkFit, scores: Mapping[int, Scores]) -> list[Placement]:
    """Judge each anchor that is not surveyed, after an adjustment. Those that have sightings have `scores`."""
    layout, seen = adjustment.layout, walk.sightings
    errors, agreement = _WIDENING * adjustment.pose_errors(), adjustment.agreement()
    square = squares(site, layout.tags_m, 1.0)[seen.fix]

    allowance = float(np.clip(layout.errors[AZIMUTH] / _PRECISE_RAD, 1, _MAX_ALLOWANCE))

    def placement(anchor: int) -> Placement:
        own = seen.anchor == anchor
        radius_m = _RADIUS_95 * float(np.linalg.norm(errors[anchor, :YAW]))
        yaw_deg = _YAW_95 * float(np.degrees(errors[anchor, YAW])) if scores[anchor].has_yaw else None
        excess = max(radius_m / MAX_RADIUS_M, (yaw_deg or 0) / MAX_YAW_ERROR_DEG)
        excess /= allowance if np.isfinite(seen.values[own, AZIMUTH]).any() else 1
        # The pose from which the adjustment set out has led to this one, so it is no rival.
        lead = scores[anchor].lead(layout.poses[anchor], adjustment.start.poses[anchor])
        doubts = {
            "it heard the tag in too few places": len(np.unique(square[own & (agreement > 0.5)])) < _MIN_SQUARES,
            "no pose near the given one fits what it measured": agreement[own].mean() < _MIN_AGREEMENT,
            "too little of the walk ties it to surveyed anchors": excess > 1,
            "quite different poses fit the walk about as well": lead < _MIN_LEAD,
        }
        doubt = next((words for words, holds in doubts.items() if holds), "")
        return Placement(site.anchor_ids[anchor], radius_m, yaw_deg, doubt, excess < _HELPFUL_EXCESS and lead > 0)

    rough = np.flatnonzero(~site.surveyed).tolist()
    return [placement(anchor) if anchor in scores else Placement.unheard(site, anchor) for anchor in rough]
