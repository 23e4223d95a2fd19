"""What `crossfix plan` prints, draws and writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, write_files
from crossfix.shared.site import Site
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
        yield f"Anchors with no array are taken to measure {measures}. If they do not, give their `measures`."


def draw_forecast(forecast: Forecast, out: OutputFile) -> None:
    """Write a PNG of each floor's mean error. Places with no fix stay blank."""
    from crossfix.ops.error_report import floor_maps
    from crossfix.shared.files.plots import save_figure

    mean_m = forecast.mean_m
    if np.isnan(mean_m).all():
        raise InputError("no fix is possible anywhere, so there is nothing to draw")
    label = "Forecast mean horizontal error (m). Blank: no fix."
    known = np.isfinite(mean_m)
    save_figure(
        floor_maps(forecast.site, forecast.grid.places_m[known], mean_m[known], label, forecast.grid.cell_m), out
    )


def write_proposal(source: Path, site: Site, tables: list[dict[str, Any]], out: OutputFile, *, keep: bool) -> None:
    """Write the site file `source` again, with its comments, and with the proposed anchors."""
    named_files = (
        site.prior or site.floor_plan or any(floor.plan for floor in site.floors) or site.model not in (None, "builtin")
    )
    if named_files and out.path.resolve().parent != source.resolve().parent:
        raise InputError(f"{source} names files beside it, so --out must be in the same folder")
    document: Any = tomlkit.parse(source.read_text(encoding="utf-8-sig"))
    if not keep:
        del document["anchors"]
        document["anchors"] = tomlkit.aot()
    for table in tables:
        document["anchors"].append(table)
    write_files({out: tomlkit.dumps(document).encode()})
