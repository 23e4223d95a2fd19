"""What `crossfix train` does for `tuples`: calibrate the site on a survey, and then tune the built-in model to it."""

import logging
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.engines import bundle_engine
from crossfix.locating.tuples.pairing import MAX_SLOTS, MIN_SLOTS
from crossfix.locating.tuples.tables import SiteTables
from crossfix.models.job import Trained, TrainingJob
from crossfix.models.tuples.batches import TrainingBatch, TrainingFixes, atlas_of, batches, regrouped, with_faults
from crossfix.models.tuples.builtin import builtin_network
from crossfix.models.tuples.export import trace_stages
from crossfix.models.tuples.fitting import fit, losses, run
from crossfix.models.tuples.links import Tables
from crossfix.models.tuples.network import Network
from crossfix.models.tuples.sampler import SurveySampler
from crossfix.models.tuples.simulation import simulated
from crossfix.radio.enclosure import Enclosure
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.bundles.tuning import CODE, TunedAnchor, Tuning
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site
from crossfix.simulator.miscalibration import recalibrated
from crossfix.survey.calibration.calibrate import MIN_POINTS, calibrate
from crossfix.survey.calibration.near_walls import measured_walls_m
from crossfix.survey.folds import deal, some_of
from crossfix.survey.points import point_of
from crossfix.survey.radius import radius_factor
from crossfix.survey.score import horizontal_error_m

log = logging.getLogger(__name__)

#: The steps for a site of up to `_FEW_ANCHORS`. A larger one gets up to `_MAX_STEPS_FACTOR` times as many.
STEPS, _FEW_ANCHORS, _MAX_STEPS_FACTOR = 1100, 4, 2.5
RATE, WEIGHT_DECAY = 6e-3, 0.0
LINKS_PER_BATCH = 768
#: A survey of this many points gets the full rate. Fewer get less, since the network would learn their echoes by heart.
MANY_POINTS = 140
#: One fold of `FOLDS` is held out. A survey of fewer than `POINTS_FOR_ONE_FOLD` has each held out in turn.
FOLDS, POINTS_FOR_ONE_FOLD = 5, 60
#: This share of the steps comes last, on all the points and at this share of the rate.
LAST_STEPS, LAST_RATE = 0.3, 0.5
#: One batch in this many is simulated, so that the model stays sound outside and wherever its codes do not hold.
REHEARSE_EVERY = 5
#: How often a fix is learned from. A simulated one costs more to make.
SURVEY_REPEATS, SIMULATED_REPEATS = 2, 4
#: An anchor's own code moves this much more slowly than the one that all share.
OWN_CODE_PACE = 0.3
#: The radius that tuning learns fits the very links that it saw, and a few dozen held-out points seldom show by how
#: much that is too small. So it is widened by at least this.
MIN_RADIUS_SCALE = 1.15
_SIMULATED_LINKS, _LINKS_PER_DRAW, _SCORED_FIXES = 24_000, 24_000, 4000


class _Score(NamedTuple):
    fixes: Joined
    error_m: np.ndarray  # (fix,)
    radius_m: np.ndarray  # (fix,)


class Tuner(torch.nn.Module):
    """The network and the codes of one site, which has been calibrated."""

    def __init__(self, given: Site, site: Site, survey: Joined | None = None) -> None:
        super().__init__()
        self.given, self.site, self.network = given, site, builtin_network()
        self.site_tables = SiteTables(site)
        #: The surfaces around the anchors whose near walls the survey shows.
        self.walled: dict[int, Enclosure] = {}
        for anchor in range(len(site.anchors)):
            around = self.site_tables.around[anchor]
            measured_m = np.nan if survey is None else measured_walls_m(site, anchor, around, survey, survey.truth_m)
            if (shown := np.isfinite(measured_m)).any():
                self.walled[anchor] = around
                np.copyto(around.clearance_m, np.round(measured_m, 3), where=shown)
        #: The first trait tells the network that it has been given any.
        self.shared_code = torch.nn.Parameter(torch.eye(CODE)[0] * 0.3)
        self.own_codes = torch.nn.Parameter(torch.zeros(len(site.anchors), CODE))

    def tune(
        self, survey: Joined | None, rehearsal: "Rehearsal", steps: int, rate: float, tick: Callable[[], None]
    ) -> None:
        """Take steps on fixes that are made from a survey, or else simulated, with the rehearsal's in between."""
        atlas, pool, rng = rehearsal
        draw = (
            partial(simulated, self.site, rng)
            if survey is None
            else SurveySampler(self.site, self.walled, survey, rng).draw
        )
        own = _drawn(self.site_tables, draw, rng, SIMULATED_REPEATS if survey is None else SURVEY_REPEATS)

        def step_losses() -> Iterator[Tensor]:
            for step in count(1):
                rehearsing = step % REHEARSE_EVERY == 0
                batch = pool[rng.integers(len(pool))] if rehearsing else next(own)
                codes = self._codes()[batch.anchor].permute(2, 0, 1)
                # A survey has no tags outside, so most simulated ones get its codes. So do a few inside, or the network
                # would learn to call all that looks simulated outside.
                if rehearsing:
                    codes = codes * (torch.rand(len(batch.outside)) < 0.15 + 0.6 * batch.outside)
                yield losses(*run(self.network, atlas, batch, codes), batch).mean()

        codes = [self.shared_code, self.own_codes]
        fit(self.network, step_losses(), steps, rate, WEIGHT_DECAY, lambda *_: tick(), codes)

    def finished(self, radius_scale: float = 1.0) -> Network:
        """Return the network with its `Tuning`."""
        site, codes = self.site, self._codes().detach().double().numpy().round(4).tolist()
        anchors = {
            anchor.id: TunedAnchor(
                given=self.given.geometry[anchor.id],
                fitted=anchor,
                clearance_m=self.walled[index].clearance_m.tolist() if index in self.walled else None,
                code=codes[index],
            )
            for index, anchor in enumerate(site.anchors)
            if site.element_counts[index]
        }
        self.network.tuning = Tuning(
            anchors=anchors,
            code=np.mean([tuned.code for tuned in anchors.values()], axis=0).round(4).tolist(),
            tag_box_m=site.building.tag_box_m.tolist(),
            radius_scale=round(radius_scale, 3),
        )
        return self.network

    def _codes(self) -> Tensor:
        return self.shared_code + OWN_CODE_PACE * self.own_codes


class Rehearsal(NamedTuple):
    """What all rounds of tuning share."""

    atlas: Tables
    simulated: list[TrainingBatch]
    rng: np.random.Generator


def train_tuples(job: TrainingJob) -> Trained:
    """Tune the built-in model to the job's survey, and scale its radius on points that were left out.

    With no survey it learns only the site's layout, from simulated fixes.
    """
    # While denormal numbers are flushed to zero, SciPy's k-d tree recurses until it crashes on many equal zeros.
    torch.set_flush_denormal(False)
    rng, given = np.random.default_rng(job.seed), job.site
    if job.survey is None:
        tuner, steps = Tuner(given, given), job.steps or usual_steps(given)
        tuner.tune(None, rehearsal_for(tuner.site_tables, rng), steps, RATE, ticker(job, steps))
        return _scored_alone(tuner.finished(), job, rng)
    return tuned_to_survey(job, rng)[1]


def tuned_to_survey(job: TrainingJob, rng: np.random.Generator) -> tuple[Tuner, Trained]:
    """Calibrate and tune on a job's survey. The tuner holds the trained network, and can go on from it."""
    given = job.site
    assert job.survey is not None
    job.progress("Calibrating", 0, 1)
    site = calibrated_site(given, job.survey)
    tuner = Tuner(given, site, recalibrated(job.survey, given, site))
    job.progress("Calibrating", 1, 1)
    scores = _tune(tuner, job, job.survey, rng)
    if not scores and job.validation is None:
        return tuner, _scored_alone(tuner.finished(), job, rng)
    validated = [] if job.validation is None else [scored(tuner.finished(), given, job.validation)]
    fixes, error_m, radius_m = _pooled(scores + validated)
    factor = radius_factor(error_m, radius_m, point_of(given, fixes.truth_m))
    network = tuner.finished(max(factor, MIN_RADIUS_SCALE))
    return tuner, Trained(network, *_pooled(validated or scores)[:2])


def _scored_alone(network: Network, job: TrainingJob, rng: np.random.Generator) -> Trained:
    """Score a network on the job's validation, or else on simulated fixes."""
    fixes = job.validation
    if fixes is None:
        fixes = simulated(job.site, rng, _SCORED_FIXES, outside_share=0).joined(job.site)
    return Trained(network, *scored(network, job.site, fixes)[:2], simulated=job.validation is None)


def calibrated_site(site: Site, survey: Joined) -> Site:
    """Return the site with the anchors that `crossfix calibrate` would write, or as it is if that is not possible."""
    truth_m = survey.truth_m
    if np.isfinite(truth_m).all() and point_of(site, truth_m).max() + 1 < MIN_POINTS:
        return site
    try:
        calibration = calibrate(site, recalibrated(survey, site, None), prior=False)
    except InputError as error:
        log.warning("the site is used as it is, since it cannot be calibrated: %s", error)
        return site
    for finding in calibration.findings:
        log.warning("%s", finding.message)
    return site.changed(anchors=calibration.fit.site.anchors)


def _tune(tuner: Tuner, job: TrainingJob, given_survey: Joined, rng: np.random.Generator) -> list[_Score]:
    """Tune a copy for each fold that is held out, go on from their mean on all points, and return the folds' scores."""
    site, survey = tuner.site, recalibrated(given_survey, job.site, tuner.site)
    point = point_of(site, survey.truth_m)
    points = int(point.max()) + 1
    fold = deal(point, FOLDS, job.seed)
    held_out = 0 if points == 1 else min(points, FOLDS) if points < POINTS_FOR_ONE_FOLD else 1
    boldness = min(points / MANY_POINTS, 1)
    steps = job.steps or usual_steps(site) * (1 + boldness) / 2
    fold_steps, last_steps = max(round(steps * (1 - LAST_STEPS) / max(held_out, 1)), 2), round(steps * LAST_STEPS)
    rehearsal, tick = rehearsal_for(tuner.site_tables, rng), ticker(job, held_out * fold_steps + last_steps)
    start, states, scores = deepcopy(tuner.state_dict()), [], []
    for index in range(held_out):
        tuner.load_state_dict(start)
        tuner.tune(survey[fold != index], rehearsal, fold_steps, boldness * RATE, tick)
        states.append(deepcopy(tuner.state_dict()))
        scores.append(scored(tuner.finished(), job.site, given_survey[fold == index]))
    tuner.load_state_dict({name: torch.stack([state[name] for state in states or [start]]).mean(0) for name in start})
    tuner.tune(survey, rehearsal, last_steps, LAST_RATE * boldness * RATE, tick)
    return scores


def usual_steps(site: Site) -> int:
    """Return the steps that a large survey of a site gets."""
    growth = (np.count_nonzero(site.element_counts) / _FEW_ANCHORS) ** 0.5
    return round(STEPS * min(max(growth, 1), _MAX_STEPS_FACTOR))


def ticker(job: TrainingJob, steps: int, phase: str = "Tuning") -> Callable[[], None]:
    """Return what to call after each of so many steps."""
    done = count(1)
    return lambda: job.progress(phase, next(done), steps)


def rehearsal_for(site_tables: SiteTables, rng: np.random.Generator) -> Rehearsal:
    """Simulate the fixes that are rehearsed, inside and around a site."""
    site = site_tables.site
    heard = with_faults(simulated(site, rng, _SIMULATED_LINKS // _slots(site), outside_share=0.3), rng)
    return Rehearsal(atlas_of([site_tables]), regrouped(batches(site_tables, heard), LINKS_PER_BATCH, rng), rng)


def _slots(site: Site) -> int:
    return int(np.clip(np.count_nonzero(site.element_counts), MIN_SLOTS, MAX_SLOTS))


def _drawn(
    site_tables: SiteTables, draw: Callable[[int], TrainingFixes], rng: np.random.Generator, repeats: int
) -> Iterator[TrainingBatch]:
    """Yield batches for ever, each of them several times."""
    while True:
        heard = with_faults(draw(_LINKS_PER_DRAW // _slots(site_tables.site)), rng)
        found = regrouped(batches(site_tables, heard), LINKS_PER_BATCH, rng)
        for _ in range(repeats):
            yield from (found[index] for index in rng.permutation(len(found)))


def scored(network: Network, given: Site, joined: Joined) -> _Score:
    """Run a network as its bundle would be run, on fixes that were read with the site as it was given."""
    joined = joined[some_of(len(joined), _SCORED_FIXES)]
    engine = bundle_engine(given, Bundle.portable(trace_stages(network), network.tuning, {}))
    found = engine.locate(recalibrated(joined, given, engine.site))
    return _Score(joined, horizontal_error_m(found.position_m, joined.truth_m), found.radius95_m)


def _pooled(scores: list[_Score]) -> _Score:
    fixes, error_m, radius_m = zip(*scores, strict=True)
    return _Score(Joined.concat(list(fixes)), np.concatenate(error_m), np.concatenate(radius_m))
