"""The weights of the model that ships with Crossfix."""

import torch

from crossfix.models.tuples.network import Network
from crossfix.shared.bundles.bundle import BUILTIN_FOLDER, CHECKPOINT


def builtin_network() -> Network:
    """Return a new copy of the built-in model."""
    network = Network()
    network.load_state_dict(torch.load(BUILTIN_FOLDER / CHECKPOINT, weights_only=True)["state"])
    return network
