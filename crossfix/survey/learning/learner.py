"""Learning a site from its own traffic: how its ranges and angles err, and how each anchor really hangs.

Two fits are made of a sample. The plain one keeps only what all anchors share: the error model, and the bias and scale
of ranges. The full one also keeps each anchor's own terms, and is taken up only if held-out places agree better for it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.radio.heights import usual_variance_m2
from crossfix.radio.learned import Correction, Learned
from crossfix.radio.mixture import QUANTITIES
from crossfix.radio.walls import wall_losses
from crossfix.shared.site import Site
from crossfix.survey.adjustment import terms as columns
from crossfix.survey.adjustment.known_tags import fit_to_known_tags, roughly_turned
from crossfix.survey.adjustment.terms import Prediction, Priors, as_terms, no_terms
from crossfix.survey.learning.acceptance import HeldOutGain, judge
from crossfix.survey.learning.error_sizes import PRIORS, improve_error_model
from crossfix.survey.learning.guess import Guess
from crossfix.survey.learning.level_fit import learn_levels
from crossfix.survey.learning.sample import TrafficSample
from crossfix.survey.learning.uncertainty import uncertainty
from crossfix.survey.sightings import RANGE, USUAL_ERRORS

#: What all places share does not average out, so an anchor gains no weight from more places than this. The detours of
#: ranges are shared more widely than the echoes of directions.
MAX_PLACES, MAX_RANGED_PLACES = 200, 40
#: With fewer places, no anchor's own terms are fitted: in all, or for each anchor that was heard.
MIN_PLACES, MIN_PLACES_PER_ANCHOR = 20, 2
PLAIN_STEPS, FULL_STEPS = 5, 7
#: A fit that starts from small errors cannot see a large bias, so a second starts from errors this many times larger.
#: It is taken if it is likelier, by this much in the logarithm.
BROAD_FACTOR, BROAD_LEAD = 5.0, 2.0
#: The priors of the shift (m) and the rotation (rad) of an anchor that is learned anew.
LOOSE_SHIFT_M, LOOSE_ROTATION_RAD = (1.5, 1.5, 0.3), (0.3, 0.3, 1.5)
#: Any other anchor that seems to be further than this from its place is at fault, and is left where it is.
MAX_SHIFT_M = 0.5
#: The full fit starts from errors this many times those of the plain one, in which a wrong anchor is an outlier.
FULL_FACTOR = 2.5


class _Fit(NamedTuple):
    guess: Guess
    log_posterior: float
    #: By key of the error model, the variance of its logarithm.
    variances: dict[str, float]


class Learner:
    """Fits samples, each from where the last fit ended. It has no clock, and is for one thread at a time.

    It holds no sample, so `Learner(site, learned).fit(sample)` may run in any process.
    """

    def __init__(self, site: Site, learned: Learned | None = None) -> None:
        """`site` is as its file has it, and `learned` is what to go on from."""
        self.site = site
        #: It is replaced and never changed.
        self.learned = learned or Learned(site.error_model)
        #: What held-out places said of the anchors' own terms in the last fit, if there were enough of them.
        self.verdict: HeldOutGain | None = None
        #: (anchor, xy): the coordinates that are known far better than by tape, and so are not fitted.
        self.settled = np.zeros((len(site.anchors), 2), bool)
        #: Whether something else has shown the site file to be rough. Corrections then need to gain less.
        self.is_rough = False

    def forget(self, anchor_id: str) -> None:
        """Learn an anchor anew, under a wide prior. `Collector.forget_anchor` drops what it measured before."""
        self.learned = self.learned.forgetting(anchor_id)

    def fit(self, sample: TrafficSample) -> Learned:
        """Learn from what a `Collector` gave, and return the new `learned`."""
        if len(sighted := sample.for_site(self.site)):
            self._fit_sightings(sighted)
        if sample.levels:
            self.learned = learn_levels(self.site, self.learned, sample.levels)
        return self.learned

    def _fit_sightings(self, sample: TrafficSample) -> None:
        places, priors, start = int(sample.cell.max()) + 1, self._priors(sample), self._first_guess(sample)
        plain = _fit(start, priors, PLAIN_STEPS, own=False)
        if np.isfinite(sample.sightings.values[:, RANGE]).any():
            other = _fit(self._broad(start), priors, PLAIN_STEPS, own=False)
            plain = other if other.log_posterior > plain.log_posterior + BROAD_LEAD else plain
        self.verdict, full = None, None
        if places >= max(MIN_PLACES, MIN_PLACES_PER_ANCHOR * len(np.unique(sample.sightings.anchor))):
            full = self._full_fit(plain.guess, priors)
            self.verdict = judge(plain.guess, full.guess, priors, held=self.is_rough or bool(self.learned.corrections))
            if not self.verdict.is_better:
                full = self._loose_fit(plain.guess, priors)
        self.learned = replace(self._outcome(full or plain, priors, own=bool(full)), places=places)

    def _priors(self, sample: TrafficSample) -> Priors:
        site = self.site
        priors = Priors.usual(site, slice(0, columns.TERMS))
        # All tags may be carried higher or lower than usual, which looks the same as this.
        priors.scale[-1, columns.HEIGHT] = np.sqrt(usual_variance_m2(site))
        priors.scale[:-1][self._loose, : columns.ROTATION.stop] = (*LOOSE_SHIFT_M, *LOOSE_ROTATION_RAD)
        priors.scale[:-1, :2][self.settled] = 0
        # An offset of a reported angle is much the same as a turn or a tilt, and is better kept as one.
        with_iq = sample.sightings.anchor[np.isfinite(sample.sightings.values[:, 0])]
        priors.scale[np.setdiff1d(np.arange(len(site.anchors)), with_iq), columns.OFFSETS] = 0
        priors.scale[np.setdiff1d(np.arange(len(site.anchors)), sample.sightings.anchor)] = 0
        return priors

    @property
    def _loose(self) -> np.ndarray:
        return np.array([name in self.learned.loose_ids for name in self.site.anchor_ids])

    def _first_guess(self, sample: TrafficSample) -> Guess:
        site, learned, seen, track_m, cell = self.site, self.learned, sample.sightings, sample.track_m, sample.cell
        weight = 1 / np.bincount(cell)[cell]
        most = MAX_RANGED_PLACES if np.isfinite(seen.values[:, RANGE]).any() else MAX_PLACES
        weight *= min(1, most * len(np.unique(seen.anchor)) / weight[seen.fix].sum())
        terms, model = no_terms(site), learned.likeliest_errors or site.error_model
        terms[-1, columns.RANGE_TERMS] = learned.range_bias_m, learned.range_scale - 1
        loss_db = site.building.loss_db(site.path_origins_m[seen.anchor], track_m[seen.fix])
        spread_m2 = np.tile(np.eye(3) * model.range_m**2, (len(weight), 1, 1))
        at, cosine_error = Prediction(site, seen, loss_db, track_m, terms), np.full(len(site.anchors), USUAL_ERRORS[0])
        return Guess(at, wall_losses(site), weight, track_m, spread_m2, model, cosine_error)

    def _broad(self, guess: Guess) -> Guess:
        range_m = BROAD_FACTOR * self.site.error_model.range_m
        spread_m2 = np.tile(np.eye(3) * range_m**2, (len(guess.weight), 1, 1))
        return replace(guess, model=self.site.error_model.model_copy(update={"range_m": range_m}), spread_m2=spread_m2)

    def _full_fit(self, plain: Guess, priors: Priors) -> _Fit:
        site, at = self.site, plain.at
        terms, loose = at.terms.copy(), self._loose[at.seen.anchor]
        for name in self.learned.corrections.keys() & site.anchor_index.keys():
            terms[site.anchor_index[name]] = as_terms(self.learned.corrections[name])
        terms[:-1] *= priors.scale[:-1] > 0
        if loose.any():
            # Such an anchor may be too far off for steps to find, so it is first set against the tracks alone.
            own = Prediction(site, at.seen[loose], at.loss_db[loose], plain.track_m, at.terms)
            own_priors = priors._replace(scale=priors.scale * np.append(self._loose, values=False)[:, None])
            terms[:-1][self._loose] = fit_to_known_tags(roughly_turned(own), plain.weight, own_priors).terms[:-1][
                self._loose
            ]
        if terms[:-1].any():
            at = replace(at, terms=terms, tags_m=plain.track_m)
        # Only the errors of what is measured are fitted, so any others would stay wide.
        measured = {each.column for mixture in plain.mixtures for each in mixture.values}
        wider = {key: FULL_FACTOR * getattr(plain.model, key) for key in measured}
        return _fit(replace(plain, at=at, model=plain.model.model_copy(update=wider)), priors, FULL_STEPS, own=True)

    def _loose_fit(self, plain: Guess, priors: Priors) -> _Fit | None:
        """Fit the loose anchors alone, and judge that where they are heard. In a large site, one would go unnoticed."""
        heard = np.bincount(plain.at.seen.fix, self._loose[plain.at.seen.anchor]) > 0
        if not heard.any():
            return None
        priors = priors._replace(scale=priors.scale.copy())
        priors.scale[:-1][~self._loose, columns.KEPT] = priors.scale[-1, columns.ANGLE_STRETCHES] = 0
        fit = self._full_fit(plain, priors)
        return fit if judge(plain.of_fixes(heard), fit.guess.of_fixes(heard), priors, held=True).is_better else None

    def _outcome(self, fit: _Fit, priors: Priors, *, own: bool) -> Learned:
        """Sum a fit up, with the anchors' `own` terms or without."""
        at, model = fit.guess.at, fit.guess.model
        kept = at.terms[:-1].copy()
        kept[:, columns.ANGLE_STRETCHES] += at.terms[-1, columns.ANGLE_STRETCHES]
        corrections = {
            name: each
            for name, each in at.corrections(kept).items()
            if each != Correction() and (name in self.learned.loose_ids or np.linalg.norm(each.shift_m) <= MAX_SHIFT_M)
        }
        # An anchor keeps what was learned of it while the traffic is elsewhere.
        heard = {self.site.anchor_ids[anchor] for anchor in at.seen.anchor.tolist()}
        unheard = {name: each for name, each in self.learned.corrections.items() if name not in heard}
        scales = fit.variances.keys() & {each.column for each in QUANTITIES}
        larger = {key: min(getattr(model, key) * float(np.exp(fit.variances[key])), PRIORS[key].most) for key in scales}
        careful = model.model_copy(update=larger)
        bias_m, stretch = at.terms[-1, columns.RANGE_TERMS].tolist()
        return replace(
            self.learned,
            error_model=careful,
            likeliest_errors=model,
            range_bias_m=bias_m,
            range_scale=1 + stretch,
            corrections=unheard | corrections if own else unheard,
            **uncertainty(replace(fit.guess, model=careful), priors, own=own)._asdict(),
        )


def _fit(guess: Guess, priors: Priors, steps: int, *, own: bool) -> _Fit:
    """Improve the terms, the tags and the sizes of the errors in turn.

    Unless the anchors' `own` terms are kept, they only limit what each step can tell of the shared ones.
    """
    ranged, log_posterior, variances = np.isfinite(guess.at.seen.values[:, RANGE]), 0.0, dict[str, float]()
    guess = guess.relocated()
    for _ in range(steps if own or len(guess.reported) else 1):
        guess = guess.with_cosine_errors()
        if own or ranged.any():
            adjusted = guess.adjusted_terms(priors)
            terms = adjusted if own else np.zeros_like(adjusted)
            terms[-1, columns.RANGE_TERMS] = adjusted[-1, columns.RANGE_TERMS].clip([-30, -0.3], [30, 0.3])
            guess = guess.with_terms(terms)
        guess = guess.relocated()
        if len(guess.reported):
            guess, log_posterior, variances = improve_error_model(guess)
    return _Fit(guess, log_posterior + priors.log_density(guess.at.terms), variances)
