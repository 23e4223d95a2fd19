"""Gradient descent on batches, through the solver."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from crossfix.locating.tuples.geometry import DESCRIPTION
from crossfix.models.soap import Soap
from crossfix.models.tuples.batches import TrainingBatch
from crossfix.models.tuples.combination import Solution
from crossfix.models.tuples.front import Features
from crossfix.models.tuples.layers import LinearLayer
from crossfix.models.tuples.links import FixLinks, Tables
from crossfix.models.tuples.network import Network
from crossfix.shared.bundles.tuning import CODE

#: The loss on a position is the log of its error plus this, so that a hopeless fix does not drown the others.
SOFT_M = 0.5
#: The weights of the losses. An earlier pass counts for a share of the last one's.
POSITION, EARLIER_PASS, AIM, PLACES, FLOOR, OUTSIDE, COVARIANCE, RADIUS = 3, 0.2, 0.2, 0.3, 0.8, 0.8, 0.15, 0.8
HEIGHT = 0.03
#: Codes learn far faster than the weights: they have further to go, and are too few to memorise.
CODE_RATE = 0.05


def run(network: Network, atlas: Tables, batch: TrainingBatch, codes: Tensor) -> tuple[Solution, FixLinks]:
    """Run all stages on all slots at once. `codes` is (CODE, slot or 1, fix)."""
    slots, fixes = batch.anchor.shape
    described = atlas.anchors[:, -DESCRIPTION:-CODE][batch.anchor.flatten()].T
    description = torch.cat([described, codes.expand(CODE, slots, fixes).flatten(1)])
    rows, *others = (part.float() for part in batch[:4])
    own = network.encode(Features(rows.flatten(2), *(part.flatten(1) for part in others)), description)
    other_heard = (batch.neighbour != torch.arange(slots)[:, None]).float().view(1, -1)
    other = own.index_select(1, (batch.neighbour * fixes + torch.arange(fixes)).flatten()) * other_heard
    latents = network.fuse(torch.cat([own, other]), other_heard).view(-1, slots, fixes)
    links = FixLinks(latents, batch.anchor, (batch.share[0] > 0).float(), batch.silent_anchor, batch.silent, atlas)
    links.column["description"] = description.view(-1, slots, fixes)
    return network.combination(links), links


def losses(solution: Solution, links: FixLinks, batch: TrainingBatch) -> Tensor:
    """Score (fix,) every step on the way to a position, and what is said of its error."""
    truth_m, aim = batch.truth_m, solution.first_aim
    squares = ((aim.measured - links.sight(truth_m[:, None] - links.column["position_m"]).expected) * aim.weights) ** 2
    # Student's t with 3 degrees of freedom: in two dimensions for the phases, and in one for the distance.
    surprise = 2.5 * torch.log1p((squares[0] + squares[1]) / 3) + 2 * torch.log1p(squares[2] / 3)
    aims = ((surprise - aim.weights.log().sum(0)) * links.share).sum(0)

    # A place deserves a share of the probability that falls quickly with its distance from the tag.
    found, scores = solution.places, solution.place_scores[:, 0].log_softmax(0)
    right_floor, apart_m = found.floor[:, 0] == batch.floor, (found.position_m - truth_m)[:, :2].square().sum(1).sqrt()
    deserved = (-4 * torch.log(apart_m + 0.5) + 12 * right_floor + 100 * found.exists[:, 0]).softmax(0)
    places = -(deserved * scores).sum(0)
    floors = -torch.log((scores.exp() * right_floor).sum(0) + 1e-4)

    passes_m = torch.stack(solution.passes_m)
    # A tag inside that is placed beyond the edge will be moved back, so most of that part of the error is forgiven.
    normal, beyond_m = (part[0, 0] for part in solution.lines)
    passes_beyond_m = beyond_m + ((passes_m - solution.position_m)[:, :2] * normal).sum(1, keepdim=True)
    flat_m = passes_m[:, :2] - 0.6 * (1 - batch.outside) * torch.relu(passes_beyond_m) * normal
    on_floor = solution.floor[0] == batch.floor
    rise_m = (passes_m[:, 2] - truth_m[2]) * on_floor
    errors_m = ((flat_m - truth_m[:2]).square().sum(1) + 0.1 * rise_m.square() + 1e-4).sqrt()
    positions = torch.tensor([EARLIER_PASS] * (len(errors_m) - 1) + [1.0]) @ torch.log(errors_m + SOFT_M)
    outside = binary_cross_entropy_with_logits(solution.outside_logit[0], batch.outside, reduction="none")

    # The engine moves a position to the side of the outline that the model names.
    moved_m = torch.where(solution.outside_logit > 0, beyond_m.clamp(max=0), beyond_m.clamp(min=0)) * normal
    (xx, xy, yy), (x_m, y_m) = solution.covariance_m2, (solution.position_m - truth_m)[:2] - moved_m
    zz = solution.with_height_m2[2].clamp(min=1e-5)
    height = (5 * torch.log1p(rise_m[-1].detach().square() / zz / 9) + zz.log() / 2) * on_floor
    determinant = (xx * yy - xy * xy).clamp(min=1e-12)
    mahalanobis = ((yy * x_m * x_m - 2 * xy * x_m * y_m + xx * y_m * y_m) / determinant).clamp(min=0)
    covariance = 5 * torch.log1p(mahalanobis / 8) + determinant.log() / 2
    # The pinball loss, whose minimum is the 95th percentile.
    excess = torch.log(torch.hypot(x_m, y_m) + 1e-3) - solution.radius95_m[0].log()
    radius = torch.maximum(0.95 * excess, -0.05 * excess)
    return (
        POSITION * positions
        + AIM * aims
        + PLACES * places
        + FLOOR * floors
        + OUTSIDE * outside
        + COVARIANCE * covariance
        + HEIGHT * height
        + RADIUS * radius * batch.radius_weight
    )


def fit(
    network: Network,
    step_losses: Iterable[Tensor],
    steps: int,
    rate: float,
    decay: float,
    tick: Callable[[int, float], None],
    codes: Sequence[Tensor] = (),
) -> None:
    """Take a step on each of `steps` losses, and call `tick` with the steps done and the loss.

    The learning rate rises quickly to `rate`, and falls to nothing over the last four fifths.
    """
    matrices = [layer.weight for layer in network.modules() if isinstance(layer, LinearLayer)]
    others = [parameter for name, parameter in network.named_parameters() if not name.endswith("weight")]
    optimiser = Soap(matrices, others, decay)
    code_optimiser = torch.optim.Adam([{"params": list(codes)}], betas=(0.9, 0.99))
    parameters = [*matrices, *others, *codes]
    for step, loss in zip(range(steps), step_losses, strict=False):
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(parameters, 3.0, foreach=True).isfinite():
            pace = min((step + 1) / min(60, steps / 10), 1, (1 - step / steps) / 0.8)
            optimiser.step(rate * pace)
            code_optimiser.param_groups[0]["lr"] = CODE_RATE * pace
            code_optimiser.step()
        for parameter in parameters:
            parameter.grad = None
        tick(step + 1, loss.item())
