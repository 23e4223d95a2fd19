"""Starting today's `tuples` network from the weights of a checkpoint of format 2, which is narrower."""

import torch
from torch import Tensor

from crossfix.models.tuples.network import Network

_ROW_INPUTS = [*range(6, 11), *range(15, 20), *range(6)]
#: By the end of a layer's name, where its inputs of format 2 are now, if not simply first.
_MOVED_INPUTS = {
    "row": _ROW_INPUTS,
    "row_gate": _ROW_INPUTS,
    "link_first": [*range(32), *range(48, 76)],
    "first": [*range(48), *range(64, 78)],
    "context": [*range(48), *range(64, 70)],
    "doubt_first": [*range(48), *range(64, 73)],
}
#: The places that format 2 did not try start as unlikely ones.
_NEW_PLACE_SCORE = -3.0


def grown(state: dict[str, Tensor]) -> Network:
    """Return a network whose old units ignore the new ones and the new inputs, so that it starts as good as the old."""
    network = Network()
    with torch.no_grad():
        network.combination.set_scores.fill_(_NEW_PLACE_SCORE)
        for name, old in state.items():
            new = network.get_parameter(name)[: len(old)]
            if name.endswith("weight"):
                new.zero_()[:, _MOVED_INPUTS.get(name.split(".")[-2], slice(old.shape[1]))] = old
            else:
                new.copy_(old)
    return network
