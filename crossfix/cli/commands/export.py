"""`crossfix export`."""

from pathlib import Path
from typing import Annotated

import typer

from crossfix.cli.options import Force


def command(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="The checkpoint.pt that `train` kept.")],
    out: Annotated[Path, typer.Option(metavar="BUNDLE", help="The folder to write.")],
    force: Force = False,
) -> None:
    """Write a checkpoint as a bundle of ONNX files, checked against torch."""
    from crossfix.files.bundle_folder import BundleFolder
    from crossfix.models.checkpoint import load_checkpoint
    from crossfix.models.export import write_bundle
    from crossfix.shared.bundles.bundle import CHECKPOINT

    folder = BundleFolder(out, "export", force)
    if checkpoint.resolve() in (out.resolve(), out.resolve() / CHECKPOINT):
        folder = BundleFolder(out, "train", force=True)  # Exported in place, it stays the bundle that `train` made.
    bundle = write_bundle(load_checkpoint(checkpoint), folder)
    typer.echo(f"Wrote bundle {bundle.manifest.id}: {out}")
