"""Plots that several commands make."""

import io

import numpy as np
from matplotlib.figure import Figure

from crossfix.shared.files.outputs import Target, write_files


def png(figure: Figure) -> bytes:
    """Return the contents of a PNG file."""
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100)
    return file.getvalue()


def save_figure(figure: Figure, out: Target) -> None:
    """Write a PNG file."""
    write_files({out: png(figure)})


def loss_curves(losses: np.ndarray, label: str) -> Figure:
    """Plot (check, 3): the epoch, the training loss and the validation loss."""
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    epoch, training, validation = losses.T
    best = np.nanargmin(validation)
    axes.semilogy(epoch, training, label="training, with dropout")
    axes.semilogy(epoch, validation, label="validation")
    axes.plot(epoch[best], validation[best], "ko", label=f"checkpoint kept: {validation[best]:.3g}")
    axes.set(xlabel="Epoch", ylabel=label)
    axes.grid(True, which="both", alpha=0.3)
    axes.legend()
    return figure
