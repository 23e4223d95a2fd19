"""Fitting the error model of ranges and angles."""

import numpy as np
from scipy.optimize import minimize

from crossfix.radio.cells import Cells
from crossfix.radio.links import links_of
from crossfix.radio.mixture import mixtures
from crossfix.radio.walls import wall_losses
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.learning.error_sizes import PRIORS


def fit_error_model(site: Site, survey: Survey) -> Site:
    """Find the likeliest model for the errors at the surveyed positions, under a broad prior about the defaults."""
    survey = survey.sample
    readings = links_of(calibrated(site, survey.joined))
    position_m = survey.position_m[:, None]
    truth = Cells.at(position_m, site.building.floor_of(position_m[..., 2]), wall_losses(site))
    defaults = np.log([getattr(ErrorModel(), key) for key in PRIORS])

    def model(values: list[float]) -> ErrorModel:
        return site.error_model.model_copy(update=dict(zip(PRIORS, values, strict=True)))

    def cost(logs: np.ndarray) -> float:
        total = np.square(logs - defaults).sum() / 2
        for mixture in mixtures(site, model(np.exp(logs).tolist()), readings, len(position_m)):
            clear, other = mixture.densities(truth)
            total -= survey.weight[mixture.links.fix] @ np.log(clear + other)[:, 0]
        return total / survey.weight.sum()

    bounds = np.log([(prior.least, prior.most) for prior in PRIORS.values()])
    best = minimize(cost, defaults, method="L-BFGS-B", bounds=bounds, tol=1e-6, options={"eps": 1e-3}).x
    return site.changed(error_model=model([float(f"{value:.3g}") for value in np.exp(best)]))
