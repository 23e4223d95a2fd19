"""From a torch model to a bundle of ONNX files."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crossfix.files.bundle_folder import BundleFolder
from crossfix.locating.engines.site_bound import SiteBoundEngine
from crossfix.models.architectures import architecture
from crossfix.models.checkpoint import Checkpoint
from crossfix.models.staged import Answer, StagedModel
from crossfix.models.stored.box_tuples import BoxTuples
from crossfix.models.tracing import TOLERANCE_M, disagreement, trace
from crossfix.models.tuples.export import export_tuples
from crossfix.models.tuples.network import Network
from crossfix.shared.bundles.bundle import CHECKPOINT, Bundle
from crossfix.shared.bundles.manifests import BundleLayout, TupleSpec
from crossfix.shared.reports import Joined, Reports, join
from crossfix.shared.reports.correction import apply_calibration
from crossfix.simulator.channel import Room


def _trace(model: StagedModel, run: Callable[..., Any], inputs: dict[str, Tensor], outputs: list[str]) -> bytes:
    """Return a stage as ONNX, for any number of fixes and of rows."""
    return trace(model, run, inputs, outputs, dict.fromkeys(inputs, ("fix", "row") if "iq" in inputs else ("fix",)))


def _probe(model: StagedModel, iq: bool) -> Joined:
    """Return simulated fixes with some rows missing."""
    site, rng, count = model.site, np.random.default_rng(0), 64
    if not iq:
        fix, anchor = np.nonzero(rng.random((count, len(site.anchors))) < 0.9)
        range_m, azimuth_deg = rng.uniform([0, -180], [10, 180], (len(fix), 2)).T
        return join(
            Reports.build(site, len(fix), sequence=fix, anchor=anchor, range_m=range_m, azimuth_deg=azimuth_deg)
        )
    positions_m = site.building.anywhere_m(rng, count)
    reports = Room(site, 0).hear(
        "probe", np.arange(count), 0, positions_m, rng, channels=model.channels or (37, 38, 39)
    )
    return join(apply_calibration(site, reports[rng.random(len(reports)) < 0.9]))


@torch.no_grad()
def export_bundle(checkpoint: Checkpoint) -> Bundle:
    """Trace every stage, and check that the files together give the positions that torch gives."""
    if isinstance(checkpoint.model, Network):
        return export_tuples(checkpoint.model, checkpoint.validation)
    if isinstance(checkpoint.model, BoxTuples):
        return Bundle.portable(checkpoint.model.models, checkpoint.model.tuning, checkpoint.validation, 2)
    model, site = checkpoint.model.eval(), checkpoint.model.site
    probe = _probe(model, architecture(checkpoint.architecture).iq)
    examples = model.examples(probe)
    few = examples[:3]
    models = {}
    encoders: list[str | None] = [None] * len(site.anchors)
    for anchor in model.used:
        encoders[anchor] = file = f"encoder-{anchor}.onnx"
        embed = partial(lambda anchor, **inputs: model.embed(anchor, inputs), anchor)
        models[file] = _trace(model, embed, few.inputs[anchor], ["embedding"])
    specs = []
    for index, (embeddings, heard) in enumerate(model.tuple_inputs(few)):
        host, members = model.tuples[index]
        specs.append(TupleSpec(host=host, members=members, file=f"tuple-{index}.onnx"))
        inputs = {"embeddings": embeddings, "heard": heard}
        models[specs[-1].file] = _trace(model, partial(model.fuse, index), inputs, ["latent"])
    inputs = dict(zip(("latents", "present", "heard"), model.combination_inputs(few), strict=True))
    models["combination.onnx"] = _trace(model, model.combine, inputs, list(Answer._fields))
    layout = BundleLayout(
        architecture=checkpoint.architecture,
        distributed=model.distributed,
        encoders=tuple(encoders),
        tuples=tuple(specs),
        combination="combination.onnx",
        origin_m=tuple(model.origin_m.tolist()),
        channels=model.channels,
        min_anchors=model.min_anchors,
        keep_inside=model.keep_inside,
        fixes_per_run=model.fixes_per_run,
    )
    bundle = Bundle.assemble(site, layout, models, checkpoint.validation)

    engine = SiteBoundEngine(site, bundle)
    outputs = {name: part.numpy() for name, part in model(examples)._asdict().items()}
    expected = engine.estimates(outputs, np.count_nonzero(examples.heard.numpy(), axis=1), outputs["bearings"])
    found = engine.locate(probe)
    allowed_m = TOLERANCE_M * np.maximum(expected.radius95_m, 1)
    agree = np.linalg.norm(found.position_m - expected.position_m, axis=1) <= allowed_m
    agree |= ~(found.answered | expected.answered)
    if not agree[expected.anchors >= model.min_anchors].all():
        raise disagreement()
    return bundle


def write_bundle(checkpoint: Checkpoint, out: BundleFolder, extras: dict[str, bytes] | None = None) -> Bundle:
    """Export a model into a folder, with its checkpoint and any further files."""
    bundle = export_bundle(checkpoint)
    if (earlier := out.earlier()) and earlier.id == bundle.manifest.id:
        out = replace(out, force=True)  # It is the same model, so this can only mend the bundle.
    out.write(bundle.files | {CHECKPOINT: checkpoint.to_bytes()} | (extras or {}))
    return bundle
