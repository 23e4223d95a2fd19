"""`crossfix export`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="The checkpoint.pt that `train` kept.")],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder to write.")],
) -> None:
    """Write a checkpoint as a bundle of ONNX files, checked against torch."""
    from crossfix.models.checkpoint import load_checkpoint
    from crossfix.models.export import write_bundle

    bundle = write_bundle(load_checkpoint(checkpoint), out)
    typer.echo(f"Wrote bundle {bundle.manifest.id}: {out}")
