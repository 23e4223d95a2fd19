"""What `crossfix plan` prints, draws and writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from crossfix.files.edited_site import edited, keep_files_in_reach
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, write_files
from crossfix.shared.site.file import parse_values, read_contents
from crossfix.survey.planning.forecast import Forecast
from crossfix.survey.planning.information import measured_by


def forecast_lines(forecast: Forecast, proposed: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the proposed anchors, if any, and a table of the site, its floors and its zones."""
    site, figures = forecast.site, forecast.figures()
    for table in proposed:
        yield "{}  at  x {:.2f}  y {:.2f}  z {:.2f}".format(table["id"], *table["position_m"])
    rows = [("The whole site", figures)]
    rows += [(f"Floor {floor['name']}", floor) for floor in figures["floors"] if len(figures["floors"]) > 1]
    rows += [(f"Zone {zone['name']}", zone) for zone in figures["zones"]]
    width = max(len(name) for name, _ in rows)
    yield f"Forecast of single fixes, with {len(site.anchors)} anchors:"
    yield f"{'':<{width}}  {'mean':>8}  {'p95':>8}  {'no fix':>7}"
    for name, row in rows:
        mean, p95 = ("-" if row[key] is None else f"{row[key]:.2f} m" for key in ("mean_m", "p95_m"))
        yield f"{name:<{width}}  {mean:>8}  {p95:>8}  {row['no_fix_share']:>7.1%}"
    if guessed := [each for each in site.anchors if each.array is None and "measures" not in each.model_fields_set]:
        measures = " and ".join(measured_by(site, guessed[0]))
        yield (
            f"Anchors with no array are taken to measure {measures}. If they do not, give their `measures`: "
            '["level"] for a gateway.'
        )


def draw_forecast(forecast: Forecast, out: OutputFile) -> None:
    """Write a PNG of each floor's mean error. Places with no fix stay blank."""
    from crossfix.files.plots import save_figure
    from crossfix.ops.error_report import floor_maps

    mean_m = forecast.mean_m
    if np.isnan(mean_m).all():
        raise InputError("no fix is possible anywhere, so there is nothing to draw")
    label = "Forecast mean horizontal error (m). Blank: no fix."
    known = np.isfinite(mean_m)
    save_figure(
        floor_maps(forecast.site, forecast.grid.places_m[known], mean_m[known], label, forecast.grid.cell_m), out
    )


def write_proposal(source: Path, tables: list[dict[str, Any]], out: OutputFile, *, keep: bool) -> None:
    """Write the site file `source` with new anchors, beside its own or in their place."""
    values = parse_values(contents := read_contents(source), source)
    keep_files_in_reach(values, source.parent, out.path.parent)
    if not keep:  # In a step of its own, or the new anchors would take over the old ones' comments.
        del values["anchors"]
        contents = edited(contents, values, source)
    write_files({out: edited(contents, values | {"anchors": [*values.get("anchors", ()), *tables]}, source)})
