"""What each sighting says of its anchor, against the place where the other anchors put the tag.

A direction or a range either came by the direct path, with a Student's t error of 4 degrees of freedom, or is stray.
Likelihoods are relative to that of a sighting made at random.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.transform import Rotation

from crossfix.radio import angles
from crossfix.radio.heights import any_variance_m2, usual_height_m
from crossfix.radio.learned import Learned
from crossfix.radio.links import Sums
from crossfix.radio.propagation import clear_chance, effective_loss_db
from crossfix.radio.ranges import RANGE as RANGES
from crossfix.radio.ranges import detour_density
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel
from crossfix.survey.checks.changes import (
    BIAS,
    FAULT_LOG_PRIOR,
    FROZEN,
    MIRRORED,
    SHIFT,
    TRIED,
    AnchorChanges,
    is_sound,
)
from crossfix.survey.sightings import AZIMUTH, COSINES, ELEVATION, RANGE, Sightings, from_above

#: A stray sighting falls evenly in a span of this width, for each column of `Sightings.values`.
_SPANS = np.array([2, 2, 2, 2, RANGES.span])
#: A link through a wall may well be direct, but is too often bent to judge an anchor by. Walls count this many times.
_WALL_FACTOR = 4.5
#: Anchors are hung as densely as the clutter demands. So past the few best placed for a tag, each further one has this
#: share of the chance of the one before.
_BEST_PLACED, _PER_RANK = 4, 0.7
#: The anchor that hears a tag best has at least this chance of a clear path, whatever the site file puts between.
_LOUDEST_CLEAR = 0.7
#: Near its own plane an array hears little, and takes a wave from one side for one from the other. So below this cosine
#: of the angle with the boresight, its IQ is ever less likely to show the direct path.
_GRAZING = 0.25
#: A sighting can judge its anchor if it has this chance of being direct. A range needs less: blocked or not,
#: it is never short.
_IN_VIEW, _RANGE_IN_VIEW = 0.4, 0.1
#: Before its sightings, a tag is known to within this much across the floor. The engine's position is good to that.
_VAGUE_M, _START_M = 5.0, 0.5
#: A precise radio's ranges are seldom far too short. Under errors of this scale, outliers are rarer in proportion,
#: down to this share.
_COARSE_M, _RAREST_SHARE = 0.8, 0.25
#: IQ looks the same from behind an array as from in front, but is heard less. So where the cosine of the angle with the
#: boresight is below `BEHIND`, it counts for only `_BEHIND_SHARE`.
BEHIND, _BEHIND_SHARE = -0.2, 0.5
#: Two measurements always meet somewhere, and with this chance far from the tag. Each further one that agrees lowers
#: that chance, by the scale of ranges' errors over this length.
_ASTRAY, _COINCIDENCE_M = 0.5, 1.2
_STEPS, _NUDGE_M = 4, 1e-3
#: An obstacle lengthens ranges alike over all its shadow, and a radio that errs much resolves only large obstacles. So
#: a place is wider by this many times the scale of the ranges' errors.
SHADOW_SCALES = 4.0


class Beliefs(NamedTuple):
    """What anchors are judged against."""

    site: Site
    positions_m: np.ndarray  # (anchor, xyz)
    rotations: np.ndarray  # (anchor, 3, 3)
    terms: np.ndarray  # (anchor, 4): as `Learned.terms` gives them
    model: ErrorModel
    #: (5,): the scale of a sound anchor's errors, for each column of `Sightings.values`.
    scale: np.ndarray

    @staticmethod
    def of(site: Site, learned: Learned, scale: np.ndarray) -> "Beliefs":
        """Lay what has been learned over a site file. A pose far outside its prior is a fault until it is named."""
        positions_m, rotations = site.positions_m.copy(), site.rotations.copy()
        for name, correction in learned.corrections.items():
            if name not in learned.loose_ids and not is_sound(correction):
                continue
            anchor = site.anchor_index[name]
            positions_m[anchor] += correction.shift_m
            rotations[anchor] = Rotation.from_rotvec(correction.turn_deg, degrees=True).as_matrix() @ rotations[anchor]
        terms = np.array([learned.terms(name) for name in site.anchor_ids])
        return Beliefs(site, positions_m, rotations, terms, learned.error_model, scale)

    def changed(self, anchor: int, change: int) -> "Beliefs":
        """Give an anchor a change of `TRIED` that is no mirroring."""
        positions_m, rotations, terms = self.positions_m.copy(), self.rotations.copy(), self.terms.copy()
        positions_m[anchor] += TRIED.values[change, SHIFT]
        rotations[anchor] = TRIED.rotations[change] @ rotations[anchor]
        terms[anchor, :1] += TRIED.values[change, BIAS]
        return self._replace(positions_m=positions_m, rotations=rotations, terms=terms)

    def corrected(self, sightings: Sightings) -> Sightings:
        """Correct the ranges and the reported angles."""
        values, terms = sightings.values.copy(), self.terms[sightings.anchor]
        values[:, RANGE] -= terms[:, 0]
        values[:, [RANGE, AZIMUTH, ELEVATION]] /= terms[:, 1:]
        return replace(sightings, values=values)

    def clear_chances(self, sightings: Sightings, position_m: np.ndarray, loudest: np.ndarray) -> np.ndarray:
        """Return (link,) the chance of a direct path, for tags at (fix, xyz) that anchors (fix,) hear best."""
        anchor, fix = sightings.anchor, sightings.fix
        origin_m = self.site.path_origins_m[anchor]
        loss_db = self.site.building.loss_db(origin_m, position_m[fix])
        offset_m = position_m[fix] - origin_m
        distance_m2 = np.vecdot(offset_m, offset_m)
        ahead = np.abs(np.vecdot(offset_m, self.rotations[anchor, :, 0])) / np.sqrt(distance_m2 + 1e-9)
        chance = np.where(np.isfinite(sightings.values[:, 0]), np.minimum(ahead / _GRAZING, 1), 1)
        chance *= clear_chance(self.model, distance_m2, _WALL_FACTOR * effective_loss_db(loss_db))
        # A light slab lets a fix slip to the floor below. The loudest anchor then shows that the tag may be upstairs.
        floors = self.site.served_floors
        upstairs = (loudest[fix] >= 0) & (floors[loudest[fix]] > floors[anchor])
        unbent = ~(sightings.has_direction & (upstairs | from_above(self.site, anchor, position_m[fix], loss_db)))
        chance *= unbent
        order, rank = np.lexsort((-chance, fix)), np.empty(len(fix))
        rank[order] = np.arange(len(fix)) - fix[order].searchsorted(fix[order])
        chance = chance * _PER_RANK ** np.maximum(rank + 1 - _BEST_PLACED, 0)
        return np.maximum(chance, _LOUDEST_CLEAR * (unbent & (loudest[fix] == anchor)))


@dataclass(frozen=True)
class Comparison:
    """Sightings, in order of fix, against tags whose places are known to within a covariance.

    Errors have three parts: two of the direction, and the range. They are in units of their scales.
    """

    beliefs: Beliefs
    sightings: Sightings
    clear: np.ndarray  # (link,)
    position_m: np.ndarray  # (fix, xyz)
    covariance_m2: np.ndarray  # (fix, xyz, xyz)
    #: (fix,): the chance that the place is wrong altogether. Left out, there is none.
    astray: np.ndarray | None = None

    @classmethod
    def fitted(cls, beliefs: Beliefs, sightings: Sightings, clear: np.ndarray, start_m: np.ndarray) -> Self:
        """Fit the tags' places to the sightings, by iteratively reweighted least squares from (fix, xyz)."""
        site, per_fix = beliefs.site, Sums(sightings.fix, len(start_m))
        prior = np.array([_VAGUE_M**-2, _VAGUE_M**-2, 1 / any_variance_m2(site)])
        usual_m = np.column_stack([start_m[:, :2], usual_height_m(site, site.building.floor_of(start_m[:, 2]))])
        at = cls(beliefs, sightings, clear, start_m, np.tile(_START_M**2 * np.eye(3), (len(start_m), 1, 1)))
        for _ in range(_STEPS):
            errors, jacobian = at._linearised
            direct, stray, square = at._densities(errors, at._offset_m)
            weight = direct / (direct + stray) * (4 + at._dimensions) / (4 + square)
            weighted = jacobian * weight[[0, 0, 1]].T[:, None]
            covariance_m2 = np.linalg.inv(per_fix(weighted @ jacobian.mT) + np.diag(prior))
            pull = per_fix(np.matvec(weighted, errors.T)) + prior * (usual_m - at.position_m)
            at = replace(at, position_m=at.position_m + np.matvec(covariance_m2, pull), covariance_m2=covariance_m2)
        spare = (per_fix((direct / (direct + stray) * at._dimensions).sum(axis=0)) - 2).clip(0)
        return replace(at, astray=_ASTRAY * min(beliefs.scale[RANGE] / _COINCIDENCE_M, 0.5) ** spare + 1e-30)

    def log_likelihood(self) -> np.ndarray:
        """Return (fix,) that of all of a fix's sightings."""
        direct, stray, _ = self._densities(self._linearised[0], self._offset_m)
        return np.bincount(self.sightings.fix, np.log(direct + stray).sum(axis=0), len(self.position_m))

    def under(self, changes: AnchorChanges) -> np.ndarray:
        """Return (direction or range, change, link) the log-likelihoods if each link's anchor had changed."""
        values = changes.values.astype(np.float32)
        offset_m = self._offset_m.astype(np.float32) - values[:, None, SHIFT]
        offset_m = offset_m @ changes.rotations.astype(np.float32)
        errors = self._errors(offset_m, 1 - 2 * values[:, MIRRORED])
        errors[2] -= values[:, BIAS] * self._dimensions[1] / self.beliefs.scale[RANGE]
        direct, stray, _ = self._densities(errors, offset_m)
        return np.log(direct + stray)

    def evidence(self) -> np.ndarray:
        """Return (link, change) the log-likelihoods of `TRIED`, of noise, and of a sighting with no error.

        Obstacles only ever lengthen a range. So one that is long may speak against a fault, and never for one.
        """
        errors = self._linearised[0]
        direct, stray, _ = self._densities(0 * errors[:, None], self._offset_m)
        of_direction, of_range = np.hstack([self.under(TRIED), 0 * direct, np.log(direct + stray)], dtype=np.float32)
        long = np.isfinite(FAULT_LOG_PRIOR[:FROZEN, None]) & (errors[2] > 0)
        np.minimum(of_range[:FROZEN], of_range[0], out=of_range[:FROZEN], where=long)
        total = of_direction + of_range
        if self.astray is not None:  # Against a wrong place, any sighting is as good as a random one.
            astray = self.astray[self.sightings.fix].astype(np.float32)
            total = np.log((1 - astray) * np.exp(total) + astray)
        return total.T

    @property
    def place_m(self) -> np.ndarray:
        """(fix, 4): x, y, z and how wide the place is, across the floor."""
        shadow_m = SHADOW_SCALES * self.beliefs.scale[RANGE] * np.isfinite(self.sightings.values[:, RANGE]).any()
        width_m = np.sqrt(self.covariance_m2[:, 0, 0] + self.covariance_m2[:, 1, 1] + shadow_m**2)
        return np.column_stack([self.position_m, width_m])

    def error_sizes(self) -> np.ndarray:
        """Return (link, 5) the size of each error, without what the tag's uncertain place adds. NaN if not measured."""
        sizes = np.abs(self._linearised[0].T) / np.sqrt(self._spread.diagonal(axis1=1, axis2=2))
        return np.where(self._measured > 0.5, sizes[:, [0, 1, 0, 1, 2]] * self.beliefs.scale, np.nan)

    @cached_property
    def _linearised(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors (3, link), and the Jacobian (link, xyz, 3) of what is predicted."""
        errors = self._errors(self._offset_m + _NUDGE_M * np.eye(4, 3, -1)[:, None])
        most = 2 / self.beliefs.scale.min()  # An azimuth jumps at half a turn, and right by an anchor.
        return errors[:, 0], ((errors[:, :1] - errors[:, 1:]) / _NUDGE_M).clip(-most, most).T

    @cached_property
    def _offset_m(self) -> np.ndarray:
        return self.position_m[self.sightings.fix] - self.beliefs.positions_m[self.sightings.anchor]

    def _errors(self, offset_m: np.ndarray, y_sign: np.ndarray | int = 1) -> np.ndarray:
        """Return (3, change, link) for tags at (change, link, xyz) from the anchors. What is not measured is 0."""
        sightings, real = self.sightings, offset_m.dtype
        local_m = np.ascontiguousarray(
            (offset_m.swapaxes(0, 1) @ self.beliefs.rotations[sightings.anchor].astype(real)).T
        )
        local_m[1] *= y_sign
        values, errors = np.nan_to_num(sightings.values.T).astype(real), np.zeros_like(local_m)
        weight = (np.isfinite(sightings.values) / self.beliefs.scale).T.astype(real)
        weight[AZIMUTH] *= np.cos(values[ELEVATION])  # Its error is taken as an arc, which shrinks towards the pole.
        if weight[COSINES].any():
            y, z = values[COSINES, None] - local_m[1:] / RANGES.predicted(local_m)
            span = sightings.span.T.astype(real) * weight[COSINES]
            errors[:2] = y * span[0, :, None] + z * span[1, :, None]
        for column, quantity in ((AZIMUTH, angles.AZIMUTH), (ELEVATION, angles.ELEVATION), (RANGE, RANGES)):
            if weight[column].any():
                errors[column - AZIMUTH] += weight[column] * quantity.residual(
                    values[column], quantity.predicted(local_m)
                )
        return errors

    @cached_property
    def _measured(self) -> np.ndarray:
        """(link, 5): how many errors each column holds. A line array shares one between its two cosines."""
        measured = np.isfinite(self.sightings.values).astype(float)
        measured[:, COSINES] = self.sightings.span.diagonal(axis1=1, axis2=2)
        return measured

    @cached_property
    def _dimensions(self) -> np.ndarray:
        return _by_part(self._measured).round()

    @cached_property
    def _spread(self) -> np.ndarray:
        """(link, 3, 3): the scale matrix of the errors, with the tag's uncertain place."""
        jacobian = self._linearised[1]
        return np.eye(3) + jacobian.mT @ self.covariance_m2[self.sightings.fix] @ jacobian

    def _densities(self, errors: np.ndarray, offset_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (direction or range, ..., link) the direct and stray parts of the density, and the squared error."""
        (u, v, r), real, dimensions = errors, errors.dtype, self._dimensions
        (uu, uv, _), (_, vv, _), (_, _, rr) = self._spread.T.astype(real)
        determinant = np.maximum(uu * vv - uv * uv, 1)
        peak = np.choose(dimensions.astype(int), [1, 0.375, 1 / (2 * np.pi)]) / np.sqrt([determinant, rr])
        peak *= self.clear * np.exp(_by_part(self._measured * np.log(_SPANS / self.beliefs.scale)))
        direct, stray, square = np.zeros((3, 2, *r.shape), real)
        direct[:], stray[:] = self.clear, 1 - self.clear
        if dimensions[0].any():
            square[0] = np.abs(vv * u * u - 2 * uv * u * v + uu * v * v) / determinant
            direct[0] = peak[0].astype(real) * (1 + square[0] / 4) ** (-2 - dimensions[0] / 2).astype(real)
            if (mirroring := self._measured[:, COSINES].any(axis=1)).any():
                boresight = self.beliefs.rotations[self.sightings.anchor, :, 0].astype(real)
                ahead_m = np.einsum("...lx,lx->...l", offset_m, boresight)
                behind = mirroring & (ahead_m < BEHIND * np.sqrt(np.einsum("...x,...x->...", offset_m, offset_m)))
                direct[0] *= np.where(behind, _BEHIND_SHARE, 1).astype(real)
        if dimensions[1].any():
            model, scale_m, square[1] = self.beliefs.model, float(self.beliefs.scale[RANGE]), r * r / rr
            direct[1] = peak[1].astype(real) * (1 + square[1] / 4) ** -2.5
            distance_m = RANGES.predicted(np.moveaxis(offset_m, -1, 0))
            detour = RANGES.span * detour_density(r * scale_m, distance_m, model, rr * scale_m**2)
            # This is the site file's share, since the learned one grows with a fault.
            outliers = self.beliefs.site.error_model.outlier_share * min(max(scale_m / _COARSE_M, _RAREST_SHARE), 1)
            np.copyto(stray[1], stray[1] * detour + outliers, where=dimensions[1] > 0)
        return direct, stray, square


def in_view(sightings: Sightings, clear: np.ndarray) -> np.ndarray:
    """Mark (link,) the sightings that can judge their anchors, by their chances (link,) of being direct."""
    return clear > np.where(sightings.has_direction, _IN_VIEW, _RANGE_IN_VIEW)


def _by_part(columns: np.ndarray) -> np.ndarray:
    """Add the columns of sightings (link, 5) up into (direction or range, link)."""
    return np.array([columns[:, :RANGE].sum(axis=1), columns[:, RANGE]])
