"""Fit the BRD4191A's profile to the breakroom captures, and check it: `python -m benchmarks.board_profile DATA`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tomlkit
import typer

from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Joined
from crossfix.shared.reports.correction import calibrated
from crossfix.shared.site import Site, load_site
from crossfix.shared.site.arrays import BOARDS
from crossfix.shared.site.profiles import PROFILE_FILES, PROFILE_KEYS
from crossfix.survey.calibration.phases import fit_arrays
from crossfix.survey.calibration.survey import PLACE_M, Survey
from crossfix.survey.edits import with_anchors
from crossfix.survey.evaluation import located
from crossfix.survey.folds import thinned
from crossfix.survey.points import labelled, point_of, squares
from crossfix.survey.score import score

BOARD = "BRD4191A"
#: Coupling is kept out to a knight's move between patches. Longer offsets have few pairs to average over, and learn
#: the room's echoes: with them, boards and points that were left out do worse.
OFFSETS = 20
#: The fits that leave something out are many, so each takes about this many rows.
CHECK_ROWS = 3000
HEADER = f"""\
# The distortion that {BOARD} boards share, in the keys of an anchor's calibration (docs/guides/calibration.md).
# Written by `python -m benchmarks.board_profile DATA --write`, from five boards that heard a tag at ten points.
# The captures are Yi Jin's: github.com/Jennyee1/Indoor-3d-Direct-Positioning (MIT licence).

"""

#: Gives the calibration keys for an anchor's index, when the tag is at a point's.
Keys = Callable[[int, int], dict[str, Any]]


def fit_profile(site: Site, survey: Survey) -> dict[str, Any]:
    """Fit one set of calibration keys to all the anchors that a survey holds."""
    fitted = fit_arrays(fit_arrays(site, survey, shared=True), survey, shared=True, coupled=True)
    keys = fitted.calibrations[survey.joined.reports.anchor[0]].model_dump()
    keys["coupling_v"], keys["coupling_h"] = keys["coupling_v"][:OFFSETS], keys["coupling_h"][:OFFSETS]
    # A row that names no polarisation may be either, or a mix of both.
    keys["phases_deg"] = np.mean([keys["phases_v_deg"], keys["phases_h_deg"]], axis=0).round(1)
    keys["coupling"] = np.mean([keys["coupling_v"], keys["coupling_h"]], axis=0).round(3)
    return {key: (np.array(keys[key]) + 0.0).tolist() for key in PROFILE_KEYS}


def show(name: str, site: Site, survey: Survey, keys: Keys, model: Path | None) -> None:
    """Print a row of the table: each point is located with its own calibration."""
    results = []
    for point in range(survey.group.max() + 1):
        own = with_anchors(site, {anchor: keys(anchor, point) for anchor in range(len(site.anchors))})
        results += located(open_engine(own, model), [calibrated(own, survey[survey.group == point].joined)])
    found = score(site, results)
    print(f"| {name} | {found.mean_m:.3f} | {found.median_m:.3f} | {found.p95_m:.3f} | {found.coverage95:.1%} |")


def main(
    data: Path,
    write: Annotated[bool, typer.Option(help="Replace the profile that ships.")] = False,
    model: Annotated[Path | None, typer.Option(help="Score with `builtin`, not the likelihood engine.")] = None,
) -> None:
    """Score profiles on the points and boards that their fit left out."""
    site = load_site(data / "breakroom" / "site.toml")
    if {array.elements_m for array in site.arrays.values()} != {BOARDS[BOARD].elements_m}:
        raise typer.BadParameter(f"the elements of breakroom are not those of {BOARD}, in the same order")
    files = [data / "breakroom" / f"{part}.parquet" for part in ("train", "test")]
    joined = labelled(site, load_joined(site, files, calibrated=False))
    truth_m = joined.truth_m
    survey = Survey(joined, truth_m, point_of(site, truth_m), squares(site, truth_m, PLACE_M), has_truth=True)
    profile = fit_profile(site, survey)
    if write:
        PROFILE_FILES[BOARD].write_text(HEADER + tomlkit.dumps(profile), "utf-8")

    sample = survey[thinned(joined, survey.group, CHECK_ROWS)]
    without_point = [fit_profile(site, sample[sample.group != point]) for point in range(sample.group.max() + 1)]

    def without_either(anchor: int, point: int) -> dict[str, Any]:
        rest = sample[sample.group != point]
        return fit_profile(site, replace(rest, joined=rest.joined.where(rest.joined.reports.anchor != anchor)))

    unlabelled = replace(joined.reports, polarization=np.zeros_like(joined.reports.polarization))
    unpolarised = replace(survey, joined=Joined(unlabelled, joined.fix))
    print("| All ten points | Mean (m) | Median (m) | p95 (m) | In radius95 |\n" + "|---" * 5 + "|")
    show("Plain array", site, survey, lambda *_: {}, model)
    show("Profile fitted without the scored point", site, survey, lambda _, point: without_point[point], model)
    show("Profile fitted without the scored point and, for each board, that board", site, survey, without_either, model)
    show("Profile that ships, which saw these points", site, survey, lambda *_: profile, model)
    show("Rows with no polarisation: plain array", site, unpolarised, lambda *_: {}, model)
    show("The same: profile without the scored point", site, unpolarised, lambda _, point: without_point[point], model)


if __name__ == "__main__":
    typer.run(main)
