"""Running a portable bundle, whose three files serve every anchor of any site. These are the inputs of format 3.

encoder      an anchor's `encoder_inputs`, `SiteTables.encoder`  ->  embedding (fix, feature)
tuple        embeddings (fix, host and neighbour, feature), heard (fix, host and neighbour)  ->  latent (fix, feature)
combination  latents (fix, slot, feature), anchor and heard (fix, slot), the strongest first; silent_anchor and silent
             (fix, silent slot); `SiteTables.combination`  ->  solution (fix, number): the `SOLUTION_COLUMNS`, and
             then the bearings (xyz, slot)
"""

import hashlib
from abc import abstractmethod
from copy import copy
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np
import orjson

from crossfix.locating.engine import Latents, NeuralEngine
from crossfix.locating.fixes import Estimates
from crossfix.locating.likelihood.engine import LikelihoodEngine
from crossfix.locating.submodel import encoder_inputs
from crossfix.locating.tuples.geometry import origin_m
from crossfix.locating.tuples.others import with_other_receivers
from crossfix.locating.tuples.pairing import (
    LEVEL_BOUNDS_DBM,
    MAX_SLOTS,
    MIN_SLOTS,
    anchors_nearby,
    contenders,
    first_silent,
    neighbours,
)
from crossfix.locating.tuples.sides import Sides
from crossfix.locating.tuples.tables import SiteTables
from crossfix.radio.levels import levels_dbm
from crossfix.radio.propagation import DB_PER_NEPER
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.bundles.manifests import COMBINATION, ENCODER, TUPLE, BundleLayout, PortableManifest, TupleSpec
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

#: A latent starts with its link's strength, and then the direction (xyz) of its strongest wave in the world.
STRENGTH, DIRECTION = 0, slice(1, 4)
#: What the combination says of a fix, and the width of each. See `crossfix.models.tuples.combination.Solution`.
SOLUTION_COLUMNS = {
    "position_m": 3,
    "covariance_m2": 3,
    "with_height_m2": 3,
    "radius95_m": 1,
    "floor": 1,
    "floor_chance": 1,
    "outside_logit": 1,
}
#: A fix is given only if its floor is at least this likely, since the radius says nothing of a wrong one.
MIN_FLOOR_CHANCE = 0.6
#: A position stays this far under the next floor, so that its height names the floor that the model chose.
_UNDER_CEILING_M = 0.15

#: By name, a column (fix,) or several (fix, column).
SolutionColumns = dict[str, np.ndarray]


class PortableEngine(NeuralEngine):
    """What formats 2 and 3 share. Each anchor with an array hosts one tuple: itself and its nearest neighbour."""

    takes_others = True
    #: Whether a link's strength is as `CLEAN_WAVE_DB` says.
    _ranks_by_level = False

    def __init__(self, site: Site, bundle: Bundle, tables: type[SiteTables], columns: dict[str, int]) -> None:
        """`tables` makes the format's inputs, and `columns` names its outputs."""
        assert isinstance(bundle.manifest, PortableManifest)
        site, tuning = bundle.manifest.reading_of(site), bundle.manifest.tuning
        self._tables, self._neighbours = tables(site, tuning), neighbours(site)
        #: (anchor, 3, 3): with learned poses, what turns the direction in each anchor's latents.
        self._turns: np.ndarray | None = None
        #: For other receivers. Most sites have none, so the engine is made when first needed, and copies share it.
        self._error_model, self._opened_likelihood = site.error_model, list[LikelihoodEngine]()
        self._radius_scale, self._solution_size = tuning.radius_scale if tuning else 1.0, sum(columns.values())
        self._columns = {
            name: slice(end - width, end) if width > 1 else end - 1
            for (name, width), end in zip(columns.items(), accumulate(columns.values()), strict=True)
        }
        layout = BundleLayout(
            architecture="tuples",
            distributed=True,
            encoders=tuple(ENCODER if count else None for count in site.element_counts),
            tuples=tuple(
                TupleSpec(host=host, members=tuple(dict.fromkeys([host, self._neighbours.item(host)])), file=TUPLE)
                for host in np.flatnonzero(site.element_counts).tolist()
            ),
            combination=COMBINATION,
            origin_m=tuple(origin_m(site).tolist()),
        )
        super().__init__(site, bundle, layout)

    @abstractmethod
    def _silence(self, strongest: np.ndarray, heard: np.ndarray, up: np.ndarray | None) -> dict[str, np.ndarray]:
        """Return further inputs (fix, ...), from the strongest anchors (fix,) and all that heard (fix, anchor)."""

    @abstractmethod
    def _settle(self, solved: SolutionColumns) -> None:
        """Bring the combination's answers, in the site's coordinates, into line with the building."""

    def _with_poses(self, site: Site) -> Self:
        """The anchors go on as they were, whichever site file they read. Only the combination learns of the poses.

        A latent's direction is all of it that is in the world's frame.
        """
        other = copy(self)
        other.site, other._tables = site, self._tables.with_poses(site)
        other._opened_likelihood = []
        other._turns = (site.rotations @ self.site.rotations.mT).astype(np.float32)
        return other

    @property
    def needs(self) -> str:
        """What a fix must have."""
        return "this tuples model takes IQ from enough anchors to tell the floor, or else angles, ranges or levels"

    def part(self, index: int) -> int:
        """Return 16 bits of a digest of the host's pose, array and calibration, with which its latents are made."""
        geometry = self._tables.site.geometry[self.site.anchor_ids[self.layout.tuples[index].host]]
        return int.from_bytes(hashlib.sha256(orjson.dumps(geometry, option=orjson.OPT_SORT_KEYS)).digest()[:2])

    def prepare_anchor(self, anchor: int) -> None:
        """See `NeuralEngine`."""
        super().prepare_anchor(anchor)
        if self.site.element_counts[anchor]:
            self._tables.encoder(anchor)

    def prepare_server(self) -> None:
        """See `NeuralEngine`."""
        super().prepare_server()
        _ = self._tables.combination

    def embed(self, anchor: int, joined: Joined) -> np.ndarray:
        """See `NeuralEngine`."""
        rows = encoder_inputs(joined, self.site.element_counts[anchor], self.submodel(ENCODER).inputs)
        return self.submodel(ENCODER)(rows, self._tables.encoder(anchor))["embedding"]

    def fuse(self, index: int, embeddings: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """See `NeuralEngine`."""
        if heard.shape[1] == 1:  # The site's only anchor has no neighbour.
            embeddings, heard = np.pad(embeddings, ((0, 0), (0, 1), (0, 0))), np.pad(heard, ((0, 0), (0, 1)))
        return super().fuse(index, embeddings, heard)

    def combine(self, latents: Latents, fixes: int, up: np.ndarray | None = None) -> Estimates:
        """See `NeuralEngine`. A latent counts if its host heard the packet."""
        rows = np.flatnonzero(latents.heard[:, 0])
        return self._solve(latents.fix[rows], self.members[latents.index[rows], 0], latents.values[rows], fixes, up)

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Run every stage in one process, and weigh other receivers' reports with the outcome."""
        others = self.left_to_others(joined.reports)
        if not others.any():
            return self._from_iq(joined, up, bearings)
        # An array that gave only a level or an angle has not been silent.
        also_heard = np.zeros((len(joined), len(self.site.anchors)), bool)
        also_heard[joined.fix[others], joined.reports.anchor[others]] = True
        estimates = self._from_iq(joined, up, bearings, also_heard)
        return with_other_receivers(self._likelihood.under(self._error_model), joined, others, estimates, up)

    def left_to_others(self, reports: Reports) -> np.ndarray:
        """Mark (row,) the angles, ranges and levels that come with no IQ."""
        rows = ~reports.has_iq
        return rows & (reports.has_range_or_azimuth | np.isfinite(reports.rssi_dbm)) if rows.any() else rows

    def under(self, error_model: ErrorModel) -> Self:
        """See `Engine`."""
        other = copy(self)
        other._error_model = error_model
        return other

    @property
    def _likelihood(self) -> LikelihoodEngine:
        if not self._opened_likelihood:
            self._opened_likelihood.append(LikelihoodEngine(self.site))
        return self._opened_likelihood[0]

    def _from_iq(
        self, joined: Joined, up: np.ndarray | None, all_bearings: bool, also_heard: np.ndarray | bool = False
    ) -> Estimates:
        """Run the model on the links that there are. Anchors that are not `up` give none.

        Links that are too weak to count in their fix are not encoded, unless their bearings are wanted.
        """
        site, reports = self.site, joined.reports
        used = (site.element_counts > 0) & (True if up is None else up)
        rows = np.flatnonzero(reports.usable_iq() & used[reports.anchor])
        rows = rows[np.argsort(reports.anchor[rows], kind="stable")]
        starts = run_starts(reports.anchor[rows], joined.fix[rows])
        link, fix, anchor = starts.cumsum() - 1, joined.fix[rows[starts]], reports.anchor[rows[starts]]
        if not len(rows):
            return self._solve(fix, anchor, np.empty((0, self.latent_size), np.float32), len(joined), up)
        key, wanted = (index.astype(np.int64) * len(joined) + fix for index in (anchor, self._neighbours[anchor]))
        other = key.searchsorted(wanted).clip(max=len(key) - 1)
        heard = np.column_stack([np.ones(len(key), bool), (key[other] == wanted) & (wanted != key)])

        hosts = encoded = np.ones(len(fix), bool)
        if self._ranks_by_level and not all_bearings and np.bincount(fix).max() > MAX_SLOTS:
            power_mw = np.exp(levels_dbm(reports)[rows].clip(*LEVEL_BOUNDS_DBM) / DB_PER_NEPER)
            hosts = contenders(DB_PER_NEPER * np.log(np.bincount(link, power_mw) / np.bincount(link)), fix)
            encoded = hosts | (np.bincount(other, hosts & heard[:, 1], len(fix)) > 0)
            rows, also_heard = rows[encoded[link]], also_heard | np.zeros((len(joined), len(site.anchors)), bool)
            also_heard[fix, anchor] = True
        own = np.zeros((len(fix), self.embedding_size(0)), np.float32)
        by_anchor = np.split(rows, np.flatnonzero(run_starts(reports.anchor[rows]))[1:])
        own[encoded] = np.vstack([self.embed(reports.anchor.item(each[0]), joined.where(each)) for each in by_anchor])
        pairs = own.take(np.column_stack([np.flatnonzero(hosts), other[hosts]]), axis=0)
        pairs[~heard[hosts, 1], 1] = 0
        return self._solve(fix[hosts], anchor[hosts], self.fuse(0, pairs, heard[hosts]), len(joined), up, also_heard)

    def _solve(
        self,
        fix: np.ndarray,
        anchor: np.ndarray,
        latents: np.ndarray,
        fixes: int,
        up: np.ndarray | None,
        also_heard: np.ndarray | bool = False,
    ) -> Estimates:
        """Run the combination on links (link, ...), of which each fix takes its strongest."""
        if self._turns is not None:
            latents = latents.copy()
            latents[:, DIRECTION] = np.matvec(self._turns[anchor], latents[:, DIRECTION])
        bearings = np.full((fixes, len(self.site.anchors), 3), np.nan, np.float32)
        bearings[fix, anchor] = latents[:, DIRECTION]
        any_heard = np.zeros((fixes, len(self.site.anchors)), bool) | also_heard
        any_heard[fix, anchor] = True
        order = np.lexsort((anchor, -latents[:, STRENGTH], fix))
        counts = np.bincount(fix, minlength=fixes)
        starts, used = counts.cumsum() - counts, np.minimum(counts, MAX_SLOTS)
        solution = np.full((fixes, self._solution_size), np.nan)
        # Fixes of about the same size run together. A slot that is only padding repeats the strongest link.
        sizes = np.where(used > 0, -(-used // MIN_SLOTS) * MIN_SLOTS, 0)
        for size in set(sizes.tolist()) - {0}:
            own, slot = np.flatnonzero(sizes == size), np.arange(size)
            heard = slot < used[own, None]
            link = order[starts[own, None] + slot * heard]
            inputs = {
                "latents": latents.take(link, 0),
                "anchor": anchor[link].astype(np.int64),
                "heard": heard.astype("f4"),
            }
            inputs |= self._silence(inputs["anchor"][:, 0], any_heard[own], up)
            found = self.submodel(COMBINATION)(inputs, self._tables.combination)["solution"]
            solution[own] = found[:, : self._solution_size]
            bearings[own[:, None], inputs["anchor"]] = found[:, self._solution_size :].reshape(-1, 3, size).mT
        return self._estimates({name: solution[:, own] for name, own in self._columns.items()}, used, bearings)

    def _estimates(self, solved: SolutionColumns, anchors: np.ndarray, bearings: np.ndarray) -> Estimates:
        building, scale = self.site.building, self._radius_scale
        solved["position_m"] = position_m = solved["position_m"] + self.layout.origin_m
        solved["floor"] = floor = np.fmax(solved["floor"], 0).astype(int).clip(max=len(building.levels_m) - 1)
        self._settle(solved)
        position_m[:, 2] = position_m[:, 2].clip(
            building.levels_m[floor], building.ceilings_m[floor] - _UNDER_CEILING_M
        )
        position_m[~(solved["floor_chance"] >= MIN_FLOOR_CHANCE)] = np.nan
        covariance_m2 = solved["covariance_m2"][:, [0, 1, 1, 2]].reshape(-1, 2, 2) * scale**2
        with_height_m2 = solved.get("with_height_m2", np.zeros_like(position_m))
        return Estimates(position_m, covariance_m2, solved["radius95_m"] * scale, anchors, bearings, with_height_m2)


class TuplesEngine(PortableEngine):
    """Format 3."""

    _ranks_by_level = True

    def __init__(self, site: Site, bundle: Bundle) -> None:
        super().__init__(site, bundle, SiteTables, SOLUTION_COLUMNS)

    @cached_property
    def _nearby(self) -> np.ndarray:
        return anchors_nearby(self.site)

    @cached_property
    def _sides(self) -> Sides:
        return Sides(self.site.building)

    def prepare_server(self) -> None:
        """See `NeuralEngine`."""
        super().prepare_server()
        _ = self._nearby, self._sides

    def _silence(self, strongest: np.ndarray, heard: np.ndarray, up: np.ndarray | None) -> dict[str, np.ndarray]:
        nearby = self._nearby[strongest]
        is_silent = ~heard[np.arange(len(heard))[:, None], nearby]
        anchor, silent = first_silent(nearby, is_silent if up is None else is_silent & up[nearby])
        slots = max(np.count_nonzero(silent.any(axis=0)), 1)  # An empty one costs as much as a full one.
        return {"silent_anchor": anchor[:, :slots], "silent": silent[:, :slots].astype(np.float32)}

    def _settle(self, solved: SolutionColumns) -> None:
        """A tag that is called outside is on the ground, whichever floor's anchors heard it best."""
        building, position_m, floor = self.site.building, solved["position_m"], solved["floor"]
        outside = solved["outside_logit"] > 0
        if outside.any():
            position_m[outside, 2] -= building.levels_m[floor[outside]] - building.levels_m[building.ground_floor]
            floor[outside], solved["floor_chance"][outside] = building.ground_floor, 1
        self._sides.put(position_m, floor, outside)
