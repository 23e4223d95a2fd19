"""The `likelihood` engine: positions from any mix of IQ, angles and ranges, with no training."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from crossfix.locating.engine import Engine, LikelihoodMap
from crossfix.locating.fixes import Estimates
from crossfix.locating.likelihood.beams import SiteArrays
from crossfix.locating.likelihood.links import Evidence, links_of, medians
from crossfix.locating.likelihood.mixture import Mixture, by_kind
from crossfix.locating.likelihood.posterior import Boxes, Posterior
from crossfix.locating.likelihood.prior import Prior, load_occupancy
from crossfix.locating.likelihood.search import BROAD, SHARP, search, summarize
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: The search reaches at least this far beyond the anchors that heard a tag, but a tag is usually nearer to them.
REACH_M = 25.0
NEAR_M = 10.0
#: A fix from no more anchors than this has a broad posterior.
FEW_ANCHORS = 4
#: Links searched together, which keeps the working set in the processor's cache.
LINKS_PER_RUN = 384
#: This many entries of IQ covariance take the room of one more link.
IQ_PRODUCTS_PER_LINK = 1024
#: A map's cells are no smaller than this, and are scored this many at a time.
MIN_MAP_CELL_M = 0.02
MAP_CELLS_PER_RUN = 4096


class LikelihoodEngine(Engine):
    """Finds the place that best explains each fix's reports."""

    name = "likelihood"

    def __init__(self, site: Site, prior: Prior | None = None) -> None:
        """`prior` stands in for the one that the site file names."""
        self.site = site
        self._arrays = SiteArrays(site)
        if prior is None and site.prior is not None:
            prior = Prior(site, load_occupancy(site.folder / site.prior.file), site.prior.floor)
        self._prior = prior
        # Until it has freed a large block, glibc hands each temporary array back to the kernel, which halves the speed.
        np.empty(16 << 20, np.uint8)

    def locate(self, joined: Joined, *, bearings: bool = False) -> Estimates:
        """Estimate every fix of a batch."""
        fixes = len(joined)
        position_m, covariance_m2 = np.full((fixes, 3), np.nan), np.zeros((fixes, 2, 2))
        radius95_m = np.full(fixes, np.inf)
        directions = np.full((fixes, len(self.site.anchors) * bearings, 3), np.nan, np.float32)
        anchors, has_iq = _heard(self.site, joined)
        boxes = self._boxes(joined)
        broad = has_iq | (anchors <= FEW_ANCHORS)
        kept = np.where(broad, BROAD.kept, SHARP.kept)
        finest_m = np.where(broad[:, None], BROAD.finest_m, SHARP.finest_m)
        halvings = np.log2(np.maximum(boxes.extent_m / finest_m, 1)).round().astype(int)
        entries = np.bincount(joined.fix) * joined.reports.iq.shape[1] ** 2
        work = (np.maximum(anchors, 2) + entries // IQ_PRODUCTS_PER_LINK) * kept // SHARP.kept
        for fix, part in _runs(joined, work, [*halvings.T, broad]):
            posterior = self._posterior(part, boxes[fix])
            effort = BROAD if broad[fix[0]] else SHARP
            summary = summarize(search(posterior, halvings[fix[0]], effort.kept), effort.widths)
            found = (anchors[fix] >= 2) & (posterior.support(summary.peak_m) >= 2)
            position_m[fix] = np.where(found[:, None], boxes.origin_m[fix] + summary.position_m, np.nan)
            covariance_m2[fix], radius95_m[fix] = summary.covariance_m2, summary.radius95_m
            for links in posterior.evidence if bearings else ():
                own = links.bearings()
                given = np.isfinite(own[:, 0])
                directions[fix[links.fix[given]], links.anchor[given]] = own[given]
        scale = self.site.error_model.radius_scale
        return Estimates(position_m, covariance_m2 * scale**2, radius95_m * scale, anchors, directions)

    def likelihood_map(self, joined: Joined, max_cells: int = 10_000) -> LikelihoodMap:
        """Return the posterior of a batch of one fix over the part of the site that is searched for it."""
        box = self._boxes(joined)
        width_m, depth_m, height_m = box.extent_m[0].tolist()
        # The smallest cell for which (width / cell + 1) (depth / cell + 1) cells are within the limit.
        spare, half_sum_m = max(max_cells - 1, 1e-3), (width_m + depth_m) / 2
        cell_m = (half_sum_m + np.sqrt(half_sum_m**2 + spare * width_m * depth_m)) / spare
        cell_m = float(np.clip(cell_m, MIN_MAP_CELL_M, max(width_m, depth_m, MIN_MAP_CELL_M)))
        layers = int(np.clip(np.ceil(height_m / max(cell_m, 0.3)), 1, 8))
        size_m = np.array([cell_m, cell_m, height_m / layers])
        shape = (layers, int(np.ceil(depth_m / cell_m)), int(np.ceil(width_m / cell_m)))
        centre_m = ((np.indices(shape)[::-1].reshape(3, -1) + 0.5) * size_m[:, None]).astype(np.float32)
        posterior = self._posterior(joined, box)
        parts = np.array_split(centre_m, 1 + centre_m.shape[1] // MAP_CELLS_PER_RUN, axis=1)
        log_density = np.hstack([posterior.log_density(part[None], size_m[None]) for part in parts]).astype(float)
        probability = np.exp(log_density - log_density.max()).reshape(shape).sum(axis=0)
        return LikelihoodMap(tuple(box.origin_m[0, :2].tolist()), cell_m, probability / probability.sum())

    def _posterior(self, joined: Joined, boxes: Boxes) -> Posterior:
        evidence: list[Evidence] = [
            *self._arrays.beams(joined),
            *(Mixture(self.site, links) for links in by_kind(links_of(joined))),
        ]
        return Posterior(self.site, evidence, self._prior, boxes)

    def _boxes(self, joined: Joined) -> Boxes:
        """Bound each search by the anchors that heard the tag, so that its cost does not follow the site's area."""
        low_m, high_m = self.site.building.tag_box_m
        heard_m = self.site.positions_m[joined.reports.anchor].clip(low_m, high_m)
        first_m, last_m = (edge.reduceat(heard_m, joined.first_row) for edge in (np.minimum, np.maximum))
        spread_m = np.linalg.norm(last_m - first_m, axis=1) / 2
        range_m = medians(joined.reports.range_m, joined.fix, len(joined)).astype(float)
        reach_m = np.fmax(np.maximum(REACH_M, spread_m), 1.5 * range_m)[:, None]
        low_m, high_m = np.maximum(first_m - reach_m, low_m), np.minimum(last_m + reach_m, high_m)
        return Boxes(low_m, high_m - low_m, (first_m + last_m)[:, :2] / 2, spread_m + np.fmax(NEAR_M, range_m))


def _heard(site: Site, joined: Joined) -> tuple[np.ndarray, np.ndarray]:
    """Count (fix,) the anchors that measured something, and mark (fix,) the fixes that have IQ."""
    reports, has_iq = joined.reports, joined.reports.usable_iq()
    used = has_iq | np.isfinite([reports.range_m, reports.azimuth_deg, reports.elevation_deg]).any(axis=0)
    fix = joined.fix[used]
    anchors = np.bincount(fix[run_starts(fix, reports.anchor[used])], minlength=len(joined))
    return anchors, np.bincount(joined.fix, has_iq) > 0


def _runs(joined: Joined, work: np.ndarray, keys: list[np.ndarray]) -> Iterator[tuple[np.ndarray, Joined]]:
    """Split a batch into runs of equal keys (fix,) and bounded work (fix,). Yield their indices and their reports."""
    order = np.lexsort(keys)
    if (order[1:] < order[:-1]).any():
        fix = np.argsort(order)[joined.fix]
        rows = np.argsort(fix, kind="stable")
        joined = Joined(joined.reports[rows], fix[rows])
    starts = run_starts(*(key[order] for key in keys), work[order].cumsum() // LINKS_PER_RUN)
    for start, stop in pairwise([*np.flatnonzero(starts).tolist(), len(order)]):
        yield order[start:stop], joined[start:stop]
