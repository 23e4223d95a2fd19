"""The `likelihood` engine: positions from any mix of IQ, angles, ranges and levels, with no training."""

from collections.abc import Iterator
from copy import copy
from itertools import pairwise
from typing import Self

import numpy as np

from crossfix.locating.engine import Engine, LikelihoodMap
from crossfix.locating.fixes import Estimates
from crossfix.locating.likelihood.maps import map_of
from crossfix.locating.likelihood.posterior import Posterior
from crossfix.locating.likelihood.prior import Prior, load_occupancy
from crossfix.locating.likelihood.search import BROAD, HALVINGS, ONE_ANCHOR_WIDTHS, SHARP, search
from crossfix.locating.likelihood.spaces import Grid, Neighbourhoods, Rings, Space
from crossfix.locating.likelihood.summary import summarize
from crossfix.radio.kind import Evidence
from crossfix.radio.kinds import KINDS
from crossfix.radio.walls import wall_losses
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined
from crossfix.shared.reports.reports import ANCHOR_TAG
from crossfix.shared.site import Site
from crossfix.shared.site.calibration import ErrorModel

#: A fix from no more anchors than this has a broad posterior.
FEW_ANCHORS = 4
#: The search goes on until the tiles at the peak can be about this wide.
FINEST_M = 0.08
#: With two rounds, a dropped tag is too often not found at its height.
MIN_ROUNDS = 3
#: Levels alone give no peak of under a metre.
LEVEL_ROUNDS = 2
#: Links searched together, which keeps the working set in the processor's cache.
LINKS_PER_RUN = 768
#: This many entries of IQ covariance take the room of one more link.
IQ_PRODUCTS_PER_LINK = 1024


class LikelihoodEngine(Engine):
    """Finds the place that best explains each fix's reports."""

    name = "likelihood"

    def __init__(self, site: Site, prior: Prior | None = None) -> None:
        """`prior` stands in for the one that the site file names."""
        self.site, self.error_model = site, site.error_model
        self._kinds = [kind(site) for kind in KINDS]
        self.walls = wall_losses(site)
        if prior is None and site.prior is not None:
            prior = Prior(site, load_occupancy(site.folder / site.prior.file), site.prior.floor)
        self._prior = prior
        # Until it has freed a large block, glibc hands each temporary array back to the kernel, which halves the speed.
        np.empty(16 << 20, np.uint8)

    def under(self, error_model: ErrorModel) -> Self:
        """See `Engine`."""
        other = copy(self)
        other.error_model = error_model
        return other

    def _with_poses(self, site: Site) -> Self:
        return type(self)(site, self._prior)

    def evidence(self, joined: Joined, up: np.ndarray | None = None) -> list[Evidence]:
        """Return all that a batch's reports say."""
        return [evidence for kind in self._kinds for evidence in kind.read(joined, self.error_model, up)]

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Estimate every fix of a batch. An anchor with `surveyed = false` has no say, not even by its level."""
        return self.locate_given(joined, None, bearings=bearings, up=up)

    def locate_given(
        self, joined: Joined, given: Estimates | None, *, bearings: bool = False, up: np.ndarray | None = None
    ) -> Estimates:
        """Do as `locate`, and also weigh what a model made of other reports of the same fixes."""
        placed = self.site.surveyed[joined.reports.anchor]
        if placed.all():
            return self._locate(joined, given, bearings, up)
        estimates = Estimates.unanswered(len(joined), len(self.site.anchors) * bearings)
        if placed.any():
            fixes = np.unique(joined.fix[placed])
            estimates[fixes] = self._locate(joined.where(placed), given and given[fixes], bearings, up)
        return estimates

    def _locate(self, joined: Joined, given: Estimates | None, bearings: bool, up: np.ndarray | None) -> Estimates:
        fixes, reports = len(joined), joined.reports
        position_m, covariance_m2 = np.full((fixes, 3), np.nan), np.zeros((fixes, 2, 2))
        radius95_m, with_height_m2 = np.full(fixes, np.inf), np.zeros((fixes, 3))
        directions = np.full((fixes, len(self.site.anchors) * bearings, 3), np.nan, np.float32)
        anchors, around = self._anchors(joined), Neighbourhoods.of(self.site, joined)
        levels = reports.is_level
        sharp = self._anchors(joined, ~levels) if levels.any() else anchors

        has_iq = np.bincount(joined.fix, reports.has_iq) > 0
        broad, lone_angles = has_iq | (sharp <= FEW_ANCHORS), ~has_iq & (sharp == 1) & (anchors == 1)
        angled = np.bincount(joined.fix, reports.has_iq | np.isfinite(reports.azimuth_deg)) > 0
        arcs = around.far | ((sharp <= FEW_ANCHORS) & np.isfinite(around.range_m) & ~angled)
        columns, rounds = self._depth(around, np.where(broad, BROAD.height_share, SHARP.height_share))
        if given is None:
            rounds[sharp == 0] = LEVEL_ROUNDS
        entries = np.bincount(joined.fix) * reports.iq.shape[1] ** 2
        work = np.maximum(anchors, 2) + entries // IQ_PRODUCTS_PER_LINK
        for fix, part in _runs(joined, work, [columns, rounds, broad, arcs]):
            space: Space = (
                Grid(self.site, around[fix], columns[fix[0]]) if columns[fix[0]] else Rings(self.site, around[fix])
            )
            posterior = Posterior(space, self.evidence(part, up), self._prior, self.walls)
            if given is not None:
                posterior.evidence.append(given[fix].as_evidence(self.site))
            effort = BROAD if broad[fix[0]] else SHARP
            widths = np.where(lone_angles[fix], ONE_ANCHOR_WIDTHS, effort.widths).astype(np.float32)
            summary = summarize(posterior, *search(posterior, rounds[fix[0]], effort), widths, arcs=arcs[fix[0]])
            position_m[fix] = np.where(summary.support[:, None] >= 2, summary.position_m, np.nan)
            covariance_m2[fix], radius95_m[fix] = summary.covariance_m2, summary.radius95_m
            with_height_m2[fix] = summary.with_height_m2
            for evidence in posterior.evidence if bearings else ():
                own, links = evidence.bearings(), evidence.links
                aimed = np.isfinite(own[:, 0])
                directions[fix[links.fix[aimed]], links.anchor[aimed]] = own[aimed]
        if levels.any():
            position_m[[tag.startswith(ANCHOR_TAG) for tag in joined.tag.tolist()]] = np.nan
        # The radii's scale was not fitted to gateways' or models' errors.
        scale = np.where(sharp > 0, self.error_model.radius_scale, 1)
        return Estimates(
            position_m,
            covariance_m2 * scale[:, None, None] ** 2,
            radius95_m * scale,
            anchors,
            directions,
            with_height_m2,
        )

    def likelihood_map(self, joined: Joined, max_cells: int = 10_000) -> LikelihoodMap:
        """Return the posterior of a batch of one fix, over the part of the site that lies near its anchors."""
        if (placed := self.site.surveyed[joined.reports.anchor]).any():
            joined = joined.where(placed)
        space = Grid(self.site, Neighbourhoods.of(self.site, joined), 8)
        posterior = Posterior(space, self.evidence(joined), self._prior, self.walls)
        return map_of(posterior, self.locate(joined).position_m[0], max_cells)

    def _anchors(self, joined: Joined, rows: np.ndarray | bool = True) -> np.ndarray:
        """Count (fix,) the anchors that measured something, in all rows or in those of a mask (row,)."""
        used = np.any([kind.locating_rows(joined.reports) for kind in self._kinds], axis=0) & rows
        fix = joined.fix[used]
        return np.bincount(fix[run_starts(fix, joined.reports.anchor[used])], minlength=len(joined))

    def _depth(self, around: Neighbourhoods, height_share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (fix,) the columns that make a `Grid`'s tiles nearly square (0 for `Rings`), and the rounds."""
        low_m, high_m = around.core_m(self.site)
        width, depth = np.log2((high_m - low_m) / FINEST_M).T
        height = np.log2(np.maximum(np.ptp(self.site.area.tag_height_m) * height_share / FINEST_M, 1))
        columns = 2 ** np.round(3 + (width - depth) / 2).clip(1, 5).astype(int)
        rounds = np.maximum(np.ceil((width + depth + height - 6) / HALVINGS - 0.3), MIN_ROUNDS).astype(int)
        return np.where(around.far, 0, columns), np.where(around.far, MIN_ROUNDS, rounds)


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
