"""Fitting how a real array differs from its drawing: its elements' phases, their coupling and its apparent size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from crossfix.radio.iq import unit_rows
from crossfix.radio.levels import levels_dbm
from crossfix.shared.columns import run_starts
from crossfix.shared.geometry import WAVENUMBER_RAD_M, wrap_deg
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import COUPLING_KEYS, PHASE_KEYS, coupling_matrix, offset_masks
from crossfix.shared.site.profiles import profile_of
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.edits import with_anchors
from crossfix.survey.sightings import COSINES, expected, seen_from

#: Fitted phases and scale are shrunk towards their present values: by half, when this many links (a link is one
#: anchor's view of one fix) speak for them.
_HALF_TRUST = 8.0
#: Ridge regression holds the coupling near the board's profile, or near zero without one. Its strength has a constant
#: part, and one that is divided by the number of links.
_RIDGE = 0.005
_RIDGE_PER_LINK = 0.3
_SCALE_BOUNDS = (0.7, 1.25)
_ITERATIONS = 8


@dataclass(frozen=True)
class _Response:
    """A change to an array, for one polarisation."""

    misfit: float
    phases_deg: np.ndarray  # (element,): added to the present ones
    coupling: np.ndarray | None  # complex (offset,): in place of the present one


class _Rows:
    """The IQ of one polarisation at some anchors with the same array, and the phases that ground truth predicts."""

    def __init__(self, site: Site, survey: Survey, rows: np.ndarray, weight: np.ndarray) -> None:
        reports, self._weight = survey.joined.reports[rows], weight[rows]
        anchors, self._member = np.unique(reports.anchor, return_inverse=True)
        array, code = site.array_of(anchors[0]), reports.polarization[0]
        assert array is not None
        self._masks = offset_masks(array).astype(float)
        calibrations = [site.calibrations[anchor] for anchor in anchors]
        self._couplings = [coupling_matrix(array, getattr(each, COUPLING_KEYS[code])) for each in calibrations]
        self._usual_coupling = coupling_matrix(array, profile_of(array).get(COUPLING_KEYS[code], ()))
        elements = len(array.elements_m)
        phases_deg = np.array([getattr(each, PHASE_KEYS[code]) or np.zeros(elements) for each in calibrations])
        self._iq = unit_rows(reports.iq[:, :elements]) * np.exp(-1j * np.radians(phases_deg))[self._member]
        elements_m = np.array([site.elements_m[anchor] for anchor in anchors])[self._member]
        cosines = expected(seen_from(site, reports.anchor, survey.position_m[survey.joined.fix[rows]]))[:, COSINES]
        self._phase_rad = WAVENUMBER_RAD_M[reports.channel, None] * np.einsum("rec,rc->re", elements_m, cosines)

    def fit(self, scale: float, *, coupled: bool) -> _Response:
        """Fit in turn each row's amplitude, the elements' phases and, if asked, the coupling between elements.

        This is alternating least squares. Rows that a single wave explains poorly, as with strong echoes, are weighted
        down (IRLS). `scale` multiplies the array's size.
        """
        ideal = np.exp(1j * scale * self._phase_rad)
        waves, phasors, coupling = ideal.copy(), np.ones(ideal.shape[1], complex), None
        for member, matrix in enumerate(() if coupled else self._couplings):
            waves[self._member == member] = ideal[self._member == member] @ matrix.T
        for _ in range(_ITERATIONS):
            power = np.vecdot(waves, waves).real
            amplitude = np.vecdot(waves * phasors, self._iq) / power
            # Rows have unit power. The extra 0.1 keeps a near-perfect row from taking all the weight.
            unexplained = 1.1 - np.abs(amplitude) ** 2 * power
            weight = self._weight / unexplained
            phasors = np.exp(1j * np.angle((weight * amplitude.conj()) @ (self._iq * waves.conj())))
            if coupled:
                coupling = self._coupling(self._iq * phasors.conj(), ideal * amplitude[:, None], weight / weight.sum())
                waves = ideal + ideal @ np.tensordot(coupling, self._masks, 1).T
        phases_deg = np.angle(phasors * phasors.sum().conj(), deg=True)
        return _Response(self._weight @ np.log(unexplained), phases_deg, coupling)

    def _coupling(self, heard: np.ndarray, ideal: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the shares (offset,) that best turn ideal phasors (row, element) into those heard."""
        identity = np.eye(heard.shape[1])
        ridge = (_RIDGE + _RIDGE_PER_LINK / self._weight.sum()) * identity
        weighted = ideal.conj() * weight[:, None]
        masks = np.concatenate([identity[None], self._masks])
        flat = masks.reshape(len(masks), -1)
        normal = flat @ (masks @ (ideal.T @ weighted + ridge)).reshape(flat.shape).T
        shares = np.linalg.solve(normal, flat @ (heard.T @ weighted + ridge @ self._usual_coupling).ravel())
        return shares[1:] / shares[0]


def _fit_set(site: Site, survey: Survey, anchors: list[int], *, shared: bool, coupled: bool) -> dict[int, Any]:
    """Return new keys for anchors that are fitted together."""
    reports, fix = survey.joined.reports, survey.joined.fix
    used = reports.usable_iq() & np.isin(reports.anchor, anchors)
    link, power_mw = run_starts(fix, reports.anchor).cumsum() - 1, 10 ** (levels_dbm(reports) / 10)
    weight = survey.weight[fix] * power_mw / np.bincount(link, power_mw)[link]
    trust = weight[used].sum() / (weight[used].sum() + _HALF_TRUST)
    codes = np.unique(reports.polarization[used]).tolist()
    parts = {code: _Rows(site, survey, used & (reports.polarization == code), weight) for code in codes}

    def misfit(scale: float) -> float:
        return sum(rows.fit(scale, coupled=coupled).misfit for rows in parts.values())

    scale = 1 + trust * (minimize_scalar(misfit, bounds=_SCALE_BOUNDS, options={"xatol": 0.01}).x - 1) if shared else 1
    if coupled:
        # A smaller array and coupling both pull bearings towards the boresight, but coupling spares the accuracy at
        # low angles. So the scale takes only half of the effect (its square root), and coupling the rest.
        scale /= np.sqrt(scale * site.calibrations[anchors[0]].array_scale)
    changes: dict[int, Any] = {n: {"array_scale": site.calibrations[n].array_scale * scale} for n in anchors}
    for code, rows in parts.items():
        response = rows.fit(scale, coupled=coupled)
        for anchor, keys in changes.items():
            present_deg = np.array(getattr(site.calibrations[anchor], PHASE_KEYS[code]) or 0)
            keys[PHASE_KEYS[code]] = wrap_deg(present_deg + trust * response.phases_deg).round(1)
            if response.coupling is not None:
                keys[COUPLING_KEYS[code]] = response.coupling.view(float).reshape(-1, 2).clip(-2, 2).round(3)
    return changes


def fit_arrays(site: Site, survey: Survey, *, shared: bool, coupled: bool = False) -> Site:
    """Fit element phases for each anchor alone, or together with the scale for all that carry one array."""
    survey = survey.sample
    reports = survey.joined.reports
    sets: dict[str | int | None, list[int]] = {}
    for anchor in np.unique(reports.anchor[reports.usable_iq()]).tolist():
        sets.setdefault(site.anchors[anchor].array if shared else anchor, []).append(anchor)
    changes: dict[int, dict[str, Any]] = {}
    for anchors in sets.values():
        changes |= _fit_set(site, survey, anchors, shared=shared, coupled=coupled)
    return with_anchors(site, changes)
