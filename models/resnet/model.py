"""The residual network in the three stages that the server runs."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from crossfix.locating.gaussian_maps import GRID_SIDE, log_likelihood_maps, residual_maps
from crossfix.models.resnet.network import PositionNetwork
from crossfix.models.staged import Answer, StagedModel
from crossfix.shared.bundles.manifests import MAX_MEMBERS
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Joined
from crossfix.shared.site import Site

#: A measurement supports a position if it is within about this many standard deviations of it.
SUPPORT_SIGMAS = 2.0


class ResNet(StagedModel):
    """The residual network as a `StagedModel`. The first two stages only pass ranges and azimuths on to the last.

    The network gives no uncertainty, so the covariance comes from the position's support: the number of measurements
    that agree with it. Training fits how the held-out errors shrink as their support grows.
    """

    distributed = False
    keep_inside = True
    #: The maps of a few fixes fill the processor's cache, and those of hundreds would take hundreds of megabytes.
    fixes_per_run = 4
    deviation_m: Tensor
    log_deviation_per_support: Tensor

    def __init__(self, site: Site, width: int, dropout: float, min_anchors: int) -> None:
        super().__init__(site, width=width, dropout=dropout, min_anchors=min_anchors)
        if len(site.anchors) > MAX_MEMBERS:
            raise InputError(f"--arch resnet takes at most {MAX_MEMBERS} anchors, and the site has {len(site.anchors)}")
        self.used = list(range(len(site.anchors)))
        self.tuples = [(0, tuple(self.used))]
        self.min_anchors = min_anchors
        self.network = PositionNetwork(site, width, dropout)
        self.register_buffer("deviation_m", torch.ones(2))
        self.register_buffer("log_deviation_per_support", torch.tensor(0.0))

    def usable(self, anchor: int, joined: Joined) -> np.ndarray:
        """Mark (row,) an anchor's rows that have a range or an azimuth."""
        return (joined.reports.anchor == anchor) & joined.reports.has_range_or_azimuth

    def embed(self, anchor: int, inputs: dict[str, Tensor]) -> Tensor:
        """Give the first range and azimuth among the rows, as `MapStack` takes them."""
        values = torch.stack([inputs["range_m"], inputs["azimuth_deg"]], -1)
        measured = ~values.isnan() & (inputs["valid"][..., None] > 0)
        first = measured & (measured.float().cumsum(1) < 1.5)
        return torch.cat([torch.where(first, values, 0.0).sum(1), first.float().sum(1)], 1)

    def fuse(self, index: int, embeddings: Tensor, heard: Tensor) -> Tensor:
        """Set the anchors' measurements side by side."""
        return embeddings.flatten(1)

    def measured(self, latents: Tensor) -> Tensor:
        """Turn the latents (fix, 1, feature) back into what the network takes."""
        return latents.reshape(-1, len(self.used), 4)

    def support(self, measured: Tensor, position_m: Tensor) -> Tensor:
        """Count (fix,) the measurements that agree with positions (fix, xy), each by a Gaussian weight up to 1."""
        maps = self.network.maps
        place = ((position_m / self.network.half_extent_m + 1) * (GRID_SIDE / 2)).clamp(0, GRID_SIDE - 1).long()
        cell = place[:, 0] * GRID_SIDE + place[:, 1]
        known = maps.known_range_m.T[cell][..., None], maps.known_azimuth_deg.T[cell][..., None]
        logs = torch.cat(log_likelihood_maps(*residual_maps(*known, measured[..., 0], measured[..., 1])), -1)
        return ((logs / SUPPORT_SIGMAS**2).exp() * measured[..., 2:]).sum((1, 2))

    def combine(self, latents: Tensor, present: Tensor, heard: Tensor) -> Answer:
        """Run the network. It gives no bearings."""
        measured = self.measured(latents)
        position_m = self.network(measured)
        growth = (2 * self.log_deviation_per_support * self.support(measured, position_m)).exp()
        covariance_m2 = growth[:, None, None] * torch.eye(2) * self.deviation_m**2
        return Answer(nn.functional.pad(position_m, (0, 1)), covariance_m2, measured[..., :3] * math.nan)
