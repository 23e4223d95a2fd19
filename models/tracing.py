"""Tracing one stage of a torch model into ONNX."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from crossfix.shared.errors import InputError

_OPSET = 18
#: Torch and ONNX must agree on a position to this, or to this share of a radius above a metre: near-parallel rays
#: magnify rounding, and their radius says by how much.
TOLERANCE_M = 1e-3


class _Stage(nn.Module):
    """One stage of a model, as the tracer wants it."""

    def __init__(self, model: nn.Module, run: Callable[..., Any], names: list[str]) -> None:
        super().__init__()
        self.model, self.run, self.names = model, run, names

    def forward(self, *inputs: Tensor) -> Any:
        return self.run(**dict(zip(self.names, inputs, strict=True)))


def trace(
    model: nn.Module,
    run: Callable[..., Any],
    inputs: dict[str, Tensor],
    outputs: list[str],
    axes: Mapping[str, Sequence[str | None]],
) -> bytes:
    """Return a stage as ONNX. `axes` names, by input, the first axes where their length may vary."""
    dynamic = {name: {axis: label for axis, label in enumerate(labels) if label} for name, labels in axes.items()}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes 0.3 s for the encoder, and `train` exports once for each fold. Torch's newer one
        # takes 17 s for a graph that is no faster, and cannot translate a remainder by the length of a table.
        torch.onnx.export(
            _Stage(model, run, list(inputs)).eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dynamic | {name: {0: "fix"} for name in outputs},
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(graph)
    return graph.SerializeToString()


def disagreement() -> InputError:
    """Return the error for files that fail their check against torch."""
    return InputError("the ONNX files do not give the positions that torch gives, so no bundle was written")
