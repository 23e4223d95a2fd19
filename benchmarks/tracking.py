"""How much tracking gains over single fixes, and how far it lags.

python -m benchmarks.tracking DATA [--breakroom BUNDLE] [--office BUNDLE]
"""

from pathlib import Path

import numpy as np
import typer

from crossfix.locating.engines import open_engine
from crossfix.locating.tracking import Tracker
from crossfix.shared.reports.recording import load_joined
from crossfix.shared.site import load_site
from crossfix.survey.evaluation import located
from crossfix.survey.score import score


def main(data: Path, breakroom: Path | None = None, office: Path | None = None) -> None:
    """Print a row for each recording and engine."""
    print("| Recording | Engine | Single fixes | Tracked | Gain | In radius95 | Lag | Bias |\n" + "|---" * 8 + "|")
    for folder, name, bundle in (("breakroom", "test", breakroom), ("office", "walk", office)):
        site = load_site(data / folder / "site.toml")
        joined = load_joined(site, [data / folder / f"{name}.parquet"])
        for model in dict.fromkeys([None, bundle]):
            fixes, truth_m = next(located(open_engine(site, model), [joined]))
            tracks = Tracker(site).update(fixes)
            alone, tracked = score(site, [(fixes, truth_m)]), score(site, [(tracks, truth_m)])
            lag = bias = ""
            if name == "walk":
                # How far back along the true velocity the track sits from the fixes, as a time.
                velocity_m_s = np.gradient(truth_m, fixes.time_s, axis=0)
                behind_m = fixes.position_m - tracks.position_m
                lag = f"{1e3 * np.nansum(behind_m * velocity_m_s) / np.sum(velocity_m_s**2):.0f} ms"
            else:
                # What is left when all of a point's fixes are averaged, which no tracker can remove.
                means_m = [
                    np.nanmean((fixes.position_m - truth_m)[fixes.tag == tag, :2], axis=0) for tag in set(fixes.tag)
                ]
                bias = f"{np.linalg.norm(means_m, axis=1).mean():.3f} m"
            print(
                f"| {folder}/{name} | {'tuples' if model else 'likelihood'} | {alone.mean_m:.3f} m "
                f"| {tracked.mean_m:.3f} m | {1 - tracked.mean_m / alone.mean_m:.0%} | {tracked.coverage95:.0%} "
                f"| {lag} | {bias} |"
            )


if __name__ == "__main__":
    typer.run(main)
