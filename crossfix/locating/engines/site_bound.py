"""Running a bundle of format 1, whose files hold one site: those of the papers' models, and of release 0.1.0.

Each ONNX file takes any of its stage's inputs, by name. Whatever is missing is zeros, with a zero in its mask.

encoder      `encoder_inputs`  ->  embedding (fix, feature)
tuple        embeddings (fix, member, feature), heard (fix, member)  ->  latent (fix, feature)
combination  latents (fix, tuple, feature), present (fix, tuple), heard (fix, anchor)  ->  position_m (fix, xyz),
             covariance_m2 (fix, xy, xy) and, if the model has them, bearings (fix, anchor, xyz) in the world
"""

from itertools import pairwise

import numpy as np

from crossfix.locating.engine import Latents, NeuralEngine
from crossfix.locating.fixes import Estimates, radius95_m
from crossfix.locating.submodel import FIXES_PER_RUN
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.bundles.manifests import SiteBoundManifest
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site


class SiteBoundEngine(NeuralEngine):
    """The manifest says which anchors form the tuples."""

    takes_corrections = False

    def __init__(self, site: Site, bundle: Bundle) -> None:
        assert isinstance(bundle.manifest, SiteBoundManifest)
        super().__init__(bundle.manifest.reading_of(site), bundle, bundle.manifest.layout)
        self._tag_box_m = site.building.tag_box_m

    @property
    def needs(self) -> str:
        """What a fix must have."""
        layout = self.layout
        anchors = f"from {layout.min_anchors} or more anchors"
        if layout.channels:
            channels = ", ".join(map(str, layout.channels))
            return (
                f"this {layout.architecture} model takes IQ and rssi_dbm on all of the channels {channels}, {anchors}"
            )
        takes_iq = "iq" in self.submodel(next(filter(None, layout.encoders))).inputs
        return f"this {layout.architecture} model takes {'IQ' if takes_iq else 'range_m or azimuth_deg'} {anchors}"

    def combine(self, latents: Latents, fixes: int, up: np.ndarray | None = None) -> Estimates:
        """See `NeuralEngine`. These models make nothing of silence."""
        bounds = [*range(0, fixes, FIXES_PER_RUN), fixes]
        rows = latents.fix.searchsorted(bounds).tolist()
        runs = zip(pairwise(bounds), pairwise(rows), strict=True)
        return Estimates.concat([self._combine(latents[slice(*own)], *fix_range) for fix_range, own in runs])

    def _combine(self, latents: Latents, start: int, stop: int) -> Estimates:
        """Run the combination on the fixes from `start` to `stop`, which are few enough to lay out in full."""
        fix, anchors, combination = latents.fix - start, len(self.site.anchors), self.submodel(self.layout.combination)
        row, member = np.nonzero(latents.heard)
        heard_fix, heard_anchor = fix[row], self.members[latents.index[row], member]
        shape = stop - start, len(self.members)
        values, present = np.zeros((*shape, self.latent_size), np.float32), np.zeros(shape, np.float32)
        heard = np.zeros((stop - start, anchors), np.float32)
        values[fix, latents.index], present[fix, latents.index], heard[heard_fix, heard_anchor] = latents.values, 1, 1
        outputs = combination({"latents": values, "present": present, "heard": heard})
        bearings = np.where(heard[..., None] > 0, outputs.get("bearings", np.full(3, np.nan, np.float32)), np.nan)
        return self.estimates(outputs, np.count_nonzero(heard, axis=1), bearings)

    def estimates(self, outputs: dict[str, np.ndarray], anchors: np.ndarray, bearings: np.ndarray) -> Estimates:
        """Turn the combination's outputs into positions in the site, given how many anchors (fix,) heard each."""
        position_m = outputs["position_m"] + np.array(self.layout.origin_m)
        covariance_m2 = outputs["covariance_m2"].astype(np.float64)
        if self.layout.keep_inside:
            inside_m = np.clip(position_m, *self._tag_box_m)
            # The radius grows by as much as the model's answer was moved.
            moved_m = (position_m - inside_m)[:, :2]
            position_m, covariance_m2 = inside_m, covariance_m2 + moved_m[:, :, None] * moved_m[:, None] / 2
        position_m[anchors < self.layout.min_anchors] = np.nan
        return Estimates(
            position_m, covariance_m2, radius95_m(covariance_m2), anchors, bearings, np.zeros_like(position_m)
        )

    def locate(self, joined: Joined, *, bearings: bool = False, up: np.ndarray | None = None) -> Estimates:
        """Run every stage in one process. Anchors that are not `up` give neither reports nor latents."""
        fixes, anchors = len(joined), len(self.site.anchors)
        heard = np.zeros((fixes, anchors), bool)
        embeddings = np.zeros((fixes, anchors, self.embedding_size(0)), np.float32)
        up = np.ones(anchors, bool) if up is None else up
        for anchor in np.flatnonzero(up).tolist():
            rows = np.flatnonzero(joined.reports.anchor == anchor)
            rows = rows[self.usable(anchor, joined.reports[rows])]
            if len(rows):
                heard[joined.fix[rows], anchor] = True
                embeddings[heard[:, anchor], anchor] = self.embed(anchor, joined.where(rows))
        parts = []
        for index, spec in enumerate(self.layout.tuples):
            fix = np.flatnonzero(heard[:, spec.members].any(axis=1) & up[spec.host])
            members = np.ix_(fix, np.array(spec.members))
            values = np.empty((0, self.latent_size), np.float32)
            if len(fix):
                values = self.fuse(index, embeddings[members], heard[members])
            padded = np.pad(heard[members], ((0, 0), (0, self.members.shape[1] - len(spec.members))))
            parts.append(Latents(fix, np.full(len(fix), index), padded, values))
        latents = Latents.concat(parts)
        return self.combine(latents[np.argsort(latents.fix, kind="stable")], fixes)
