"""Gradient descent on batches, through the solver."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from crossfix.models.soap import Soap
from crossfix.models.tuples.batches import Batch
from crossfix.models.tuples.beams import Features
from crossfix.models.tuples.network import Dense, Solution, Tuples

#: The loss on a position is the log of its error plus this, so that a hopeless fix does not drown the others.
SOFT_M = 1.0
#: The weights of the other losses, against 3 for the position's.
RAY_WEIGHT, COVARIANCE_WEIGHT = 0.2, 0.3
WEIGHT_DECAY = 0.15
#: The share of simulated fixes whose scene's traits the network is told.
TOLD_SHARE = 0.5
#: The real site's traits learn far faster than the weights: they have further to go, and are too few to memorise.
TRAIT_RATE = 0.08


def _surviving(heard: Tensor) -> Tensor:
    """Silence some anchors of a mask (slot, fix), but never so many that fewer than two are left."""
    slots, fixes = heard.shape
    kind = torch.rand(fixes)
    left = heard * (torch.rand(slots, fixes) > 0.25 * (kind < 0.35) + 0.35 * (kind < 0.06))
    return torch.where(left.sum(0) >= 2, left, heard)


def _run(model: Tuples, batch: Batch) -> tuple[Solution, Tensor, Tensor]:
    """Run all stages on all slots at once. Returns the solution, the anchors' positions and who heard."""
    slots, fixes = batch.anchor.shape
    features = Features(batch.rows.flatten(2).float(), batch.share.flatten(1).float(), batch.link.flatten(1).float())
    heard = _surviving((batch.share.amax(0) > 0).float())
    anchor = batch.anchor.flatten()
    traits = batch.traits * (torch.rand(fixes) < TOLD_SHARE) + model.traits * batch.real
    code = model.codes.T[batch.anchor + len(model.site.anchors) * batch.real].permute(2, 0, 1)
    code = (code + model.trait_code(traits)[:, None]).flatten(1)
    own = model.encode(features, code)
    other_heard = (heard.gather(0, batch.neighbour) * (batch.neighbour != torch.arange(slots)[:, None])).view(1, -1)
    other = own.index_select(1, (batch.neighbour * fixes + torch.arange(fixes)).flatten()) * other_heard
    latents = model.pair(own, other, other_heard, code)
    pose = model.poses.index_select(1, anchor).view(-1, slots, fixes)
    return model.solve(latents.view(-1, slots, fixes), code.reshape(-1, slots, fixes), pose, heard), pose[:3], heard


def _surprise(squared: Tensor, determinant: Tensor, freedom: float) -> Tensor:
    """Return the negative log density of a 2-D Student distribution, from a squared Mahalanobis distance."""
    return (freedom / 2 + 1) * torch.log1p(squared / freedom) + torch.log(determinant) / 2


def loss(model: Tuples, batch: Batch) -> Tensor:
    """Score the position after each pass, each anchor's own ray, and the covariance."""
    solution, origin_m, heard = _run(model, batch)
    direction, weight, normal = solution.rays
    offset_m = batch.truth_m[:, None] - origin_m
    # The chord, not the distance from the line, so that a ray does not score by pointing away from the tag.
    across_m = offset_m - direction * offset_m.square().sum(0).sqrt()
    squared = weight * across_m.square().sum(0) + (normal * across_m).sum(0).square()
    weight = weight + (1 - heard)
    rays = (_surprise(squared, 1 / (weight * (weight + normal.square().sum(0))), 4) * heard).mean(0)

    miss_m = torch.stack(solution.positions_m) - batch.truth_m
    error_m = ((miss_m.square() * torch.tensor([[1], [1], [0.3]])).sum(1) + 1e-4).sqrt()
    positions = torch.tensor([0.15] * (len(error_m) - 1) + [1.0]) @ torch.log(error_m + SOFT_M)

    (xx, xy, yy), (x_m, y_m, _) = solution.covariance_m2, miss_m[-1].detach()
    determinant = (xx * yy - xy * xy).clamp(min=1e-12)
    covariance = _surprise((yy * x_m * x_m - 2 * xy * x_m * y_m + xx * y_m * y_m) / determinant, determinant, 8)
    return ((3 * positions + RAY_WEIGHT * rays + COVARIANCE_WEIGHT * covariance) * (heard.sum(0) >= 2)).mean()


def fit(model: Tuples, batches: Iterable[Batch], steps: int, rate: float, tick: Callable[[], None]) -> None:
    """Take a step on each of `steps` batches. The learning rate rises quickly to `rate`, and then falls to nothing."""
    layers = [layer for layer in model.modules() if isinstance(layer, Dense)]
    biases = [model.codes, *(layer.bias for layer in layers)]
    optimiser = Soap([layer.weight for layer in layers], biases, WEIGHT_DECAY)
    trait_optimiser = torch.optim.Adam([model.traits], betas=(0.9, 0.99))
    parameters = list(model.parameters())
    for step, batch in zip(range(steps), batches, strict=False):
        loss(model, batch).backward()
        if torch.nn.utils.clip_grad_norm_(parameters, 3.0, foreach=True).isfinite():
            pace = min((step + 1) / min(60, steps / 5), 1, (1 - step / steps) / 0.8)
            optimiser.step(rate * pace)
            trait_optimiser.param_groups[0]["lr"] = TRAIT_RATE * pace
            trait_optimiser.step()
        model.zero_grad()
        tick()
