"""Learning how a site's ranges and angles err, as its traffic comes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.radio.learned import Learned
from crossfix.radio.mixture import QUANTITIES
from crossfix.radio.walls import wall_losses
from crossfix.shared.site import Site
from crossfix.survey.learning.error_sizes import improve_error_model
from crossfix.survey.learning.guess import Sample
from crossfix.survey.learning.range_errors import improve_ranges
from crossfix.survey.learning.sample import Sample as Kept

#: What all places share does not average out, so more places than this add no weight.
MOST_PLACES = 40
STEPS = 5
#: A fit that starts from small errors cannot see a large bias, so a second starts from errors this many times larger.
#: It is taken if it is likelier, by this much in the logarithm.
BROAD_FACTOR, BROAD_LEAD = 5.0, 2.0
#: Part of a range's error comes from the tag's surroundings and antenna, and looks like a shift to all anchors alike.
#: No residual shows it. It is taken to be this share of what they do show.
UNSEEN_SHARE = 1.2


class _Outcome(NamedTuple):
    log_posterior: float
    likeliest: Learned
    #: The same, with errors on the large side of what the sample shows.
    careful: Learned


class Learner:
    """Fits samples, each from where the last fit ended. It has no clock, and is for one thread at a time.

    All that it holds is `site` and `learned`, so `Learner(site, learned).fit(sample)` may run in any process.
    """

    def __init__(self, site: Site, learned: Learned | None = None) -> None:
        """`site` is as its file has it, and `learned` is what to go on from."""
        self.site = site
        #: It is replaced and never changed.
        self.learned = learned or Learned(site.error_model)

    def forget(self, anchor_id: str) -> None:
        """Learn an anchor anew, under a wide prior. `Collector.forget_anchor` drops what it measured before."""
        self.learned = self.learned.forgetting(anchor_id)

    def fit(self, sample: Kept) -> Learned:
        """Learn from what a `Collector` gave, and return the new `learned`."""
        site, sample = self.site, sample.for_site(self.site)
        sample = sample.where(np.isfinite(sample.sightings.values[:, 2:]).any(axis=1))
        if not len(sample):
            return self.learned
        readings, track_m, count = sample.sightings.readings, sample.track_m, np.bincount(sample.cell)
        weight = min(1, MOST_PLACES / len(count)) / count[sample.cell]
        start = replace(self.learned, error_model=self.learned.likeliest_errors or site.error_model)

        def fit_from(guess: Learned) -> _Outcome:
            spread_m2 = np.tile(np.eye(3) * guess.error_model.range_m**2, (len(weight), 1, 1))
            return _fit(Sample(site, wall_losses(site), readings, weight, track_m, guess, track_m, spread_m2))

        best = fit_from(start)
        if np.isfinite(readings.range_m).any():
            broad = site.error_model.model_copy(update={"range_m": BROAD_FACTOR * site.error_model.range_m})
            other = fit_from(replace(start, error_model=broad))
            best = other if other.log_posterior > best.log_posterior + BROAD_LEAD else best
        self.learned = replace(best.careful, likeliest_errors=best.likeliest.error_model, places=len(count))
        return self.learned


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
