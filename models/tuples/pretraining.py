"""Training the built-in model on random sites, from the simulator alone."""

import logging
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.tuples.tables import SiteTables
from crossfix.models.tuples.batches import TrainingBatch, atlas_of, batches, regrouped, with_faults
from crossfix.models.tuples.fitting import fit, losses, run
from crossfix.models.tuples.links import Tables
from crossfix.models.tuples.network import Network
from crossfix.models.tuples.simulation import simulated
from crossfix.shared.site import Site
from crossfix.simulator.random_sites import random_site

log = logging.getLogger(__name__)

SHARDS, STEPS = 17, 19_000
WEIGHT_DECAY = 0.03
#: For each round of training: its share of the steps, its highest learning rate, and how much of that rate's fall it
#: goes through. The long round stops at nearly half its rate, and the short one settles the weights.
ROUNDS = ((16 / 19, 3e-3, 0.64), (3 / 19, 1.1e-3, 1.0))
#: The result is the mean of the last weights and those after this share of the steps. The last alone are fitted so
#: closely to the simulator that they do worse on measured IQ.
AVERAGED_WITH = 14 / 19
#: The radius that training learns holds too few of the simulated tags that lie on the floor, so it is widened by this.
RADIUS_FACTOR = 1.15
LINKS_PER_BATCH = 2560
#: The share of fixes whose scene's traits the network is told, as its anchors' code. So a code has a meaning before
#: any survey, and a survey only has to find it.
TOLD_SHARE = 0.3
#: A shard has this many sites of each kind, and this many fixes in each. Tables of wall losses make a building costly.
_SITES = {"room": (44, 280), "hall": (10, 700), "building": (9, 1200)}
#: In this share of the sites, the site file leaves the windows out.
_NO_WINDOWS_SHARE = 0.15
#: Larger sites teach nothing more, since a fix uses only the anchors around it.
_MAX_ANCHORS = 36
_STEPS_PER_SAVE = 2000

Shard = tuple[Tables, list[TrainingBatch]]


def simulate_shard(number: int) -> Shard:
    """Draw sites, and fixes in them. The number is the seed."""
    rng, sites, parts, anchors = np.random.default_rng(number), [], [], 0
    for kind, (drawn, fixes) in _SITES.items():
        for _ in range(drawn):
            while len((site := random_site(rng, kind)).anchors) > _MAX_ANCHORS:
                pass
            sites.append(SiteTables(_without_windows(site) if rng.random() < _NO_WINDOWS_SHARE else site))
            parts += batches(sites[-1], with_faults(simulated(site, rng, fixes), rng), first_anchor=anchors)
            anchors += len(site.anchors)
    return atlas_of(sites), regrouped(parts, LINKS_PER_BATCH, rng)


def _without_windows(site: Site) -> Site:
    """Draw each pane of glass in the material of the wall before it."""
    walls = list(site.walls)
    for index in range(1, len(walls)):
        if walls[index].material == "glass":
            walls[index] = walls[index].model_copy(update={"material": walls[index - 1].material})
    return site.changed(walls=walls)


def kept_shard(number: int, folder: Path) -> Shard:
    """Return a shard from a folder, where it is put the first time."""
    path = folder / f"shard-{number}.pt"
    if not path.exists():
        log.info("simulating shard %d", number)
        atlas, found = simulate_shard(number)
        torch.save([tuple(atlas), [tuple(batch) for batch in found]], path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    tables, parts = torch.load(path, weights_only=True)
    return Tables(*tables), [TrainingBatch(*part) for part in parts]


def pretrain(network: Network, shards: list[Shard], steps: int, save: Callable[[Network], None]) -> None:
    """Train a network, and `save` it now and then."""
    rng, recent, counter = np.random.default_rng(0), [], count(1)
    earlier: dict[str, Tensor] = {}
    pool = [(atlas, batch) for atlas, found in shards for batch in found]

    def step_losses() -> Iterator[Tensor]:
        while True:
            for index in rng.permutation(len(pool)):
                atlas, batch = pool[index]
                codes = batch.traits * (torch.rand(len(batch.floor)) < TOLD_SHARE)
                yield losses(*run(network, atlas, batch, codes[:, None]), batch).mean()

    def tick(_: int, loss: float) -> None:
        recent.append(loss)
        if (done := next(counter)) % _STEPS_PER_SAVE == 0 or done == steps:
            log.info("step %d of %d: loss %.4f", done, steps, np.nanmean(recent))
            recent.clear()
            save(network)
        if done == round(AVERAGED_WITH * steps):
            earlier.update(deepcopy(network.state_dict()))

    for share, rate, fall in ROUNDS:
        taken = round(share * steps)
        fit(network, islice(step_losses(), taken), round(taken / fall), rate, WEIGHT_DECAY, tick)
    network.load_state_dict({name: (last + earlier[name]) / 2 for name, last in network.state_dict().items()})
    network.combination.widen_radius(RADIUS_FACTOR)
