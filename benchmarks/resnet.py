"""The likelihood-map paper on a cabin's recordings: the Gaussian product, the ResNet and the likelihood engine.

python -m benchmarks.resnet DATA/cabin --out DIR
"""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure

from crossfix.files.plots import save_figure
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.locating.gaussian_maps import GRID_SIDE, MapGrid, log_likelihood_maps, residual_maps
from crossfix.ops.error_report import Errors, draw_cdf
from crossfix.ops.training import train_bundle
from crossfix.shared.bundles.bundle import MANIFEST
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site, load_site
from crossfix.survey.evaluation import located
from crossfix.survey.score import score


def maps_figure(site: Site, fix: Joined) -> Figure:
    """Draw one fix: its nearest anchor's residual and likelihood maps, and every anchor's likelihoods together."""
    grid, reports = MapGrid.of(site), fix.reports
    known = grid.range_m[reports.anchor], grid.azimuth_deg[reports.anchor]
    residuals = residual_maps(*known, reports.range_m, reports.azimuth_deg)
    logs = np.nan_to_num(log_likelihood_maps(*residuals))
    row = np.linalg.norm(site.positions_m[reports.anchor] - fix.truth_m, axis=1).argmin()
    name, product = site.anchor_ids[reports.anchor[row]], logs.sum(axis=(0, 1))
    panels = {
        f"Range residual of {name} (m)": residuals[0][row],
        f"Angle residual of {name} (degrees)": residuals[1][row],
        f"Range likelihood of {name}": np.exp(logs[0, row]),
        f"Angle likelihood of {name}": np.exp(logs[1, row]),
        "All the network's maps, summed": np.exp(logs).sum(axis=(0, 1)),
        "Their product, as a share of its peak": np.exp(product - product.max()),
    }
    figure = Figure((7.5, 6.2), layout="constrained")
    for axes, (title, cells) in zip(figure.subplots(len(panels), sharex=True), panels.items(), strict=True):
        extent_m = tuple(site.building.tag_box_m[:, :2].T.ravel())
        image = axes.imshow(cells.reshape(GRID_SIDE, GRID_SIDE).T, origin="lower", extent=extent_m)
        axes.plot(*fix.truth_m[0, :2], "r+")
        axes.set_title(title, fontsize=9)
        figure.colorbar(image, aspect=6, pad=0.01)
    axes.set_xlabel("x (m); the cross is the tag")
    return figure


def main(
    data: Annotated[Path, typer.Argument(help="A folder with site.toml, train.parquet and test.parquet.")],
    out: Annotated[Path, typer.Option(help="The folder for plots, and for the bundle, which is trained only once.")],
) -> None:
    """Train the default ResNet, and score it beside the two engines that need no training."""
    site, bundle = load_site(data / "site.toml"), out / "bundle"
    if not (bundle / MANIFEST).exists():
        start_s = time.process_time()
        train_bundle(site, bundle, [data / "train.parquet"], arch="resnet")
        print(f"Trained in {time.process_time() - start_s:.0f} s of processor time")
    test = load_joined(site, [data / "test.parquet"])
    engines = {
        "gaussian": open_engine(site, name="gaussian"),
        "resnet": open_engine(site, bundle),
        "likelihood": open_engine(site),
    }
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    print("| | Answered | Mean (m) | Median (m) | p95 (m) | In radius95 | Fixes a second |\n" + "|---" * 7 + "|")
    for name, engine in engines.items():
        start_s = time.process_time()
        results = list(located(engine, [test], bearings=True))
        rate = len(test) / (time.process_time() - start_s)
        found = score(site, results)
        print(
            f"| {name} | {found.answered:.1%} | {found.mean_m:.3f} | {found.median_m:.3f} | {found.p95_m:.3f} "
            f"| {found.coverage95:.1%} | {rate:,.0f} |"
        )
        draw_cdf(axes, Errors.of(site, results).horizontal_m, name)
    axes.set(xscale="log", xlim=(0.01, 10))
    axes.legend()
    save_figure(figure, out / "error-cdf.png")
    save_figure(maps_figure(site, test[len(test) // 2 :][:1]), out / "maps.png")


if __name__ == "__main__":
    typer.run(main)
