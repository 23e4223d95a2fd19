"""The default model on every data set, through `crossfix train` with its default settings.

python -m benchmarks.tuples DATA --out DIR [--only office]

Bundles are kept in the folder, and one that is already there is not trained again.
"""

from functools import partial
from pathlib import Path

import numpy as np
import typer

from benchmarks.offline import run
from crossfix.locating.engines import open_engine
from crossfix.shared.reports.recording import load_joined
from crossfix.shared.site import load_site
from crossfix.survey.evaluation import located
from crossfix.survey.score import score

#: The folder whose train file is the survey (None for the site file alone), and the folder whose test file is scored.
CASES = (
    ("office/low", "office/low"),
    ("office/high", "office/high"),
    (None, "office/high"),
    ("office/low", "office/high-concrete"),
    ("paper-room", "paper-room"),
    ("warehouse", "warehouse"),
    (None, "breakroom"),
    ("breakroom", "breakroom"),
)


def trained(data: Path, site_file: Path, survey: str | None, out: Path) -> tuple[Path, str]:
    """Return a bundle, and the time and memory that its training took."""
    bundle = out / (survey.replace("/", "-") if survey else f"{site_file.parent.name}-alone")
    cost = bundle / "cost.txt"
    if not cost.exists():
        options = ["--data", data / survey / "train.parquet"] if survey else []
        took_s, peak_mb = run("train", site_file, *options, "--out", bundle)
        cost.write_text(f"{took_s:.0f} s, {peak_mb / 1000:.1f} GB")
    return bundle, cost.read_text()


def main(data: Path, out: Path = Path("tuples-bundles"), only: str = "") -> None:
    """Print a row for each case whose test folder holds `only`."""
    print("| Test file | Survey | Answered | Mean (m) | p95 (m) | In radius95 | Mean radius (m) | Training |")
    print("|---" * 8 + "|")
    for survey, tested in (case for case in CASES if only in case[1]):
        site_file = data / tested.partition("/")[0] / "site.toml"
        site, (bundle, cost) = load_site(site_file), trained(data, site_file, survey, out)
        engine, test = open_engine(site, bundle), load_joined(site, [data / tested / "test.parquet"])
        whole = engine.locate
        for dead in [(), *((anchor,) for anchor in range(len(site.anchors)) if survey == "office/high")]:
            engine.locate = partial(whole, up=~np.isin(range(len(site.anchors)), dead))
            ((fixes, truth_m),) = located(engine, [test])
            found, name = (
                score(site, [(fixes, truth_m)]),
                tested + "".join(f", {site.anchor_ids[a]} dead" for a in dead),
            )
            print(
                f"| {name} | {survey or 'none'} | {found.answered:.1%} | {found.mean_m:.3f} | {found.p95_m:.2f} "
                f"| {found.coverage95:.1%} | {fixes.radius95_m[fixes.answered].mean():.2f} | {'' if dead else cost} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
