"""Setting `radius_scale`, so that radii hold 95% of the fixes all over the site, and not only where it was surveyed."""

from dataclasses import replace

import numpy as np

from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.calibration.held_out import FittedSite, HeldOut
from crossfix.survey.calibration.survey import Survey

_SCALE_BOUNDS = (0.6, 5.0)
#: A factor between these is within what chance does to a survey, and changes nothing.
_NO_CHANGE = (0.95, 1.1)


def with_honest_radii(held: HeldOut, covered: float) -> HeldOut:
    """Scale the radii for a survey that covers a share of the area.

    They hold 95% of the held-out fixes. Those lie among the fitted ones, so for the rest of the area there are two
    further bounds, and the higher is taken.
    """
    factor = held.radius_factor()
    if covered < 1:
        factor = max(_partly_narrowed(held, factor, covered), _extrapolated(held, factor, covered))
    if _NO_CHANGE[0] <= factor <= _NO_CHANGE[1]:
        return held
    scale = round(float(np.clip(held.fit.site.error_model.radius_scale * factor, *_SCALE_BOUNDS)), 2)

    def scaled(fit: FittedSite, _: Survey) -> FittedSite:
        error_model = fit.site.error_model.model_copy(update={"radius_scale": scale})
        return replace(fit, site=fit.site.changed(error_model=error_model))

    return held.after(scaled)


def _partly_narrowed(held: HeldOut, factor: float, covered: float) -> float:
    """Take back part of all narrowing below the default radii, be it by this factor, the error model or the prior.

    The default radii allow for a room that nobody has seen. The share that is taken back, in the logarithm, is the
    square of the uncovered share: a survey of half the area has met most kinds of place, and one of a corner has not.
    """
    default = held.after(lambda fit, _: FittedSite(fit.site.changed(error_model=ErrorModel(), prior=None), None))
    both = np.isfinite(held.radius95_m + default.radius95_m)
    if not both.any():
        return factor
    narrowing = factor * float(np.median(held.radius95_m[both] / default.radius95_m[both]))
    return factor / min(narrowing, 1) ** ((1 - covered) ** 2)


def _extrapolated(held: HeldOut, factor: float, covered: float) -> float:
    """Move towards the factor that one half of the survey needs for the other: all the way, if it covers a half."""
    halves = held.across_halves()
    return factor if halves is None else factor * (halves.radius_factor() / factor) ** min(2 * (1 - covered), 1)
