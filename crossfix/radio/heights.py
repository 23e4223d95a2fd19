"""What is believed of a tag's height before anything has been measured."""

from typing import NamedTuple

import numpy as np

from crossfix.shared.site import Site

#: The chances that a tag lies below `tag_height_m`, as when it was dropped, and above it, up to this far.
BELOW_SHARE, ABOVE_SHARE, ABOVE_M = 0.05, 0.02, 1.0
#: A tag's stated height is good to about this.
STATED_ERROR_M = 0.03
_UNDER_CEILING_M = 0.5


class Layer(NamedTuple):
    """A span of heights on some floors (...), over which a share of the tags is spread evenly."""

    bottom_m: np.ndarray
    top_m: np.ndarray
    share: float


def layers(site: Site, floor: np.ndarray) -> tuple[Layer, Layer, Layer]:
    """Return the usual heights on floors (...), those below them and those above."""
    building = site.building
    low_m, high_m = np.moveaxis(building.tag_heights_m[floor], -1, 0)
    top_m = np.minimum(high_m + ABOVE_M, np.maximum(building.ceilings_m[floor] - _UNDER_CEILING_M, high_m))
    return (
        Layer(low_m, high_m, 1 - BELOW_SHARE - ABOVE_SHARE),
        Layer(building.levels_m[floor], low_m, BELOW_SHARE),
        Layer(high_m, top_m, ABOVE_SHARE),
    )


def usual_height_m(site: Site, floor: np.ndarray | slice | int) -> np.ndarray:
    """Return the middle of the usual heights on floors (...)."""
    low_m, high_m = site.building.tag_heights_m.T
    return ((low_m + high_m) / 2)[floor]


def usual_variance_m2(site: Site) -> float:
    """Return the variance of the usual heights."""
    low_m, high_m = site.area.tag_height_m
    return (high_m - low_m) ** 2 / 12 + STATED_ERROR_M**2


def any_variance_m2(site: Site) -> float:
    """Return the variance of all heights about the usual one, for fits that need a single Gaussian."""
    middle_m = usual_height_m(site, 0)
    moments_m2 = (
        share * (((bottom_m + top_m) / 2 - middle_m) ** 2 + (top_m - bottom_m) ** 2 / 12)
        for bottom_m, top_m, share in layers(site, np.array(0))
    )
    return float(sum(moments_m2)) + STATED_ERROR_M**2
