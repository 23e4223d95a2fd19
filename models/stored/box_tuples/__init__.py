"""The checkpoints of format 2, which release 0.2.0 tuned.

Their network is no longer written in torch. The three ONNX files beside this module are its stages as that release
traced them, with the values of the weights taken out. Each weight's `doc_string` is its name in a checkpoint.
"""

from pathlib import Path

import onnx
from torch import Tensor

from crossfix.shared.bundles.manifests import COMBINATION, ENCODER, TUPLE
from crossfix.shared.bundles.tuning import Tuning

#: Tracing folded a constant into this weight.
_FOLDED = {"combination.set_scores": -40}


class BoxTuples:
    """The weights of such a checkpoint, and the ONNX files (by name) that they make."""

    def __init__(self, state: dict[str, Tensor], tuning: Tuning | None) -> None:
        self._state, self.tuning = state, tuning
        self.models = {name: self._filled(name) for name in (ENCODER, TUPLE, COMBINATION)}

    def state_dict(self) -> dict[str, Tensor]:
        """Return the weights, as a torch module does."""
        return self._state

    def _filled(self, name: str) -> bytes:
        model = onnx.load(Path(__file__).with_name(name))
        for weight in model.graph.initializer:
            values = self._state[weight.doc_string].float().reshape(*weight.dims)
            weight.raw_data = (values + _FOLDED.get(weight.doc_string, 0)).numpy().astype("<f4").tobytes()
            weight.ClearField("doc_string")
        return model.SerializeToString()
