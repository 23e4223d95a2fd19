"""What a tuned bundle knows of the site that it was surveyed in, and which of it still holds for a later revision."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from crossfix.shared.geometry import world_from_anchor
from crossfix.shared.site import Anchor, Site
from crossfix.shared.site.schema import Point3, Section

#: The length of an anchor's code: what a survey has taught of its board and its room. Zeros stand for any.
CODE = 17
#: An anchor keeps its own code while it stays this close to where and how it hung, which allows for recalibration.
SAME_PLACE_M, SAME_AXES_DEG = 0.5, 12.0
#: It keeps the distances of its walls only within this, since they matter to a centimetre.
SAME_WALLS_M = 0.05
#: The site keeps its codes while the box of its tags stays within this much (xyz) of the surveyed one.
SAME_SPACE_M = (0.25, 0.25, 0.1)

Code = Annotated[tuple[Annotated[float, Field(ge=-100, le=100)], ...], Field(min_length=CODE, max_length=CODE)]


class TunedAnchor(Section):
    """One anchor of the survey."""

    #: Its entry of `Site.geometry`, in the site file that `train` was given.
    given: dict[str, Any]
    #: The same anchor, calibrated on the survey.
    fitted: Anchor
    #: How far (low and high, xyz) the surfaces of its room are, if the survey showed echoes off a wall beside it.
    clearance_m: tuple[Point3, Point3] | None = None
    code: Code


class Tuning(Section):
    """What `crossfix train` learned from a survey, beside the weights."""

    anchors: dict[str, TunedAnchor]
    #: The code of an anchor that has been added or moved since.
    code: Code
    tag_box_m: tuple[Point3, Point3]
    radius_scale: float = Field(gt=0, le=100)

    def calibrated(self, site: Site) -> Site:
        """Return a site with the survey's calibration, for each anchor whose entry is still as it was given."""
        anchors = [
            tuned.fitted.model_copy(update={"array": anchor.array})
            if (tuned := self.anchors.get(anchor.id)) and tuned.given == site.geometry[anchor.id]
            else anchor
            for anchor in site.anchors
        ]
        return site.changed(anchors=anchors)

    def unmoved(self, site: Site) -> np.ndarray:
        """Mark (anchor,) the anchors of a calibrated site that hang as they did in the survey."""
        return np.array([self._is_unmoved(site, anchor) for anchor in range(len(site.anchors))])

    def covers(self, site: Site) -> bool:
        """Say whether a site's tags have the space that was surveyed. The codes speak of no other."""
        return bool((np.abs(site.building.tag_box_m - self.tag_box_m) <= SAME_SPACE_M).all())

    def codes(self, site: Site) -> np.ndarray:
        """Return (anchor, CODE) for a calibrated site."""
        if not self.covers(site):
            return np.zeros((len(site.anchors), CODE))
        pairs = zip(site.anchor_ids, self.unmoved(site), strict=True)
        return np.array([self.anchors[name].code if unmoved else self.code for name, unmoved in pairs])

    def clearances_m(self, site: Site) -> dict[int, tuple[Point3, Point3]]:
        """Return the clearances that were fitted and still hold, by the index of a calibrated site's anchor."""
        return {
            site.anchor_index[name]: tuned.clearance_m
            for name, tuned in self.anchors.items()
            if tuned.clearance_m and name in site.anchor_index and self.covers(site)
            if np.linalg.norm(site.positions_m[site.anchor_index[name]] - tuned.fitted.position_m) <= SAME_WALLS_M
        }

    def _is_unmoved(self, site: Site, index: int) -> bool:
        anchor = site.anchors[index]
        tuned = self.anchors.get(anchor.id)
        if tuned is None or len(tuned.given["elements_m"]) != site.element_counts[index]:
            return False
        fitted = tuned.fitted
        cosines = (world_from_anchor(fitted.yaw_deg, fitted.pitch_deg, fitted.roll_deg) * site.rotations[index]).sum(0)
        apart_m = np.linalg.norm(site.positions_m[index] - fitted.position_m)
        return bool(apart_m <= SAME_PLACE_M and cosines.min() >= np.cos(np.radians(SAME_AXES_DEG)))
