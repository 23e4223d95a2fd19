"""What the stages of `tuples` share.

Each operator of an ONNX file costs about a microsecond however small its tensors are, and a lone fix pays for them all.
So the stages are written with few, wide operations, and tensors hold the fix on their last axis.
"""

import torch
from torch import Tensor, nn

#: The numbers in an embedding or a latent: 112 bytes.
LATENT = 28


class LinearLayer(nn.Linear):
    """A linear layer on the last axis but one."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.4, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        nn.init.normal_(self.weight, std=gain / inputs**0.5)
        if bias:
            nn.init.zeros_(self.bias)

    def forward(self, features: Tensor, onto: Tensor | None = None) -> Tensor:
        """Map (..., feature, case). A layer without a bias adds its result `onto` a tensor."""
        onto = self.bias[:, None] if onto is None else onto
        return torch.addmm(onto, self.weight, features) if features.dim() == 2 else self.weight @ features + onto


def length(vectors: Tensor, axis: int = 0, least_square: float = 1e-8) -> Tensor:
    """Return the lengths of vectors that lie along an axis, which is kept. None is zero."""
    return ((vectors * vectors).sum(axis, keepdim=True) + least_square).sqrt()
