"""What can be fitted of an anchor, how large each such term usually is, and how sightings depend on it.

A table of terms is (anchor + 1, term): each anchor's own, and last those that all share. The two add up.

The first terms are those of a `Correction`. The rest are distortions: no board is quite as drawn, and echoes off the
floor draw directions towards the boresight. They do not average out over a site, and left out of a fit they would be
taken for a different pose. So they are fitted too, and are not kept.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.radio.iq import cosine_jacobian
from crossfix.radio.learned import Correction
from crossfix.radio.mixture import QUANTITIES
from crossfix.shared.site import Site
from crossfix.survey.sightings import AZIMUTH, COSINES, ELEVATION, RANGE, Sightings, expected, residuals

#: The columns of a table. Shifts and rotation vectors are along the world's axes, in metres and radians.
SHIFT, ROTATION, TILT, TURN, HEIGHT = slice(0, 3), slice(3, 6), slice(3, 5), 5, 2
RANGE_BIAS, RANGE_STRETCH, RANGE_TERMS, ANGLE_STRETCHES = 6, 7, slice(6, 8), slice(8, 10)
KEPT, DISTORTIONS, OFFSETS, TERMS = slice(0, 10), slice(10, 18), slice(11, 13), 18
#: With this many degrees of freedom, Student's t distribution is the normal one.
NORMAL = 1e9


class Usual(NamedTuple):
    """The Student's t priors of one term: its scale and degrees of freedom in one anchor, and where all share it."""

    own: float
    shared: float
    own_dof: float = NORMAL
    shared_dof: float = NORMAL


#: By column, as a tape measure and an eye leave it. Positions stay normal, so that no misfit moves an anchor far. A
#: direction is two numbers: the cosines that IQ gives, or an azimuth and an elevation.
_USUAL = {
    "x": Usual(0.08, 0),
    "y": Usual(0.08, 0),
    "z": Usual(0.03, 0),
    "tilt about x": Usual(0.03, 0, 4),
    "tilt about y": Usual(0.03, 0, 4),
    "turn": Usual(0.07, 0, 4),
    # Most ranging radios are nearly right, and some are far off.
    "bias of ranges": Usual(0.1, 0.25, 2, 1),
    "stretch of ranges": Usual(0.003, 0.01, 4, 1),
    "stretch of azimuths": Usual(0.01, 0.05, 4, 2),
    "stretch of elevations": Usual(0.01, 0.05, 4, 2),
    "scale of both numbers": Usual(0.015, 0.1),
    "offset of the first": Usual(0.01, 0),
    "offset of the second": Usual(0.01, 0),
    "stretch of one against the other": Usual(0.01, 0.01),
    "shear": Usual(0.01, 0.01),
    "further scale of cosines off the boresight": Usual(0, 0.1),
    "further scale of cosines near the board's edge": Usual(0.005, 0.05),
    "metres that a range gains by each decibel of wall": Usual(0.005, 0.02),
}
#: For reported angles, the first three distortions are this many times as large. The maker has calibrated their scale,
#: but their echoes are stronger, and within one room do not cancel.
_REPORTED_SIZES = (0.25, 2.5, 2.5)


class Priors(NamedTuple):
    """Student's t distributions about zero, as tables. A term whose scale is 0 is not fitted."""

    scale: np.ndarray
    dof: np.ndarray

    @staticmethod
    def usual(site: Site, *free: slice | int) -> "Priors":
        """Return the usual priors of some columns."""
        own, shared, own_dof, shared_dof = np.array(list(_USUAL.values())).T
        anchors, is_free = len(site.anchors), np.isin(np.arange(TERMS), np.r_[free])
        return Priors(np.array([*[own] * anchors, shared]) * is_free, np.array([*[own_dof] * anchors, shared_dof]))

    def firmness(self, terms: np.ndarray) -> np.ndarray:
        """Return the weights with which least squares follows them, at some terms."""
        return (self.dof + 1) / np.maximum(self.dof * self.scale**2 + terms**2, 1e-30)

    def log_density(self, terms: np.ndarray) -> float:
        """Return that of some terms, up to a constant."""
        free = self.scale > 0
        dof = self.dof[free]
        return float(-(dof + 1) / 2 @ np.log1p(np.square(terms[free] / self.scale[free]) / dof))


def no_terms(site: Site) -> np.ndarray:
    """Return the table that changes nothing."""
    return np.zeros((len(site.anchors) + 1, TERMS))


def stepped(terms: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Add two tables. Rotations are composed."""
    total = terms + step
    if step[:, ROTATION].any():
        total[:, ROTATION] = (
            Rotation.from_rotvec(step[:, ROTATION]) * Rotation.from_rotvec(terms[:, ROTATION])
        ).as_rotvec()
    return total


def _as_correction(row: np.ndarray) -> Correction:
    """Turn one anchor's terms (term,) into their users' units."""
    x_m, y_m, z_m, *_ = numbers = (row[KEPT].round(4) + 0.0).tolist()
    x_deg, y_deg, z_deg = (np.degrees(row[ROTATION]).round(2) + 0.0).tolist()
    return Correction((x_m, y_m, z_m), (x_deg, y_deg, z_deg), *numbers[RANGE_BIAS:])


def as_terms(own: Correction) -> np.ndarray:
    """Return the row (term,) of a correction."""
    rest = own.range_bias_m, own.range_stretch, own.azimuth_stretch, own.elevation_stretch
    return np.concatenate([own.shift_m, np.radians(own.turn_deg), rest, np.zeros(TERMS - KEPT.stop)])


@dataclass(frozen=True)
class Prediction:
    """Sightings set against tags at some places and anchors with some terms. Each part is made when first used."""

    site: Site
    seen: Sightings
    loss_db: np.ndarray  # (link,): what walls take on each path
    tags_m: np.ndarray  # (fix, xyz)
    terms: np.ndarray

    @cached_property
    def _terms(self) -> np.ndarray:
        return (self.terms[:-1] + self.terms[-1])[self.seen.anchor]

    @cached_property
    def _offset_m(self) -> np.ndarray:
        return self.tags_m[self.seen.fix] - self.site.positions_m[self.seen.anchor] - self._terms[:, SHIFT]

    @cached_property
    def _rotations(self) -> np.ndarray:
        return (Rotation.from_rotvec(self.terms[:-1, ROTATION]).as_matrix() @ self.site.rotations)[self.seen.anchor]

    @cached_property
    def local_m(self) -> np.ndarray:
        """(link, xyz): each tag in its anchor's frame."""
        return np.einsum("lxa,lx->la", self._rotations, self._offset_m)

    @cached_property
    def perfect(self) -> np.ndarray:
        """(link, 5): what anchors in these poses would measure, if they had no other errors."""
        return expected(self.local_m)

    @cached_property
    def _by_other_terms(self) -> np.ndarray:
        """(link, 5, term): the Jacobian by the terms that are not of the pose. They are linear."""
        values, jacobian = self.perfect, np.zeros((len(self.seen), 5, TERMS))
        jacobian[:, RANGE, RANGE_BIAS], jacobian[:, RANGE, RANGE_STRETCH] = 1, values[:, RANGE]
        jacobian[:, RANGE, -1] = self.loss_db
        # Scaling an azimuth means nothing behind the board, where it would tear at half a turn.
        angles_rad = values[:, AZIMUTH] * (np.abs(values[:, AZIMUTH]) < np.pi / 2), values[:, ELEVATION]
        jacobian[:, AZIMUTH, ANGLE_STRETCHES.start], jacobian[:, ELEVATION, ANGLE_STRETCHES.start + 1] = angles_rad
        own = jacobian[..., DISTORTIONS]
        for part, (u, v) in ((COSINES.start, values[:, COSINES].T), (AZIMUTH, angles_rad)):
            own[:, part, 0], own[:, part, 1], own[:, part, 3], own[:, part, 4] = u, 1, u, v
            own[:, part + 1, 0], own[:, part + 1, 2], own[:, part + 1, 3], own[:, part + 1, 4] = v, 1, -v, u
        own[:, AZIMUTH:RANGE, :3] *= _REPORTED_SIZES
        sine_squared = np.square(values[:, COSINES]).sum(axis=1)
        own[:, COSINES, 5:7] = values[:, COSINES, None] * sine_squared[:, None, None] ** [1, 4]
        own[:, COSINES] = self.seen.span @ own[:, COSINES]
        return jacobian

    @cached_property
    def residual(self) -> np.ndarray:
        """(link, 5): what was measured less what is predicted, or NaN."""
        return residuals(self.seen, self.perfect + np.einsum("lvt,lt->lv", self._by_other_terms, self._terms))

    @cached_property
    def by_tag(self) -> np.ndarray:
        """(link, 5, xyz): the Jacobian by the tag's position. The little that distortions add to it is left out."""
        local_m, jacobian = self.local_m.T, np.empty((len(self.seen), 5, 3))
        by_cosine = np.array([cosine_jacobian(axis, local_m) for axis in np.eye(3)[1:]])
        jacobian[:, COSINES] = self.seen.span @ by_cosine.transpose(2, 0, 1)
        scales = 1 + self._terms[:, RANGE_STRETCH : ANGLE_STRETCHES.stop].T
        for part, quantity, scale in zip((RANGE, AZIMUTH, ELEVATION), QUANTITIES, scales, strict=True):
            jacobian[:, part] = (scale * quantity.jacobian(local_m)).T
        return jacobian @ self._rotations.mT

    @cached_property
    def by_term(self) -> np.ndarray:
        """(link, 5, term). To move or turn an anchor is to move or turn its tag the other way."""
        jacobian = self._by_other_terms.copy()
        jacobian[..., SHIFT], jacobian[..., ROTATION] = -self.by_tag, np.cross(self.by_tag, self._offset_m[:, None])
        return jacobian

    def corrections(self, rows: np.ndarray) -> dict[str, Correction]:
        """Turn rows (anchor, term) into corrections, of the anchors that have sightings.

        An anchor keeps only the terms that its measurements depend on: one that only ranges is never turned.
        """
        used = np.zeros(rows.shape, bool)
        measured = np.isfinite(self.seen.values)[..., None]
        np.logical_or.at(used, self.seen.anchor, (measured & (np.abs(self.by_term) > 1e-9)).any(axis=1))
        heard = np.unique(self.seen.anchor).tolist()
        return {self.site.anchor_ids[anchor]: _as_correction(rows[anchor] * used[anchor]) for anchor in heard}
