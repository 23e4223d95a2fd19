"""The ward with some or all of its anchors giving only levels: `python -m benchmarks.mixed_site DATA`.

Choose settings with `--part train`. The default, `test`, is only for scoring.
"""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import typer

from benchmarks.scoreboard import NO_FIX_M, as_met, at_packets
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.locating.fixes import Fixes
from crossfix.locating.zone_map import ZoneMap
from crossfix.locating.zones import Zones
from crossfix.shared.reports import Joined, arrange
from crossfix.shared.reports.correction import levels_only
from crossfix.shared.site import BUILTIN, Site, load_site
from crossfix.survey.evaluation import located
from crossfix.survey.score import score


def without(site: Site, joined: Joined, gone: np.ndarray) -> tuple[Site, Joined]:
    """Take some anchors (anchor,) down."""
    left = joined.where(~gone[joined.reports.anchor])
    anchor = ((~gone).cumsum() - 1).astype(np.int32)[left.reports.anchor]
    anchors = [each for each, is_gone in zip(site.anchors, gone, strict=True) if not is_gone]
    return site.changed(anchors=anchors), Joined(replace(left.reports, anchor=anchor), left.fix)


def as_gateways(site: Site, joined: Joined, gateways: np.ndarray) -> tuple[Site, Joined]:
    """Leave some anchors (anchor,) only their ids, their positions and their levels."""
    marked = zip(site.anchors, gateways, strict=True)
    site = site.changed(anchors=[{"id": a.id, "position_m": a.position_m} if bare else a for a, bare in marked])
    return site, arrange(levels_only(joined.reports, gateways[joined.reports.anchor]).fitted(site), joined.fix)


def zone_shares(site: Site, tracks: Fixes, truth_m: np.ndarray) -> str:
    """Of the positions of tags that were in a room: the shares that the events put in that room, and in another."""
    given = Zones(site).update(tracks[tracks.answered])[0]
    pairs = [pair for pair in zip(given, ZoneMap(site).holding(truth_m[tracks.answered]), strict=True) if pair[1]]
    right, wrong = np.mean([(found == true, found not in ((), true)) for found, true in pairs], axis=0)
    return f"{right:.1%}, {wrong:.1%}"


def main(data: Path, part: Literal["test", "train"] = "test") -> None:
    """Print a Markdown table. As in the scoreboard, a packet with no single fix counts as `NO_FIX_M`."""
    ward = load_site(data / "ward" / "site.toml")
    every_other = np.arange(len(ward.anchors)) % 2 == 1
    print(
        "| Recording | Engine | Anchors | Mean, m | Where arrays hear | In radius | Right room | Events: right, wrong |"
    )
    print("|---" * 8 + "|")
    for name in (part, "walk") if part == "test" else (part,):
        joined = load_joined(ward, [data / "ward" / f"{name}.parquet"])
        by_arrays = np.bincount(joined.fix, ~every_other[joined.reports.anchor]) > 0
        cases = {
            "every other gone": without(ward, joined, every_other),
            "every other a gateway": as_gateways(ward, joined, every_other),
            "all gateways": as_gateways(ward, joined, every_other | True),
        }
        for model in (None, BUILTIN):
            for case, (site, own) in cases.items():
                if model and not own.reports.has_iq.any():
                    continue
                ((fixes, truth_m),) = located(open_engine(site, model), [own], track=name == "walk")
                if name == "walk" and (figures := as_met(fixes, truth_m)):
                    means, events = f"{figures.mean_m:.3f} |", zone_shares(site, fixes, truth_m)
                else:
                    figures, unheard, events = at_packets(fixes, truth_m), len(joined) - len(own), ""
                    mean_m = (figures.mean_m * len(own) + NO_FIX_M * unheard) / len(joined)
                    shared = figures if unheard else at_packets(fixes[by_arrays], truth_m[by_arrays])
                    means = f"{mean_m:.3f} | {shared.mean_m:.3f}"
                shares = f"{figures.in_radius:.1%} | {score(site, [(fixes, truth_m)]).right_room:.1%} | {events}"
                print(f"| {name} | {model or 'likelihood'} | {case} | {means} | {shares} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
