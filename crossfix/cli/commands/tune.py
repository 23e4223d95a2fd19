"""`crossfix tune`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Seed, SiteFile, Width


def command(
    site_file: SiteFile,
    data: Annotated[
        list[Path], typer.Option(metavar="RECORDING", help="Ranges or azimuths with ground truth. May be repeated.")
    ],
    validate: Annotated[
        list[Path] | None, typer.Option(metavar="RECORDING", help="Default: a tenth of the points of --data.")
    ] = None,
    study: Annotated[
        Path, typer.Option(metavar="FILE", help="Where trials are kept (SQLite). The same command resumes from it.")
    ] = Path("crossfix-tune.db"),
    trials: Annotated[int, typer.Option(min=1, max=256, help="How many trials to have in the end.")] = 12,
    epochs: Annotated[int, typer.Option(min=1, max=10_000, help="The length of one trial.")] = 2,
    width: Width = None,
    seed: Seed = 0,
) -> None:
    """Search for the optimizer, learning rate, batch size and dropout of `train --arch resnet`."""
    from crossfix.models.job import TrainingJob
    from crossfix.models.resnet.tuning import tune
    from crossfix.ops.training import read_recordings
    from crossfix.shared.site import load_site

    site = load_site(site_file)
    options = {"epochs": epochs} | ({"width": width} if width else {})
    job = TrainingJob(site, *read_recordings(site, data, validate or [], "resnet")[:2], seed, options=options)
    row = "{:>5}  {optimizer:<9}  {learning_rate:>13}  {batch_size:>10}  {dropout:>7}  {:>21}"
    titles = {"optimizer": "Optimizer", "learning_rate": "Learning rate", "batch_size": "Batch size"}
    typer.echo(row.format("Trial", "Validation loss (m^2)", **titles, dropout="Dropout"))
    done = []
    for trial in tune(job, study, trials):
        done.append(trial)
        typer.echo(row.format(len(done), f"{trial.loss_m2:.3f}", **trial.settings))
    best = min(done, key=lambda trial: trial.loss_m2)
    settings = best.settings | ({"width": width} if width else {})
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in settings.items())
    typer.echo(f"The best is trial {done.index(best) + 1}. Train with: --arch resnet {flags}")
