"""`crossfix train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from crossfix.options import Seed, SiteFile


def command(
    site_file: SiteFile,
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder for the bundle and its checkpoint.")],
    data: Annotated[
        list[Path] | None, typer.Option(metavar="RECORDING", help="A survey with ground truth. May be repeated.")
    ] = None,
    validate: Annotated[
        list[Path] | None,
        typer.Option(metavar="RECORDING", help="Other points, never trained on. Default: points of --data, in turn."),
    ] = None,
    arch: Annotated[str, typer.Option(metavar="NAME", help="The architecture.")] = "tuples",
    seed: Seed = 0,
    steps: Annotated[
        int | None, typer.Option(min=10, max=1_000_000, help="Training steps. Fewer are quicker and less accurate.")
    ] = None,
) -> None:
    """Train a model for a site, from its site file alone or with a survey."""
    from crossfix.training import train_bundle, verdict
    from shared.site import load_site

    #: The options that only some architectures take; None where not given.
    options: dict[str, Any] = {}
    given = {name: value for name, value in options.items() if value is not None}
    site = load_site(site_file)
    manifest = train_bundle(site, out, data or [], validate or [], arch=arch, seed=seed, steps=steps, options=given)
    typer.echo(f"Wrote bundle {manifest.id}: {out}\n{verdict(manifest, out)}")
