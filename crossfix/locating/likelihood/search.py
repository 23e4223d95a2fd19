"""A best-first search of a posterior: the tiles that hold most of it are cut up, again and again."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from crossfix.locating.likelihood.posterior import Posterior
from crossfix.locating.likelihood.spaces import CENTRE, FIELDS, LOG_CHANCE, SIZE, empty_tiles

#: Each round cuts up this many tiles. Twice as many change no mean error by 1%, and ten miss more peaks among walls.
KEPT = 12
#: A tile is cut into eight, by halving its longest side three times over.
HALVINGS = 3
CHILDREN = 1 << HALVINGS


@dataclass(frozen=True)
class Effort:
    """How a posterior is searched and summed up."""

    #: A tile's height counts as this share of its length, since heights matter less than the plan.
    height_share: float
    #: The position is the middle of the tiles within this many of the posterior's typical widths of it.
    widths: float


SHARP = Effort(0.16, 3)
#: For IQ and for few anchors, whose posteriors are wider and lean more on the height.
BROAD = Effort(0.32, 6)
#: For one anchor's reported angles. Their posterior has a long tail, which would draw a wide mean away from the anchor.
ONE_ANCHOR_WIDTHS = 2


def _children() -> np.ndarray:
    """Return the first fields (field, cut, child) of the tiles in one of size 1. A cut is the axes that it halves."""
    table = np.zeros((3**HALVINGS, LOG_CHANCE + 1, CHILDREN), np.float32)
    for children, axes in zip(table, product(range(3), repeat=HALVINGS), strict=True):
        children[SIZE] = 1
        for bit, axis in enumerate(axes):
            children[SIZE][axis] /= 2
            children[axis] += children[SIZE][axis] * ((np.arange(CHILDREN) >> bit & 1) - 0.5)
        children[LOG_CHANCE] = np.log(children[SIZE][2])
    return table.swapaxes(0, 1).copy()


_CHILDREN = _children()
_HALVES = 0.5 ** np.arange(HALVINGS, dtype=np.float32)
_DIGITS = 3 ** np.arange(HALVINGS)[::-1]


def search(posterior: Posterior, rounds: int, effort: Effort) -> tuple[np.ndarray, np.ndarray]:
    """Return tiles (fix, field, tile) and their log masses (fix, tile), which are -inf for those that were cut up."""
    first = posterior.space.first_tiles()
    fixes, _, done = first.shape
    tiles = empty_tiles(fixes, done + rounds * KEPT * CHILDREN)
    log_mass = np.empty((fixes, tiles.shape[2]), np.float32)
    tiles[..., :done], log_mass[:, :done] = first, posterior.log_mass(first)
    first_tile, weights = np.arange(fixes)[:, None] * tiles.shape[2], np.array([1, 1, effort.height_share], np.float32)
    for _ in range(rounds):
        best = first_tile + np.argpartition(log_mass[:, :done], -KEPT, axis=1)[:, -KEPT:]
        log_mass.put(best, -np.inf)
        parents = tiles.swapaxes(0, 1).reshape(FIELDS, -1).take(best, axis=1).swapaxes(0, 1)
        children = _cut(parents, posterior.space.blur_m(parents).mT * weights)
        start, done = done, done + children.shape[2]
        tiles[..., start:done], log_mass[:, start:done] = children, posterior.log_mass(children)
    return tiles, log_mass


def _cut(parents: np.ndarray, lengths_m: np.ndarray) -> np.ndarray:
    """Cut up tiles (fix, field, tile) whose sides count as so long (fix, tile, axis)."""
    candidates_m = (lengths_m[..., None] * _HALVES).reshape(*lengths_m.shape[:2], -1)
    cut = np.argsort(-candidates_m, axis=2)[..., :HALVINGS] // HALVINGS @ _DIGITS
    children = parents.swapaxes(0, 1).repeat(CHILDREN, axis=2)
    shares = _CHILDREN.take(cut, axis=1).reshape(-1, *children.shape[1:])
    children[CENTRE] += children[SIZE] * shares[CENTRE]
    children[SIZE] *= shares[SIZE]
    children[LOG_CHANCE] += shares[LOG_CHANCE]
    return children.swapaxes(0, 1)
