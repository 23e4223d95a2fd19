"""`crossfix train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crossfix.cli.options import Seed, SiteFile, Width


def command(
    site_file: SiteFile,
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder for the bundle and its checkpoint.")],
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="RECORDING", help="A survey with ground truth, or traffic without. May be repeated."),
    ] = None,
    validate: Annotated[
        list[Path] | None,
        typer.Option(metavar="RECORDING", help="Other points, never trained on. Default: points of --data, in turn."),
    ] = None,
    arch: Annotated[
        str, typer.Option(metavar="NAME", help="tuples, independent, joint, triplets, pairs, cnn or resnet.")
    ] = "tuples",
    seed: Seed = 0,
    steps: Annotated[
        int | None, typer.Option(min=10, max=1_000_000, help="Training steps. Fewer are quicker and less accurate.")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(
            min=2000, max=2_000_000, help="independent to cnn: parameters. Default: about 20,000 for four anchors."
        ),
    ] = None,
    augment: Annotated[
        bool | None, typer.Option(help="independent to cnn: add 30 faded copies of each fix, as by default.")
    ] = None,
    width: Width = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, help="resnet: default 50, or fewer on a survey of over 6,000 fixes."),
    ] = None,
    optimizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="resnet: adam (the default), adamax, adagrad or rmsprop.")
    ] = None,
    learning_rate: Annotated[float | None, typer.Option(min=1e-6, max=1, help="resnet: default 0.003.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=2, max=1024, help="resnet: default 32.")] = None,
    dropout: Annotated[float | None, typer.Option(min=0, max=0.9, help="resnet: default 0.2.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the bundle in --out even if it is better.")] = False,
) -> None:
    """Calibrate a site on recordings and tune the built-in model to it, or train one of the papers' models."""
    from crossfix.ops.training import train_bundle, verdict
    from crossfix.shared.site import load_site

    #: The options that only some architectures take; None where not given.
    options: dict[str, Any] = {
        "size": size,
        "augment": augment,
        "width": width,
        "epochs": epochs,
        "optimizer": optimizer,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "dropout": dropout,
    }
    given = {name: value for name, value in options.items() if value is not None}
    site = load_site(site_file)
    manifest = train_bundle(
        site, out, data or [], validate or [], arch=arch, seed=seed, steps=steps, options=given, force=force
    )
    typer.echo(f"Wrote bundle {manifest.id}: {out}\n{verdict(manifest, out)}")
