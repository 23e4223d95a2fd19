"""From the `tuples` network to the three ONNX files of a bundle of format 3."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.submodel import encoder_inputs
from crossfix.locating.tuples.engine import SOLUTION_COLUMNS, TuplesEngine
from crossfix.locating.tuples.geometry import origin_m
from crossfix.locating.tuples.pairing import SILENT_SLOTS
from crossfix.locating.tuples.tables import SiteTables
from crossfix.models.tracing import TOLERANCE_M, disagreement, trace
from crossfix.models.tuples.batches import atlas_of, batches
from crossfix.models.tuples.fitting import run
from crossfix.models.tuples.front import features
from crossfix.models.tuples.layers import LATENT
from crossfix.models.tuples.links import FixLinks, Tables
from crossfix.models.tuples.network import Network
from crossfix.models.tuples.simulation import simulated
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.bundles.manifests import COMBINATION, ENCODER, TUPLE
from crossfix.shared.bundles.tuning import CODE
from crossfix.shared.site import Site

_ROW_INPUTS = ("iq", "channel", "polarization", "rssi_dbm", "valid")
#: Rounding can tip one of the model's choices, such as that of a floor, so a few fixes may differ by more.
_MIN_AGREEING = 0.9
#: A room to trace and check the files in. No two of its axes are equally long, so that none is taken for another.
_ROOM: dict[str, Any] = {
    "name": "probe",
    "area": {"min_m": [0, 0, 0], "max_m": [9, 7, 3], "tag_height_m": [0.8, 1.4]},
    "anchors": [
        {"id": f"a{number}", "position_m": [x_m, y_m, 2.8], "pitch_deg": -90, "array": "BRD4185A-3x3"}
        for number, (x_m, y_m) in enumerate([(2, 2), (7, 1), (6, 5), (1, 6), (4, 4)])
    ],
}
#: The axes of `BeamTables` whose length depends on the anchor. None marks one that does not.
_TABLE_AXES: dict[str, tuple[str | None, ...]] = {
    "lead_rad": ("element",),
    "shapes": (None, "element"),
    "used": ("used",),
    "ports": ("port",),
    "plain_beams": ("product", "plain_beam"),
    "plain_marks": ("plain_beam",),
    "room_beams": ("port_product", "room_beam"),
    "room_marks": ("room_beam",),
}


@torch.no_grad()
def export_tuples(network: Network, validation: dict[str, Any]) -> Bundle:
    """Trace the three stages, and check that the files together give the positions that torch gives."""
    site, models = Site.model_validate(_ROOM), trace_stages(network)
    heard = simulated(site, np.random.default_rng(0), 70)
    joined, atlas, centre_m = heard.joined(site), atlas_of([SiteTables(site)]), origin_m(site)
    found_m = TuplesEngine(site, Bundle.portable(models, None, {})).locate(joined).position_m - centre_m
    agreeing = []
    for batch in batches(SiteTables(site), heard, np.float32):
        expected = run(network, atlas, batch, torch.zeros(CODE, 1, 1))[0]
        # Batches come in another order, so a fix is known by its true position.
        fix = np.linalg.norm(joined.truth_m[:, None] - centre_m - batch.truth_m.numpy().T, axis=2).argmin(axis=0)
        apart_m = np.hypot(*(found_m[fix].T - expected.position_m.numpy())[:2])
        # The engine moves a position that is on the wrong side of the outline.
        stays = (expected.outside_logit > 0) == (expected.lines.beyond_m[0, 0] > 0)
        agreeing += (apart_m <= TOLERANCE_M * expected.radius95_m[0].clamp(min=1).numpy())[stays[0].numpy()].tolist()
    if np.mean(agreeing) < _MIN_AGREEING:
        raise disagreement()
    return Bundle.portable(models, network.tuning, validation)


@torch.no_grad()
def trace_stages(network: Network) -> dict[str, bytes]:
    """Return the three ONNX files, by name."""
    site = Site.model_validate(_ROOM)
    joined = simulated(site, np.random.default_rng(0), 11).joined(site)

    def encode(**inputs: Tensor) -> Tensor:
        return network.encode(features(inputs), inputs["description"]).T

    def fuse(embeddings: Tensor, heard: Tensor) -> Tensor:
        return network.fuse(embeddings.flatten(1).T, heard.T[1:]).T

    def combine(
        latents: Tensor,
        anchor: Tensor,
        heard: Tensor,
        silent_anchor: Tensor,
        silent: Tensor,
        sets: Tensor,
        **tables: Tensor,
    ) -> Tensor:
        # Transposing a matrix is several times faster than permuting three axes.
        heard = heard.T
        latents = latents.transpose(0, 1).reshape(-1, LATENT).T.reshape(-1, *heard.shape)
        links = FixLinks(latents, anchor.T, heard, silent_anchor.T, silent.T, Tables(**tables))
        found = network.combination(links, sets)
        # The first aim rests on each link alone, so it shows an anchor that disagrees with the others.
        bearings = links.bearings(found.first_aim.measured).flatten(0, 1)
        return torch.cat([*(getattr(found, name) for name in SOLUTION_COLUMNS), bearings]).T

    rows = encoder_inputs(joined.where(joined.reports.anchor == 0), site.element_counts[0], _ROW_INPUTS)
    site_tables = SiteTables(site)
    axes = dict.fromkeys(rows, ("fix", "row")) | {"iq": ("fix", "row", "element")} | _TABLE_AXES
    models = {ENCODER: trace(network, encode, _tensors(rows | site_tables.encoder(0)), ["embedding"], axes)}
    pairs = {"embeddings": torch.zeros(3, 2, LATENT), "heard": torch.ones(3, 2)}
    models[TUPLE] = trace(network, fuse, pairs, ["latent"], dict.fromkeys(pairs, ("fix",)))
    slots = {"latents": torch.ones(7, 5, LATENT), "anchor": torch.arange(5).repeat(7, 1), "heard": torch.ones(7, 5)}
    silence = {"silent_anchor": torch.zeros(7, SILENT_SLOTS, dtype=torch.long), "silent": torch.ones(7, SILENT_SLOTS)}
    axes = dict.fromkeys(slots, ("fix", "slot")) | dict.fromkeys(silence, ("fix", "silent_slot"))
    axes |= {"anchors": ("site_anchor",), "losses_db": ("loss_square",), "lines": ("plan_square",), "sets": ("place",)}
    slots |= silence | _tensors(site_tables.combination)
    models[COMBINATION] = trace(network, combine, slots, ["solution"], axes)
    return models


def _tensors(arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
