"""`crossfix train` on nine of the ten measured breakroom points, scored on the tenth, for each in turn.

python -m benchmarks.small_survey DATA
"""

from pathlib import Path

import typer

from crossfix.joining.recordings import load_joined
from crossfix.locating.engines import bundle_engine
from crossfix.models.architectures import train
from crossfix.models.checkpoint import Checkpoint
from crossfix.models.export import export_bundle
from crossfix.models.job import TrainingJob
from crossfix.shared.site import load_site
from crossfix.simulator.miscalibration import recalibrated
from crossfix.survey.evaluation import located
from crossfix.survey.points import point_of
from crossfix.survey.score import score


def main(data: Path) -> None:
    """Print each point's figures, and then those of all."""
    site = load_site(data / "breakroom" / "site.toml")
    joined = load_joined(site, [data / "breakroom" / f"{part}.parquet" for part in ("train", "test")])
    point, results = point_of(site, joined.truth_m), []

    def show(name: object, chosen: list) -> None:
        found = score(site, chosen)
        print(f"| {name} | {found.answered:.1%} | {found.mean_m:.3f} | {found.coverage95:.1%} |", flush=True)

    print("| Point | Answered | Mean (m) | In radius95 |\n|---|---|---|---|")
    for left_out in range(point.max() + 1):
        trained = train("tuples", TrainingJob(site, joined[point != left_out]))
        engine = bundle_engine(site, export_bundle(Checkpoint("tuples", trained.model, {})))
        results += located(engine, [recalibrated(joined[point == left_out], site, engine.site)])
        show(left_out + 1, results[-1:])
    show("All", results)


if __name__ == "__main__":
    typer.run(main)
