"""The multi-view paper's studies, as tables in DIR/studies.md and plots beside it.

python -m benchmarks.multiview DATA/office --out DIR
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure

from benchmarks.multiview_maps import cosine_maps, error_maps, rssi_maps
from benchmarks.multiview_runs import METHODS, ROOMS, Run, Runs
from crossfix.files.plots import save_figure
from crossfix.locating.engines import ENGINES
from crossfix.models.multiview.networks import DESIGNS

SURVEY_POINTS = (25, 40, 80)
SIZES = (2000, 4000, 10_000)
#: The methods of the two studies of size.
SIZED = ("joint", "triplets", "cnn", "tuples", "pdda", "likelihood")

#: A study yields its tables as Markdown, and its plots.
Study = Iterator[str | Figure]


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Write a Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    cells = ([f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def with_deviation(values: np.ndarray) -> str:
    """Write a mean and a standard deviation."""
    return f"{np.nanmean(values):.2f} ± {np.nanstd(values):.2f}"


def fixed_room(runs: Runs) -> Study:
    """Table 1. Horizontal error (m), mean ± deviation, trained and tested in one room."""
    cases = [(room, augment) for room in ("low", "high") for augment in (False, True)]
    yield table(
        ["", *(f"{room}, {'augmented' if augment else 'plain'}" for room, augment in cases)],
        (
            [method, *(with_deviation(runs.errors(Run(method, *case), case[0]).horizontal_m) for case in cases)]
            for method in runs.methods
        ),
    )


def azimuths(runs: Runs) -> Study:
    """Table 2. Each anchor's absolute azimuth error (degrees), mean ± deviation, trained and tested in `high`."""
    errors = {method: np.abs(runs.errors(Run(method, "high"), "high").azimuth_deg) for method in runs.methods}
    rows = ([method, *map(with_deviation, error_deg.T)] for method, error_deg in errors.items())
    yield table(["", *runs.site.anchor_ids], rows)


def halves(runs: Runs) -> Study:
    """Table 3. Mean error (m) in the halves of `high`, trained in `low`."""
    rows = []
    for method in runs.methods:
        errors = runs.errors(Run(method, "low"), "high")
        left = errors.truth_m[:, 0] < runs.site.building.tag_box_m[:, 0].mean()
        rows.append([method, errors.horizontal_m[left].mean(), errors.horizontal_m[~left].mean()])
    yield table(["", "left (furnished)", "right (free)"], rows)
    yield error_maps(runs)


def rooms(runs: Runs) -> Study:
    """Mean error (m) by the room of training (rows) and of testing (columns)."""
    rows = {method: Run(method, "") for method in runs.among("pdda", "likelihood")}
    rows |= {
        f"{method}, {room}": Run(method, room) for method in runs.among("cnn", "pairs", "tuples") for room in ROOMS
    }
    if not rows:
        return
    error_m = np.array([[runs.mean_m(run, room) for room in ROOMS] for run in rows.values()])
    yield table(["", *ROOMS], ([name, *row] for name, row in zip(rows, error_m, strict=True)))
    figure = Figure((6.5, 1.3 + 0.24 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(error_m, cmap="YlOrRd", vmin=0, vmax=2, aspect="auto")
    for (row, column), cell_m in np.ndenumerate(error_m):
        axes.text(column, row, f"{cell_m:.2f}", ha="center", va="center")
    axes.set_xticks(range(len(ROOMS)), [room.replace("-", "\n") for room in ROOMS])
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xlabel="Tested in", ylabel="Method, trained in", title="Mean horizontal error (m)")
    yield figure


def moved_anchors(runs: Runs) -> Study:
    """Mean error (m), trained in `none`, when the anchors have been turned 5 degrees or moved 10 cm."""
    cases = ("none", "rotated", "translated")
    error_m = np.array([[runs.mean_m(Run(method, "none"), case) for case in cases] for method in runs.methods])
    yield table(["", *cases], ([method, *row] for method, row in zip(runs.methods, error_m, strict=True)))
    figure = Figure((8, 3.5), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(runs.methods))
    for index, case in enumerate(cases):
        axes.bar(places + (index - 1) / 4, error_m[:, index], 1 / 4, label=case)
    axes.set_xticks(places, runs.methods)
    axes.set(ylabel="Mean horizontal error (m)")
    axes.legend()
    yield figure


def survey_size(runs: Runs) -> Study:
    """Mean error (m) over the seven rooms, by the number of points surveyed in `low`."""
    whole = len(runs.recording("low", "train"))
    counts = [count for count in SURVEY_POINTS if count < whole]
    curves = {
        method: {count or whole: runs.mean_m(Run(method, "low", points=count), *ROOMS) for count in (*counts, None)}
        for method in runs.among(*SIZED)
    }
    yield table(["", *counts, whole], ([method, *curve.values()] for method, curve in curves.items()))
    yield _curves(curves, "Surveyed points")


def model_size(runs: Runs) -> Study:
    """Mean error (m) over the seven rooms, trained in `low`, by the number of parameters."""
    curves = {}
    for method in runs.among(*SIZED):
        sized = [Run(method, "low", size=size) for size in (*(SIZES if method in DESIGNS else ()), None)]
        curves[method] = {0 if method in ENGINES else runs.parameters(run): runs.mean_m(run, *ROOMS) for run in sized}
    rows = (
        [method, ", ".join(f"{error_m:.2f} ({size:,})" for size, error_m in curve.items())]
        for method, curve in curves.items()
    )
    yield table(["", "error (parameters)"], rows)
    yield _curves(curves, "Parameters")


def rssi(runs: Runs) -> Study:
    """RSSI in each room."""
    yield rssi_maps(runs)


def cosine_distance(runs: Runs) -> Study:
    """How much each room's features differ from those of `low`."""
    yield cosine_maps(runs)


def _curves(curves: dict[str, dict[int, float]], label: str) -> Figure:
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, curve in curves.items():
        style = {"color": f"C{METHODS.index(method)}", "label": method}
        if method in ENGINES:
            axes.axhline(min(curve.values()), linestyle="--", **style)
        else:
            axes.plot(list(curve), list(curve.values()), "o-", **style)
    axes.set(xlabel=label, ylabel="Mean horizontal error (m)", ylim=(0, None))
    axes.grid(True, alpha=0.3)
    figure.legend(loc="outside right center")
    return figure


STUDIES = (fixed_room, azimuths, halves, rooms, moved_anchors, survey_size, model_size, rssi, cosine_distance)


def main(
    data: Annotated[Path, typer.Argument(help="A folder with site.toml, and train, val and test.parquet by room.")],
    out: Annotated[Path, typer.Option(help="The folder to write. A second run resumes from its cache/.")],
    method: Annotated[list[str] | None, typer.Option(help="Only this method. May be repeated.")] = None,
    steps: Annotated[int | None, typer.Option(help="Training steps, for a quick look.")] = None,
) -> None:
    """Run every study."""
    if unknown := set(method or ()).difference(METHODS):
        raise typer.BadParameter(f"{unknown.pop()} is none of {', '.join(METHODS)}")
    runs = Runs(data, out / "cache", [name for name in METHODS if name in (method or METHODS)], steps)
    parts = ["# The multi-view paper's studies"]
    for study in STUDIES:
        name = study.__name__.replace("_", "-")
        parts += [f"## {name.replace('-', ' ').capitalize()}", str(study.__doc__)]
        for part in study(runs):
            if isinstance(part, Figure):
                save_figure(part, out / f"{name}.png")
            parts.append(f"![{name}]({name}.png)" if isinstance(part, Figure) else part)
    rows = [[*case, count] for case, count in runs.unanswered.items()]
    parts += ["## Fixes with no position", table(["run", "room", "fixes"], rows) if rows else "None."]
    (out / "studies.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    print(f"Wrote {out / 'studies.md'}")


if __name__ == "__main__":
    typer.run(main)
