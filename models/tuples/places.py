"""Where a tag may be: the places that small sets of links give, as in RANSAC, and the lines near them.

The axes of tensors are as in `links`. Nothing here is learned.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from crossfix.locating.tuples.pairing import PLACES, SAME_FLOOR_PLACES
from crossfix.models.staged import as_tensor
from crossfix.models.tuples.links import FixLinks, NearLines, normal_equations, solve

#: The sets of links: their members among the four strongest, or 4 for all links; and the floor, as an index into an
#: anchor's `by_floor`. The floor counts from that of the set's first member.
_SETS = [(members, 0) for members in ((0,), (1,), (2,), (0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3))]
_SETS += [((4,), floor) for floor in range(3)]
# Through a light slab, or past the edge of a mezzanine, the strongest anchors may be on another floor than the tag.
_SETS += [((0,), 2), ((0, 1), 2), ((0, 2), 2), ((0, 1), 1)]
assert [floor > 0 for _, floor in _SETS] == [number >= SAME_FLOOR_PLACES for number in range(PLACES)]
_MEMBERS = as_tensor([np.isin(range(5), members) for members, _ in _SETS])
_LAST = torch.tensor([members[-1] % 4 for members, _ in _SETS])
_FLOOR_AND_FIRST = torch.tensor([4 * floor + members[0] % 4 for members, floor in _SETS])
#: The echo of a wall merges with the direct wave while the tag is within about this of it. Closer than the second
#: figure, it is not known on which side the tag is.
_NEAR_WALL_M, _EITHER_SIDE_M = 0.8, 0.12
#: (feature, line x xy): sums up the two walls' vectors, turns that by a right angle, and does both to the outline's.
_ALONG_AND_ACROSS = 2 * as_tensor(np.kron([[0, 1, 1], [1, 0, 0]], [[1, 0], [0, 1], [0, 1], [-1, 0]]))


class TrialPlaces(NamedTuple):
    """One place for each set."""

    position_m: Tensor  # (place, xyz, fix), at the tags' usual height
    floor: Tensor  # (place, 1, fix)
    exists: Tensor  # (place, 1, fix): 0 if the set lacks a link, or the site that floor
    vagueness: Tensor  # (place, 1, fix): the log of its variance


def places(links: FixLinks, measured: Tensor, weights: Tensor, sets: Tensor) -> TrialPlaces:
    """Solve some sets (place,) of links, every link linearised about the point that it gives alone."""
    centre_m, distance_m = links.first["position_m"], measured[2:].exp()
    jacobian = links.jacobian(links.direction, links.phases_rad, distance_m)
    from_centre_m = links.direction * distance_m + links.column["position_m"] - centre_m[:, None]
    residuals = (measured - links.phases_rad) * as_tensor([1, 1, 0]).view(3, 1, 1) + (jacobian * from_centre_m).sum(1)
    each = normal_equations(jacobian, residuals, weights * weights * links.heard)
    equations = _MEMBERS.index_select(0, sets) @ torch.cat([each[:, :4], each.sum(1, keepdim=True)], 1)

    by_floor = links.column["by_floor"][:, :4].reshape(3, 12, -1).index_select(1, _FLOOR_AND_FIRST[sets])
    height_m, floor, exists = by_floor.split(1)
    prior = [height_m - centre_m[2:], links.first["height_weight"] + 0 * floor]
    step_m, covariance = solve(equations.flatten(1), *(part.flatten(1) for part in prior))
    flat_m = step_m[:2].clamp(-100, 100).view(2, *equations.shape[1:]) + centre_m[:2, None]
    vagueness = torch.log((covariance[0] + covariance[4]).clamp(min=1e-4)).view_as(floor) / 3
    found = torch.cat([flat_m, height_m, floor, exists * links.heard.index_select(0, _LAST[sets]), vagueness])
    return TrialPlaces(*found.transpose(0, 1).split([3, 1, 1, 1], 1))


def towards_lines(links: FixLinks, lines: NearLines) -> Tensor:
    """Return (4, slot, fix) the parts, along each link and across it, of vectors that point at lines near one place.

    A wall beside the tag gives an echo that draws the link's direction towards it. The walls' vector comes first, and
    then the outline's, which always points outwards.
    """
    outline_m, walls_m = lines.beyond_m[0].split([1, 2])
    nearness = torch.exp(torch.cat([outline_m.clamp(-20, 0), -walls_m.abs()]) / _NEAR_WALL_M)
    pull = nearness * torch.cat([1 + 0 * outline_m, torch.tanh(walls_m / -_EITHER_SIDE_M)])
    vectors = _ALONG_AND_ACROSS @ (pull * lines.normal[0]).flatten(0, 1)
    return (vectors.view(4, 2, 1, -1) * links.direction[:2]).sum(1)
