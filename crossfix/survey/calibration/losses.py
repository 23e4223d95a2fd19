"""Fitting what walls and slabs take from a signal, to the levels that a survey received."""

from collections import Counter

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from crossfix.radio.cells import Cells
from crossfix.radio.levels import LevelKind
from crossfix.radio.propagation import effective_loss_db
from crossfix.radio.walls import WallLosses
from crossfix.shared.site import Site
from crossfix.shared.site.building import Floor, Wall
from crossfix.survey.calibration.survey import Survey

#: A true loss is taken to be within about this factor of the site file's.
_USUAL_FACTOR = 2.0
#: Losses are fitted as the logarithms of themselves plus this, so that a loss of 0 can grow.
_OFFSET_DB = 1.0
#: Beyond this a barrier lets nothing through, and levels cannot tell more.
_MAX_DB = 60.0
#: A loss keeps its value unless the fit moves it by this much, and by this share.
_MIN_CHANGE_DB, _MIN_CHANGE = 0.5, 0.1
#: Only the commonest kinds of barrier have their loss fitted. Each costs time, and needs paths through it.
_MAX_KINDS = 16

#: What barriers share if they share a loss: whether they are slabs, their material, and their own `loss_db`.
Kind = tuple[bool, str | None, float | None]


def _kind(barrier: Wall | Floor) -> Kind:
    return isinstance(barrier, Floor), barrier.material, barrier.loss_db


class _TrialLosses(WallLosses):
    """Stands in for the engine's tables, with exact paths and with losses that can be set."""

    def __init__(self, site: Site) -> None:
        self._site, self.barrier_loss_db = site, site.building.barrier_loss_db.astype(float)
        #: By the links' anchors and places: (link, barrier), 1 where a path crosses.
        self._crossed: dict[bytes, csr_array] = {}

    def loss_db(self, anchor: np.ndarray, offset_m: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """See `WallLosses`. Each link has one cell."""
        if (key := anchor.tobytes() + offset_m.tobytes()) not in self._crossed:
            site = self._site
            crossings = site.building.crossings(
                site.path_origins_m[anchor], site.positions_m[anchor] + offset_m[..., 0].T
            )
            shape = len(anchor), len(self.barrier_loss_db)
            self._crossed[key] = csr_array((np.ones(len(crossings[0])), crossings), shape=shape)
        return effective_loss_db(self._crossed[key] @ self.barrier_loss_db)[:, None]


def fit_losses(site: Site, survey: Survey) -> Site:
    """Find the losses under which the engine's own model of levels and silence makes the survey likeliest.

    Anchors that heard nothing count too. Without them, only the packets that got through would speak for a wall.
    """
    survey, building = survey.sample, site.building
    evidence = LevelKind(site).read(survey.joined, site.error_model)
    kinds = [_kind(barrier) for barrier in building.barriers]
    free = [kind for kind, _ in Counter(kinds).most_common(_MAX_KINDS)]
    member = np.array([[kind == each for each in free] for kind in kinds])  # (barrier, kind)
    given_db = building.barrier_loss_db[member.argmax(axis=0)].astype(float)
    start, trial, position_m = np.log(given_db + _OFFSET_DB), _TrialLosses(site), survey.position_m[:, None]

    def cost(logs: np.ndarray) -> float:
        trial.barrier_loss_db = np.where(
            member.any(axis=1), member @ (np.exp(logs) - _OFFSET_DB), building.barrier_loss_db
        )
        truth = Cells.at(position_m, building.floor_of(position_m[..., 2]), trial)
        log_likelihood = sum(survey.weight @ levels.log_likelihood(truth)[:, 0] for levels in evidence)
        return np.square((logs - start) / np.log(_USUAL_FACTOR)).sum() / 2 - log_likelihood

    bounds = [np.log([_OFFSET_DB, _MAX_DB + _OFFSET_DB])] * len(free)
    # The step of the finite differences stands well above the rounding of the evidence, which is in float32.
    best = minimize(cost, start, method="L-BFGS-B", bounds=bounds, tol=1e-6, options={"eps": 1e-3}).x
    fitted_db = np.exp(best) - _OFFSET_DB
    moved = np.abs(fitted_db - given_db) > np.maximum(_MIN_CHANGE_DB, _MIN_CHANGE * given_db)
    return _with_losses(site, {free[index]: round(float(fitted_db[index]), 1) for index in np.flatnonzero(moved)})


def _with_losses(site: Site, losses_db: dict[Kind, float]) -> Site:
    """A wall that names only a material follows `[materials]`. Other walls, and slabs, get a `loss_db` of their own.

    A slab is not built like a wall of its material, so it keeps its loss when that material's changes.
    """
    materials = {
        material: loss_db for (slab, material, own_db), loss_db in losses_db.items() if not slab and own_db is None
    }
    walls = [
        wall if wall.loss_db is None else wall.model_copy(update={"loss_db": losses_db.get(_kind(wall), wall.loss_db)})
        for wall in site.walls
    ]
    floors, slabs_db = list(site.floors), site.building.barrier_loss_db[len(site.building.segments_m) :]
    for index, given_db in enumerate(slabs_db.tolist(), 1):
        if (kind := _kind(floors[index])) in losses_db or floors[index].material in materials:
            floors[index] = floors[index].model_copy(update={"loss_db": losses_db.get(kind, round(given_db, 2))})
    return site.changed(materials=site.materials | materials, walls=walls, floors=floors)
