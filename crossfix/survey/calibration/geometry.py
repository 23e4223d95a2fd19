"""Fitting the anchors' poses, range biases and scales to a survey, by the bundle adjustment with the tags held fast."""

import numpy as np

from crossfix.radio.learned import Learned
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.adjustment import terms as columns
from crossfix.survey.adjustment.known_tags import fit_to_known_tags
from crossfix.survey.adjustment.terms import Prediction, Priors, no_terms
from crossfix.survey.calibration.near_walls import set_off_walls
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.edits import with_anchors
from crossfix.survey.sightings import COSINES, Sightings, sightings_of

#: Wrong phases shift the direction cosines of all boards of one make by about this much.
BOARD_OFFSET = 0.05


def fit_geometry(site: Site, survey: Survey) -> Site:
    """Fit all terms together. An anchor whose IQ shows the walls beside it is held at its distances from them."""
    survey = survey.sample
    joined = calibrated(site, survey.joined)
    seen = sightings_of(site, joined)
    priors = Priors.usual(site, columns.KEPT)
    if np.isfinite(seen.values[:, COSINES]).any():
        # The distortions stand in for the flaws of boards, whose phases are fitted afterwards.
        priors = Priors.usual(site, columns.KEPT, columns.DISTORTIONS)
        priors.scale[-1, columns.OFFSETS] = BOARD_OFFSET
    fitted = _fitted(site, seen, survey, priors)
    walled, settled = set_off_walls(fitted, joined, survey.position_m)
    if not settled.any():
        return fitted
    priors.scale[:-1, :2][settled] = 0
    position_m = np.where(np.pad(settled, ((0, 0), (0, 1))), walled.positions_m, site.positions_m)
    moves = {anchor: {"position_m": position_m[anchor]} for anchor in np.flatnonzero(settled.any(axis=1)).tolist()}
    return _fitted(with_anchors(site, moves), seen, survey, priors)


def fit_turns(site: Site, survey: Survey) -> Site:
    """Fit only how each anchor is turned about the vertical."""
    seen = sightings_of(site, calibrated(site, survey.sample.joined))
    return _fitted(site, seen, survey.sample, Priors.usual(site, columns.TURN))


def _fitted(site: Site, seen: Sightings, survey: Survey, priors: Priors) -> Site:
    if not len(seen):
        return site
    start = Prediction(site, seen, np.zeros(len(seen)), survey.position_m, no_terms(site))
    at = fit_to_known_tags(start, survey.weight, priors)
    return Learned(site.error_model, corrections=at.corrections(at.terms[:-1] + at.terms[-1])).applied(site)
