"""The network of release 0.1.0's `tuples`. All anchors share its weights, and differ only by a short learned code.

Inside, tensors are (feature, ..., fix). A slot is one of the few anchors that take part in a fix.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from crossfix.locating.solver import cross_rays
from crossfix.models.staged import Answer, StagedModel, as_tensor
from crossfix.models.stored.site_tuples.beams import LINK_FEATURES, ROW_FEATURES, BeamFeatures, Beamformer
from crossfix.models.stored.site_tuples.layers import Dense
from crossfix.shared.site import Site

#: The most anchors that one fix uses, which keeps its cost the same in a site of any size.
MAX_SLOTS = 12
CODE, EMBEDDING, LATENT, TRAITS = 12, 32, 24, 19
ROW_WIDTH, LINK_WIDTH, WIDTH = 48, 96, 64
PASSES = 2
_AIM = 10
#: How far (x, y, z) beyond the space of the tags a pass may place one.
_SLACK_M = (1.0, 1.0, 0.1)
_VIEW, _PLACE = 10, 17


class Rays(NamedTuple):
    """The arguments of `cross_rays` that a pass chooses."""

    direction: Tensor  # (xyz, slot, fix), in the world
    weight: Tensor  # (slot, fix)
    normal: Tensor  # (xyz, slot, fix)


class RaySolution(NamedTuple):
    """What the combination finds."""

    #: Each anchor's own opinion, before it is set against the others'.
    rays: Rays
    positions_m: list[Tensor]  # by pass, (xyz, fix)
    covariance_m2: Tensor  # (xx, xy and yy, fix)


class Pass(nn.Module):
    """The layers that look at the position so far, and aim and weigh each ray again."""

    def __init__(self) -> None:
        super().__init__()
        self.context = Dense(WIDTH + _PLACE, WIDTH, 0.7)
        self.first = Dense(WIDTH + _VIEW, WIDTH, 1)
        self.second = Dense(WIDTH, WIDTH, 0.7)
        self.aim = Dense(WIDTH, _AIM, 0.02)


class SiteTuples(StagedModel):
    """Each anchor hosts one tuple: itself and its nearest neighbour."""

    keep_inside = True
    radius_scale: Tensor

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        anchors = len(site.anchors)
        self.slots = min(len(self.used), MAX_SLOTS)
        self.beamformers = {anchor: Beamformer(site, anchor) for anchor in self.used}
        self.neighbour = np.zeros(anchors, int)
        for anchor in self.used:
            apart_m = np.linalg.norm(site.positions_m[self.used] - site.positions_m[anchor], axis=1)
            self.neighbour[anchor] = self.used[np.where(np.equal(self.used, anchor), np.inf, apart_m).argmin()]
        self.tuples = [(anchor, (anchor, int(self.neighbour[anchor]))) for anchor in self.used]

        box_m = site.building.tag_box_m - self.origin_m
        #: (12, anchor): position, then world from anchor.
        self.poses = as_tensor(np.hstack([site.positions_m - self.origin_m, site.rotations.reshape(-1, 9)]).T)
        self.half_m = as_tensor(box_m[1, :, None])
        self.limit_m = as_tensor((box_m[1] + _SLACK_M)[:, None])
        self.prior_weight = as_tensor([[1e-3], [1e-3], [1 / (box_m[1, 2] ** 2 / 3 + 0.02**2)]])

        #: Two codes to an anchor: the first as the simulator has it, the second as it really is.
        self.codes = nn.Parameter(0.3 * torch.randn(CODE, anchors).repeat(1, 2))
        #: What sort of room and hardware the real site has. Zeros, until there is a survey, stand for any sort.
        self.traits = nn.Parameter(torch.zeros(TRAITS, 1))
        self.trait_code = Dense(TRAITS, CODE, 0.5)
        self.row_first = Dense(ROW_FEATURES, ROW_WIDTH)
        self.row_code = Dense(CODE, ROW_WIDTH, 0.3)
        self.link_first = Dense(ROW_WIDTH + LINK_FEATURES + CODE, LINK_WIDTH)
        self.link_second = Dense(LINK_WIDTH, EMBEDDING - 3, 1)
        self.tuple_first = Dense(2 * EMBEDDING + 1 + CODE, WIDTH)
        self.tuple_second = Dense(WIDTH, LATENT, 0.2)
        self.opening = Dense(LATENT + CODE, WIDTH)
        self.opening_aim = Dense(WIDTH, _AIM, 0.02)
        self.passes = nn.ModuleList(Pass() for _ in range(PASSES))
        self.doubt_first = Dense(WIDTH + _PLACE + 1, 32)
        self.doubt_second = Dense(32, 2, 0.1)
        self.register_buffer("radius_scale", torch.ones(()))

    def encode(self, features: BeamFeatures, code: Tensor) -> Tensor:
        """Fuse channels: return embeddings (feature, link), given each link's code (feature, link)."""
        rows, links = features.share.shape
        hidden = self.row_first(features.rows.flatten(1)).view(ROW_WIDTH, rows, links)
        hidden = torch.relu(hidden + self.row_code(code)[:, None])
        hidden = torch.relu(
            self.link_first(torch.cat([(hidden * features.share).sum(1), features.link, code.expand(CODE, links)]))
        )
        return torch.cat([features.link[:3], self.link_second(hidden)])

    def pair(self, own: Tensor, other: Tensor, other_heard: Tensor, code: Tensor) -> Tensor:
        """Fuse anchors: return latents (feature, link), which start with a direction and the log of its weight."""
        change = self.tuple_second(torch.relu(self.tuple_first(torch.cat([own, other, other_heard, code]))))
        return own[:LATENT] + change * as_tensor([[0.1]] * 3 + [[1]] * (LATENT - 3))

    def solve(self, latents: Tensor, code: Tensor, pose: Tensor, mask: Tensor) -> RaySolution:
        """Cross the rays of latents, codes and poses, all (feature, slot, fix), where the mask (slot, fix) is 1."""
        slots = self.slots
        origin_m, rotation = pose[:3], pose[3:].unflatten(0, (3, 3))
        count = mask.sum(0).clamp(min=1)
        share = mask / count

        def cross(aim: Tensor, local: Tensor, scale: Tensor, prior_m: Tensor) -> tuple[Rays, Tensor, Tensor]:
            """Turn directions in the anchors' frames, and the last five of `aim`, into rays, and solve."""
            gains, tilt = aim.split([2, 3])
            direction = (rotation * local).sum(1)
            direction = direction * ((direction * direction).sum(0) + 1e-12).rsqrt()
            # Floors and ceilings bend a ray up and down, so by default it is surer from side to side.
            sideways = (as_tensor([[0, -1, 0], [1, 0, 0], [0, 0, 0]]) @ direction.flatten(1)).view(3, slots, -1)
            tilt = (rotation * tilt).sum(1)
            overall, extra = (torch.exp(gains.clamp(-6, 3)) * scale).unbind()
            rays = Rays(direction, overall * overall, extra * (sideways + tilt - direction * (direction * tilt).sum(0)))
            position_m, spread_m2 = cross_rays(
                origin_m, direction, rays.weight, prior_m, self.prior_weight, rays.normal
            )
            return rays, torch.stack(position_m).clamp(-self.limit_m, self.limit_m), torch.stack(spread_m2)

        def overview(hidden: Tensor, position_m: Tensor, spread_m2: Tensor) -> list[Tensor]:
            """Describe a whole fix (feature, fix)."""
            flat_m, half_m = position_m[:2], self.half_m[:2]
            waves = torch.cat([flat_m * (3 / half_m), flat_m * (7 / half_m)])
            return [
                (hidden.view(WIDTH, slots, -1) * share).sum(1),
                position_m / (self.half_m + 0.3),
                waves.cos(),
                waves.sin(),
                torch.exp((flat_m.abs() - half_m).clamp(min=-20)),
                torch.log(spread_m2[::2].clamp(min=1e-6)) / 2 + 1,
                torch.stack([4 / count - 1, count / 6]),
            ]

        level = as_tensor([[1], [1], [0]])
        hidden = torch.relu(self.opening(torch.cat([latents, code]).flatten(1)))
        _, aim = self.opening_aim(hidden).view(_AIM, slots, -1).split([5, 5])
        local = latents[:3]
        aim = aim + latents[3] * as_tensor([0.3, 0.3, 0, 0, 0])[:, None, None]
        own, position_m, spread_m2 = cross(aim, local, mask, (origin_m * share).sum(1) * level)
        positions_m = [position_m]
        for layers in self.passes:
            assert isinstance(layers, Pass)
            position_m, spread_m2 = position_m.detach(), spread_m2.detach()
            offset_m = position_m[:, None] - origin_m
            distance_m = ((offset_m * offset_m).sum(0) + 0.01).sqrt()
            seen = (rotation * (offset_m / distance_m)[:, None]).sum(0)
            miss = seen - local
            size = ((miss * miss).sum(0) + 4e-4).sqrt()
            scalars = torch.stack([torch.log(size) + 2.5, torch.log(distance_m) - 1.5, 3 / (distance_m + 1), size * 3])
            view = torch.cat([2 * seen, miss * (2.5 / (size + 0.1)), scalars])
            context = layers.context(torch.cat(overview(hidden, position_m, spread_m2)))
            inner = layers.first(torch.cat([hidden, view.flatten(1)])).view(WIDTH, slots, -1) + context[:, None]
            hidden = torch.relu(hidden + layers.second(torch.relu(inner).flatten(1)))
            shift, follow, _, aim = layers.aim(hidden).view(_AIM, slots, -1).split([3, 1, 1, 5])
            local = local + 0.1 * shift + 0.3 * follow * miss
            _, position_m, spread_m2 = cross(aim, local, 8 * mask / (distance_m + 1), position_m * level)
            positions_m.append(position_m)

        spread_m2 = spread_m2.detach()
        moved_m = (position_m - positions_m[0]).detach()
        moved = torch.log((moved_m * moved_m).sum(0, keepdim=True) + 1e-3) / 2 + 1.5
        doubt = self.doubt_second(
            torch.relu(self.doubt_first(torch.cat([*overview(hidden, position_m.detach(), spread_m2), moved])))
        )
        shaped, floor = torch.exp(2 * doubt.clamp(-4, 4) - 3).unbind()
        covariance_m2 = spread_m2 * (shaped / (spread_m2[0] + spread_m2[2])) + floor * as_tensor([[1], [0], [1]])
        return RaySolution(own, positions_m, covariance_m2)

    def _codes(self, anchors: list[int]) -> Tensor:
        """Return the real codes (feature, anchor), as constants."""
        codes = self.codes[:, len(self.site.anchors) :] + self.trait_code(self.traits)
        return as_tensor(codes[:, anchors].tolist())

    def embed(self, anchor: int, inputs: dict[str, Tensor]) -> Tensor:
        """See `StagedModel`."""
        return self.encode(self.beamformers[anchor](inputs), self._codes([anchor])).T

    def fuse(self, index: int, embeddings: Tensor, heard: Tensor) -> Tensor:
        """See `StagedModel`."""
        own, other = embeddings.flatten(1).T.split(EMBEDDING)
        return self.pair(own, other, heard.T[1:], self._codes([self.used[index]]).expand(CODE, heard.shape[0])).T

    def combine(self, latents: Tensor, present: Tensor, heard: Tensor) -> Answer:
        """See `StagedModel`. A tuple's latent counts if its host heard the packet."""
        fixes, anchors = latents.shape[0], len(self.site.anchors)
        mask = present * heard[:, self.used]
        table = torch.cat([self._codes(self.used), self.poses[:, self.used]])
        if len(self.used) > self.slots:
            chosen = (latents[:, :, 3] + 1000 * mask).topk(self.slots).indices
            flat = (chosen + len(self.used) * torch.arange(fixes)[:, None]).flatten()
            latents, mask, table = latents.flatten(0, 1)[flat], mask.gather(1, chosen), table[:, chosen.T]
        else:
            chosen, table = torch.arange(self.slots).expand(fixes, self.slots), table[..., None]
        latents = latents.reshape(-1, self.slots * LATENT).T.reshape(self.slots, LATENT, -1).transpose(0, 1)
        code, pose = table.split([CODE, 12])
        solution = self.solve(latents, code.expand(CODE, self.slots, fixes), pose, mask.T)

        rays = torch.where(mask.T > 0, solution.rays.direction, torch.nan).permute(2, 1, 0)
        if self.slots < anchors:
            anchor = torch.tensor(self.used)[chosen][..., None].expand(fixes, self.slots, 3)
            rays = torch.full((fixes, anchors, 3), torch.nan).scatter(1, anchor, rays)
        covariance_m2 = (solution.covariance_m2 * self.radius_scale**2)[[0, 1, 1, 2]].T.reshape(-1, 2, 2)
        return Answer(solution.positions_m[-1].T, covariance_m2, rays)
