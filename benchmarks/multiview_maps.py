"""The multi-view paper's maps of a room: RSSI, cosine distance and error."""

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.multiview_runs import ROOMS, Run, Runs
from crossfix.models.multiview.model import MultiView
from crossfix.ops.error_report import draw_map
from crossfix.shared.reports import Joined

#: By title: points (point, xyz) and their values (point,).
Panels = dict[str, tuple[np.ndarray, np.ndarray]]


def _figure(runs: Runs, panels: Panels, label: str, **style: object) -> Figure:
    rows = -(-len(panels) // 3)
    figure = Figure((10, 0.3 + 1.75 * rows), layout="constrained")
    for place, (title, (points_m, values)) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, 3, place, title=title, xticks=[], yticks=[])
        mesh = draw_map(axes, runs.site, points_m, values, **style)
    figure.colorbar(mesh, ax=figure.axes, label=label, aspect=30, pad=0.02)
    return figure


def _vectors(runs: Runs, room: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all of a room's points (point, xyz), their RSSIs (point, anchor, channel) and features (point, value)."""
    model = MultiView(runs.site, "joint", (37, 38, 39), None, 2, 0)
    model.scaling.fit(*model.all_packets(model.examples(runs.recording("low", "train"))))
    joined = Joined.concat([runs.recording(room, part) for part in ("train", "val", "test")])
    vectors, heard = model.all_packets(model.examples(joined))
    rssi_dbm = torch.where(heard, vectors[..., 0], torch.nan)
    return joined.truth_m, rssi_dbm.numpy(), model.scaling(vectors, heard).flatten(1).numpy()


def rssi_maps(runs: Runs) -> Figure:
    """The last anchor's RSSI in every room, on the stronger polarisation and averaged over the channels."""
    panels = {}
    for room in ROOMS:
        points_m, rssi_dbm, _ = _vectors(runs, room)
        panels[room] = points_m, rssi_dbm[:, -1].mean(axis=1)
    return _figure(runs, panels, f"RSSI at {runs.site.anchor_ids[-1]} (dBm)", vmin=-75, vmax=-40, cmap="magma")


def cosine_maps(runs: Runs) -> Figure:
    """How far each room's features are from those of `low` at the same point."""
    low_m, _, low = _vectors(runs, "low")
    by_point = dict(zip(map(tuple, low_m.round(2)), low, strict=True))
    panels = {}
    for room in (room for room in ROOMS if room != "low"):
        points_m, _, features = _vectors(runs, room)
        same = np.array([by_point.get(tuple(point_m), low[0] * np.nan) for point_m in points_m.round(2)])
        cosine = (features * same).sum(axis=1) / np.linalg.norm(features, axis=1) / np.linalg.norm(same, axis=1)
        panels[room] = points_m, 1 - cosine
    return _figure(runs, panels, "Cosine distance from low", vmin=0, vmax=1)


def error_maps(runs: Runs) -> Figure:
    """Errors in `high` of models trained in `low`."""
    errors = {method: runs.errors(Run(method, "low"), "high") for method in runs.methods}
    panels = {method: (found.truth_m, found.horizontal_m) for method, found in errors.items()}
    return _figure(runs, panels, "Horizontal error (m)", vmin=0, vmax=2)
