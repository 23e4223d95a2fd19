"""Fitting the anchors' poses, range biases and scales to a survey, by the bundle adjustment with the tags held fast."""

from collections.abc import Collection

import numpy as np

from crossfix.radio.learned import Learned
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.adjustment import terms as columns
from crossfix.survey.adjustment.known_tags import fit_to_known_tags
from crossfix.survey.adjustment.terms import Prediction, Priors, no_terms
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.sightings import DIRECTION, sightings_of, typical_errors

#: The terms that can be freed, by name.
COLUMNS: dict[str, slice | int] = {
    "tilt": columns.TILT,
    "turn": columns.TURN,
    "position": columns.SHIFT,
    "angle scales": columns.ANGLE_STRETCHES,
    "range bias": columns.RANGE_TERMS,
}


def fit_geometry(site: Site, survey: Survey, free: Collection[str]) -> Site:
    """Fit the named `COLUMNS` together."""
    survey = survey.sample
    seen = sightings_of(site, calibrated(site, survey.joined))
    if not len(seen):
        return site
    priors = Priors.usual(site, *(COLUMNS[name] for name in free))
    start = Prediction(site, seen, np.zeros(len(seen)), survey.position_m, no_terms(site))
    at = fit_to_known_tags(start, survey.weight, priors)
    if "tilt" in free:
        # Floor echoes bend bearings as a small tilt would, so an anchor keeps only a tilt that stands out from them.
        error_rad = typical_errors(at.residual, np.zeros(len(seen), int))[0, DIRECTION].max()
        priors.scale[np.linalg.norm(at.terms[:, columns.TILT], axis=1) < 1.5 * error_rad, columns.TILT] = 0
        at = fit_to_known_tags(start, survey.weight, priors)
    return Learned(site.error_model, corrections=at.corrections(at.terms[:-1] + at.terms[-1])).applied(site)
