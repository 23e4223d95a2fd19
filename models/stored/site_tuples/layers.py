"""The layer that the per-site model is made of."""

import torch
from torch import Tensor, nn


class Dense(nn.Linear):
    """A linear layer on the first axis."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.4) -> None:
        super().__init__(inputs, outputs)
        nn.init.normal_(self.weight, std=gain / inputs**0.5)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor) -> Tensor:
        """Map (feature, ...)."""
        if features.dim() == 2:
            return torch.addmm(self.bias[:, None], self.weight, features)
        return self.forward(features.flatten(1)).view(self.out_features, *features.shape[1:])
