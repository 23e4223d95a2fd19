"""The stage of `tuples` that runs on the server: latents in, a position out.

1. Each link gets an aim: corrected phases, a guess of the distance, and how far to trust each.
2. A few sets of links are solved by least squares, as in RANSAC, on their anchors' floor or the next. A small network
   scores these places by how all links fit them, walls and levels included. That picks a floor and a start.
3. Twice, the links are aimed and weighed again by how they fit the position so far, and a Gauss-Newton step moves it.
4. A last network says whether the tag is outside, and how far off the position may be.

The axes of tensors are as in `links`. Constants that are not named only bring a feature to about -1 to 1.
"""

from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from crossfix.locating.tuples.geometry import DESCRIPTION
from crossfix.models.staged import as_tensor
from crossfix.models.tuples.front import MEASURED
from crossfix.models.tuples.layers import LATENT, Dense
from crossfix.models.tuples.links import Links, Sight, normal_equations, solve

WIDTH, PASSES = 64, 2
_SCORE_WIDTH, _DOUBT_WIDTH = 16, 48
_AIM, _FIT, _VIEW, _PLACE = 8, 6, 13, 6
#: The sets of links: their members among the four strongest, or 4 for all links; and the floor, as an index into an
#: anchor's `heights_m`. The floor counts from that of the set's first member.
_SETS = [(members, 0) for members in ((0,), (1,), (2,), (0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3))]
_SETS += [((4,), floor) for floor in range(3)]
_MEMBERS = as_tensor([np.isin(range(5), members) for members, _ in _SETS])
_FIRST, _LAST = (torch.tensor([members[end] % 4 for members, _ in _SETS]) for end in (0, -1))
_FIRST_AND_FLOOR = _FIRST + 4 * torch.tensor([floor for _, floor in _SETS])
_FLOORS_UP = as_tensor([[(0, 1, -1)[floor]] for _, floor in _SETS])
#: One over the usual error of each measurement: 0.14 rad of phase, and a distance that is off by a factor of 2.
_USUAL_WEIGHTS = as_tensor([7, 7, 1.4]).view(3, 1, 1, 1)
#: A link whose squared, weighted miss is this large counts half (Cauchy's weights).
_HALF_WEIGHT_MISS = 8
#: A ray that does not come down to the tags' height is first taken to be this long.
_FLAT_RAY_M = 12
#: A position that is called outside lies at least this far beyond the area.
_JUST_OUTSIDE_M = 0.05


class Aim(NamedTuple):
    """What each link is taken to have measured."""

    measured: Tensor  # (3, ...): two phases, and the log of the distance
    weights: Tensor  # (3, ...)
    shear: Tensor  # (1, ...): the part of the first phase's error that comes with the second's
    height_trust: Tensor  # (1, ...): the log of a factor on the weight of the tags' usual height

    def weigh(self, values: Tensor) -> Tensor:
        """Turn misses (measurement, place, slot, fix) or their slopes into multiples of their errors."""
        first, second, distance = values.split(1)
        weights = self.weights if values.dim() == 4 else self.weights[:, None]
        return torch.cat([first + self.shear * second, second, distance]) * weights

    def misses(self, sight: Sight) -> Tensor:
        """Return (measurement, ...) what was measured, less what a tag at some places would give."""
        return self.measured - torch.cat([sight.phases_rad, sight.log_distance])


class Solution(NamedTuple):
    """What the combination finds. The first four are the outputs of its ONNX file."""

    position_m: Tensor  # (xyz, fix)
    covariance_m2: Tensor  # (xx, xy and yy, fix)
    radius95_m: Tensor  # (fix,)
    floor: Tensor  # (number and chance, fix)
    first_aim: Aim
    places_m: Tensor  # (xyz, place, fix)
    place_floors: Tensor  # (place, fix)
    place_scores: Tensor  # (place, fix): log probabilities
    passes_m: list[Tensor]  # by pass, (xyz, fix)
    outside_logit: Tensor  # (fix,)


class _Pass(nn.Module):
    """The layers that look at the position so far, and aim each link again."""

    def __init__(self) -> None:
        super().__init__()
        self.context = Dense(WIDTH + _PLACE, WIDTH, 0.7)
        self.first = Dense(WIDTH + _VIEW, WIDTH, 1)
        self.second = Dense(WIDTH, WIDTH, 0.7)
        self.aim = Dense(WIDTH, _AIM, 0.02)


class Combination(nn.Module):
    """See the module's docstring."""

    def __init__(self) -> None:
        super().__init__()
        self.opening = Dense(LATENT - MEASURED + DESCRIPTION + 5, WIDTH)
        self.opening_aim = Dense(WIDTH, _AIM + _SCORE_WIDTH, 0.02)
        self.fit = Dense(_FIT, _SCORE_WIDTH)
        self.score_first = Dense(_SCORE_WIDTH + 3, _SCORE_WIDTH)
        self.score_second = Dense(_SCORE_WIDTH, 1, 0.3)
        self.set_scores = nn.Parameter(torch.zeros(len(_SETS), 1))
        self.passes = nn.ModuleList(_Pass() for _ in range(PASSES))
        self.doubt_first = Dense(WIDTH + _PLACE + 3, _DOUBT_WIDTH)
        self.doubt_second = Dense(_DOUBT_WIDTH, 5, 0.1)

    def forward(self, latents: Tensor, links: Links) -> Solution:
        """Solve latents (feature, slot, fix). There are at least four slots, the strongest first."""
        column, down = links.column, -links.direction[2:]
        above_m = (column["position_m"][2:] - column["heights_m"][:1]).clamp(min=0.5)
        log_distance = torch.log(above_m / torch.maximum(down, above_m / _FLAT_RAY_M))
        weaker = links.strength - links.strength[:, :, :1]
        other_floor = (column["floor"] - column["floor"][:, :, :1]).abs().clamp(max=1)
        known = [links.strength, weaker, other_floor, 2 * down, log_distance - 1.5, column["description"]]
        hidden = torch.relu(self.opening(torch.cat([latents[MEASURED:, None], *known])))
        changes, character = self.opening_aim(hidden).split([_AIM, _SCORE_WIDTH])
        measured = torch.cat([links.phases_rad, log_distance])
        first_aim = aim = _aim(measured, changes)

        with torch.no_grad():
            places_m, floors, possible, spread = _places(links, aim)
            _, _, fit = _look(links, aim, places_m, floors)
            beyond = _beyond_m(links, places_m).amax(0, keepdim=True)
        pooled = (torch.relu(self.fit(fit) + character) * links.heard).sum(2) * links.count[:, :, 0].rsqrt()
        summary = torch.cat([pooled, torch.tanh(2 * beyond), torch.tanh(beyond / 6), spread])
        scores = self.score_second(torch.relu(self.score_first(summary)))[0] + self.set_scores + 40 * (possible - 1)
        scores = scores.log_softmax(0)
        position_m, floor, floor_chance, height_m, rivals_m2 = _start(places_m, floors[0], scores.detach())

        start_m, passes_m, covariance = position_m, [], None
        apart = torch.log(rivals_m2[:1] + rivals_m2[2:] + 0.01) / 3
        for layers in cast(Iterable[_Pass], self.passes):
            with torch.no_grad():
                sight, misses, fit = _look(links, aim, position_m, floor)
                nearness, place = _surroundings(links, position_m, height_m, apart)
                view = torch.cat([fit, misses * ((misses * misses).sum(0) + 4).rsqrt() * 3, *_walls(sight, nearness)])
                slopes = links.slopes(sight)
                trust = links.heard * (1 + (misses[:2] * misses[:2]).sum(0) / _HALF_WEIGHT_MISS).rsqrt()
            context = layers.context(torch.cat([links.mean(hidden), place]))
            inner = torch.relu(layers.first(torch.cat([hidden, view])) + context[:, :, None])
            hidden = torch.relu(hidden + layers.second(inner))
            changes = changes + layers.aim(hidden)
            aim = _aim(measured, changes)
            equations = normal_equations(aim.weigh(slopes) * trust, aim.weigh(aim.misses(sight)) * trust).sum(2)
            height_weight = links.of_site("height_weight") * links.mean(aim.height_trust).exp()
            step_m, covariance = solve(equations, height_m - position_m[2:], height_weight)
            # The slopes hold only nearby, so a step is at most about as long as the strongest link.
            reach_m = sight.distance_m[:, :, 0] + 1
            position_m = position_m + step_m * (1 + (step_m * step_m).sum(0) / (reach_m * reach_m)).rsqrt()
            passes_m.append(position_m[:, 0])
            position_m = position_m.detach()

        assert covariance is not None
        solved_m2 = covariance.detach()[[0, 1, 4]]
        size_m2 = (solved_m2[:1] + solved_m2[2:]).clamp(min=1e-6)
        moved_m = position_m - start_m
        hints = [size_m2.log() / 2 + 1, torch.log((moved_m * moved_m).sum(0, keepdim=True) + 1e-3) / 2 + 1.5]
        place = _surroundings(links, position_m, height_m, apart)[1]
        doubt = self.doubt_first(torch.cat([links.mean(hidden), place, *hints, 3 * floor_chance - 3]))
        factors, outside_logit = self.doubt_second(torch.relu(doubt)).split([4, 1])
        solved, rivals, even, radius = factors.clamp(-5, 5).exp().split(1)
        covariance_m2 = solved_m2 * solved**2 + rivals_m2 * rivals**2 / 10
        covariance_m2 = covariance_m2 + even**2 * as_tensor([0.01, 0, 0.01]).view(3, 1, 1)
        radius95_m = 2 * radius * (covariance_m2[:1] + covariance_m2[2:]).detach().sqrt()
        # Few tags are outside, and starting from that spares the training its first steps.
        outside_logit = 3 * outside_logit - 2
        return Solution(
            _on_its_side(links, position_m, outside_logit > 0)[:, 0],
            covariance_m2[:, 0],
            radius95_m[0, 0],
            torch.cat([floor, floor_chance])[:, 0],
            first_aim,
            places_m,
            floors[0],
            scores,
            passes_m,
            outside_logit[0, 0],
        )


def _aim(measured: Tensor, changes: Tensor) -> Aim:
    """Apply a layer's outputs (_AIM, ...) to what the beamformer measured (3, ...)."""
    shift, log_weights, shear, height_trust = changes.clamp(-6, 4).split([3, 3, 1, 1])
    scales = as_tensor([0.25, 0.25, 0.5]).view(3, 1, 1, 1)
    return Aim(measured + scales * shift, _USUAL_WEIGHTS * log_weights.exp(), shear, height_trust)


def _places(links: Links, aim: Aim) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Solve each set of links, every link linearised about the point that it gives alone.

    Returns places (xyz, place, fix), their floors (1, place, fix), which of them exist (place, fix), and the log of how
    vague each is (1, place, fix).
    """
    column = links.column
    centre_m = links.of_site("position_m")
    own_m = links.direction * aim.measured[2:].exp()
    sight = links.sight(own_m)
    slopes = aim.weigh(links.slopes(sight)) * links.heard
    from_centre_m = own_m + column["position_m"] - centre_m[:, :, None]
    each = normal_equations(slopes, aim.weigh(aim.misses(sight)) + (slopes * from_centre_m).sum(1))[:, 0]
    equations = _MEMBERS @ torch.cat([each[:, :4], each.sum(1, keepdim=True)], 1)
    heights_m, exists = (column[name][:, 0, :4].flatten(0, 1)[_FIRST_AND_FLOOR] for name in ("heights_m", "has_floor"))
    step_m, covariance = solve(equations, heights_m - centre_m[2:], links.of_site("height_weight"))
    floors = column["floor"][:, 0, _FIRST] + _FLOORS_UP
    spread = torch.log((covariance[:1] + covariance[4:5]).clamp(min=1e-4)) / 3
    places_m = torch.cat([(centre_m + step_m.clamp(-100, 100))[:2], heights_m[None]])
    return places_m, floors, exists * links.heard[0, 0, _LAST], spread


def _start(places_m: Tensor, floors: Tensor, scores: Tensor) -> tuple[Tensor, ...]:
    """Choose among scored places (place, fix).

    Returns, each as (feature, 1, fix): a start, its floor, that floor's chance, the tags' height there, and how the
    places scatter about the start (xx, xy, yy).
    """
    chance = scores.exp()
    floor = floors.gather(0, scores.argmax(0, keepdim=True))
    on_floor = chance * (floors == floor)
    # Cubing keeps the mean from falling between two peaks.
    weight = on_floor * on_floor * on_floor
    start_m = (places_m * (weight / weight.sum(0))).sum(1, keepdim=True)
    apart_m = (places_m - start_m).clamp(-10, 10)
    rivals_m2 = (apart_m[[0, 0, 1]] * apart_m[[0, 1, 1]] * chance).sum(1, keepdim=True)
    return start_m, floor[None], on_floor.sum(0)[None, None], start_m[2:], rivals_m2


def _look(links: Links, aim: Aim, places_m: Tensor, floors: Tensor) -> tuple[Sight, Tensor, Tensor]:
    """Set places (xyz, place, fix) on floors against the links. Returns the sight, weighted misses and features."""
    offset_m = places_m[:, :, None] - links.column["position_m"]
    floors_up = floors[:, :, None] - links.column["floor"]
    sight, loss = links.sight(offset_m), links.loss_db(offset_m, floors_up) / 10
    misses = aim.weigh(aim.misses(sight))
    squares = misses * misses
    # The tag's power in tens of decibels, if it were at that place: 20 log10 is 8.7 ln.
    power = links.strength + 0.87 * sight.log_distance + loss
    fit = [
        torch.log(1 + squares[:1] + squares[1:2]) - 1,
        power - links.mean(power)[:, :, None],
        loss,
        sight.log_distance - 1.5,
        2 * (sight.direction * links.column["boresight"]).sum(0, keepdim=True) - 1,
        floors_up.abs().clamp(max=2),
    ]
    return sight, misses, torch.cat(fit)


def _beyond_m(links: Links, places_m: Tensor) -> Tensor:
    """Return (low and high sides of x and y, place, fix): how far places lie beyond each side of the area."""
    low_m, high_m = links.of_site("area_m").split(2)
    return torch.cat([low_m - places_m[:2], places_m[:2] - high_m])


def _surroundings(links: Links, position_m: Tensor, height_m: Tensor, apart: Tensor) -> tuple[Tensor, Tensor]:
    """Return vectors (sharp and broad, xy, 1, fix) that point at the nearby sides of the area, and a fix's features."""
    sides_m = _beyond_m(links, position_m)
    low, high = torch.exp(sides_m.clamp(-20, 0) * as_tensor([3, 0.8]).view(2, 1, 1, 1)).split(2, 1)
    beyond_m, count = sides_m.amax(0, keepdim=True), links.count[:, :, 0]
    squashed = torch.tanh(
        torch.cat([beyond_m, beyond_m, position_m[2:] - height_m]) * as_tensor([2, 0.25, 2]).view(3, 1, 1)
    )
    return high - low, torch.cat([2 * squashed, 3 / count - 1, count / 6, apart])


def _walls(sight: Sight, nearness: Tensor) -> list[Tensor]:
    """Return the parts of those vectors along each link and across it, each (2, 1, slot, fix)."""
    east, north = nearness[:, :, :, None].unbind(1)
    x, y = 2 * sight.direction[0], 2 * sight.direction[1]
    return [east * x + north * y, north * x - east * y]


def _on_its_side(links: Links, position_m: Tensor, outside: Tensor) -> Tensor:
    """Move positions (xyz, 1, fix) the shortest way into the area, or out of it where they are `outside`."""
    sides_m = _beyond_m(links, position_m)
    nearest = sides_m == sides_m.amax(0, keepdim=True)
    outwards_m = torch.where(outside, torch.relu(_JUST_OUTSIDE_M - sides_m) * nearest, -torch.relu(sides_m))
    low_m, high_m = outwards_m.split(2)
    return torch.cat([position_m[:2] + high_m - low_m, position_m[2:]])
