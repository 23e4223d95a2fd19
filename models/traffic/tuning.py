"""What `crossfix train` does with traffic: self-training, in which a model's smoothed tracks stand in for a survey.

The teacher is the model with all anchors and with the fixes before and after. The student sees one fix, made of links
that were moved to a new place, some of them blocked or lost. So it cannot copy the teacher's answers, and learns how
the links of this site err. The student never becomes the teacher: a second such round made the errors larger.
"""

import logging
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from crossfix.locating.engine import NeuralEngine
from crossfix.locating.engines import bundle_engine
from crossfix.models.job import TrafficCheck, Trained, TrainingJob
from crossfix.models.traffic.agreement import Disagreement
from crossfix.models.traffic.places import MIN_ANCHORS, PLACE_M, Placed, bounded, placed_by
from crossfix.models.tuples import training
from crossfix.models.tuples.export import trace_stages
from crossfix.models.tuples.network import Network
from crossfix.models.tuples.training import Tuner
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import BUILTIN, Site
from crossfix.simulator.miscalibration import recalibrated
from crossfix.survey.points import point_of, point_weights, squares
from crossfix.survey.radius import radius_factor
from crossfix.survey.score import horizontal_error_m

log = logging.getLogger(__name__)

#: Traffic must cover this many places, or those that are held out could not tell a gain from luck.
MIN_PLACES = 40
#: Traffic gets this share of a survey's steps and rate, since its positions are only estimates.
STEPS_SHARE, RATE_SHARE = 0.3, 0.5


class NothingLearnedError(InputError):
    """The traffic cannot be shown to make the model better."""


def train_with_traffic(job: TrainingJob) -> Trained:
    """Tune the built-in model to the job's survey and then to its traffic, of which it may lack either or both."""
    if job.traffic is None:
        return training.train_tuples(job)
    torch.set_flush_denormal(False)  # See `train_tuples`.
    rng, raw = np.random.default_rng(job.seed), bounded(recalibrated(job.traffic, job.site, None))
    if job.survey is None:
        return _from_builtin(job, raw, rng)
    tuner, surveyed = training.tuned_to_survey(job, rng)
    try:
        return _from_survey(job, raw, deepcopy(tuner), surveyed, rng)
    except NothingLearnedError as error:
        log.warning("the model is tuned on the survey alone: %s", error)
        return surveyed


def _from_builtin(job: TrainingJob, raw: Joined, rng: np.random.Generator) -> Trained:
    start = _builtin(job.site)
    held, rest = _split(job, placed_by(start, raw), raw, "")
    job.progress("Calibrating", 0, 1)
    site = training.calibrated_site(job.site, calibrated(job.site, rest))
    teacher = _builtin(site)
    taught = placed_by(teacher, rest).spread(site).as_survey(site, rest)
    tuner = Tuner(job.site, site, taught)
    job.progress("Calibrating", 1, 1)
    _tune(job, tuner, taught, rng)
    return _checked(job, tuner, start, teacher, raw, held)


def _from_survey(job: TrainingJob, raw: Joined, tuner: Tuner, surveyed: Trained, rng: np.random.Generator) -> Trained:
    """Go on from a survey's model. Where the survey has been, its truth is the better teacher."""
    assert job.survey is not None
    start = _engine(job.site, tuner.network)
    placed = placed_by(start, raw).away_from(job.site, job.survey.truth_m)
    held, rest = _split(job, placed, raw, " that the survey does not")
    site = tuner.site
    taught = placed_by(start, rest).away_from(site, job.survey.truth_m).spread(site).as_survey(site, rest)
    _tune(job, tuner, Joined.concat([recalibrated(job.survey, job.site, site), taught]), rng)
    trained = _checked(job, tuner, start, start, raw, held)
    # The new model has seen all of the survey, so the figures are those from before the traffic.
    return trained if job.validation is not None else replace(surveyed, model=trained.model, traffic=trained.traffic)


def _split(job: TrainingJob, placed: Placed, raw: Joined, which: str) -> tuple[Placed, Joined]:
    """Return a few fixes of each place that is held out, and the traffic that may be learned from."""
    places = len(np.unique(placed.place(job.site))) if len(placed.fix) else 0
    if places < MIN_PLACES:
        raise NothingLearnedError(
            f"the fixes with no ground truth (true_x_m, true_y_m) cover {places} squares of {PLACE_M:g} m{which}, and "
            f"it takes {MIN_PLACES} to learn from them and check the result. Record tags that move around the site, "
            f"where {MIN_ANCHORS} or more anchors hear them"
        )
    held = placed.where(placed.held_out(job.site, job.seed))
    return held.spread(job.site), raw[np.setdiff1d(np.arange(len(raw)), held.fix)]


def _tune(job: TrainingJob, tuner: Tuner, taught: Joined, rng: np.random.Generator) -> None:
    steps = job.steps or round(STEPS_SHARE * training.usual_steps(tuner.site))
    boldness = min((squares(tuner.site, taught.truth_m, PLACE_M).max() + 1) / training.MANY_POINTS, 1)
    rehearsal, tick = training.rehearsal_for(tuner.site_tables, rng), training.ticker(job, steps, "Tuning on traffic")
    tuner.tune(taught, rehearsal, steps, RATE_SHARE * boldness * training.RATE, tick)


def _checked(
    job: TrainingJob, tuner: Tuner, start: NeuralEngine, teacher: NeuralEngine, raw: Joined, held: Placed
) -> Trained:
    """Refuse a model that is not better, and scale the radius of one that is.

    `start` is what the user had, and `teacher` is the same after any calibration on the traffic.
    """
    raw, place, tuned = raw[held.fix], held.place(job.site), _engine(job.site, tuner.finished())
    before, untuned, after = (Disagreement.of(engine, raw, place) for engine in (start, teacher, tuned))
    check = TrafficCheck(raw, place, before.typical_deg, after.typical_deg)
    scale = max(_radius_scale(teacher, tuned, raw, place), training.MIN_RADIUS_SCALE)
    if job.validation is not None:
        return replace(_validated(job.validation, tuner, teacher, scale), traffic=check)
    if not after.beats(before) or after.typical_deg > untuned.typical_deg:
        advice = "More traffic, over more of the site, may do better"
        if untuned.beats(before):
            advice = f"Calibration alone gives {untuned.typical_deg:.2f}: run `crossfix calibrate`, and use `builtin`"
        raise NothingLearnedError(
            f"tuning on the traffic did not clearly help. At {place.max() + 1} places held out, the anchors disagree "
            f"by {before.typical_deg:.2f} degrees before and by {after.typical_deg:.2f} after. {advice}"
        )
    return Trained(tuner.finished(scale), raw[:0], np.empty(0), traffic=check)


def _validated(validation: Joined, tuner: Tuner, teacher: NeuralEngine, scale: float) -> Trained:
    """Judge by ground truth, which is better than agreement."""
    fixes, error_m, radius_m = training.scored(tuner.finished(), tuner.given, validation)
    found = teacher.locate(recalibrated(fixes, tuner.given, teacher.site))
    errors_m = np.stack([horizontal_error_m(found.position_m, fixes.truth_m), error_m])
    point, both = point_of(tuner.given, fixes.truth_m), np.isfinite(errors_m).all(axis=0)
    if not both.any():
        raise NothingLearnedError("no fix of --validate is answered both before and after tuning on the traffic")
    before_m, after_m = errors_m[:, both] @ point_weights(point[both])
    if after_m >= before_m:
        raise NothingLearnedError(
            f"tuning on the traffic did not help. The mean error on --validate is {before_m:.3f} m before and "
            f"{after_m:.3f} m after"
        )
    return Trained(tuner.finished(max(scale, radius_factor(error_m, radius_m, point))), fixes, error_m)


def _radius_scale(teacher: NeuralEngine, tuned: NeuralEngine, raw: Joined, place: np.ndarray) -> float:
    """Return the factor that makes the tuned radii as wide as the teacher's at the median place.

    The tuned ones are too narrow: they were learned against positions that share the links' errors.
    """
    old, new = (engine.locate(calibrated(engine.site, raw)) for engine in (teacher, tuned))
    both = old.answered & new.answered
    if not both.any():
        return 1.0
    ratio = old.radius95_m[both] / new.radius95_m[both]
    return float(np.quantile(ratio, 0.5, weights=point_weights(place[both]), method="inverted_cdf"))


def _builtin(site: Site) -> NeuralEngine:
    return bundle_engine(site, load_bundle(BUILTIN, site))


def _engine(given: Site, network: Network) -> NeuralEngine:
    return bundle_engine(given, Bundle.portable(trace_stages(network), network.tuning, {}))
