"""Scaling radii so that they hold what they promise."""

import numpy as np

from crossfix.survey.points import point_weights

#: Fewer points than this are unlikely to include a bad one, so on their word a radius only grows.
POINTS_TO_NARROW = 20
#: The 95th percentile of a few points is usually too low. From `POINTS_TO_NARROW` it is raised by this share, and
#: from other numbers in inverse proportion.
_MARGIN = 0.1


def radius_factor(error_m: np.ndarray, radius95_m: np.ndarray, point: np.ndarray, *, scaled: bool = True) -> float:
    """Return the factor at which radii hold 95% of errors like these held-out ones, with every point counting alike.

    All arrays are (fix,). An error of NaN is a fix that was not answered. If the radii are not `scaled`, they
    only rank the fixes, so few points cannot fall back on their present size, and get a wider margin instead.
    """
    answered = np.isfinite(error_m)
    if not answered.any():
        return 1.0
    ratio, point = error_m[answered] / radius95_m[answered], point[answered]
    factor = float(np.quantile(ratio, 0.95, weights=point_weights(point), method="inverted_cdf"))
    points = len(np.unique(point))
    if scaled and points < POINTS_TO_NARROW:
        return max(factor * (1 + _MARGIN), 1.0)
    return factor * (1 + _MARGIN * POINTS_TO_NARROW / points)
