"""The recipe for `tuples`: simulate first, then the survey."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from typing import NamedTuple

import numpy as np
import torch

from models.job import Job, Trained, errors_m, point_of, point_weights
from models.tuples.batches import Batch, batches, simulated, with_faults
from models.tuples.fitting import fit
from models.tuples.network import Tuples
from models.tuples.survey import Survey
from shared.reports import Joined

STEPS = 7000
RATE, SURVEY_RATE = 8e-3, 5e-3
#: How often training meets each simulated fix.
REPEATS = 12
#: Steps on the survey, over all folds, for each step on the simulation.
SURVEY_SHARE = 0.12
#: A survey of up to this many points is left out one point at a time. A larger one falls into `FOLDS` parts.
FEW_POINTS, FOLDS = 6, 4
_BATCHES_PER_DRAW = 8
_SCORED_FIXES = 4000


class Simulated(NamedTuple):
    """A model that knows only the site file, and the batches that it learned from."""

    model: Tuples
    pool: list[Batch]


def train_tuples(job: Job) -> Trained:
    """Train the default model."""
    return then_survey(simulate_first(job), job)


def simulate_first(job: Job) -> Simulated:
    """Train on random rooms and hardware that fit the site file."""
    rng, model, steps = np.random.default_rng(job.seed), Tuples(job.site), job.steps or STEPS
    # A fix with more anchors costs more and teaches more.
    size, pool = 512 // round(model.slots**0.5), []
    while len(pool) < steps / REPEATS:
        pool += batches(model, with_faults(simulated(model, rng, _BATCHES_PER_DRAW * size), rng), size, real=False)
        job.progress("Simulating", min(len(pool) * REPEATS, steps), steps)
    done = count(1)
    fit(model, _shuffled(pool, rng), steps, RATE, lambda: job.progress("Training", next(done), steps))
    with torch.no_grad():
        model.codes[:, len(job.site.anchors) :] = model.codes[:, : len(job.site.anchors)]
    return Simulated(model, pool)


def then_survey(start: Simulated, job: Job) -> Trained:
    """Learn from the job's survey, if it has one, and scale the radius on points that were left out.

    One copy is tuned for each fold of the survey, and their weights are averaged. So every point both teaches and
    vouches for the model, and no packet vouches for its twin.
    """
    rng, model = np.random.default_rng([job.seed, 1]), deepcopy(start.model)
    scores: list[tuple[Joined, np.ndarray, np.ndarray]] = []
    if job.survey is not None:
        point = point_of(job.survey.truth_m)
        points = int(point.max()) + 1
        folds = points if points <= FEW_POINTS else FOLDS
        fold = rng.permutation(points)[point] % folds
        steps, done, states = max(round(SURVEY_SHARE * (job.steps or STEPS) / max(folds, FOLDS)), 5), count(1), []
        for index in range(folds):
            tuned = deepcopy(start.model)
            survey = Survey(tuned, job.survey[fold != index] if folds > 1 else job.survey, rng)
            stream = _mixed(tuned, survey, start.pool, rng)
            fit(tuned, stream, steps, SURVEY_RATE, lambda: job.progress("Survey", next(done), steps * folds))
            states.append(tuned.state_dict())
            if folds > 1:
                scores.append(_score(tuned, job.survey[fold == index], _SCORED_FIXES // folds))
        model.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]})

    if job.validation is not None:
        scores.append(_score(model, job.validation, _SCORED_FIXES))
    is_simulated = not scores
    if is_simulated:
        scores.append(_score(model, simulated(model, rng, _SCORED_FIXES).joined(job.site), _SCORED_FIXES))
    parts, error_parts_m, radius_parts_m = zip(*scores, strict=True)
    held_out, error_m = Joined.concat(parts), np.concatenate(error_parts_m)
    model.radius_scale *= _radius_scale(held_out, error_m / np.concatenate(radius_parts_m))
    if job.validation is not None:
        held_out, error_m, _ = scores[-1]
    return Trained(model, held_out, error_m, simulated=is_simulated)


def _shuffled(pool: list[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """Go through batches for ever."""
    while True:
        yield from (pool[index] for index in rng.permutation(len(pool)))


def _mixed(model: Tuples, survey: Survey, pool: list[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """Yield batches that are half surveyed and half simulated, so that the model stays sound where nobody surveyed."""
    size, others = len(pool[0].real) // 2, _shuffled(pool, rng)
    while True:
        for batch in batches(model, with_faults(survey.draw(_BATCHES_PER_DRAW * size), rng), size, real=True):
            yield Batch(*(torch.cat([a, b[..., :size]], -1) for a, b in zip(batch, next(others), strict=True)))


def _score(model: Tuples, joined: Joined, most: int) -> tuple[Joined, np.ndarray, np.ndarray]:
    """Return at most `most` of some fixes, with their errors and radii (fix,)."""
    joined = joined[:: -(-len(joined) // most)]
    return joined, *errors_m(model, joined)


def _radius_scale(held_out: Joined, ratio: np.ndarray) -> float:
    """Return the factor that makes the radius hold 95% of the errors, from their ratios (fix,) to it."""
    answered = np.isfinite(ratio)
    if not answered.any():
        return 1.0
    weights = point_weights(held_out[answered])
    scale = float(np.quantile(ratio[answered], 0.95, weights=weights, method="inverted_cdf"))
    # A few points are unlikely to include a bad one.
    return scale * (1 + 0.5 / (point_of(held_out.truth_m).max() + 1))
