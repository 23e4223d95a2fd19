"""Learning how a site's ranges and angles err, as its traffic comes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.locating.fixes import Fixes
from crossfix.radio.learned import Learned
from crossfix.radio.links import Readings, links_of
from crossfix.radio.mixture import QUANTITIES
from crossfix.radio.walls import wall_losses
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.survey.checks.samples import Sampler
from crossfix.survey.learning.error_sizes import improve_error_model
from crossfix.survey.learning.range_errors import improve_ranges
from crossfix.survey.learning.sample import Sample

#: Fixes in one cell of this size share their errors. It keeps so many, which together count as one, and the sample
#: keeps so many cells.
CELL_M, PER_CELL, MOST_CELLS = (0.7, 0.7, 3.0), 2, 128
#: What all places share does not average out, so more places than this add no weight.
MOST_PLACES = 40
#: A fit is due when the fixes taken since the last are this share of all before, or this many.
NEW_SHARE, MOST_NEW = 0.5, 2000
STEPS = 5
#: A fit that starts from small errors cannot see a large bias, so a second starts from errors this many times larger.
#: It is taken if it is likelier, by this much in the logarithm.
BROAD_FACTOR, BROAD_LEAD = 5.0, 2.0
#: Part of a range's error comes from the tag's surroundings and antenna, and looks like a shift to all anchors alike.
#: No residual shows it. It is taken to be this share of what they do show.
UNSEEN_SHARE = 1.2


class Kept(NamedTuple):
    """One fix of the sample. It names no tag and no time."""

    readings: Readings
    track_m: np.ndarray  # (xyz,)


class Collector:
    """Keeps a sample of fixes that is spread over places. This is all of the learning that runs for every batch."""

    def __init__(self, site: Site) -> None:
        self.sampler = Sampler(len(site.anchors))
        self._cells: dict[tuple[int, ...], list[Kept]] = {}
        self._taken = self._handed_over = 0

    def take(self, tracks: Fixes, joined: Joined) -> None:
        """Take some tracked packets with their calibrated reports."""
        picked = np.array(
            [index for index in self.sampler.pick(tracks) if np.isfinite(tracks.position_m[index, 0])], int
        )
        if not len(picked):
            return
        readings = links_of(joined[picked])
        measured = sum(np.isfinite(getattr(readings, each.column)) for each in QUANTITIES)
        # Two numbers go into the position, and only further ones show errors.
        for fix in np.flatnonzero(np.bincount(readings.fix, measured) > 2).tolist():
            track_m = tracks.position_m[picked[fix]].copy()
            cell = tuple((track_m // CELL_M).astype(int).tolist())
            self._cells[cell] = [
                *self._cells.pop(cell, [])[1 - PER_CELL :],
                Kept(readings[readings.fix == fix], track_m),
            ]
            self._taken += 1
            if len(self._cells) > MOST_CELLS:
                del self._cells[next(iter(self._cells))]

    def due(self) -> list[list[Kept]]:
        """Return the sample by cell if enough is new for another fit, and else nothing."""
        if self._taken - self._handed_over <= min(NEW_SHARE * self._handed_over, MOST_NEW):
            return []
        self._handed_over = self._taken
        return list(self._cells.values())


class _Outcome(NamedTuple):
    log_posterior: float
    likeliest: Learned
    #: The same, with errors on the large side of what the sample shows.
    careful: Learned


class Learner:
    """Fits samples, each from where the last fit ended. It has no clock, and is for one thread at a time."""

    def __init__(self, site: Site) -> None:
        self.site = site
        #: It is replaced and never changed.
        self.learned = self._likeliest = Learned(site.error_model)

    def fit(self, cells: list[list[Kept]]) -> None:
        """Learn from what a `Collector` gave."""
        site, (parts, tracks_m) = self.site, zip(*(fix for cell in cells for fix in cell), strict=True)
        readings = replace(Readings.concat(parts), fix=np.arange(len(parts)).repeat([*map(len, parts)]))
        weight = np.array([1 / len(cell) for cell in cells for _ in cell]) * min(1, MOST_PLACES / len(cells))
        track_m = np.array(tracks_m)

        def fit_from(guess: Learned) -> _Outcome:
            spread_m2 = np.tile(np.eye(3) * guess.error_model.range_m**2, (len(weight), 1, 1))
            return _fit(Sample(site, wall_losses(site), readings, weight, track_m, guess, track_m, spread_m2))

        best = fit_from(self._likeliest)
        if np.isfinite(readings.range_m).any():
            broad = site.error_model.model_copy(update={"range_m": BROAD_FACTOR * site.error_model.range_m})
            other = fit_from(replace(self._likeliest, error_model=broad))
            best = other if other.log_posterior > best.log_posterior + BROAD_LEAD else best
        _, self._likeliest, self.learned = best


def _fit(sample: Sample) -> _Outcome:
    ranged, log_prior, shift_m, range_say = np.isfinite(sample.readings.range_m), 0.0, 0.0, 0.0
    sample = sample.relocated()
    for _ in range(STEPS):
        if ranged.any():
            sample, log_prior, shift_m, range_say = improve_ranges(sample)
        sample, log_posterior, variances = improve_error_model(sample.relocated())
    learned, model = sample.learned, sample.learned.error_model
    # Corrected ranges are shorter by the scale, which makes their densities higher by it.
    log_posterior += log_prior - sample.weight[sample.readings.fix] @ ranged * np.log(learned.range_scale)
    scales = variances.keys() & {each.column for each in QUANTITIES}
    model = model.model_copy(update={key: getattr(model, key) * float(np.exp(variances[key])) for key in scales})
    shared_m = float(np.hypot(shift_m, UNSEEN_SHARE * model.range_m * np.sqrt(range_say)))
    return _Outcome(log_posterior, learned, replace(learned, error_model=model, shared_error_m=shared_m))
