"""The paper's networks in the three stages that anchors and server run."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from crossfix.locating.crossing import cross_azimuths
from crossfix.models.multiview.features import SILENT, Scaling, strongest_packets
from crossfix.models.multiview.networks import DESIGNS, AngleNetwork, choose_hosts, choose_tuples, sized
from crossfix.models.staged import Answer, Examples, StagedModel, as_tensor
from crossfix.shared.bundles.manifests import MAX_MEMBERS
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site

#: The assumed error of a bearing. It only shapes the covariance, whose size `radius_scale` fits to held-out errors.
SIGMA_RAD = 0.1


class MultiView(StagedModel):
    """A paper's network, cut into the stages of `StagedModel`.

    An anchor's embedding is its channel signal vectors (see `features`). A tuple, a small group of anchors, fuses its
    members' embeddings into a latent. The server turns the latents into each anchor's bearing, and crosses those.

    The last value of an embedding or latent counts the packets that were lost. A network that has only seen complete
    fixes errs without warning on others, so a fix that lacks more than `most_lost` packets gets no position. The
    `independent` architecture instead leaves out each anchor that lost any.
    """

    mean_rad: Tensor
    unit_rad: Tensor
    radius_scale: Tensor

    def __init__(
        self, site: Site, name: str, channels: Sequence[int], size: int | None, min_anchors: int, most_lost: int
    ) -> None:
        super().__init__(site, name=name, channels=channels, size=size, min_anchors=min_anchors, most_lost=most_lost)
        design, anchors = DESIGNS[name], len(self.used)
        if not (members := design.members or anchors) <= min(anchors, MAX_MEMBERS):
            limit = f"at least {members}" if design.members else f"at most {MAX_MEMBERS}"
            raise InputError(f"--arch {name} takes {limit} anchors with arrays, and the site has {anchors}")
        self.distributed, self.independent = design.members is not None, design.members == 1
        self.channels, self.most_lost = tuple(channels), most_lost
        self.min_anchors = 2 if self.independent else min_anchors
        self.elements = int(site.element_counts.max())
        tuples = choose_tuples(site.positions_m[self.used], design.members)
        self.tuples = [
            (self.used[host], tuple(self.used[member] for member in group))
            for host, group in zip(choose_hosts(tuples), tuples, strict=True)
        ]
        shape = (tuples, len(channels), 2 * self.elements)
        self.scaling = Scaling(anchors)
        self.network = AngleNetwork(sized(design, *shape, size) if size else design, *shape)
        # The network gives standardised angles. In the anchors' frames they are output * unit_rad + mean_rad.
        self.register_buffer("mean_rad", torch.zeros(anchors, 2))
        self.register_buffer("unit_rad", torch.tensor(1.0))
        self.register_buffer("radius_scale", torch.tensor(1.0))
        self._rotations = as_tensor(site.rotations[self.used])
        self._anchors_m = as_tensor((site.positions_m - self.origin_m)[self.used, :2])
        #: (anchor, tuple): 1 where the anchor is a member of the tuple.
        self._membership = as_tensor([[anchor in group for group in tuples] for anchor in range(anchors)])

    def packets(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return an anchor's unscaled vectors (fix, channel, value) and their mask (fix, channel)."""
        iq = nn.functional.pad(inputs["iq"], (0, 0, 0, self.elements - int(inputs["iq"].shape[2])))
        return strongest_packets(
            iq, inputs["channel"], inputs["rssi_dbm"], inputs["valid"], torch.tensor(self.channels)
        )

    def all_packets(self, examples: Examples) -> tuple[Tensor, Tensor]:
        """Return `packets` for every anchor, as (fix, anchor, channel, value) and (fix, anchor, channel)."""
        vectors, heard = zip(*(self.packets(examples.inputs[anchor]) for anchor in self.used), strict=True)
        return torch.stack(vectors, 1), torch.stack(heard, 1)

    def embed(self, anchor: int, inputs: dict[str, Tensor]) -> Tensor:
        """Give the scaled vectors, and the number of channels not heard."""
        vectors, heard = self.packets(inputs)
        scaled = self.scaling(vectors, heard, self.used.index(anchor))
        return torch.cat([scaled.flatten(1), (~heard).float().sum(1, keepdim=True)], 1)

    def fuse(self, index: int, embeddings: Tensor, heard: Tensor) -> Tensor:
        """Give the fusion's latent, and this tuple's share of its members' lost packets.

        An anchor's losses are divided among its tuples, so that the server's sum counts each once.
        """
        members = self.network.members[index]
        silence = torch.tensor([SILENT, *[0] * (2 * self.elements - 1)])
        vectors = embeddings[..., :-1].reshape(-1, 1, len(members), len(self.channels), 2 * self.elements)
        vectors = vectors + (1 - heard)[:, None, :, None, None] * silence
        lost = (embeddings[..., -1] / self._membership[members].sum(1)).sum(1, keepdim=True)
        return torch.cat([self.network.fuse(vectors, index)[:, 0], lost], 1)

    def combine(self, latents: Tensor, present: Tensor, heard: Tensor) -> Answer:
        """Turn the network's angles into world bearings, and cross their azimuths by unweighted least squares."""
        angles_rad = self.network.combine(latents[..., :-1]) * self.unit_rad + self.mean_rad
        azimuth, elevation, lost = angles_rad[..., 0], angles_rad[..., 1], latents[..., -1]
        own = torch.stack([elevation.cos() * azimuth.cos(), elevation.cos() * azimuth.sin(), elevation.sin()], -1)
        bearings = (self._rotations * own[:, :, None]).sum(-1)
        used = heard[:, self.used]
        if self.independent:
            used = used * present * (lost < 0.5)
            whole = used.sum(1) > 1.5
        else:
            absent = (used @ self._membership * (1 - present)).sum(1)
            whole = (absent < 0.5) & (lost.sum(1) < self.most_lost + 0.5)
        position_m, covariance_m2 = cross_azimuths(torch, self._anchors_m, bearings, used, SIGMA_RAD)
        position_m = torch.where(whole[:, None], nn.functional.pad(position_m, (0, 1)), math.nan)
        # An anchor with no array is never heard, so which bearing stands in its place does not matter.
        places = np.searchsorted(self.used, range(len(self.site.anchors))).clip(max=len(self.used) - 1).tolist()
        bearings = torch.where(used[..., None] > 0, bearings, math.nan)[:, places]
        return Answer(position_m, covariance_m2 * self.radius_scale**2, bearings)
