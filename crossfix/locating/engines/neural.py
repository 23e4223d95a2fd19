"""Running a bundle. The anchors, the server and the offline commands all go through these three stages.

Each ONNX file takes any of its stage's inputs, by name. All are float32 but `channel` and `polarization` (int64).

encoder      iq (fix, row, element, 2), channel, polarization, rssi_dbm, azimuth_deg, elevation_deg, range_m and
             valid (fix, row), padded with zeros, NaN where not measured  ->  embedding (fix, feature)
tuple        embeddings (fix, member, feature), heard (fix, member)  ->  latent (fix, feature)
combination  latents (fix, tuple, feature), present (fix, tuple), heard (fix, anchor)  ->  position_m (fix, xyz),
             covariance_m2 (fix, xy, xy) and, if the model has them, bearings (fix, anchor, xyz) in the world

Whatever is missing is zeros, with a zero in its mask. That is format 1; `crossfix.locating.tuples` runs format 2.
"""

from collections.abc import Container
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import onnxruntime

from crossfix.locating.engine import Engine
from crossfix.locating.fixes import Estimates, radius95_m
from crossfix.shared.bundles.bundle import Bundle, BundleLayout, Manifest
from crossfix.shared.columns import Columns, even_slices, rank_in_run
from crossfix.shared.reports import Joined, Reports
from crossfix.shared.site import Site

#: The most fixes in a run. Each run has a fixed cost for every node of its graph. Larger ones save little more, and
#: take more memory.
FIXES_PER_RUN = 640
_MEASUREMENTS = ("channel", "polarization", "rssi_dbm", "azimuth_deg", "elevation_deg", "range_m")


@dataclass(frozen=True)
class Latents(Columns):
    """The latents that some fixes have, in order of fix and tuple. A tuple that gave none has no row."""

    fix: np.ndarray  # (row,)
    index: np.ndarray  # (row,): the tuple's
    heard: np.ndarray  # bool (row, member), as wide as the largest tuple
    values: np.ndarray  # float32 (row, feature)


def encoder_inputs(joined: Joined, elements: int, names: Container[str] | None = None) -> dict[str, np.ndarray]:
    """Lay out one anchor's rows as an encoder takes them: all inputs, or those that are named."""
    row = rank_in_run(joined.fix)
    shape = (len(joined), int(row.max(initial=0)) + 1)
    reports = joined.reports

    def padded(column: np.ndarray) -> np.ndarray:
        dtype = np.int64 if column.dtype.kind == "i" else np.float32
        if len(column) == shape[0] * shape[1]:
            return column.astype(dtype).reshape(*shape, *column.shape[1:])
        table = np.zeros((*shape, *column.shape[1:]), dtype)
        table[joined.fix, row] = column
        return table

    iq = np.ascontiguousarray(reports.iq[:, :elements]).view(np.float32).reshape(len(reports), elements, 2)
    columns = {name: getattr(reports, name) for name in _MEASUREMENTS} | {"iq": iq, "valid": np.ones(len(row), bool)}
    return {name: padded(column) for name, column in columns.items() if names is None or name in names}


class Submodel:
    """One ONNX file."""

    def __init__(self, model: bytes, fixes_per_run: int | None = None) -> None:
        self._run = fixes_per_run or FIXES_PER_RUN
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It would plan memory anew for each size of batch, and take twice as much.
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.inputs = {node.name: node.shape for node in self._session.get_inputs()}
        self.outputs = [node.name for node in self._session.get_outputs()]

    def __call__(
        self, inputs: dict[str, np.ndarray], tables: dict[str, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """Run on one or more fixes, with `tables` that hold for all. Inputs that the file does not name are ignored."""
        names = self.inputs.keys() & inputs.keys()
        runs = [
            self._session.run(self.outputs, {name: inputs[name][fixes] for name in names} | (tables or {}))
            for fixes in even_slices(len(next(iter(inputs.values()))), self._run)
        ]
        outputs = runs[0] if len(runs) == 1 else map(np.concatenate, zip(*runs, strict=True))
        return dict(zip(self.outputs, outputs, strict=True))


class NeuralEngine(Engine):
    """The stages of a bundle of format 1. A process opens only the files that it runs."""

    name = "neural"

    def __init__(self, site: Site, bundle: Bundle) -> None:
        self.site = bundle.manifest.reading_of(site)
        self.bundle = bundle
        self.layout = self._layout()
        self._tag_box_m = site.building.tag_box_m
        #: (tuple, member): anchor indices, padded with zeros.
        self.members = np.zeros((len(self.layout.tuples), max(len(spec.members) for spec in self.layout.tuples)), int)
        for index, spec in enumerate(self.layout.tuples):
            self.members[index, : len(spec.members)] = spec.members
        self._open: dict[str, Submodel] = {}

    def _layout(self) -> BundleLayout:
        assert isinstance(self.bundle.manifest, Manifest)
        return self.bundle.manifest.layout

    @property
    def bundle_id(self) -> str:
        """The digest of the bundle."""
        return self.bundle.manifest.id

    @property
    def distributed(self) -> "NeuralEngine | None":
        """This engine, unless its model runs on the server alone."""
        return self if self.layout.distributed else None

    def submodel(self, file: str) -> Submodel:
        """Return a file's session."""
        if file not in self._open:
            fixes_per_run = self.layout.fixes_per_run if file == self.layout.combination else None
            self._open[file] = Submodel(self.bundle.models[file], fixes_per_run)
        return self._open[file]

    def prepare_anchor(self, anchor: int) -> None:
        """Open all that an anchor runs, which keeps that delay away from its first packet."""
        hosted = [spec.file for spec in self.layout.tuples if spec.host == anchor]
        for file in filter(None, [self.layout.encoders[anchor], *hosted]):
            self.submodel(file)

    def prepare_server(self) -> None:
        """Open all that the server runs, which keeps that delay away from its first fix."""
        self.submodel(self.layout.combination)

    def part(self, index: int) -> int:
        """Return the number that a tuple's latents carry. The server takes no others from its host."""
        return index

    def embedding_size(self, index: int) -> int:
        """The number of features that a tuple takes from each member."""
        return self.submodel(self.layout.tuples[index].file).inputs["embeddings"][2]

    @property
    def latent_size(self) -> int:
        """The number of features that the combination takes from each tuple."""
        return self.submodel(self.layout.combination).inputs["latents"][2]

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

    def usable(self, anchor: int, reports: Reports) -> np.ndarray:
        """Mark (row,) the rows that an anchor's encoder can use."""
        file = self.layout.encoders[anchor]
        if file is None:
            return np.zeros(len(reports), bool)
        if "iq" not in self.submodel(file).inputs:
            return reports.has_range_or_azimuth
        return reports.usable_iq(self.layout.channels)

    def embed(self, anchor: int, joined: Joined) -> np.ndarray:
        """Turn one anchor's usable rows into embeddings (fix, feature)."""
        file = self.layout.encoders[anchor]
        assert file is not None
        return self.submodel(file)(encoder_inputs(joined, self.site.element_counts[anchor]))["embedding"]

    def fuse(self, index: int, embeddings: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """Turn a tuple's embeddings (fix, member, feature) and mask (fix, member) into latents (fix, feature)."""
        inputs = {"embeddings": embeddings, "heard": heard.astype(np.float32)}
        return self.submodel(self.layout.tuples[index].file)(inputs)["latent"]

    def combine(self, latents: Latents, fixes: int) -> Estimates:
        """Turn the latents of some fixes into positions."""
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
        return Estimates(position_m, covariance_m2, radius95_m(covariance_m2), anchors, bearings)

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
