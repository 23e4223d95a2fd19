"""The paper's networks: channel signal vectors in, every anchor's azimuth and elevation out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from crossfix.shared.errors import InputError

DROPOUT = 0.1
#: Above this many anchors, tuples are made of nearest neighbours only.
ALL_COMBINATIONS_UP_TO = 6
ALL = slice(None)


@dataclass(frozen=True)
class Design:
    """The widths of an architecture's layers, leaving out the last, which gives the angles."""

    #: The anchors in a tuple; None if there is one tuple of them all.
    members: int | None
    #: The multilayer perceptron (MLP) that reads one radio channel. For `cnn`, the filters of its two convolutions and
    #: the width of the dense layer that reads the RSSIs.
    channel: tuple[int, ...]
    #: The MLP that fuses a tuple's channels.
    fusion: tuple[int, ...]
    #: The server's MLP, which combines all tuples. Without one, the fusion gives the angles.
    combination: tuple[int, ...] = ()
    convolutional: bool = False

    def scaled(self, factor: float) -> "Design":
        """Widen or narrow every layer."""
        layers = (self.channel, self.fusion, self.combination)
        channel, fusion, combination = (tuple(max(round(factor * width), 2) for width in mlp) for mlp in layers)
        return Design(self.members, channel, fusion, combination, self.convolutional)


DESIGNS = {
    "independent": Design(1, (24, 24, 5), (36, 24)),
    "joint": Design(None, (60, 40, 12), (64,)),
    "triplets": Design(3, (24, 9), (27, 12), (32, 16)),
    "pairs": Design(2, (12, 7), (12, 12), (64, 32)),
    "cnn": Design(None, (12, 16, 16), (64, 32), convolutional=True),
}


def choose_tuples(positions_m: np.ndarray, members: int | None) -> list[tuple[int, ...]]:
    """Return the tuples of anchors at (anchor, xyz): all of them, or each anchor's with its two nearest."""
    anchors = len(positions_m)
    if anchors <= ALL_COMBINATIONS_UP_TO or members is None:
        return list(combinations(range(anchors), members or anchors))
    distance_m = np.linalg.norm(positions_m[:, None] - positions_m, axis=2) + np.diag([np.inf] * anchors)
    nearest = distance_m.argsort(axis=1, kind="stable")[:, :2].tolist()
    chosen = ((anchor, *others) for anchor in range(anchors) for others in combinations(nearest[anchor], members - 1))
    return sorted({tuple(sorted(group)) for group in chosen})


def choose_hosts(tuples: Sequence[tuple[int, ...]]) -> list[int]:
    """Choose which member runs each tuple, spreading the work evenly.

    It is solved as an assignment problem: each anchor offers several places, and each further place costs more.
    """
    anchors = 1 + max(map(max, tuples))
    places = -(-len(tuples) // anchors) + 2
    cost = np.full((len(tuples), anchors, places), np.inf)
    for index, members in enumerate(tuples):
        cost[index, members] = np.arange(places)
    return (linear_sum_assignment(cost.reshape(len(tuples), -1))[1] // places).tolist()


class Mlps(nn.Module):
    """Many MLPs of one shape, run as batched matrix products. The last layer is linear."""

    def __init__(self, count: int, widths: Sequence[int]) -> None:
        super().__init__()
        shapes = list(pairwise(widths))
        self.weights = nn.ParameterList(torch.randn(count, *shape) * (2 / sum(shape)) ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(count, 1, outputs) for _, outputs in shapes)

    def forward(self, values: Tensor, which: slice = ALL) -> Tensor:
        """Take and give (mlp, fix, feature), for all MLPs or some."""
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                values = nn.functional.dropout(values.relu(), DROPOUT, self.training)
            values = torch.baddbmm(bias, values, weight) if which == ALL else values @ weight[which] + bias[which]
        return values


class Fusion(nn.Module):
    """The paper's "channel and AP fusion" module, for every tuple. An AP (access point) is an anchor."""

    def __init__(self, design: Design, shape: tuple[int, int, int, int], outputs: tuple[int, ...]) -> None:
        super().__init__()
        tuples, members, self.channels, values = shape
        self.channel = Mlps(tuples * self.channels, (members * values, *design.channel))
        self.fusion = Mlps(tuples, (self.channels * (design.channel[-1] + members), *design.fusion, *outputs))

    def forward(self, vectors: Tensor, index: int | None = None) -> Tensor:
        """Turn (fix, tuple, member, channel, value) into (fix, tuple, feature), for all tuples or one."""
        tuples = channels = ALL
        if index is not None:
            tuples, channels = slice(index, index + 1), slice(index * self.channels, (index + 1) * self.channels)
        latents = self.channel(vectors.permute(1, 3, 0, 2, 4).flatten(3).flatten(0, 1), channels)
        latents = latents.unflatten(0, (-1, self.channels)).transpose(1, 2).flatten(2)
        rssi = vectors[..., 0].flatten(2).transpose(0, 1)
        return self.fusion(torch.cat([latents, rssi], dim=2), tuples).transpose(0, 1)


class Convolution(nn.Module):
    """What `cnn` has in place of `Fusion`: an image of values by anchors, with the channels as its colours."""

    def __init__(self, design: Design, shape: tuple[int, int, int, int], outputs: tuple[int, ...]) -> None:
        super().__init__()
        _, anchors, channels, values = shape
        first, second, dense = design.channel
        height = min(3, values - 3)
        self.image = nn.Sequential(
            nn.Conv2d(channels, first, (4, 1)),
            nn.ReLU(),
            nn.Conv2d(first, second, (height, 2)),
            nn.ReLU(),
            nn.Flatten(),
        )
        self.rssi = nn.Linear(anchors * channels, dense)
        self.dense = Mlps(1, (second * (values - 2 - height) * (anchors - 1) + dense, *design.fusion, *outputs))

    def forward(self, vectors: Tensor, index: int | None = None) -> Tensor:
        """Take and give what `Fusion` does, with one tuple."""
        features = [self.image(vectors[:, 0].permute(0, 2, 3, 1)), self.rssi(vectors[..., 0].flatten(1))]
        return self.dense(torch.cat(features, dim=1)[None]).transpose(0, 1)


class AngleNetwork(nn.Module):
    """All the layers of one architecture. Anchors run `fuse` for their tuples, and the server runs `combine`."""

    members: Tensor

    def __init__(self, design: Design, tuples: Sequence[tuple[int, ...]], channels: int, values: int) -> None:
        super().__init__()
        self.register_buffer("members", torch.tensor(tuples), persistent=False)
        count, members = self.members.shape
        self.anchors = 1 + max(map(max, tuples))
        module = Convolution if design.convolutional else Fusion
        self.fusion = module(design, (count, members, channels, values), () if design.combination else (2 * members,))
        self.combination = None
        if design.combination:
            inputs = count * (design.fusion[-1] + members * channels)
            self.combination = Mlps(1, (inputs, *design.combination, 2 * self.anchors))

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(parameter.numel() for parameter in self.parameters())

    def fuse(self, vectors: Tensor, index: int | None = None) -> Tensor:
        """Run the fusion. For a combination MLP, the members' RSSIs travel with the latent."""
        latents = self.fusion(vectors, index)
        return latents if self.combination is None else torch.cat([latents, vectors[..., 0].flatten(2)], dim=2)

    def combine(self, latents: Tensor) -> Tensor:
        """Turn latents (fix, tuple, feature) into angles (fix, anchor, 2)."""
        angles = latents if self.combination is None else self.combination(latents.flatten(1)[None])
        return angles.reshape(-1, self.anchors, 2)

    def forward(self, vectors: Tensor) -> Tensor:
        """Turn scaled vectors (fix, anchor, channel, value) into angles (fix, anchor, 2)."""
        return self.combine(self.fuse(vectors[:, self.members]))


def sized(design: Design, tuples: Sequence[tuple[int, ...]], channels: int, values: int, size: int) -> Design:
    """Find by bisection the factor on a design's widths that gives it about `size` parameters."""

    def size_of(candidate: Design) -> int:
        with torch.device("meta"):
            return AngleNetwork(candidate, tuples, channels, values).size

    if (smallest := size_of(design.scaled(0))) > 1.25 * size:
        raise InputError(
            f"--size {size} is too small for this site: the architecture needs about {smallest} parameters"
        )
    low, high = 0.0, 64.0
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (middle, high) if size_of(design.scaled(middle)) < size else (low, middle)
    return min(map(design.scaled, (low, high)), key=lambda candidate: abs(size_of(candidate) - size))
