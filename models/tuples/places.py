"""Where a tag may be: the places that small sets of links give, as in RANSAC, and the sides of the area.

The axes of tensors are as in `links`. Nothing here is learned.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.models.staged import as_tensor
from crossfix.models.tuples.links import Links, normal_equations, solve

#: The sets of links: their members among the four strongest, or 4 for all links; and the floor, as an index into an
#: anchor's `heights_m`. The floor counts from that of the set's first member.
_SETS = [(members, 0) for members in ((0,), (1,), (2,), (0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3))]
_SETS += [((4,), floor) for floor in range(3)]
PLACES = len(_SETS)
_MEMBERS = as_tensor([np.isin(range(5), members) for members, _ in _SETS])
_LAST = torch.tensor([members[-1] % 4 for members, _ in _SETS])
_FLOOR_AND_FIRST = torch.tensor([4 * floor + members[0] % 4 for members, floor in _SETS])
#: (side, xyz): the outward directions of the area's low sides in x and y, and then of its high ones.
OUTWARDS = as_tensor(np.vstack([-np.eye(2, 3), np.eye(2, 3)]))
_ALONG_AND_ACROSS = 2 * torch.cat([OUTWARDS.T, as_tensor([[0, 1, 0], [-1, 0, 0], [0, 0, 0]]) @ OUTWARDS.T])
_NEAR_SIDE_M = 0.8
#: A position that is called outside lies at least this far beyond the area.
_JUST_OUTSIDE_M = 0.05


class Places(NamedTuple):
    """One place for each set."""

    position_m: Tensor  # (place, xyz, fix), at the tags' usual height
    floor: Tensor  # (place, 1, fix)
    exists: Tensor  # (place, 1, fix): 0 if the set lacks a link, or the site that floor
    vagueness: Tensor  # (place, 1, fix): the log of its variance


def places(links: Links, measured: Tensor, weights: Tensor) -> Places:
    """Solve each set of links, every link linearised about the point that it gives alone."""
    centre_m, distance_m = links.first["position_m"], measured[2:].exp()
    slopes = links.slopes(links.direction, links.phases_rad, distance_m)
    from_centre_m = links.direction * distance_m + links.column["position_m"] - centre_m[:, None]
    misses = (measured - links.phases_rad) * as_tensor([1, 1, 0]).view(3, 1, 1) + (slopes * from_centre_m).sum(1)
    each = normal_equations(slopes, misses, weights * weights * links.heard)
    equations = _MEMBERS @ torch.cat([each[:, :4], each.sum(1, keepdim=True)], 1)

    by_floor = links.column["by_floor"][:, :4].reshape(3, 12, -1).index_select(1, _FLOOR_AND_FIRST)
    height_m, floor, exists = by_floor.split(1)
    prior = [height_m - centre_m[2:], links.first["height_weight"] + 0 * floor]
    step_m, covariance = solve(equations.flatten(1), *(part.flatten(1) for part in prior))
    flat_m = step_m[:2].clamp(-100, 100).view(2, PLACES, -1) + centre_m[:2, None]
    vagueness = torch.log((covariance[0] + covariance[4]).clamp(min=1e-4)).view(1, PLACES, -1) / 3
    found = torch.cat([flat_m, height_m, floor, exists * links.heard.index_select(0, _LAST), vagueness])
    return Places(*found.transpose(0, 1).split([3, 1, 1, 1], 1))


def beyond_sides_m(links: Links, position_m: Tensor) -> Tensor:
    """Return (..., side, fix): how far positions (..., xyz, fix) lie beyond each side of the area."""
    return OUTWARDS @ position_m - links.first["sides_m"]


def towards_sides(links: Links, sides_m: Tensor) -> Tensor:
    """Return (2, slot, fix) the parts, along each link and across it, of a vector that points at the nearby sides.

    A wall beside the tag gives an echo that draws the link's direction towards it.
    """
    vectors = _ALONG_AND_ACROSS @ torch.exp(sides_m.clamp(-20, 0) / _NEAR_SIDE_M)
    return (vectors.view(2, 3, 1, -1) * links.direction).sum(1)


def on_its_side(position_m: Tensor, sides_m: Tensor, outside: Tensor) -> Tensor:
    """Move positions (xyz, fix) the shortest way into the area, or out of it where they are `outside` (1, fix)."""
    nearest = sides_m == sides_m.amax(0, keepdim=True)
    outwards_m = torch.where(outside, torch.relu(_JUST_OUTSIDE_M - sides_m) * nearest, -torch.relu(sides_m))
    return torch.addmm(position_m, OUTWARDS.T, outwards_m)
