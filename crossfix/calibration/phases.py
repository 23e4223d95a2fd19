"""Fitting the phase that each element of an array adds, and the array's apparent size."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from crossfix.calibration.edits import with_anchors
from crossfix.calibration.sightings import COSINES, expected, seen_from
from crossfix.calibration.survey import Survey, calibrated
from shared.columns import run_starts
from shared.geometry import WAVENUMBER_RAD_M, wrap_deg
from shared.likelihood.beams import levels_dbm, unit_rows, usable_iq
from shared.site import Site
from shared.site_calibration import PHASE_KEYS

#: A fit goes half of the way from the present values when it rests on this weight of links.
_HALF_TRUST = 8.0
_SCALE_BOUNDS = (0.7, 1.25)


class _Rows:
    """The IQ rows of some anchors that carry the same array, with the phases that ground truth predicts."""

    def __init__(self, site: Site, survey: Survey, anchors: list[int]) -> None:
        rows = usable_iq(site, survey.joined.reports) & np.isin(survey.joined.reports.anchor, anchors)
        reports, fix = calibrated(site, survey.joined.where(rows)).reports, survey.joined.fix[rows]
        elements_m = np.array([site.elements_m[anchor] for anchor in anchors])[np.searchsorted(anchors, reports.anchor)]
        cosines = expected(seen_from(site, reports.anchor, survey.position_m[fix]))[:, COSINES]
        self._phase_rad = WAVENUMBER_RAD_M[reports.channel, None] * np.einsum("rec,rc->re", elements_m, cosines)
        self._iq = unit_rows(reports.iq[:, : elements_m.shape[1]]) / np.sqrt(elements_m.shape[1])
        link, power_mw = run_starts(fix, reports.anchor).cumsum() - 1, 10 ** (levels_dbm(reports) / 10)
        self._weight = survey.weight[fix] * power_mw / np.bincount(link, power_mw)[link]
        self._by_polarization = {code: reports.polarization == code for code in np.unique(reports.polarization)}
        self.trust = self._weight.sum() / (self._weight.sum() + _HALF_TRUST)

    def fit(self, scale: float) -> tuple[float, dict[int, np.ndarray]]:
        """Return the misfit and, by polarisation, the phases (element,) in degrees that best explain the rows."""
        left = self._iq * np.exp(-1j * scale * self._phase_rad)
        misfit, phases_deg = 0.0, {}
        for code, rows in self._by_polarization.items():
            own, weight, phasors = left[rows], self._weight[rows], np.ones(left.shape[1], complex)
            for _ in range(10):
                beam = own @ phasors.conj()
                unexplained = 1.1 - np.abs(beam) ** 2
                phasors = np.exp(1j * np.angle((weight * beam.conj() / unexplained) @ own))
            misfit += weight @ np.log(unexplained)
            phases_deg[code] = np.angle(phasors * phasors.sum().conj(), deg=True)
        return misfit, phases_deg

    def best_scale(self) -> float:
        """Return the factor on the array's size that fits best."""
        return minimize_scalar(lambda scale: self.fit(scale)[0], bounds=_SCALE_BOUNDS, options={"xatol": 0.003}).x


def fit_arrays(site: Site, survey: Survey, *, shared: bool) -> Site:
    """Fit element phases: for each anchor alone, or for all that carry one array together with that array's scale."""
    survey = survey.sample
    reports = survey.joined.reports
    sets: dict[str | int | None, list[int]] = {}
    for anchor in np.unique(reports.anchor[usable_iq(site, reports)]).tolist():
        sets.setdefault(site.anchors[anchor].array if shared else anchor, []).append(anchor)
    changes = {}
    for anchors in sets.values():
        rows = _Rows(site, survey, anchors)
        scale = 1 + rows.trust * (rows.best_scale() - 1) if shared else 1
        _, phases_deg = rows.fit(scale)
        for anchor in anchors:
            calibration = site.anchors[anchor].calibration
            keys: dict[str, Any] = {"array_scale": calibration.array_scale * scale}
            for code, fitted_deg in phases_deg.items():
                present_deg = np.array(getattr(calibration, PHASE_KEYS[code]) or 0)
                keys[PHASE_KEYS[code]] = wrap_deg(present_deg + rows.trust * fitted_deg).round(1)
            changes[anchor] = keys
    return with_anchors(site, changes)
