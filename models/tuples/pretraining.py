"""Training the built-in model on random sites, from the simulator alone."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.tuples.tables import SiteTables
from crossfix.models.tuples.batches import Atlas, Batch, batches, regrouped, with_faults
from crossfix.models.tuples.fitting import fit, losses, run
from crossfix.models.tuples.network import Network
from crossfix.models.tuples.simulation import simulated
from crossfix.simulator.random_sites import random_site

log = logging.getLogger(__name__)

SHARDS, STEPS = 28, 40_000
RATE, WEIGHT_DECAY = 4e-3, 0.03
LINKS_PER_BATCH = 2560
#: The share of fixes whose scene's traits the network is told, as its anchors' code. So a code has a meaning before
#: any survey, and a survey only has to find it.
TOLD_SHARE = 0.3
#: A shard has this many sites of each kind, and this many fixes in each. Tables of wall losses make a building costly.
_SITES = {"room": (80, 220), "hall": (10, 320), "building": (8, 1000)}
#: Larger sites teach nothing more, since a fix uses only the anchors around it.
_MAX_ANCHORS = 32
_STEPS_PER_SAVE = 2000

Shard = tuple[Atlas, list[Batch]]


def simulate_shard(number: int) -> Shard:
    """Draw sites, and fixes in them. The number is the seed."""
    rng, sites, parts, anchors = np.random.default_rng(number), [], [], 0
    for kind, (count, fixes) in _SITES.items():
        for _ in range(count):
            while len((site := random_site(rng, kind)).anchors) > _MAX_ANCHORS:
                pass
            sites.append(SiteTables(site))
            parts += batches(sites[-1], with_faults(simulated(site, rng, fixes), rng), first_anchor=anchors)
            anchors += len(site.anchors)
    return Atlas.of(sites), regrouped(parts, LINKS_PER_BATCH, rng)


def kept_shard(number: int, folder: Path) -> Shard:
    """Return a shard from a folder, where it is put the first time."""
    path = folder / f"shard-{number}.pt"
    if not path.exists():
        log.info("simulating shard %d", number)
        atlas, found = simulate_shard(number)
        torch.save([tuple(atlas), [tuple(batch) for batch in found]], path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    tables, parts = torch.load(path, weights_only=True)
    return Atlas(*tables), [Batch(*part) for part in parts]


def pretrain(shards: list[Shard], steps: int, save: Callable[[Network], None]) -> Network:
    """Train a new network, and `save` it now and then."""
    network, rng, recent = Network(), np.random.default_rng(0), []
    pool = [(atlas, batch) for atlas, found in shards for batch in found]

    def step_losses() -> Iterator[Tensor]:
        while True:
            for index in rng.permutation(len(pool)):
                atlas, batch = pool[index]
                codes = batch.traits * (torch.rand(len(batch.floor)) < TOLD_SHARE)
                yield losses(*run(network, atlas, batch, codes[:, None]), batch).mean()

    def tick(done: int, loss: float) -> None:
        recent.append(loss)
        if done % _STEPS_PER_SAVE == 0 or done == steps:
            log.info("step %d of %d: loss %.4f", done, steps, np.nanmean(recent))
            recent.clear()
            save(network)

    fit(network, step_losses(), steps, RATE, WEIGHT_DECAY, tick)
    return network
