"""A coarse-to-fine search of a posterior, and the position and radius that its cells give."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crossfix.locating.likelihood.posterior import Posterior

#: The first level has two to this power cells.
FIRST_HALVINGS = 7
#: Each later level halves the best cells this often.
HALVINGS = 3


@dataclass(frozen=True)
class Effort:
    """How a posterior is searched and summed up."""

    #: Each level splits this many cells, until they are about this size (x, y, z).
    kept: int
    finest_m: tuple[float, float, float]
    #: The position is the middle of the cells within this many of the posterior's typical widths of it.
    widths: float


SHARP = Effort(12, (0.08, 0.08, 0.5), 3)
#: For IQ and for few anchors, whose posteriors are wider and lean more on the height.
BROAD = Effort(24, (0.08, 0.08, 0.25), 6)


@dataclass(frozen=True)
class Cells:
    """Cells of several sizes that tile each fix's box."""

    centre_m: np.ndarray  # (fix, xyz, cell)
    width_m: np.ndarray  # (fix, cell): the longer horizontal side
    log_mass: np.ndarray  # (fix, cell)


@lru_cache(maxsize=256)
def _levels(to_halve: tuple[int, ...]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each level's size (xyz,) and its children's offsets (xyz, child) from their parent, in a unit box."""
    left, size = np.array(to_halve), np.ones(3)
    levels: list[tuple[np.ndarray, np.ndarray]] = []
    while not levels or left.sum() > 0:
        offsets = np.zeros((3, 1))
        for _ in range(HALVINGS if levels else FIRST_HALVINGS):
            axis = left.argmax() if left.max() > 0 else left[:2].argmax()
            left[axis] -= 1
            size[axis] /= 2
            step = np.eye(3)[:, axis, None] * size[axis] / 2
            offsets = np.hstack([offsets - step, offsets + step])
        levels.append((size.astype(np.float32), offsets.astype(np.float32)))
    return levels


def _pick(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Take cells (fix, kept) from the last axis of values (fix, xyz, cell)."""
    return values.take(np.arange(0, values.size, values.shape[2]).reshape(-1, 3, 1) + cells[:, None])


def search(posterior: Posterior, halvings: np.ndarray, kept: int) -> Cells:
    """Tile a posterior's boxes, splitting each level's `kept` best cells until the sides are halved (xyz,) times."""
    levels = _levels(tuple(halvings.tolist()))
    extent_m = posterior.boxes.extent_m.astype(np.float32)
    fix = np.arange(len(extent_m))[:, None]
    parents_m = extent_m[..., None] / 2
    centres_m, widths_m, log_masses = [], [], []
    for level, (size, offsets) in enumerate(levels, 1):
        centre_m = (parents_m[:, :, None] + (extent_m[..., None] * offsets)[..., None]).reshape(len(fix), 3, -1)
        size_m = extent_m * size
        log_mass = posterior.log_density(centre_m, size_m) + np.log(size.prod())
        if level < len(levels):
            best = np.argpartition(log_mass, -kept, axis=1)[:, -kept:]
            parents_m = _pick(centre_m, best)
            log_mass[fix, best] = -np.inf  # Their children take their place.
        centres_m.append(centre_m)
        widths_m.append(np.broadcast_to(size_m[:, :2].max(axis=1, keepdims=True), log_mass.shape))
        log_masses.append(log_mass)
    return Cells(np.concatenate(centres_m, axis=2), np.hstack(widths_m), np.hstack(log_masses))


@dataclass(frozen=True)
class Summary:
    """What a posterior says of each fix."""

    position_m: np.ndarray  # (fix, xyz)
    peak_m: np.ndarray  # (fix, xyz): the centre of the densest cell
    covariance_m2: np.ndarray  # (fix, xy, xy), about the position
    radius95_m: np.ndarray  # (fix,)


def summarize(cells: Cells, widths: float) -> Summary:
    """Find the middle of each posterior's main peak, and the circle about it that holds 95% of the whole posterior."""
    fix = np.arange(len(cells.log_mass))[:, None]
    mass = np.exp(np.maximum(cells.log_mass - cells.log_mass.max(axis=1, keepdims=True), -40))
    mass /= mass.sum(axis=1, keepdims=True)
    own_m2 = np.square(cells.width_m) / 6
    peak_m = _pick(cells.centre_m, (mass / own_m2).argmax(axis=1, keepdims=True))

    def squared_distance_m2(point_m: np.ndarray) -> np.ndarray:
        offset_m2 = np.square(cells.centre_m[:, :2] - point_m[:, :2])
        return offset_m2[:, 0] + offset_m2[:, 1] + own_m2

    # A mean would fall between two peaks, and follow far outliers. This is a mean in which cells weigh less as
    # they lie further than the posterior's typical width from the estimate.
    position_m = (cells.centre_m @ mass[..., None] + peak_m) / 2
    for _ in range(3):
        distance_m2 = squared_distance_m2(position_m)
        width_m2 = widths**2 / (mass / distance_m2).sum(axis=1, keepdims=True)
        weight = mass / np.square(distance_m2 + width_m2)
        position_m = cells.centre_m @ (weight / weight.sum(axis=1, keepdims=True))[..., None]

    distance_m2 = squared_distance_m2(position_m)
    order = np.argsort(distance_m2, axis=1) + fix * mass.shape[1]
    edge = order[fix, (mass.take(order).cumsum(axis=1) < 0.95).sum(axis=1, keepdims=True)]
    offset_m = cells.centre_m[:, :2] - position_m[:, :2]
    covariance_m2 = (offset_m * mass[:, None]) @ offset_m.mT + np.eye(2) * (mass * own_m2).sum(axis=1)[
        :, None, None
    ] / 2
    return Summary(position_m[..., 0], peak_m[..., 0], covariance_m2, np.sqrt(distance_m2.take(edge[:, 0])))
