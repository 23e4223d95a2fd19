"""The geometry of a fix's links, and the least squares on them. Nothing here is learned.

A link gives three measurements: the phases along its two axes (see `front`), and a rough logarithm of the distance.
Tensors are (feature, place, slot, fix), where a slot is one of the anchors that take part in a fix, the strongest
first, and a place is somewhere that the tag may be. An axis that does not apply has length 1.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.likelihood.walls import HALF_WAY_M, LAYERS, SQUARES
from crossfix.locating.tuples.geometry import COLUMNS
from crossfix.models.staged import as_tensor
from crossfix.models.tuples.front import MEASURED

#: This share of the links' weight holds a solution in place. It keeps parallel rays solvable in float32.
_DAMPING = 3e-5
#: Picks, from a flat 3 x 3 matrix, the four factors of each cofactor a b - c d.
_COFACTORS = as_tensor(
    np.eye(9)[
        [
            3 * ((row + down) % 3) + (column + right) % 3
            for down, right in ((1, 1), (2, 2), (1, 2), (2, 1))
            for row in range(3)
            for column in range(3)
        ]
    ]
)
_IDENTITY = torch.eye(3).view(9, 1, 1)
_HEIGHT_ONLY = as_tensor([0] * 8 + [1]).view(9, 1, 1)
_UP = as_tensor([0, 0, 1]).view(3, 1, 1)


class Sight(NamedTuple):
    """How places look from each link's anchor."""

    direction: Tensor  # (xyz, ...): unit vectors in the world
    distance_m: Tensor  # (1, ...)
    phases_rad: Tensor  # (axis, ...): what the array would measure
    log_distance: Tensor  # (1, ...)


class Links:
    """The measured parts of latents (feature, slot, fix), with their anchors' rows of `anchor_table`."""

    def __init__(self, latents: Tensor, anchors: Tensor, heard: Tensor, losses_db: Tensor) -> None:
        self.column = dict(zip(COLUMNS, anchors[:, None].split(list(COLUMNS.values())), strict=True))
        self.strength, self.direction, cosine, sine = latents[:MEASURED, None].detach().split([1, 3, 1, 1])
        along_y, along_z = self.column["phase_axes_rad"].split(3)
        #: (axis, xyz, 1, slot, fix)
        self.axes_rad = torch.stack([cosine * along_y + sine * along_z, cosine * along_z - sine * along_y])
        self.phases_rad = (self.axes_rad * self.direction).sum(1)
        self.heard = heard[None, None]
        self.count = self.heard.sum(2, keepdim=True).clamp(min=1)
        self.share = self.heard / self.count
        self._losses_db = losses_db
        self._first_square = self.column["loss_table"].long() * (LAYERS * SQUARES * SQUARES)

    def of_site(self, name: str) -> Tensor:
        """Return (feature, 1, fix) of a column that is the same for all anchors."""
        return self.column[name][:, :, 0]

    def mean(self, values: Tensor) -> Tensor:
        """Average (feature, place, slot, fix) over the slots that were heard, into (feature, place, fix)."""
        return (values * self.share).sum(2)

    def sight(self, offset_m: Tensor) -> Sight:
        """Look at places (xyz, place, slot, fix) that count from each anchor."""
        distance_m = ((offset_m * offset_m).sum(0, keepdim=True) + 1e-3).sqrt()
        direction = offset_m / distance_m
        return Sight(direction, distance_m, (self.axes_rad * direction).sum(1), distance_m.log())

    def loss_db(self, offset_m: Tensor, floors_up: Tensor) -> Tensor:
        """Look up what walls take on the way to places, some floors (1, ...) above each anchor. See `WallLosses`."""
        flat_m = offset_m[:2]
        square = (flat_m / (flat_m.abs() + HALF_WAY_M) * (SQUARES / 2 - 1e-3) + SQUARES / 2).floor()
        layer = (floors_up + LAYERS // 2).clamp(0, LAYERS - 1)
        within = (layer * SQUARES + square[:1]) * SQUARES + square[1:]
        # The clamp is for the NaN that a latent of absurd size can lead to.
        return self._losses_db[self._first_square + within.long().clamp(0, LAYERS * SQUARES**2 - 1)].float()

    def slopes(self, sight: Sight) -> Tensor:
        """Return the Jacobian (measurement, xyz, ...): how the three measurements change as a place moves."""
        across = self.axes_rad - sight.phases_rad[:, None] * sight.direction
        return torch.cat([across, sight.direction[None]]) / sight.distance_m


def normal_equations(slopes: Tensor, misses: Tensor) -> Tensor:
    """Return each link's (12, ...): the 3 x 3 matrix and the right side, from weighted slopes and misses (3, ...)."""
    matrix = (slopes[:, :, None] * slopes[:, None]).sum(0).flatten(0, 1)
    return torch.cat([matrix, (slopes * misses[:, None]).sum(0)])


def solve(equations: Tensor, rise_m: Tensor, height_weight: Tensor) -> tuple[Tensor, Tensor]:
    """Solve summed normal equations (12, place, fix) by Cramer's rule, with a prior that the step rises by `rise_m`.

    Returns the step (xyz, place, fix) and its covariance (9, place, fix).
    """
    matrix, right = equations.split([9, 3])
    damping = _DAMPING * (matrix * _IDENTITY).sum(0) + 1e-4
    matrix = matrix + damping * _IDENTITY + height_weight * _HEIGHT_ONLY
    a, b, c, d = (_COFACTORS @ matrix.flatten(1)).view(36, matrix.shape[1], -1).split(9)
    cofactors = a * b - c * d
    inverse = cofactors / (matrix[:3] * cofactors[:3]).sum(0).clamp(min=1e-12)
    right = right + height_weight * rise_m * _UP
    return (inverse.view(3, 3, matrix.shape[1], -1) * right).sum(1), inverse
