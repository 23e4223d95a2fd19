"""The built-in model on every data set, as it ships and after `crossfix train` with its default settings.

python -m benchmarks.tuples DATA --out DIR [--only office]

Bundles are kept in the folder, and one that is already there is not trained again.
"""

import resource
from functools import partial
from pathlib import Path

import numpy as np
import typer

from benchmarks.offline import run
from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import open_engine
from crossfix.shared.site import BUILTIN, load_site
from crossfix.survey.evaluation import located
from crossfix.survey.score import score

#: The folder whose train file is the survey (None for `builtin` as it ships), and the folder whose test file is scored.
CASES = (
    *(
        (None, name)
        for name in ("office/high", "office/high-concrete", "paper-room", "warehouse", "ward", "depot", "breakroom")
    ),
    ("office/low", "office/high-concrete"),
    *((name, name) for name in ("office/high", "ward", "paper-room", "warehouse", "office/low", "breakroom")),
)


def trained(site_file: Path, survey: Path, bundle: Path) -> str:
    """Tune a bundle unless it is there, and return the processor time and memory that this took."""
    cost = bundle / "cost.txt"
    if not cost.exists():
        before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        _, peak_mb = run("train", site_file, "--data", survey, "--out", bundle)
        took_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
        cost.write_text(f"{took_s:.0f} s, {peak_mb / 1000:.1f} GB")
    return cost.read_text()


def main(data: Path, out: Path = Path("tuples-bundles"), only: str = "", tuned: bool = True) -> None:
    """Print a row for each case whose test folder holds `only`."""
    print("| Test file | Survey | Answered | Mean (m) | p95 (m) | In radius95 | Mean radius (m) | Training |")
    print("|---" * 8 + "|")
    for survey, tested in (case for case in CASES if only in case[1] and (tuned or not case[0])):
        site_file = data / tested.partition("/")[0] / "site.toml"
        site, model, cost = load_site(site_file), BUILTIN, ""
        if survey:
            model = out / survey.replace("/", "-")
            cost = trained(site_file, data / survey / "train.parquet", model)
        engine = open_engine(site, model)
        test, whole = load_joined(engine.site, [data / tested / "test.parquet"]), engine.locate
        for dead in [(), *((anchor,) for anchor in range(len(site.anchors)) if survey == tested == "office/high")]:
            engine.locate = partial(whole, up=~np.isin(range(len(site.anchors)), dead))
            ((fixes, truth_m),) = located(engine, [test])
            found = score(site, [(fixes, truth_m)])
            name = tested + "".join(f", {site.anchor_ids[anchor]} dead" for anchor in dead)
            print(
                f"| {name} | {survey or 'none'} | {found.answered:.1%} | {found.mean_m:.3f} | {found.p95_m:.2f} "
                f"| {found.coverage95:.1%} | {fixes.radius95_m[fixes.answered].mean():.2f} | {'' if dead else cost} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)
