"""The recipe for `tuples`: simulate first, then the survey."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from crossfix.models.job import Trained, TrainingJob, errors_m
from crossfix.models.tuples.batches import Batch, batches, simulated, with_faults
from crossfix.models.tuples.fitting import fit
from crossfix.models.tuples.network import Tuples
from crossfix.models.tuples.sampler import SurveySampler
from crossfix.shared.reports import Joined
from crossfix.survey.folds import deal, some_of
from crossfix.survey.points import point_of
from crossfix.survey.radius import radius_factor

STEPS = 4500
RATE, SURVEY_RATE = 8e-3, 5e-3
#: How often training meets each simulated fix.
REPEATS = 8
#: A longer training repeats them more, which keeps its memory under 2 GB.
MAX_POOL_BATCHES = 2500
#: A survey of this many points gets the full rate, and this share of the steps for each fold. Fewer points get less of
#: both, since the network would learn their echoes by heart.
MANY_POINTS, SURVEY_SHARE = 140, 0.14
#: A survey of up to this many points is left out one point at a time. A larger one falls into `FOLDS` parts.
FEW_POINTS, FOLDS = 6, 4
_BATCHES_PER_DRAW = 8
_SCORED_FIXES = 4000


class Pretrained(NamedTuple):
    """A model that knows only the site file, and the batches that it learned from."""

    model: Tuples
    pool: list[Batch]


class _Score(NamedTuple):
    fixes: Joined
    error_m: np.ndarray  # (fix,)
    radius_m: np.ndarray  # (fix,)


def train_tuples(job: TrainingJob) -> Trained:
    """Train the default model."""
    return then_survey(simulate_first(job), job)


def simulate_first(job: TrainingJob) -> Pretrained:
    """Train on random rooms and hardware that fit the site file."""
    rng, model, steps = np.random.default_rng(job.seed), Tuples(job.site), job.steps or STEPS
    # A fix with more anchors costs more and teaches more.
    size = 512 // round(model.slots**0.5)
    pool: list[Batch] = []
    wanted = min(steps // REPEATS + 1, MAX_POOL_BATCHES)
    while len(pool) < wanted:
        pool += batches(model, with_faults(simulated(model, rng, _BATCHES_PER_DRAW * size), rng), size, real=False)
        job.progress("Simulating", min(len(pool), wanted), wanted)
    done = count(1)
    fit(model, _shuffled(pool, rng), steps, RATE, lambda: job.progress("Training", next(done), steps))
    with torch.no_grad():
        model.codes[:, len(job.site.anchors) :] = model.codes[:, : len(job.site.anchors)]
    return Pretrained(model, pool)


def then_survey(start: Pretrained, job: TrainingJob) -> Trained:
    """Learn from the job's survey, if it has one, and scale the radius on points that were left out.

    One copy is tuned for each fold of the survey, and their weights are averaged. So every point is both learned
    from and scored, and never by the same copy.
    """
    torch.manual_seed(job.seed)
    rng = np.random.default_rng([job.seed, 1])
    model, scores = (deepcopy(start.model), []) if job.survey is None else _tuned(start, job, job.survey, rng)
    validated = [] if job.validation is None else [_score(model, job.validation, _SCORED_FIXES)]
    if not scores + validated:
        fixes, error_m, _ = _score(model, simulated(model, rng, _SCORED_FIXES).joined(job.site), _SCORED_FIXES)
        return Trained(model, fixes, error_m, simulated=True)
    fixes, error_m, radius_m = _pooled(scores + validated)
    model.radius_scale *= radius_factor(error_m, radius_m, point_of(job.site, fixes.truth_m))
    fixes, error_m, _ = _pooled(validated or scores)
    return Trained(model, fixes, error_m)


def _tuned(
    start: Pretrained, job: TrainingJob, joined: Joined, rng: np.random.Generator
) -> tuple[Tuples, list[_Score]]:
    """Return the mean of the folds' models, and how each did on the points that it had not seen."""
    point = point_of(job.site, joined.truth_m)
    points = int(point.max()) + 1
    folds = points if points <= FEW_POINTS else FOLDS
    fold = deal(point, folds, job.seed)
    boldness = min(0.07 + 0.93 * points / MANY_POINTS, 1)
    steps = max(round(boldness * SURVEY_SHARE * (job.steps or STEPS)), 5)
    done, states, scores = count(1), [], []
    for index in range(folds):
        model = deepcopy(start.model)
        stream = _mixed(
            model, SurveySampler(model, joined[fold != index] if folds > 1 else joined, rng), start.pool, rng
        )
        fit(
            model,
            stream,
            steps,
            boldness * SURVEY_RATE,
            lambda: job.progress("Survey", next(done), steps * folds),
        )
        states.append(model.state_dict())
        if folds > 1:
            scores.append(_score(model, joined[fold == index], _SCORED_FIXES // folds))
    model.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]})
    return model, scores


def _shuffled(pool: list[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """Go through batches for ever."""
    while True:
        yield from (pool[index] for index in rng.permutation(len(pool)))


def _mixed(model: Tuples, survey: SurveySampler, pool: list[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """Yield batches that are half surveyed and half simulated, so that the model stays sound where nobody surveyed."""
    size, others = len(pool[0].real) // 2, _shuffled(pool, rng)
    while True:
        for batch in batches(model, with_faults(survey.draw(_BATCHES_PER_DRAW * size), rng), size, real=True):
            yield Batch(*(torch.cat([a, b[..., :size]], -1) for a, b in zip(batch, next(others), strict=True)))


def _score(model: Tuples, joined: Joined, most: int) -> _Score:
    joined = joined[some_of(len(joined), most)]
    return _Score(joined, *errors_m(model, joined))


def _pooled(scores: list[_Score]) -> _Score:
    fixes, error_m, radius_m = zip(*scores, strict=True)
    return _Score(Joined.concat(list(fixes)), np.concatenate(error_m), np.concatenate(radius_m))
