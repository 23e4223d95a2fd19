"""The shape that every architecture has: an encoder for each anchor, tuples of anchors, and one combination."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from crossfix.locating.submodel import encoder_inputs
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site


class Answer(NamedTuple):
    """What the combination gives."""

    position_m: Tensor  # (fix, xyz), relative to the model's origin
    covariance_m2: Tensor  # (fix, xy, xy)
    bearings: Tensor  # (fix, anchor, xyz): world unit vectors, or NaN


@dataclass(frozen=True)
class Examples:
    """Fixes as the stages take them. Indexing picks fixes."""

    #: By anchor that the model uses, the encoder inputs (fix, row, ...). Zeros where it heard nothing.
    inputs: dict[int, dict[str, Tensor]]
    heard: Tensor  # float (fix, anchor)
    truth_m: Tensor  # (fix, xyz), relative to the model's origin

    def __len__(self) -> int:
        return len(self.heard)

    def __getitem__(self, fixes: Tensor | slice) -> "Examples":
        inputs = {anchor: {name: rows[fixes] for name, rows in named.items()} for anchor, named in self.inputs.items()}
        return Examples(inputs, self.heard[fixes], self.truth_m[fixes])


class StagedModel(nn.Module, ABC):
    """A model in the three stages of a bundle. Each stage is traced into an ONNX file of its own.

    A subclass is built as `Model(site, **settings)`, and hands the same settings on to this constructor: plain values,
    which a checkpoint keeps. Whatever else it learns from data is a parameter or a buffer.
    """

    #: As in `crossfix.shared.bundles.bundle.Layout`.
    distributed = True
    channels: tuple[int, ...] = ()
    min_anchors = 2
    keep_inside = False
    fixes_per_run: int | None = None
    #: Each tuple's host and members, as indices into the site's anchors.
    tuples: list[tuple[int, tuple[int, ...]]]

    def __init__(self, site: Site, **settings: Any) -> None:
        super().__init__()
        self.site = site
        self.settings = settings
        self.origin_m = site.building.tag_box_m.mean(axis=0)
        #: The anchors that have an encoder.
        self.used: list[int] = np.flatnonzero(site.element_counts).tolist()

    @abstractmethod
    def embed(self, anchor: int, inputs: dict[str, Tensor]) -> Tensor:
        """Turn an anchor's rows into embeddings (fix, feature). Padding and a fix with no rows must do no harm."""

    @abstractmethod
    def fuse(self, index: int, embeddings: Tensor, heard: Tensor) -> Tensor:
        """Turn a tuple's embeddings (fix, member, feature) and mask (fix, member) into latents (fix, feature)."""

    @abstractmethod
    def combine(self, latents: Tensor, present: Tensor, heard: Tensor) -> Answer:
        """Turn latents (fix, tuple, feature) and the masks (fix, tuple) and (fix, anchor) into positions."""

    def usable(self, anchor: int, joined: Joined) -> np.ndarray:
        """Mark (row,) the rows that an anchor's encoder takes, as `NeuralEngine.usable` does."""
        return (joined.reports.anchor == anchor) & joined.reports.usable_iq(self.channels)

    def examples(self, joined: Joined) -> Examples:
        """Lay out calibrated fixes, all of them and in their order."""
        heard = np.zeros((len(joined), len(self.site.anchors)), bool)
        inputs: dict[int, dict[str, Tensor]] = {}
        for anchor in self.used:
            rows = self.usable(anchor, joined)
            heard[joined.fix[rows], anchor] = True
            inputs[anchor] = {}
            for name, values in encoder_inputs(joined.where(rows), self.site.element_counts[anchor]).items():
                table = np.zeros((len(joined), *values.shape[1:]), values.dtype)
                table[heard[:, anchor]] = values
                inputs[anchor][name] = torch.from_numpy(table)
        return Examples(inputs, as_tensor(heard), as_tensor(joined.truth_m - self.origin_m))

    def tuple_inputs(self, examples: Examples) -> list[tuple[Tensor, Tensor]]:
        """Run the encoders, and return the arguments of `fuse` for each tuple."""
        heard = examples.heard
        embeddings = {
            anchor: self.embed(anchor, examples.inputs[anchor]) * heard[:, anchor, None] for anchor in self.used
        }
        return [
            (torch.stack([embeddings[member] for member in members], 1), heard[:, list(members)])
            for _, members in self.tuples
        ]

    def combination_inputs(self, examples: Examples) -> tuple[Tensor, Tensor, Tensor]:
        """Run the encoders and the tuples, and return the arguments of `combine`."""
        arguments = self.tuple_inputs(examples)
        present = torch.stack([heard.amax(1) for _, heard in arguments], 1)
        latents = torch.stack([self.fuse(index, *pair) for index, pair in enumerate(arguments)], 1)
        return latents * present[..., None], present, examples.heard

    def forward(self, examples: Examples) -> Answer:
        """Run every stage."""
        return self.combine(*self.combination_inputs(examples))


def as_tensor(values: Any) -> Tensor:
    """Return a float32 copy."""
    return torch.from_numpy(np.array(values, np.float32, order="C"))
