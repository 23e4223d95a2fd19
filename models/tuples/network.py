"""The learned parts of `tuples` that run on the anchors: the encoder and the tuple. All anchors share the weights."""

import torch
from torch import Tensor, nn

from crossfix.locating.tuples.geometry import DESCRIPTION
from crossfix.models.tuples.combination import Combination
from crossfix.models.tuples.front import LINK_FEATURES, MEASURED, ROW_FEATURES, Features
from crossfix.models.tuples.layers import LATENT, Dense
from crossfix.shared.bundles.tuning import Tuning

_ROW_WIDTH, _LINK_WIDTH, _TUPLE_WIDTH = 48, 112, 32
_LEARNED = LATENT - MEASURED
#: A link's features that the encoder's layers do not see: its direction in the world's axes.
_WORLD = slice(1, 4)


class Network(nn.Module):
    """The three stages, for any site. Tensors are (feature, link)."""

    def __init__(self) -> None:
        super().__init__()
        #: What a survey taught beside the weights, if there was one.
        self.tuning: Tuning | None = None
        seen = LINK_FEATURES - 3
        self.row = Dense(ROW_FEATURES, _ROW_WIDTH)
        self.row_context = Dense(seen, _ROW_WIDTH, 0.4)
        self.row_mounting = Dense(DESCRIPTION, _ROW_WIDTH, 0.4)
        self.link_first = Dense(_ROW_WIDTH + seen, _LINK_WIDTH)
        self.link_mounting = Dense(DESCRIPTION, _LINK_WIDTH, 0.5)
        self.link_second = Dense(_LINK_WIDTH, _LEARNED, 1)
        self.tuple_first = Dense(2 * _LEARNED + 2, _TUPLE_WIDTH)
        self.tuple_second = Dense(_TUPLE_WIDTH, _LEARNED, 0.2)
        self.combination = Combination()

    def encode(self, features: Features, description: Tensor) -> Tensor:
        """Fuse an anchor's rows into embeddings. `description` is (feature, link or 1)."""
        seen = torch.cat([features.link[: _WORLD.start], features.link[_WORLD.stop :]])
        context = self.row_context(seen) + self.row_mounting(description)
        rows = torch.relu(self.row(features.rows) + context[:, None])
        hidden = self.link_first(torch.cat([(rows * features.share).sum(1), seen])) + self.link_mounting(description)
        return torch.cat([features.link[:MEASURED], self.link_second(torch.relu(hidden))])

    def fuse(self, own: Tensor, other: Tensor, other_heard: Tensor) -> Tensor:
        """Turn an anchor's embeddings and its neighbour's, which are zeros unless heard (1, link), into latents."""
        measured, learned = own.split([MEASURED, _LEARNED])
        stronger = (other[:1] - own[:1]) * other_heard
        hidden = torch.relu(self.tuple_first(torch.cat([learned, other[MEASURED:], stronger, other_heard])))
        return torch.cat([measured, learned + self.tuple_second(hidden)])
