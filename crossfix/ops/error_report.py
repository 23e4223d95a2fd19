"""Pictures and tables of where and how an engine errs: what `crossfix evaluate --report` writes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.figure import Figure

from crossfix.files.plots import png
from crossfix.files.table_writer import write_table
from crossfix.locating.fixes import Fixes
from crossfix.radio.heights import usual_height_m
from crossfix.shared.columns import Columns
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, claim, write_files
from crossfix.shared.geometry import angle_between_deg, angles_deg, comparable_m, wrap_deg
from crossfix.shared.site import Site
from crossfix.survey.score import horizontal_error_m
from crossfix.survey.sightings import likely_clear

#: The most cells along the longer side of a map, and the most anchors that are named on it.
MAP_CELLS = 70
NAMED_ANCHORS = 40
#: The most height of a figure, in inches. Matplotlib refuses much more.
MAX_HEIGHT_IN = 200
FILES = ("error-map.png", "error-cdf.png", "anchor-angles.png", "anchor-angles.csv", "acceptance.html")


@dataclass(frozen=True)
class Errors(Columns):
    """The errors of answered fixes that have ground truth."""

    truth_m: np.ndarray  # (fix, xyz)
    horizontal_m: np.ndarray  # (fix,)
    #: (fix, anchor), NaN without a bearing by a clear path: the bearing less the true one, counter-clockwise.
    azimuth_deg: np.ndarray
    #: Likewise: the angle in space between the bearing and the true direction.
    angle_deg: np.ndarray

    @staticmethod
    def of(site: Site, results: Iterable[tuple[Fixes, np.ndarray]]) -> "Errors":
        """Gather what `located` yields when it is asked for bearings."""
        parts = []
        for fixes, truth_m in results:
            scored = fixes.answered & np.isfinite(truth_m[:, :2]).all(axis=1)
            fixes, truth_m = fixes[scored], truth_m[scored]
            usual_m = usual_height_m(site, site.building.floor_at(fixes.position_m))
            truth_m[:, 2] = np.where(np.isnan(truth_m[:, 2]), usual_m, truth_m[:, 2])
            towards_m = comparable_m(truth_m[:, None] - site.positions_m, fixes.bearings, site.rotations)
            towards_m = towards_m.astype(np.float32)
            azimuth_deg = wrap_deg(angles_deg(fixes.bearings)[0] - angles_deg(towards_m)[0])
            angle_deg = angle_between_deg(fixes.bearings, towards_m)
            fix, anchor = np.nonzero(np.isfinite(angle_deg))
            blocked = ~likely_clear(site, anchor, truth_m[fix])
            azimuth_deg[fix[blocked], anchor[blocked]] = angle_deg[fix[blocked], anchor[blocked]] = np.nan
            parts.append(Errors(truth_m, horizontal_error_m(fixes.position_m, truth_m), azimuth_deg, angle_deg))
        return Errors.concat(parts)


def draw_map(
    axes: Axes,
    site: Site,
    points_m: np.ndarray,
    values: np.ndarray,
    floor: int = 0,
    grid_m: np.ndarray | None = None,
    **style: object,
) -> QuadMesh:
    """Draw one floor, coloured by the mean of values (point,) at those points (point, xyz) that lie on it.

    Cells with no point stay blank. All floors get the same cells, which reach the points outside the area too.
    Points that lie on an even grid over the area give its spacing (xy,) as `grid_m`.
    """
    low_m = np.minimum(site.area.min_m, points_m.min(axis=0))[:2]
    high_m = np.maximum(site.area.max_m, points_m.max(axis=0))[:2]
    extent_m = high_m - low_m
    cell_m = extent_m.max() / MAP_CELLS
    # Fewer places get larger cells, up to a point, so that a sparse survey is still seen.
    places = len(np.unique(np.floor((points_m[:, :2] - low_m) / cell_m), axis=0))
    cell_m *= np.clip(np.round(np.sqrt(extent_m.prod() / places) / cell_m), 1, 3)
    sides_m = np.full(2, cell_m) if grid_m is None else grid_m
    edges_m = [low_m[axis] + sides_m[axis] * np.arange(extent_m[axis] // sides_m[axis] + 2) for axis in range(2)]
    building = site.building
    own = building.floor_at(points_m) == floor
    counts, sums = (np.histogramdd(points_m[own, :2], edges_m, weights=each)[0] for each in (None, values[own]))
    means = np.ma.divide(sums, counts)
    mesh = axes.pcolormesh(*edges_m, means.T, **style)  # type: ignore[arg-type]
    axes.add_collection(LineCollection(list(building.segments_m[building.segment_floor == floor]), color="black", lw=1))
    anchors_m = site.positions_m[np.array(site.anchor_floors) == building.floor_names[floor]]
    axes.plot(*anchors_m[:, :2].T, "^", color="crimson", markeredgecolor="white", clip_on=False)
    axes.set(aspect="equal", xlim=(low_m[0], high_m[0]), ylim=(low_m[1], high_m[1]))
    return mesh


def draw_cdf(axes: Axes, error_m: np.ndarray, label: str | None = None) -> None:
    """Draw the share of fixes within each horizontal error (fix,)."""
    share = np.linspace(0, 1, 501)
    axes.plot(np.quantile(error_m, share, method="inverted_cdf"), share, label=label)
    axes.set(xlabel="Horizontal error (m)", ylabel="Share of fixes", ylim=(0, 1))
    axes.grid(True, alpha=0.3)


def claim_report(folder: Path, *, force: bool = False, inputs: Sequence[Path] = ()) -> list[OutputFile]:
    """Return the report's outputs, in the order of `FILES`, or refuse a folder in which they would replace others."""
    return [claim(folder / name, "evaluate", force=force, inputs=inputs) for name in FILES]


def write_report(
    outputs: list[OutputFile], site: Site, errors: Errors, page: Callable[[dict[str, bytes]], bytes]
) -> None:
    """Write the error map, the error CDF, each anchor's angle errors, and a `page` with the first two."""
    if not len(errors):
        raise InputError("there is nothing to report: no fix with ground truth was answered")
    error_map = png(floor_maps(site, errors.truth_m, errors.horizontal_m, "Mean horizontal error (m)"))
    error_cdf, angles = png(_error_cdf(errors)), png(_anchor_plot(site, errors))
    write_files(dict(zip(outputs[:3], (error_map, error_cdf, angles), strict=True)))
    write_table(outputs[3], [_anchor_table(site, errors)])
    write_files({outputs[4]: page({"Where the errors are": error_map, "How large they are": error_cdf})})


def floor_maps(
    site: Site, points_m: np.ndarray, error_m: np.ndarray, title: str, grid_m: np.ndarray | None = None
) -> Figure:
    """Map errors (point,) at points (point, xyz) on each floor that has any, the highest first, in one scale."""
    building = site.building
    floors = np.unique(building.floor_at(points_m))[::-1].tolist()
    length_m, width_m, _ = np.ptp(np.vstack([site.area.min_m, site.area.max_m, points_m]), axis=0)
    height_in = 1.1 + len(floors) * (0.6 + min(8 * width_m / length_m, 8))
    figure = Figure((9, min(height_in, MAX_HEIGHT_IN)), layout="constrained")
    top_m = max(np.percentile(error_m, 95), 0.01)
    for floor, axes in zip(floors, figure.subplots(len(floors), squeeze=False).flat, strict=True):
        mesh = draw_map(axes, site, points_m, error_m, floor, grid_m, vmin=0, vmax=top_m)
        name = building.floor_names[floor]
        anchors = [anchor for anchor, own in zip(site.anchors, site.anchor_floors, strict=True) if own == name]
        for anchor in anchors if len(anchors) <= NAMED_ANCHORS else ():
            label = {"boxstyle": "round,pad=0.1", "color": "white", "alpha": 0.8}
            axes.annotate(
                anchor.id, anchor.position_m[:2], (5, 5), textcoords="offset points", parse_math=False, bbox=label
            )
        axes.set(xlabel="x (m)", ylabel="y (m)")
        axes.set_title(name, parse_math=False)
    figure.colorbar(mesh, ax=figure.axes, location="bottom", aspect=50, pad=0.02, extend="max", label=title)
    return figure


def _error_cdf(errors: Errors) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    draw_cdf(axes, errors.horizontal_m)
    for percent in (50, 95):
        error_m = np.percentile(errors.horizontal_m, percent)
        axes.plot(error_m, percent / 100, "o", label=f"{percent}% within {error_m:.2f} m")
    axes.set(xlim=(0, max(1.1 * np.percentile(errors.horizontal_m, 99), 0.01)), title=f"{len(errors)} fixes")
    axes.legend(loc="lower right")
    return figure


def _by_anchor(errors_deg: np.ndarray) -> list[np.ndarray]:
    return [column[np.isfinite(column)] for column in errors_deg.T]


def _anchor_table(site: Site, errors: Errors) -> pa.Table:
    rows = []
    for name, azimuth_deg, angle_deg in zip(
        site.anchor_ids, _by_anchor(errors.azimuth_deg), _by_anchor(errors.angle_deg), strict=True
    ):
        seen = len(azimuth_deg)
        figures_deg = {
            "azimuth_bias_deg": np.median(azimuth_deg) if seen else None,
            "azimuth_mean_abs_deg": np.abs(azimuth_deg).mean() if seen else None,
            "angle_median_deg": np.median(angle_deg) if seen else None,
            "angle_p95_deg": np.percentile(angle_deg, 95) if seen else None,
        }
        rounded = {key: None if value is None else round(float(value), 2) for key, value in figures_deg.items()}
        rows.append({"anchor": name, "bearings": seen} | rounded)
    return pa.Table.from_pylist(rows)


def _anchor_plot(site: Site, errors: Errors) -> Figure:
    figure = Figure((6, min(1.5 + 0.25 * len(site.anchors), 60)), layout="constrained")
    axes = figure.subplots()
    for row, azimuth_deg in enumerate(_by_anchor(errors.azimuth_deg), 1):
        if len(azimuth_deg):
            p5, p25, median, p75, p95 = np.percentile(azimuth_deg, [5, 25, 50, 75, 95])
            axes.hlines([row, row], [p5, p25], [p95, p75], linewidths=[1, 7])
            axes.plot(median, row, "|", color="darkorange", markersize=11, markeredgewidth=2)
    axes.set_yticks(np.arange(len(site.anchors)) + 1, site.anchor_ids, parse_math=False)
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.set_ylim(len(site.anchors) + 0.5, 0.5)
    known = np.isfinite(errors.azimuth_deg).any()
    title = "Median, quartiles, 5th and 95th percentile" if known else "This engine gave no bearings"
    axes.set(xlabel="Azimuth error on the floor plan (degrees, counter-clockwise)", title=title)
    return figure
