"""The ways from a tag to an anchor: direct, off one or two surfaces of an enclosure, and off scatterers.

`crossfix.radio.echoes` traces the reflections, and numbers the surfaces. Vectors are in the site's axes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from crossfix.radio.echoes import CEILING, FLOOR, NO_SURFACE, images
from crossfix.radio.enclosure import Enclosure
from crossfix.shared.geometry import phasor
from crossfix.shared.site import Furniture
from crossfix.simulator.conditions import SCATTERERS, Conditions, amplitude, uniform

#: (image, bounce): the surfaces that each image's path meets. Only one order of two that form a corner is possible,
#: so one is listed. The direct path comes first, then the six single bounces, then the double ones.
_BOUNCES = np.array(
    [(NO_SURFACE, NO_SURFACE), *((surface, NO_SURFACE) for surface in range(6))]
    + [(a, b) for a, b in product(range(6), repeat=2) if a // 2 < b // 2 or (a // 2 == b // 2 and a != b)]
)
IMAGES = len(_BOUNCES)
#: A scatterer is no point: adding this to each leg keeps its echo finite beside a tag or an anchor.
_SCATTERER_SIZE_M = 0.3
#: However many obstacles a path meets, some energy bends round them.
_MAX_OBSTACLES_DB = 35
#: (side wall, image): 1 where an image's path meets that wall.
SIDE_WALLS_MET = (np.arange(4)[:, None, None] == _BOUNCES).any(axis=2).astype(np.float32)


def _first_alike(surfaces: tuple[int, ...]) -> np.ndarray:
    """Group the paths that bounce alike off some surfaces, and return each one's (path,) group as its first member.

    A path off a scatterer is a group of its own.
    """
    met = [[surface for surface in bounces if surface in surfaces] for bounces in _BOUNCES.tolist()]
    return np.array([*map(met.index, met), *range(IMAGES, IMAGES + SCATTERERS)])


#: Paths that look the same from above meet the same tall obstacles; those alike from the side, the same low ones.
_ROUTE, _TIER = _first_alike((0, 1, 2, 3)), _first_alike((FLOOR, CEILING))
#: (path,): how readily low obstacles catch a path. One that dips to the floor meets far more of them.
_LOWNESS = np.array([*(0.4 + 3 * (_BOUNCES == FLOOR).any(axis=1)), *[0.4] * SCATTERERS], np.float32)


@dataclass(frozen=True)
class Paths:
    """The paths of links between a tag and an anchor. The direct one is first."""

    #: (xyz, link, path): from the anchor to the tag's image, or to the scatterer.
    arrival_m: np.ndarray
    #: (xyz, link, path): along the leg that leaves the tag, as long as `arrival_m` or up to the scatterer.
    departure_m: np.ndarray
    length_m: np.ndarray  # (link, path)
    #: complex (vertical and horizontal, link, path): the field that arrives, over the tag's at 1 m, without the delay.
    field: np.ndarray


def trace(
    scenes: Conditions, around: Enclosure, tag_m: np.ndarray, scatterer_m: np.ndarray, strength_m: np.ndarray
) -> Paths:
    """Find the paths from tags (link, xyz), with a scene, an enclosure and `draw_scatterers`' results for each link.

    All places count from the link's anchor.
    """
    found = images(around, tag_m, _BOUNCES, scenes.permittivity)
    scatterers_m = scatterer_m.transpose(2, 0, 1).astype(np.float32)
    to_scatterers_m = scatterers_m - found.arrival_m[..., :1]
    first_m, last_m = norm(to_scatterers_m) + _SCATTERER_SIZE_M, norm(scatterers_m) + _SCATTERER_SIZE_M
    roughness = np.pad(scenes.reflectivity, ((0, 0), (0, 1)), constant_values=1)
    roughened = roughness[:, _BOUNCES[:, 0]] * roughness[:, _BOUNCES[:, 1]]
    mirrored = found.reflection / found.length_m * roughened * _radiated(scenes, found.departure)
    return Paths(
        np.concatenate([found.arrival_m, scatterers_m], 2),
        np.concatenate([found.departure * found.length_m, to_scatterers_m], 2),
        np.concatenate([found.length_m, first_m + last_m], 1),
        np.concatenate([mirrored, strength_m.transpose(2, 0, 1) / (first_m * last_m)], 2),
    )


def _radiated(scenes: Conditions, departure: np.ndarray) -> np.ndarray:
    """Return the field (vertical and horizontal, link, image) that tags send along unit vectors (xyz, link, image)."""
    field = scenes.tag_field.T[..., None] * (1 + (scenes.tag_lobe.T[..., None] * departure).sum(axis=0))
    if scenes.tag_dipole.any():
        # A dipole's field is the part of its axis that lies across the path.
        (x, y, z), axis = departure, scenes.tag_dipole.T[..., None]
        across = np.stack([axis[2] - z * (axis * departure).sum(axis=0), axis[1] * x - axis[0] * y])
        field += across / np.sqrt(x**2 + y**2 + 1e-9)
    return field


def norm(vectors_m: np.ndarray) -> np.ndarray:
    """Return the lengths (...) of vectors (xyz, ...), never zero."""
    return np.sqrt(vectors_m[0] ** 2 + vectors_m[1] ** 2 + vectors_m[2] ** 2 + 1e-6)


def random_obstacles(paths: Paths, scenes: Conditions, rng: np.random.Generator) -> np.ndarray:
    """Return what unknown furniture does to each path, as a factor (link, path). Longer paths meet more of it.

    Obstacles fall on a path as a Poisson process: tall ones, at 0.6 of the scene's rate, and low ones.
    """
    links, count = paths.length_m.shape
    flat_m = paths.arrival_m[:2]
    # A reflection off a wall just behind the anchor or the tag runs beside the direct path, and shares its fate.
    beside = (flat_m[0] - flat_m[0, :, :1]) ** 2 + (flat_m[1] - flat_m[1, :, :1]) ** 2 < uniform(
        rng, 0.5, 2, links, 1
    ) ** 2
    first = count * np.arange(links)[:, None]
    expected = scenes.obstacles_per_m[:, None] * paths.length_m
    loss = np.zeros((links, count), np.float32)
    for shared, rate in ((np.where(beside, 0, _ROUTE), 0.6), (np.where(beside, _TIER, np.arange(count)), _LOWNESS)):
        # One draw says both whether a path is blocked and, scaled to the chance of that, how badly.
        draw = uniform(rng, 0, 1, links * count)[first + shared]
        loss += np.maximum(1 - draw / (1 - np.exp(-rate * expected - 1e-4)), 0)
    loss_db = np.minimum(loss * scenes.obstacle_db[:, None], _MAX_OBSTACLES_DB)
    # What passes through an obstacle or bends round it is also shifted in phase, the more the greater the loss.
    return amplitude(-loss_db) * phasor((0.1 + 0.2 * loss_db) * uniform(rng, -1, 1, links, count))


def through_furniture(
    paths: Paths, furniture: Sequence[Furniture], anchor_m: np.ndarray, tag_m: np.ndarray
) -> np.ndarray:
    """Return the factor (link, path) by which boxes on a path's first or last leg weaken it.

    By the slab method, a leg meets a box if the stretches of it that are level with the box on each axis overlap.
    """
    legs_m = np.stack([paths.arrival_m, paths.departure_m], 1)
    per_m = 1 / np.where(legs_m == 0, np.float32(1e-9), legs_m)
    start_m = np.stack([anchor_m, tag_m])
    loss_db = np.zeros(paths.length_m.shape, np.float32)
    for box in furniture:
        low, high = (
            (corner_m - start_m).transpose(2, 0, 1).astype(np.float32)[..., None] * per_m
            for corner_m in (np.array(box.min_m), np.array(box.max_m))
        )
        enters, leaves = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
        loss_db[(np.maximum(enters, 0) < np.minimum(leaves, 1)).any(axis=0)] += box.loss_db
    return amplitude(-loss_db)
