"""The stage of `tuples` that runs on the server: latents in, a position out.

1. Each link gets an aim: corrected phases, a guess of the distance, and how far to trust each.
2. A few sets of links are solved on their anchors' floor or the next (see `places`). A small network scores these
   places by how all links fit them, with walls, levels, outlines and silent anchors.
   That picks a floor and a start.
3. Twice, the links are aimed and weighed again by how they fit the position so far, and a Gauss-Newton step moves it.
4. A last network says whether the tag is outside, and how far off the position may be.

The axes of tensors are as in `links`. Constants that are not named only bring a feature to about -1 to 1.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from crossfix.locating.tuples.geometry import DESCRIPTION
from crossfix.locating.tuples.pairing import PLACES
from crossfix.models.staged import as_tensor
from crossfix.models.tuples.front import MEASURED
from crossfix.models.tuples.layers import LATENT, LinearLayer, length
from crossfix.models.tuples.links import FixLinks, NearLines, normal_equations, solve
from crossfix.models.tuples.places import TrialPlaces, places, towards_lines

WIDTH, PASSES = 64, 2
_FIT_WIDTH, _SILENCE_WIDTH, _SCORE_WIDTH, _DOUBT_WIDTH = 16, 4, 32, 64
#: The numbers in a change of aim, in a link's surroundings, in what a pass sees of a link, and of a whole fix.
_AIM, _AROUND, _VIEW, _PLACE = 8, 4, 17, 6
#: One over the usual error of each measurement (0.14 rad of phase, and a factor of 2 in distance), and a factor on the
#: weight of the tags' usual height.
_USUAL_WEIGHTS = as_tensor([7, 7, 1.4, 1]).view(4, 1, 1)
_SHIFT_SCALES = as_tensor([0.25, 0.25, 0.5]).view(3, 1, 1)
#: A link whose squared, weighted residual in phase is 8 counts half (Cauchy's weights).
_CAUCHY = as_tensor([1 / 8, 1 / 8, 0]).view(3, 1, 1)
#: A ray that does not come down to the tags' height is first taken to be this long.
_FLAT_RAY_M = 12
#: A place that is further from the chosen one widens the radius no more than one at this distance.
_FARTHEST_RIVAL_M = 12
_ALL_SETS = torch.arange(PLACES)


class Aim(NamedTuple):
    """What each link is taken to have measured."""

    measured: Tensor  # (measurement, slot, fix): two phases, and the log of the distance
    weights: Tensor  # (measurement, slot, fix): one over their errors
    height_trust: Tensor  # (1, slot, fix): a factor on the weight of the tags' usual height


class Start(NamedTuple):
    """The choice among the places."""

    position_m: Tensor  # (xyz, fix)
    floor: Tensor  # (number and chance, fix)
    rivals_m2: Tensor  # (xx, xy and yy, fix): how the places scatter about it
    around: Tensor  # (_AROUND, slot, fix): what lies on each link's way there
    evidence: Tensor  # (_SCORE_WIDTH + 1, fix): what spoke for it, and the chance of the places that are outside


class Solution(NamedTuple):
    """What the combination finds. Its ONNX file gives the fields of `SOLUTION_COLUMNS`."""

    position_m: Tensor  # (xyz, fix), on whichever side of the outline the links put it
    covariance_m2: Tensor  # (xx, xy and yy, fix)
    with_height_m2: Tensor  # (xz, yz and zz, fix)
    radius95_m: Tensor  # (1, fix)
    floor: Tensor  # (1, fix)
    floor_chance: Tensor  # (1, fix)
    outside_logit: Tensor  # (1, fix)
    first_aim: Aim
    places: TrialPlaces
    place_scores: Tensor  # (place, 1, fix): logits
    passes_m: list[Tensor]  # by pass, (xyz, fix)
    lines: NearLines  # nearest to the position


class _Doubt(NamedTuple):
    """The fields of a `Solution` that the last network gives."""

    covariance_m2: Tensor
    with_height_m2: Tensor
    radius95_m: Tensor
    outside_logit: Tensor
    lines: NearLines


class _Pass(nn.Module):
    """The layers that look at the position so far, and aim each link again."""

    def __init__(self) -> None:
        super().__init__()
        self.first = LinearLayer(WIDTH + _VIEW, WIDTH, 1)
        self.context = LinearLayer(WIDTH + _PLACE, WIDTH, 0.7)
        self.second = LinearLayer(WIDTH, WIDTH, 0.7, bias=False)
        self.aim = LinearLayer(WIDTH, _AIM, 0.02, bias=False)


class Combination(nn.Module):
    """See the module's docstring."""

    def __init__(self) -> None:
        super().__init__()
        self.opening = LinearLayer(LATENT - MEASURED + DESCRIPTION + 5, WIDTH)
        self.opening_aim = LinearLayer(WIDTH, _AIM + _FIT_WIDTH, 0.02)
        self.fit = LinearLayer(_AROUND + 2, _FIT_WIDTH, bias=False)
        self.silence = LinearLayer(4, _SILENCE_WIDTH)
        self.score_first = LinearLayer(_FIT_WIDTH + 3 + _SILENCE_WIDTH + 3, _SCORE_WIDTH)
        self.score_second = LinearLayer(_SCORE_WIDTH, 1, 0.3, bias=False)
        self.set_scores = nn.Parameter(torch.zeros(PLACES, 1, 1))
        self.passes = nn.ModuleList(_Pass() for _ in range(PASSES))
        self.doubt_first = LinearLayer(WIDTH + _PLACE + 3 + _SCORE_WIDTH + 1, _DOUBT_WIDTH)
        self.doubt_second = LinearLayer(_DOUBT_WIDTH, 6, 0.1)

    def forward(self, links: FixLinks, sets: Tensor = _ALL_SETS) -> Solution:
        """Solve fixes of at least four slots, the strongest first. `sets` (place,) are those of `places` to try."""
        rise = links.direction[2:]
        nearness = torch.log((rise * links.column["per_drop"]).clamp(min=1 / _FLAT_RAY_M))
        other_floor = (links.column["floor"] - links.first["floor"]).abs().clamp(max=1)
        known = [links.strength, links.strength - links.strength[:, :1], other_floor, rise, nearness]
        hidden = torch.relu(self.opening(torch.cat([links.learned, *known, links.column["description"]]).flatten(1)))
        changes, character = self.opening_aim(hidden).split([_AIM, _FIT_WIDTH])
        plain = links.phases_rad - as_tensor([0, 0, 1]).view(3, 1, 1) * nearness
        first_aim = aim = _aim(links, plain, changes)

        found, scores, start = self._choose(links, aim, character, sets)
        position_m, passes_m, covariance = start.position_m, [], None
        apart = torch.log(start.rivals_m2[:1] + start.rivals_m2[2:] + 0.01) / 3
        steady = torch.cat([3 / links.count, links.count / 6, apart])
        place, lines = _place(links, position_m, start, steady)
        around = torch.cat([start.around, towards_lines(links, lines)])
        for layers in cast(Iterable[_Pass], self.passes):
            with torch.no_grad():
                sight = links.sight(position_m[:, None] - links.column["position_m"])
                expected = sight.expected
                residuals = (aim.measured - expected) * aim.weights
                discord = _discord(residuals)
                # How the place lies against the room beams' direction tells whether they are to be believed.
                by_room = links.phases_rad + links.room_shift_rad - sight.phases_rad
                squashed = 3 * torch.tanh(torch.cat([residuals / 4, by_room * 2.5]))
                view = torch.cat(
                    [squashed, discord.log(), sight.log_distance, around, 2 * sight.direction[2:] + 1]
                ).flatten(1)
                trust = links.heard / discord
                say = links.heard + aim.weights[1:2] * trust
                jacobian = links.jacobian(sight.direction, sight.phases_rad, sight.distance_m)
            inner = torch.relu(layers.first(torch.cat([hidden, view])))
            context = layers.context(torch.cat([(links.by_slot(inner) * say).sum(1) / say.sum(1), place]))
            hidden = torch.relu(layers.second(inner, (links.by_slot(hidden) + context[:, None]).flatten(1)))
            changes = layers.aim(hidden, changes)
            aim = _aim(links, plain, changes)
            equations = normal_equations(jacobian, aim.measured - expected, aim.weights * aim.weights * trust).sum(1)
            height_weight = links.first["height_weight"] * (aim.height_trust * links.share).sum(1)
            step_m, covariance = solve(equations, start.position_m[2:] - position_m[2:], height_weight)
            # The Jacobian holds only nearby, so a step is at most about as long as the strongest link.
            passes_m.append(position_m + step_m / length(step_m / (sight.distance_m[:, 0] + 1), least_square=1))
            position_m = passes_m[-1].detach()

        assert covariance is not None
        pooled = (links.by_slot(hidden) * links.share).sum(1)
        doubt = self._doubt(links, pooled, position_m, covariance.detach(), start, steady)
        floor, floor_chance = start.floor.split(1)
        covariance_m2, with_height_m2, radius95_m, outside_logit, lines = doubt
        answer = position_m, covariance_m2, with_height_m2, radius95_m, floor, floor_chance, outside_logit
        return Solution(*answer, first_aim, found, scores, passes_m, lines)

    @torch.no_grad()
    def widen_radius(self, factor: float) -> None:
        """Multiply every radius by a factor. The last layer's fourth output is half of its logarithm."""
        self.doubt_second.bias[3] += math.log(factor) / 2

    def _choose(self, links: FixLinks, aim: Aim, character: Tensor, sets: Tensor) -> tuple[TrialPlaces, Tensor, Start]:
        """Score the places by how the links fit each, and choose among them."""
        with torch.no_grad():
            found = places(links, aim.measured, aim.weights, sets)
            offset_m = found.position_m[:, :, None] - links.column["position_m"]
            floors_up = found.floor[:, :, None] - links.column["floor"]
            sight, loss = links.sight(offset_m), links.loss_db(offset_m, floors_up) / 10
            # The tag's power in tens of decibels, if it were at that place: 20 log10 is 8.7 ln.
            power = links.strength + 0.87 * sight.log_distance + loss
            facing = (sight.direction * links.column["boresight"]).sum(1, keepdim=True)
            tag_power = (power * links.share).sum(2, keepdim=True)
            oddness = power - tag_power
            around = torch.cat([oddness, loss, facing, floors_up.abs().clamp(max=2)], 1)
            discord = _discord((aim.measured - sight.phases_rad) * aim.weights * 2).log()
            fit = torch.cat([around, discord, sight.log_distance], 1).flatten(2)
            beyond = _squashed(links.lines(found.position_m, found.floor).beyond_m[:, 0])
            # Beyond the outline of any floor but the ground's there is nothing to stand on.
            in_air = torch.relu(beyond) * (found.floor != links.first["ground_floor"])
            unheard = _unheard(links, found, tag_power).flatten(2)
        each = torch.relu(self.fit(fit, character)).view(-1, _FIT_WIDTH, *links.shape)
        pooled = (each * (links.heard / links.count.sqrt())).sum(2)
        silence = (torch.relu(self.silence(unheard)).view(-1, _SILENCE_WIDTH, *links.silent.shape) * links.silent).sum(
            2
        )
        of_place = [pooled, beyond, found.vagueness, silence / 2, 2 * in_air, tag_power[:, :, 0] - 2]
        hidden = torch.relu(self.score_first(torch.cat(of_place, 1)))
        scores = self.score_second(hidden, 40 * found.exists + (self.set_scores - 40).index_select(0, sets))

        with torch.no_grad():
            chance = scores.softmax(0)
            floor = found.floor.gather(0, scores.argmax(0, keepdim=True))
            on_floor = chance * (found.floor == floor)
            # Cubing keeps the mean from falling between two peaks.
            weight = on_floor * on_floor * on_floor
            weight = weight / weight.sum(0)
            start_m = (found.position_m * weight).sum(0)
            apart_m = found.position_m - start_m
            apart_m = apart_m / (length(apart_m, 1) / _FARTHEST_RIVAL_M).clamp(min=1)
            rivals_m2 = (apart_m[:, [0, 0, 1]] * apart_m[:, [0, 1, 1]] * chance).sum(0)
            chosen = torch.cat([floor[0], on_floor.sum(0)])
        evidence = torch.cat([(hidden * weight).sum(0), 2 * (beyond[:, :1] * chance).sum(0)])
        return found, scores, Start(start_m, chosen, rivals_m2, (around * weight[:, None]).sum(0), evidence)

    def _doubt(
        self, links: FixLinks, pooled: Tensor, position_m: Tensor, covariance: Tensor, start: Start, steady: Tensor
    ) -> _Doubt:
        """Say how far off a position may be, and whether it is outside."""
        solved_m2, solved_with_height_m2 = covariance[[0, 1, 4, 2, 5, 8]].split(3)
        place, lines = _place(links, position_m, start, steady)
        sizes_m = [_spread_m(solved_m2), length(position_m - start.position_m, least_square=1e-3)]
        hints = torch.log(torch.cat([*sizes_m, start.floor[1:]]) * as_tensor([[3], [4], [1]]))
        hidden = torch.relu(self.doubt_first(torch.cat([pooled, place, hints, start.evidence])))
        factors, outside_logit, height_factor = self.doubt_second(hidden).split([4, 1, 1])
        solved, rivals, even, radius = (2 * factors).clamp(-10, 10).exp().split(1)
        covariance_m2 = solved_m2 * solved + start.rivals_m2 * rivals / 10 + even * as_tensor([[0.01], [0], [0.01]])
        # The height's variance has its own factor. Its covariances take the smaller of the two, so that the matrix of
        # all three axes stays positive definite.
        height = (2 * height_factor).clamp(-10, 10).exp()
        both = torch.minimum(solved, height).detach()
        with_height_m2 = solved_with_height_m2 * torch.cat([both, both, height])
        radius95_m = 2 * radius * _spread_m(covariance_m2.detach())
        # Few tags are outside, and starting from that spares the training its first steps.
        return _Doubt(covariance_m2, with_height_m2, radius95_m, 3 * outside_logit - 2, lines)


def _unheard(links: FixLinks, found: TrialPlaces, tag_power: Tensor) -> Tensor:
    """Return (place, feature, slot, fix): how loud a tag of some power (place, 1, 1, fix) is at the silent anchors."""
    column = links.unheard.column
    offset_m = found.position_m[:, :, None] - column["position_m"]
    loss = links.unheard.loss_db(offset_m, found.floor[:, :, None] - column["floor"]) / 10
    distance_m = length(offset_m, 1, 0.3)
    level = tag_power - 0.87 * distance_m.log() - loss
    facing = (offset_m * column["boresight"]).sum(1, keepdim=True) / distance_m
    # Receivers differ in sensitivity. All that is known of these is that they hear down to the weakest link.
    weakest = (links.strength + 100 * (1 - links.heard)).amin(1, keepdim=True)
    return torch.cat([torch.tanh(level - weakest) * 2, level + 1.5, facing, loss], 1)


def _aim(links: FixLinks, plain: Tensor, changes: Tensor) -> Aim:
    """Apply a layer's outputs (_AIM, slot x fix) to what the plain beams measured (measurement, slot, fix)."""
    shift, room_trust, logs = links.by_slot(changes.clamp(-6, 4)).split([3, 1, 4])
    measured = plain + _SHIFT_SCALES * shift + (2 * room_trust).sigmoid() * links.room_shift_rad
    return Aim(measured, *(_USUAL_WEIGHTS * logs.exp()).split([3, 1]))


def _discord(residuals: Tensor) -> Tensor:
    """Return (..., 1, slot, fix) what a link's weight is divided by, for weighted residuals (..., measurement, ...)."""
    return (residuals * residuals * _CAUCHY).sum(-3, keepdim=True) + 1


def _squashed(beyond_m: Tensor) -> Tensor:
    """Turn (..., 1, fix) metres beyond the outline into two features, one for near and one for far."""
    return torch.tanh(beyond_m * as_tensor([[2], [0.2]]))


def _place(links: FixLinks, position_m: Tensor, start: Start, steady: Tensor) -> tuple[Tensor, NearLines]:
    """Return the features (_PLACE, fix) of a position, and the lines that are nearest to it."""
    lines = links.lines(position_m[None], start.floor[None, :1])
    risen = torch.tanh(2 * (position_m - start.position_m)[2:])
    return torch.cat([2 * _squashed(lines.beyond_m[0, 0]), risen, steady]), lines


def _spread_m(covariance_m2: Tensor) -> Tensor:
    """Return (1, fix) the root of the trace of covariances (xx, xy and yy, fix)."""
    return (as_tensor([[1, 0, 1]]) @ covariance_m2).clamp(min=1e-6).sqrt()
