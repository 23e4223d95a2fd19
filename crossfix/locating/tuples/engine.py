"""Running a bundle of format 2, whose three files serve every anchor of any site.

encoder      an anchor's rows as in `engines.neural`, `SiteTables.encoder`  ->  embedding (fix, feature)
tuple        embeddings (fix, host and neighbour, feature), heard (fix, host and neighbour)  ->  latent (fix, feature)
combination  latents (fix, slot, feature), anchor and heard (fix, slot), the strongest first; `anchor_table` and
             `WallLosses.tables_db`  ->  solution (fix, number): the nine that `_estimates` unpacks, and then
             the bearings (xyz, slot)
"""

import hashlib
from functools import cached_property

import numpy as np
import orjson

from crossfix.locating.engines.neural import Latents, NeuralEngine, encoder_inputs
from crossfix.locating.fixes import Estimates
from crossfix.locating.tuples.geometry import origin_m
from crossfix.locating.tuples.pairing import MAX_SLOTS, MIN_SLOTS, neighbours
from crossfix.locating.tuples.tables import SiteTables
from crossfix.radio.walls import LAYERS, SQUARES, wall_losses
from crossfix.shared.bundles.bundle import (
    COMBINATION,
    ENCODER,
    TUPLE,
    Bundle,
    BundleLayout,
    PortableManifest,
    TupleSpec,
)
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: A latent starts with its link's strength, and then the direction (xyz) of its strongest wave in the world.
STRENGTH, DIRECTION = 0, slice(1, 4)
#: A fix is given only if its floor is at least this likely, since the radius says nothing of a wrong one.
LEAST_FLOOR_CHANCE = 0.6
#: A position stays this far under the next floor, so that its height names the floor that the model chose.
_UNDER_CEILING_M = 0.15


class TuplesEngine(NeuralEngine):
    """Each anchor with an array hosts one tuple: itself and its nearest neighbour."""

    def __init__(self, site: Site, bundle: Bundle) -> None:
        super().__init__(site, bundle)
        assert isinstance(bundle.manifest, PortableManifest)
        tuning = bundle.manifest.tuning
        self._tables = SiteTables(self.site, tuning)
        self._radius_scale = tuning.radius_scale if tuning else 1.0

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return neighbours(self.site)

    def _layout(self) -> BundleLayout:
        site, neighbour = self.site, self._neighbours.tolist()
        return BundleLayout(
            architecture="tuples",
            distributed=True,
            encoders=tuple(ENCODER if count else None for count in site.element_counts),
            tuples=tuple(
                TupleSpec(host=host, members=tuple(dict.fromkeys([host, neighbour[host]])), file=TUPLE)
                for host in np.flatnonzero(site.element_counts).tolist()
            ),
            combination=COMBINATION,
            origin_m=tuple(origin_m(site).tolist()),
        )

    @property
    def needs(self) -> str:
        """What a fix must have."""
        return "this tuples model takes IQ, from enough anchors to tell the floor"

    def part(self, index: int) -> int:
        """Return 16 bits of a digest of the host's pose, array and calibration, with which its latents are made."""
        geometry = self.site.geometry[self.site.anchor_ids[self.layout.tuples[index].host]]
        return int.from_bytes(hashlib.sha256(orjson.dumps(geometry, option=orjson.OPT_SORT_KEYS)).digest()[:2])

    def prepare_anchor(self, anchor: int) -> None:
        """See `NeuralEngine`."""
        super().prepare_anchor(anchor)
        if self.site.element_counts[anchor]:
            self._tables.encoder(anchor)

    def prepare_server(self) -> None:
        """See `NeuralEngine`."""
        super().prepare_server()
        _ = self.combination_tables

    @cached_property
    def combination_tables(self) -> dict[str, np.ndarray]:
        """The combination's inputs that are the same for all fixes."""
        walls = wall_losses(self.site)
        losses_db = walls.tables_db if walls else np.zeros(LAYERS * SQUARES**2, np.float32)
        return {"anchors": self._tables.anchors, "losses_db": losses_db}

    def embed(self, anchor: int, joined: Joined) -> np.ndarray:
        """See `NeuralEngine`."""
        rows = encoder_inputs(joined, self.site.element_counts[anchor], self.submodel(ENCODER).inputs)
        return self.submodel(ENCODER)(rows, self._tables.encoder(anchor))["embedding"]

    def fuse(self, index: int, embeddings: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """See `NeuralEngine`."""
        if heard.shape[1] == 1:  # The site's only anchor has no neighbour.
            embeddings, heard = np.pad(embeddings, ((0, 0), (0, 1), (0, 0))), np.pad(heard, ((0, 0), (0, 1)))
        return super().fuse(index, embeddings, heard)

    def combine(self, latents: Latents, fixes: int) -> Estimates:
        """See `NeuralEngine`. A latent counts if its host heard the packet."""
        rows = np.flatnonzero(latents.heard[:, 0])
        return self._solve(latents.fix[rows], self.members[latents.index[rows], 0], latents.values[rows], fixes)

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Run every stage in one process, on the links that there are. Anchors that are not `up` give none."""
        site, reports = self.site, joined.reports
        used = (site.element_counts > 0) & (True if up is None else up)
        rows = np.flatnonzero(reports.usable_iq() & used[reports.anchor])
        rows = rows[np.argsort(reports.anchor[rows], kind="stable")]
        first = rows[run_starts(reports.anchor[rows], joined.fix[rows])]
        fix, anchor = joined.fix[first], reports.anchor[first]
        if not len(rows):
            return self._solve(fix, anchor, np.empty((0, self.latent_size), np.float32), len(joined))
        by_anchor = np.split(rows, np.flatnonzero(run_starts(reports.anchor[rows]))[1:])
        own = np.concatenate([self.embed(reports.anchor.item(each[0]), joined.where(each)) for each in by_anchor])

        key, wanted = (index.astype(np.int64) * len(joined) + fix for index in (anchor, self._neighbours[anchor]))
        other = key.searchsorted(wanted).clip(max=len(key) - 1)
        heard = np.column_stack([np.ones(len(key), bool), (key[other] == wanted) & (wanted != key)])
        latents = self.fuse(0, np.stack([own, own[other] * heard[:, 1:]], 1), heard)
        return self._solve(fix, anchor, latents, len(joined))

    def _solve(self, fix: np.ndarray, anchor: np.ndarray, latents: np.ndarray, fixes: int) -> Estimates:
        """Run the combination on links (link, ...), of which each fix takes its strongest."""
        bearings = np.full((fixes, len(self.site.anchors), 3), np.nan, np.float32)
        bearings[fix, anchor] = latents[:, DIRECTION]
        order = np.lexsort((anchor, -latents[:, STRENGTH], fix))
        counts = np.bincount(fix, minlength=fixes)
        starts, used = counts.cumsum() - counts, np.minimum(counts, MAX_SLOTS)
        solution = np.full((fixes, 9), np.nan)
        # Fixes of about the same size run together. A slot that is only padding repeats the strongest link.
        sizes = np.where(used > 0, -(-used // MIN_SLOTS) * MIN_SLOTS, 0)
        for size in set(sizes.tolist()) - {0}:
            own, slot = np.flatnonzero(sizes == size), np.arange(size)
            heard = slot < used[own, None]
            link = order[starts[own, None] + slot * heard]
            inputs = {"latents": latents[link], "anchor": anchor[link].astype(np.int64), "heard": heard.astype("f4")}
            found = self.submodel(COMBINATION)(inputs, self.combination_tables)["solution"]
            solution[own] = found[:, :9]
            bearings[own[:, None], inputs["anchor"]] = found[:, 9:].reshape(-1, 3, size).mT
        return self._estimates(solution, used, bearings)

    def _estimates(self, solution: np.ndarray, anchors: np.ndarray, bearings: np.ndarray) -> Estimates:
        """Unpack (fix, 9): x, y, z; the covariance's xx, xy and yy; the radius; the floor and its chance."""
        building, (low_m, high_m) = self.site.building, self.site.building.tag_box_m[:, :2]
        position_m, radius_m, floor_chance = solution[:, :3] + self.layout.origin_m, solution[:, 6], solution[:, 8]
        floor = np.nan_to_num(solution[:, 7]).astype(int).clip(0, len(building.levels_m) - 1)
        highest_m = building.ceilings_m[floor] - _UNDER_CEILING_M
        position_m[:, 2] = position_m[:, 2].clip(building.levels_m[floor], highest_m)
        # A position that the model moved onto the area's edge must not be rounded off it.
        inside_m = position_m[:, :2].clip(low_m, high_m)
        position_m[:, :2] = np.where(np.abs(inside_m - position_m[:, :2]) < 1e-3, inside_m, position_m[:, :2])
        position_m[~(floor_chance >= LEAST_FLOOR_CHANCE)] = np.nan
        covariance_m2 = solution[:, [3, 4, 4, 5]].reshape(-1, 2, 2) * self._radius_scale**2
        return Estimates(position_m, covariance_m2, radius_m * self._radius_scale, anchors, bearings)
