"""What each anchor made of each fix on its own, and how far that is from a given place."""

from dataclasses import dataclass, replace

import numpy as np

from crossfix.locating.seen import Seen, SeenBearings, SeenReports
from crossfix.radio import angles, ranges
from crossfix.radio.iq import MOST_LINKS, IqKind
from crossfix.radio.links import Readings, links_of, medians
from crossfix.radio.propagation import effective_loss_db, past_barriers
from crossfix.shared.columns import Columns
from crossfix.shared.geometry import angles_deg, wrap_deg
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: The columns of `Sightings.values`. The cosines are those of the direction that IQ gives, with the anchor's y and z.
COSINES, AZIMUTH, ELEVATION, RANGE = slice(0, 2), 2, 3, 4
DIRECTION = slice(0, 4)
#: One light partition leaves a path clear. Behind more, echoes through doors often outweigh the direct wave.
_LIKELY = 0.895
#: The errors of `Sightings.values` on a clear path, in radians and metres. The fit finds the site's own from these.
USUAL_ERRORS = np.array([0.05, 0.05, 0.1, 0.1, 0.15])
#: Walls and slabs that take this much double the errors. A range suffers most, since a detour always adds to it.
_DOUBLING_LOSS_DB = np.array([50.0, 50.0, 10.0, 10.0, 6.0])
_FIXES_PER_RUN = 256
_MIN_ERRORS = np.array([0.005, 0.005, 0.005, 0.005, 0.02])


@dataclass(frozen=True)
class Sightings(Columns):
    """One row (link, ...) to each IQ link and to each link of ranges and angles."""

    fix: np.ndarray
    anchor: np.ndarray
    values: np.ndarray  # (link, 5): in radians and metres, NaN where not measured
    span: np.ndarray  # (link, yz, yz): projects onto the cosines that the array measures
    misfit: np.ndarray  # (link,): the share of the IQ that its direction leaves unexplained; 0 without IQ

    @property
    def dimensions(self) -> np.ndarray:
        """(link,): how many numbers each holds. A line array gives one cosine."""
        return np.isfinite(self.values[:, AZIMUTH:]).sum(axis=1) + np.trace(self.span, axis1=1, axis2=2).round()

    @property
    def has_direction(self) -> np.ndarray:
        """Mark (link,) those with IQ or a reported angle."""
        return np.isfinite(self.values[:, DIRECTION]).any(axis=1)

    @property
    def readings(self) -> Readings:
        """The ranges and reported angles, of the links that have any."""
        seen = self[np.isfinite(self.values[:, AZIMUTH:]).any(axis=1)]
        return Readings(seen.fix, seen.anchor, seen.values[:, RANGE], *np.degrees(seen.values[:, AZIMUTH:RANGE]).T)


def sightings_of(site: Site, joined: Joined, arrays: IqKind | None = None) -> Sightings:
    """Return the sightings of calibrated fixes. Of IQ, each fix gives its strongest links, as it does to the engine.

    A caller that comes often keeps the site's `arrays`.
    """
    links = links_of(joined)
    values = np.full((len(links), 5), np.nan)
    values[:, AZIMUTH], values[:, ELEVATION] = np.radians([wrap_deg(links.azimuth_deg), links.elevation_deg])
    values[:, RANGE] = links.range_m
    parts = [Sightings(links.fix, links.anchor, values, np.zeros((len(links), 2, 2)), np.zeros(len(links)))]
    arrays = arrays or IqKind(site)
    for start in range(0, len(joined), _FIXES_PER_RUN):
        for beams in arrays.beams(joined[start : start + _FIXES_PER_RUN], MOST_LINKS):
            values = np.full((len(beams.fix), 5), np.nan)
            values[:, COSINES] = beams.cosines
            span = np.tile(beams.board.span, (len(values), 1, 1))
            parts.append(Sightings(start + beams.fix, beams.anchor, values, span, beams.least_misfit))
    return Sightings.concat(parts)


def sightings_in(site: Site, seen: Seen, arrays: IqKind | None = None) -> Sightings:
    """Return the sightings of a batch, whichever engine made its fixes."""
    if isinstance(seen, SeenReports):
        return sightings_of(site, seen.joined, arrays)
    assert isinstance(seen, SeenBearings)
    own = sightings_along(seen.site, seen.directions)
    if seen.others is None:
        return own
    others = sightings_of(site, seen.others.joined, arrays)
    both = Sightings.concat([own, replace(others, fix=np.unique(seen.others.fix)[others.fix])])
    return both[np.argsort(both.fix, kind="stable")]


def sightings_along(site: Site, bearings: np.ndarray) -> Sightings:
    """Return a model's bearings (fix, anchor, xyz) as what each anchor measured.

    Of a bearing in space from an array, that is the direction cosines that the array spans. The rest is a guess.
    """
    fix, anchor = np.nonzero(np.isfinite(bearings[..., 0]))
    world = bearings[fix, anchor].astype(float)
    local, values = np.vecmat(world, site.rotations[anchor]), np.full((len(fix), 5), np.nan)
    level = world[:, 2] == 0  # Some models give only a direction across the floor.
    span, from_iq = np.zeros((len(fix), 2, 2)), (site.element_counts[anchor] > 0) & ~level
    for each in np.unique(anchor[from_iq]).tolist():
        spread_m = site.elements_m[each] - site.elements_m[each].mean(axis=0)
        span[from_iq & (anchor == each)] = np.linalg.pinv(spread_m, 0.01) @ spread_m
    values[from_iq, COSINES] = np.matvec(span, local[:, 1:])[from_iq]
    values[~from_iq, AZIMUTH], values[~from_iq, ELEVATION] = np.radians(angles_deg(local[~from_iq]))
    values[level, ELEVATION] = np.nan
    return Sightings(fix, anchor, values, span, np.zeros(len(fix)))


def seen_from(site: Site, anchor: np.ndarray, position_m: np.ndarray) -> np.ndarray:
    """Return positions (link, xyz) in the frames of anchors (link,)."""
    return np.einsum("lxa,lx->la", site.rotations[anchor], position_m - site.positions_m[anchor])


def likely_clear(site: Site, anchor: np.ndarray, position_m: np.ndarray) -> np.ndarray:
    """Mark (link,) the paths from anchors (link,) to tags (link, xyz) whose direct wave is likely to stand out."""
    loss_db = site.building.loss_db(site.path_origins_m[anchor], position_m)
    return (past_barriers(effective_loss_db(loss_db)) >= _LIKELY) & ~from_above(site, anchor, position_m, loss_db)


def from_above(site: Site, anchor: np.ndarray, position_m: np.ndarray, loss_db: np.ndarray) -> np.ndarray:
    """Mark (link,) the paths that come down through a slab, given what each loses (link,).

    However light the slab is, such a wave meets a ceiling anchor from behind, and seems to come from somewhere else.
    """
    return (site.building.floor_at(position_m) > site.served_floors[anchor]) & (loss_db > 0)


def expected(local_m: np.ndarray) -> np.ndarray:
    """Return the values (..., 5) of perfect sightings of tags at (..., xyz) in the anchors' frames."""
    local_m = np.moveaxis(local_m, -1, 0)
    range_m = ranges.RANGE.predicted(local_m)
    angles_rad = angles.AZIMUTH.predicted(local_m), angles.ELEVATION.predicted(local_m)
    return np.stack([*local_m[1:] / range_m, *angles_rad, range_m], axis=-1)


def residuals(sightings: Sightings, values: np.ndarray) -> np.ndarray:
    """Return what was measured less the given values (..., link, 5), with NaN for what was not measured."""
    residual = sightings.values - values
    residual[..., COSINES] = residual[..., :1] * sightings.span[:, 0] + residual[..., 1:2] * sightings.span[:, 1]
    residual[..., AZIMUTH] -= 2 * np.pi * np.round(residual[..., AZIMUTH] / (2 * np.pi))
    return residual


def relative_errors(sightings: Sightings, loss_db: np.ndarray) -> np.ndarray:
    """Return (link, 5) how many times the usual error to expect of links that lose so much (link,) in walls.

    Echoes both bend an array's direction and leave IQ that no single direction explains. The error grows about as
    the ratio of unexplained to explained power, and is the usual one where a quarter is unexplained.
    """
    relative = 1 + loss_db[:, None] / _DOUBLING_LOSS_DB
    relative[:, COSINES] *= 0.4 + 1.8 * (sightings.misfit / np.maximum(1 - sightings.misfit, 0.1))[:, None]
    return relative


def typical_errors(residual: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Return the scales (link, 5) of residuals (link, 5) among the links of each key (link,). Most may be outliers."""
    keys, given, size = int(key.max()) + 1, np.isfinite(residual), np.nan_to_num(np.abs(residual))
    scale = np.array([medians(np.abs(column), key, keys) for column in residual.T]).T
    for _ in range(6):
        weight = given * inlier_weights(size / np.fmax(scale, _MIN_ERRORS)[key])
        total, squares = (np.array([np.bincount(key, c) for c in part.T]).T for part in (weight, weight * size**2))
        scale = 1.2 * np.sqrt(squares / np.maximum(total, 1e-30))
    return np.maximum(scale, _MIN_ERRORS)[key]


def inlier_weights(scaled: np.ndarray) -> np.ndarray:
    """Weigh (link, 1) links by their residuals (link, 5) in units of the typical error."""
    return (1 + np.nansum(np.square(scaled), axis=1, keepdims=True) / 10) ** -2
