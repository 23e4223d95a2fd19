"""How well one anchor's sightings agree with where the tags were, under any pose that it might have."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crossfix.shared.site import Site
from crossfix.survey.sightings import COSINES, DIRECTION, RANGE, Sightings, expected, likely_clear, residuals

#: A sighting agrees with a position when it is within about this much of it.
AGREES_RAD = np.radians(10)
AGREES_M = 1.0
#: Tags nearer to each other than this share their echoes, and count as one place.
_PLACE_M = 0.8
#: Errors that are alike everywhere, such as an antenna's, do not average out. So more places than this add no weight.
_MAX_PLACES = 20
#: The scales (scale, 5) that an anchor's errors may have, for each column of `Sightings.values`: from 4 to 16 degrees,
#: and from 0.5 to 2 m. Finer errors are for calibration, and count for little here.
_SCALES = np.outer([1, 2, 4], [0.07, 0.07, 0.07, 0.07, 0.5])
#: A sighting that says nothing about the tag falls evenly in a span of this width.
_SPANS = np.array([2, 2, 2, 2, 20])
#: Even on a clear path, only this share of the sightings are of the direct wave.
_DIRECT_SHARE = 0.85
#: A tag is behind a board when the cosine of its angle with the boresight is below this.
_BEHIND = -0.2
#: IQ looks the same from behind an array as from in front, but is heard less. There it counts for this much.
_BEHIND_WEIGHT = 0.5


@dataclass(frozen=True)
class View:
    """One anchor's sightings, and where the tags were.

    Its methods try the anchor with its axes as the columns of `frames` (..., 3, 3), and moved by `shifts_m`
    (..., 1, xyz). Both are in the world's frame.
    """

    sightings: Sightings
    #: (link, xyz): the tag from the anchor, in the world's frame. NaN where the tag could not be placed.
    offset_m: np.ndarray
    #: (link,): whether the path is likely clear. Only such paths can judge a pose.
    clear: np.ndarray

    @staticmethod
    def of(site: Site, anchor: int, sightings: Sightings, position_m: np.ndarray) -> "View":
        """Set sightings against tags at (link, xyz), as seen from where the site has an anchor."""
        clear = likely_clear(site, np.full(len(sightings), anchor), position_m)
        return View(sightings, position_m - site.positions_m[anchor], clear)

    @property
    def has_directions(self) -> bool:
        """If not, the sightings are ranges alone."""
        return bool(np.isfinite(self.sightings.values[:, DIRECTION]).any())

    @cached_property
    def places(self) -> float:
        """In how many places the tags were in clear view: the inverse of the chance that two links share a place."""
        offset_m = self.offset_m[self.clear & np.isfinite(self.offset_m[:, 0]), :2]
        if not len(offset_m):
            return 0.0
        return float(1 / np.mean(np.linalg.norm(offset_m[:, None] - offset_m, axis=2) < _PLACE_M))

    @property
    def weight(self) -> float:
        """How many independent sightings the view is worth. It turns `log_likelihood` into that of the whole view."""
        return min(self.places, _MAX_PLACES) / max(float(self.clear.mean()), 1e-9)

    def agreement(self, frames: np.ndarray, slack: float = 1) -> float:
        """Return the share of the clear sightings that agree, within `slack` times the usual tolerance."""
        agrees = agreeing(self.sightings, self.offset_m @ frames, slack)
        return float(agrees @ self.clear / max(self.clear.sum(), 1e-9))

    def log_likelihood(self, frames: np.ndarray, shifts_m: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the mean log-likelihood (...) of a sighting, against that of one made at random.

        Each measured quantity either came by a clear path, with a Student's t error of 4 degrees of freedom, or says
        nothing. It takes the scale that suits it best, so the result holds for noisy and for precise anchors alike.
        """
        residual, weight = _residuals(self.sightings, (self.offset_m - shifts_m) @ frames)
        total = np.zeros(weight.shape[:-1])
        for column in np.flatnonzero(np.isfinite(self.sightings.values).any(axis=0)):
            clear = _DIRECT_SHARE * self.clear * np.isfinite(self.sightings.values[:, column])
            squares, best = np.nan_to_num(np.square(residual[..., column])), np.zeros_like(total)
            for scale in _SCALES[:, column]:
                density = 0.375 / scale * (1 + squares / (4 * scale**2)) ** -2.5
                best = np.maximum(best, np.log(1 - clear + clear * weight * density * _SPANS[column]).mean(axis=-1))
            total += best
        return total


def agreeing(sightings: Sightings, local_m: np.ndarray, slack: float = 1) -> np.ndarray:
    """Rate (link,) from 0 to 1 how well sightings agree with tags at (link, xyz) in their anchors' frames.

    A sighting is judged by its direction or, if it has none, by its range.
    """
    residual, weight = _residuals(sightings, local_m)
    directed = np.isfinite(sightings.values[:, DIRECTION]).any(axis=1)
    misfit = np.where(
        directed,
        np.nansum(np.square(residual[:, DIRECTION] / AGREES_RAD), axis=1),
        (residual[:, RANGE] / AGREES_M) ** 2,
    )
    return np.where(weight == 1, np.exp(-misfit / (2 * slack**2)), 0)


def _residuals(sightings: Sightings, local_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the residuals (..., link, 5), and a weight (..., link) that is 0 for a tag with no position."""
    values = expected(local_m)
    behind = np.isfinite(sightings.values[:, COSINES]).any(axis=1) & (local_m[..., 0] < _BEHIND * values[..., RANGE])
    return residuals(sightings, values), np.isfinite(local_m[..., 0]) * np.where(behind, _BEHIND_WEIGHT, 1)
