"""The learned parts of `tuples` that run on the anchors: the encoder and the tuple. All anchors share the weights."""

import torch
from torch import Tensor, nn

from crossfix.locating.tuples.geometry import DESCRIPTION
from crossfix.models.tuples.combination import Combination
from crossfix.models.tuples.front import LINK_FEATURES, MEASURED, ROW_FEATURES, Features
from crossfix.models.tuples.layers import LATENT, LinearLayer
from crossfix.shared.bundles.tuning import Tuning

_ROW_WIDTH, _LINK_WIDTH, _DEEP_WIDTH, _TUPLE_WIDTH = 48, 96, 48, 24
_LEARNED = LATENT - MEASURED


class Network(nn.Module):
    """The three stages, for any site. Tensors are (feature, link)."""

    def __init__(self) -> None:
        super().__init__()
        #: What a survey taught beside the weights, if there was one.
        self.tuning: Tuning | None = None
        self.row = LinearLayer(ROW_FEATURES, _ROW_WIDTH)
        self.row_gate = LinearLayer(ROW_FEATURES, _ROW_WIDTH, 0.7)
        nn.init.constant_(self.row_gate.bias, 0.7)
        self.row_mounting = LinearLayer(DESCRIPTION, _ROW_WIDTH, 0.4)
        self.row_context = LinearLayer(LINK_FEATURES, _ROW_WIDTH, 0.4, bias=False)
        self.link_mounting = LinearLayer(DESCRIPTION, _LINK_WIDTH, 0.5)
        self.link_first = LinearLayer(_ROW_WIDTH + LINK_FEATURES, _LINK_WIDTH, bias=False)
        self.link_deep = LinearLayer(_LINK_WIDTH, _DEEP_WIDTH)
        self.link_second = LinearLayer(_LINK_WIDTH + _DEEP_WIDTH, _LEARNED, 1)
        self.tuple_first = LinearLayer(2 * _LEARNED + 3, _TUPLE_WIDTH)
        self.tuple_second = LinearLayer(_TUPLE_WIDTH, _LEARNED, 0.2, bias=False)
        self.combination = Combination()

    def encode(self, features: Features, description: Tensor) -> Tensor:
        """Fuse an anchor's rows into embeddings. `description` is (feature, link or 1)."""
        rows, shape = features.rows.flatten(1), (_ROW_WIDTH, *features.share.shape)
        context = self.row_context(features.link, self.row_mounting(description))
        # An echo shows in the products of a row's shapes, which a gated unit can form.
        hidden = torch.relu(self.row(rows).view(shape) + context[:, None]) * self.row_gate(rows).view(shape)
        pooled = torch.cat([(hidden * features.share).sum(1), features.link])
        hidden = torch.relu(self.link_first(pooled, self.link_mounting(description)))
        return torch.cat([features.measured, self.link_second(torch.cat([hidden, torch.relu(self.link_deep(hidden))]))])

    def fuse(self, both: Tensor, other_heard: Tensor) -> Tensor:
        """Turn an anchor's embeddings, stacked on its neighbour's, into latents.

        The neighbour's are zeros unless it heard (1, link) the packet.
        """
        strength, direction, learned, other_strength, _, other = both.split([1, MEASURED - 1, _LEARNED] * 2)
        hidden = torch.relu(self.tuple_first(torch.cat([strength, learned, other_strength, other, other_heard])))
        return torch.cat([strength, direction, self.tuple_second(hidden, learned)])
