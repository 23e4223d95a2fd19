"""The recipe for `tuples`: simulate first, then the survey."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch

from models.job import Job, Trained, errors_m
from models.tuples.batches import Batch, batches, simulated, with_faults
from models.tuples.fitting import fit
from models.tuples.network import Tuples

STEPS = 10_000
RATE = 8e-3


def shuffled(pool: list[Batch], rng: np.random.Generator) -> Iterator[Batch]:
    """Go through batches for ever."""
    while True:
        yield from (pool[index] for index in rng.permutation(len(pool)))


def train_tuples(job: Job) -> Trained:
    """Train the default model."""
    rng, model, steps = np.random.default_rng(job.seed), Tuples(job.site), job.steps or STEPS
    size, pool = 512 // round(model.slots**0.5), []
    while len(pool) < steps / 12:
        pool += batches(model, with_faults(simulated(model, rng, 8 * size), rng), size, real=False)
    done = count(1)
    fit(model, shuffled(pool, rng), steps, RATE, lambda: job.progress("Training", next(done), steps))
    with torch.no_grad():
        model.codes[:, len(job.site.anchors) :] = model.codes[:, : len(job.site.anchors)]
    held_out = job.validation or simulated(model, rng, 1000).joined(job.site)
    error_m, radius_m = errors_m(model, held_out)
    model.radius_scale *= float(np.nanquantile(error_m / radius_m, 0.95))
    return Trained(model, held_out, error_m, simulated=job.validation is None)
