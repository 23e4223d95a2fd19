"""The geometry of a fix's links, and the least squares on them. Nothing here is learned.

A link gives three measurements: the phases along its two axes (see `front`), and a rough logarithm of the distance.
Tensors are (feature, slot, fix), where a slot is one of the anchors that take part in a fix, the strongest first. What
belongs to a whole fix is (feature, fix). Several places at which the tag may be come on an axis before all those.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.tuples.geometry import COLUMNS, LISTENER_COLUMNS
from crossfix.locating.tuples.plans import LINES
from crossfix.models.staged import as_tensor
from crossfix.models.tuples.front import MEASURED
from crossfix.models.tuples.layers import LATENT, length
from crossfix.radio.walls import HALF_WAY_M, LAYERS, SQUARES

#: This share of the links' weight, and a constant, hold a solution in place. That keeps parallel rays solvable.
_DAMPING, _MIN_DAMPING = 3e-5, 1e-4
#: (measurement, 1, 1): marks the log of the distance.
_DISTANCE = as_tensor([0, 0, 1]).view(3, 1, 1)
_FLAT, _CONJUGATE, _SWAP = as_tensor([[1], [1], [0]]), as_tensor([1, -1]).view(2, 1, 1), torch.tensor([1, 0])
#: Turns two squashed offsets and a difference of floors into a square of `WallLosses`, and that into an index.
_SQUARE_SCALE = as_tensor([SQUARES / 2 - 1e-3] * 2 + [1]).view(3, 1, 1)
_SQUARE_MIDDLE = as_tensor([SQUARES / 2] * 2 + [LAYERS // 2]).view(3, 1, 1)
_STRIDES = as_tensor([SQUARES, 1, SQUARES**2]).view(3, 1, 1)


def _factors() -> tuple[Tensor, Tensor]:
    """Return the map (42, 12) and offsets (42, 1) from normal equations to what Cramer's rule multiplies.

    Those are the four factors of each of the nine cofactors a b - c d, the matrix's first row, and the right side.
    """
    diagonal = np.eye(3, 4).reshape(12, 1)
    steps = ((1, 1), (2, 2), (1, 2), (2, 1))
    picks = [4 * ((row + down) % 3) + (column + right) % 3 for down, right in steps for row, column in np.ndindex(3, 3)]
    picks += [0, 1, 2, 3, 7, 11]
    return as_tensor((np.eye(12) + _DAMPING * diagonal * diagonal.T)[picks]), as_tensor(_MIN_DAMPING * diagonal[picks])


_FACTORS, _FACTOR_OFFSETS = _factors()
#: Where a prior on the height enters the normal equations: the matrix's last entry, and the right side's.
_HEIGHT_WEIGHT, _HEIGHT_RESIDUAL = as_tensor(np.eye(12)[10:, :, None])


class Sight(NamedTuple):
    """How places look from each link's anchor."""

    direction: Tensor  # (xyz, slot, fix): unit vectors in the world
    distance_m: Tensor  # (1, slot, fix)
    log_distance: Tensor  # (1, slot, fix)
    phases_rad: Tensor  # (measurement, slot, fix): what the array would measure, and then zeros

    @property
    def expected(self) -> Tensor:
        """(measurement, slot, fix): what a tag there would give."""
        return self.phases_rad + _DISTANCE * self.log_distance


class NearLines(NamedTuple):
    """The lines of `Plans` that are nearest to some places. The outline is the first."""

    normal: Tensor  # (place, line, xy, fix)
    beyond_m: Tensor  # (place, line, 1, fix): how far each place lies along the normal


class Listeners:
    """Anchors, by their rows of `SiteTables.anchors`: (column, slot, fix), or only the `LISTENER_COLUMNS`."""

    def __init__(self, anchors: Tensor, losses_db: Tensor, widths: dict[str, int] = LISTENER_COLUMNS) -> None:
        self.column = dict(zip(widths, anchors.split(list(widths.values())), strict=True))
        self._losses_db = losses_db

    def loss_db(self, offset_m: Tensor, floors_up: Tensor) -> Tensor:
        """Look up what walls take on the way to places (place, ...), some floors above each anchor."""
        (x_m, y_m, _), heading = offset_m.split(1, 1), self.column["heading"]
        flat_m = x_m * (heading * _CONJUGATE) + y_m * heading.index_select(0, _SWAP)
        floors_up = floors_up.clamp(-(LAYERS // 2), LAYERS // 2)
        square = (
            torch.cat([flat_m / (flat_m.abs() + HALF_WAY_M), floors_up], 1) * _SQUARE_SCALE + _SQUARE_MIDDLE
        ).floor()
        # The clamp is for the NaN that a latent of absurd size can lead to.
        within = (square * _STRIDES).sum(1, keepdim=True).long().clamp(0, LAYERS * SQUARES**2 - 1)
        index = self.column["loss_table"].long() * (LAYERS * SQUARES**2) + within
        return self._losses_db.gather(0, index.view(-1)).view_as(index).float()


class Tables(NamedTuple):
    """The tables of `SiteTables.combination`, for one site or for many."""

    anchors: Tensor  # (anchor, column)
    losses_db: Tensor  # flat (table, layer, x, y)
    lines: Tensor  # (square, line x 3)


class FixLinks(Listeners):
    """Latents (feature, slot, fix) with their anchors, and the anchors that heard nothing."""

    def __init__(
        self, latents: Tensor, anchor: Tensor, heard: Tensor, silent_anchor: Tensor, silent: Tensor, tables: Tables
    ) -> None:
        """The anchors are indices into the tables, and like the two masks (slot, fix)."""
        # Transposing a matrix is several times faster than permuting three axes.
        anchors = tables.anchors[anchor.flatten()].T.reshape(-1, *heard.shape)
        super().__init__(anchors, tables.losses_db, COLUMNS)
        #: The same (feature, fix), of the strongest link's anchor.
        self.first = dict(zip(COLUMNS, anchors[:, 0].split(list(COLUMNS.values())), strict=True))
        listeners = tables.anchors[:, : sum(LISTENER_COLUMNS.values())][silent_anchor.flatten()]
        self.unheard, self.silent = Listeners(listeners.T.reshape(-1, *silent.shape), tables.losses_db), silent
        *measured, self.learned = latents.split([1, 3, 1, 1, 2, LATENT - MEASURED])
        self.strength, self.direction, cosine, sine, shift_rad = (each.detach() for each in measured)
        axes_rad = cosine * self.column["phase_axes_rad"] + sine * self.column["turned_axes_rad"]
        self.shape, self._axis = heard.shape, (cosine, sine)
        #: (measurement, xyz, slot, fix). The last is zeros.
        self.axes_rad = torch.cat([axes_rad, 0 * self.direction]).view(3, 3, *self.shape)
        #: (measurement, slot, fix): the phases of the plain beams, and what the room beams add to them.
        self.phases_rad, self.room_shift_rad = (self.axes_rad * self.direction).sum(1), torch.cat([shift_rad, 0 * sine])
        self.heard = heard
        self.count = heard.sum(0, keepdim=True)
        self.share = heard / self.count
        self._lines = tables.lines

    def by_slot(self, values: Tensor) -> Tensor:
        """Turn (feature, slot x fix) into (feature, slot, fix)."""
        return values.view(-1, *self.shape)

    def bearings(self, measured: Tensor) -> Tensor:
        """Return the directions (xyz, slot, fix) in the world that give some measurements (measurement, slot, fix)."""
        (first, second, _), (cosine, sine) = (measured - self.phases_rad).split(1), self._axis
        (along_y, along_z), boresight = self.column["cosine_axes"].split(3), self.column["boresight"]
        moved = self.direction + (cosine * first - sine * second) * along_y + (sine * first + cosine * second) * along_z
        flat = moved - (moved * boresight).sum(0) * boresight
        bearings = flat + (1 - (flat * flat).sum(0)).clamp(min=0.01).sqrt() * boresight
        return bearings / length(bearings)

    def sight(self, offset_m: Tensor) -> Sight:
        """Look at places (..., xyz, slot, fix) that count from each anchor."""
        distance_m = length(offset_m, -3, 1e-3)
        direction = offset_m / distance_m
        seen = direction if direction.dim() == 3 else direction[:, None]
        return Sight(direction, distance_m, distance_m.log(), (self.axes_rad * seen).sum(-3))

    def lines(self, position_m: Tensor, floor: Tensor) -> NearLines:
        """Look up the outline and the walls nearest to places (place, xyz, fix) on floors (place, 1, fix)."""
        first, (places, _, fixes) = self.first, position_m.shape
        point_m = (position_m * _FLAT + _DISTANCE[:, 0])[:, None]
        square = (first["to_square"].view(2, 3, -1) * point_m).sum(2).clamp(min=0).minimum(first["last_square"]).floor()
        index = ((torch.cat([square, floor], 1) * first["square_strides"]).sum(1) + first["first_square"]).long()
        # A floor that does not exist, or the NaN that a latent of absurd size can lead to, gets just any square.
        found = self._lines[index.flatten().clamp(min=0) % self._lines.shape[0]]
        found = found.view(places, fixes, 3 * LINES).transpose(1, 2).reshape(places, LINES, 3, fixes)
        return NearLines(found[:, :, :2], (found * point_m).sum(2, keepdim=True))

    def jacobian(self, direction: Tensor, phases_rad: Tensor, distance_m: Tensor) -> Tensor:
        """Return (measurement, xyz, slot, fix): how the three measurements change as a place moves."""
        return (self.axes_rad - (phases_rad - _DISTANCE)[:, None] * direction) / distance_m


def normal_equations(jacobian: Tensor, residuals: Tensor, weights: Tensor) -> Tensor:
    """Return each link's (12, slot, fix): a 3 x 3 matrix with the right side as its fourth column.

    `residuals` and `weights`, which are one over variances, are (measurement, slot, fix).
    """
    both = torch.cat([jacobian, residuals[:, None]], 1)
    return ((jacobian * weights[:, None])[:, :, None] * both[:, None]).sum(0).view(12, *jacobian.shape[2:])


def solve(equations: Tensor, rise_m: Tensor, height_weight: Tensor) -> tuple[Tensor, Tensor]:
    """Solve normal equations (12, case) by Cramer's rule, with a prior that the step rises by `rise_m` (1, case).

    Returns the step (xyz, case) and its covariance (9, case).
    """
    equations = equations + height_weight * (_HEIGHT_WEIGHT + _HEIGHT_RESIDUAL * rise_m)
    a, b, c, d, row, right = torch.addmm(_FACTOR_OFFSETS, _FACTORS, equations).split([9, 9, 9, 9, 3, 3])
    cofactors = a * b - c * d
    inverse = cofactors / (row * cofactors[:3]).sum(0).clamp(min=1e-12)
    return (inverse.view(3, 3, -1) * right).sum(1), inverse
