"""Fitting the anchors' poses, range biases and scales to sightings (each anchor's angles and range of a fix).

The method is Gauss-Newton with numerical derivatives and robust weights (IRLS). A heavy-tailed prior holds each change
near zero. Without ground truth the tags' positions are unknowns too, which makes it a bundle adjustment.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve
from scipy.spatial.transform import Rotation

from crossfix.radio.heights import usual_variance_m2
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.edits import pose_keys, with_anchors
from crossfix.survey.sightings import (
    AZIMUTH,
    DIRECTION,
    Sightings,
    expected,
    inlier_weights,
    residuals,
    sightings_of,
    typical_errors,
)

#: The columns of a table (anchor, 10) of changes. A turn is about the vertical; a tilt is about world x and y.
COLUMNS = {"tilt": (0, 1), "turn": (2,), "position": (3, 4, 5), "angle scales": (6, 7), "range bias": (8, 9)}
#: All anchors share the changes in these columns: the scales of azimuth, elevation and range.
_SHARED = (6, 7, 8)
#: The size of a usual change, in radians, metres and ratios. The prior's tails are heavy, so larger ones can be found.
_USUAL = np.array([0.05, 0.05, 0.08, 0.1, 0.1, 0.1, 0.1, 0.1, 0.02, 0.3])
#: The step of the numerical derivatives.
_STEP = 1e-6
_ITERATIONS = 12


def _rotations(site: Site, change: np.ndarray) -> np.ndarray:
    return Rotation.from_rotvec(change[:, :3]).as_matrix() @ site.rotations


def _residuals(site: Site, sightings: Sightings, position_m: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return the sightings' residuals (link, 5) for tags at (fix, xyz) and anchors changed by (anchor, 10)."""
    anchor = sightings.anchor
    offset_m = position_m[sightings.fix] - (site.positions_m + change[:, 3:6])[anchor]
    values = expected(np.einsum("lxa,lx->la", _rotations(site, change)[anchor], offset_m))
    values[:, AZIMUTH:] *= 1 + change[0, _SHARED]
    values[:, -1] += change[anchor, 9]
    return residuals(sightings, values)


def _weights(sightings: Sightings, residual: np.ndarray) -> np.ndarray:
    """Return the weights (link, 5) of residuals (link, 5).

    Each anchor's errors are judged against its own typical error if that is the larger. Otherwise all sightings of a
    badly placed anchor would count as outliers, and its pose would never move.
    """
    scale = np.maximum(*(typical_errors(residual, key) for key in (sightings.anchor, np.zeros(len(residual), int))))
    return np.isfinite(residual) * inlier_weights(residual / scale) / np.square(scale)


def _solve(
    site: Site, survey: Survey, sightings: Sightings, columns: list[int], usual: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best changes (anchor, 10), given their usual sizes (anchor, 10), and the residuals (link, 5)."""
    anchors, fixes = len(site.anchors), len(survey.joined)
    # Unknowns are numbered by column: the anchors' changes first, then the tags' moves.
    owners = [sightings.anchor * (column not in _SHARED) + column * anchors for column in columns]
    usual = usual.T.ravel()
    if not survey.has_truth:
        columns = [*columns, *COLUMNS["position"]]
        owners += [10 * anchors + axis * fixes + sightings.fix for axis in range(3)]
        usual = np.append(usual, np.repeat([2, 2, np.sqrt(usual_variance_m2(site))], fixes))
    unknown = np.zeros(len(usual))
    # Moving a tag is moving its anchors the other way.
    signs = np.where(np.array([owner[0] for owner in owners]) < 10 * anchors, 1, -1)
    link, part = np.nonzero(np.isfinite(sightings.values))
    places = (np.tile(np.arange(len(link)), len(columns)), np.concatenate([owner[link] for owner in owners]))

    def unpack() -> tuple[np.ndarray, np.ndarray]:
        moves_m = 0 if survey.has_truth else unknown[10 * anchors :].reshape(3, fixes).T
        return survey.position_m + moves_m, unknown[: 10 * anchors].reshape(10, anchors).T

    for _ in range(_ITERATIONS):
        position_m, change = unpack()
        residual = _residuals(site, sightings, position_m, change)
        nudged = [_residuals(site, sightings, position_m, change + _STEP * np.eye(10)[column]) for column in columns]
        # Clipping tames the jumps of an azimuth at half a turn and right by an anchor.
        derivatives = np.clip(signs[:, None] * (np.array(nudged) - residual)[:, link, part] / _STEP, -1e3, 1e3)
        jacobian = coo_array((derivatives.ravel(), places), shape=(len(link), len(unknown))).tocsr()
        weighted = jacobian.T * (_weights(sightings, residual) * survey.weight[sightings.fix, None])[link, part]
        stiffness = 1 / (usual**2 + unknown**2 / 4)
        normal = (weighted @ jacobian + diags_array(stiffness)).tocsc()
        step = spsolve(normal, weighted @ residual[link, part] + stiffness * unknown, permc_spec="MMD_AT_PLUS_A")
        unknown -= step
        if np.abs(step / usual)[: 10 * anchors].max() < 0.003:
            break
    return unpack()[1], residual


def fit_geometry(site: Site, survey: Survey, free: Collection[str]) -> Site:
    """Fit the named `COLUMNS`. Without ground truth the tags' positions are fitted too."""
    survey = survey.sample
    sightings = sightings_of(site, calibrated(site, survey.joined))
    if not len(sightings):
        return site
    columns = [column for name in free for column in COLUMNS[name]]
    usual = np.tile(_USUAL, (len(site.anchors), 1))
    change, residual = _solve(site, survey, sightings, columns, usual)
    if "tilt" in free:
        # Floor echoes bend bearings as a small tilt would, so an anchor keeps only a tilt that stands out from them.
        error_rad = typical_errors(residual, np.zeros(len(residual), int))[0, DIRECTION].max()
        level = np.linalg.norm(change[:, :2], axis=1) < error_rad * (1.5 if survey.has_truth else 3)
        usual[level, :2] = 1e-7
        change, _ = _solve(site, survey, sightings, columns, usual)
        change[level, :2] = 0
    return _changed(site, sightings, change)


def _changed(site: Site, sightings: Sightings, change: np.ndarray) -> Site:
    rotations, changes = _rotations(site, change), {}
    for index in np.unique(sightings.anchor).tolist():
        anchor, keys = site.anchors[index], dict[str, Any]()
        if change[index, :3].any():
            keys |= pose_keys(rotations[index], anchor)
        if change[index, 3:6].any():
            keys["position_m"] = site.positions_m[index] + change[index, 3:6]
        measured = np.isfinite(sightings.values[sightings.anchor == index, AZIMUTH:]).any(axis=0)
        gains = 1 + change[0, _SHARED] * measured
        for key, gain in zip(("azimuth_scale", "elevation_scale", "range_scale"), gains, strict=True):
            keys[key] = getattr(anchor.calibration, key) * gain
        keys["range_bias_m"] = anchor.calibration.range_bias_m + change[index, 9] * anchor.calibration.range_scale
        changes[index] = keys
    return with_anchors(site, changes)
