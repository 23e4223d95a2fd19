"""The SOAP optimiser (Vyas et al., 2024): Adam in the eigenvectors of each weight matrix's gradients.

On small layers it needs a fraction of Adam's steps, and each costs little more.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM, _SECOND_MOMENT, _COVARIANCE = 0.92, 0.99, 0.98
_STEPS_PER_BASIS = 30
_STEPS_PER_COVARIANCE = 2


class _Matrix:
    """The running averages of one weight matrix."""

    def __init__(self, weight: Tensor) -> None:
        rows, columns = weight.shape
        self.weight = weight
        self.momentum, self.variance = torch.zeros_like(weight), torch.zeros_like(weight)
        self.covariances = [torch.zeros(rows, rows), torch.zeros(columns, columns)]
        self.bases = [torch.eye(rows), torch.eye(columns)]

    def step(self, gradient: Tensor, step: int, rate: float, decay: float) -> None:
        if step % _STEPS_PER_COVARIANCE == 0:
            self.covariances[0].addmm_(gradient, gradient.T, beta=_COVARIANCE)
            self.covariances[1].addmm_(gradient.T, gradient, beta=_COVARIANCE)
        if step % _STEPS_PER_BASIS == 0 or step in (4, 12):
            self._turn()
        left, right = self.bases
        turned = left.T @ gradient @ right
        self.momentum.lerp_(turned, 1 - _MOMENTUM)
        self.variance.lerp_(turned.square_(), 1 - _SECOND_MOMENT)
        rate *= (1 - _SECOND_MOMENT ** (step + 1)) ** 0.5 / (1 - _MOMENTUM ** (step + 1))
        update = self.momentum / self.variance.sqrt().add_(1e-9)
        self.weight.addmm_(left @ update, right.T, beta=1 - rate * decay, alpha=-rate)

    def _turn(self) -> None:
        """Move to the present eigenvectors, and take the averages along."""
        bases = [torch.linalg.eigh(covariance.double()).eigenvectors.float() for covariance in self.covariances]
        left, right = (new.T @ old for new, old in zip(bases, self.bases, strict=True))
        self.momentum = left @ self.momentum @ right.T
        self.variance = left.square() @ self.variance @ right.T.square()
        self.bases = bases


class Soap:
    """SOAP for the given matrices, and Adam for the other parameters."""

    def __init__(self, matrices: Iterable[Tensor], others: Iterable[Tensor], decay: float) -> None:
        self._matrices = [_Matrix(weight) for weight in matrices]
        self._adam = torch.optim.Adam(others, betas=(_MOMENTUM, _SECOND_MOMENT), fused=True)
        self._decay = decay
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients at a learning rate."""
        for matrix in self._matrices:
            if matrix.weight.grad is not None:
                matrix.step(matrix.weight.grad, self._steps, rate, self._decay)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        self._steps += 1
