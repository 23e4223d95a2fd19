"""Saving plots."""

from pathlib import Path

from matplotlib.figure import Figure

from shared.table_writer import replacing


def save_figure(figure: Figure, path: Path) -> None:
    """Write a PNG file."""
    with replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=100)
