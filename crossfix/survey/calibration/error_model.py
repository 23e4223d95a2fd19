"""Fitting the error model of ranges and angles."""

import numpy as np
from scipy.optimize import minimize

from crossfix.locating.likelihood.links import links_of
from crossfix.locating.likelihood.mixture import NO_BLUR, Mixture, by_kind
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.calibration.survey import Survey

#: The keys that are fitted, with their bounds. No survey is long enough to show that outliers never happen.
_BOUNDS = {
    "range_m": (0.02, 30),
    "azimuth_deg": (0.5, 45),
    "elevation_deg": (0.5, 45),
    "ranged_angle_factor": (0.05, 3),
    "clear_share": (0.1, 0.99),
    "clear_distance_m": (2, 1000),
    "blocked_excess_m": (0.1, 30),
    "outlier_share": (0.005, 0.6),
}


def fit_error_model(site: Site, survey: Survey) -> Site:
    """Find the likeliest model for the errors at the surveyed positions, under a broad prior about the defaults."""
    survey = survey.sample
    mixtures = [Mixture(site, links) for links in by_kind(links_of(calibrated(site, survey.joined)))]
    locals_m = [
        np.einsum("lax,lx->al", links.axes, survey.position_m[links.fix] - site.positions_m[links.anchor])[..., None]
        for links in mixtures
    ]
    defaults = np.log([getattr(ErrorModel(), key) for key in _BOUNDS])

    def model(values: list[float]) -> ErrorModel:
        return site.error_model.model_copy(update=dict(zip(_BOUNDS, values, strict=True)))

    def cost(logs: np.ndarray) -> float:
        total = np.square(logs - defaults).sum() / 2
        for mixture, local_m in zip(mixtures, locals_m, strict=True):
            clear, other = mixture.densities(local_m, NO_BLUR.astype(float), model(np.exp(logs).tolist()))
            total -= survey.weight[mixture.fix] @ np.log(clear + other)[:, 0]
        return total / survey.weight.sum()

    best = minimize(cost, defaults, method="L-BFGS-B", bounds=np.log(list(_BOUNDS.values())), tol=1e-6).x
    return site.changed(error_model=model([float(f"{value:.3g}") for value in np.exp(best)]))
