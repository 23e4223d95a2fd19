"""The likelihood-map paper's residual network, which reads a position from a stack of images.

Each image is a likelihood map: how well each cell of a grid over the site fits one anchor's range or azimuth.
"""

import torch
from torch import Tensor, nn

from crossfix.locating.gaussian_maps import GRID_SIDE, MapGrid, log_likelihood_maps, residual_maps
from crossfix.shared.site import Site

#: Log-likelihoods are clipped here, since the tiny (denormal) numbers that lower ones give slow a processor down.
LOG_FLOOR = -20.0
#: The side of the last block's output: the pooling and three blocks each halve the grid.
LAST_SIDE = -(-GRID_SIDE // 16)


class MapStack(nn.Module):
    """Builds each anchor's range and angle likelihood maps."""

    known_range_m: Tensor
    known_azimuth_deg: Tensor

    def __init__(self, site: Site) -> None:
        super().__init__()
        grid = MapGrid.of(site)
        self.register_buffer("known_range_m", torch.from_numpy(grid.range_m), persistent=False)
        self.register_buffer("known_azimuth_deg", torch.from_numpy(grid.azimuth_deg), persistent=False)

    def forward(self, measured: Tensor) -> Tensor:
        """Turn (fix, anchor, 4) into (fix, 2 x anchor, x, y), with zeros for a failed measurement.

        The last axis holds the range in metres, the azimuth in degrees, and for each 1 if it was measured or else 0.
        """
        residuals = residual_maps(self.known_range_m, self.known_azimuth_deg, measured[..., 0], measured[..., 1])
        maps = torch.cat(log_likelihood_maps(*residuals), dim=1).clamp_(min=LOG_FLOOR).exp_()
        maps *= measured[..., 2:].transpose(1, 2).flatten(1)[..., None]
        return maps.reshape(-1, 2 * len(self.known_range_m), GRID_SIDE, GRID_SIDE)


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    """Two convolutions with dropout between them, added to a shortcut."""

    def __init__(self, inputs: int, outputs: int, stride: int, dropout: float) -> None:
        super().__init__()
        self.stride = stride
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
            _convolution(outputs, outputs, 3),
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Take and give (fix, filter, x, y)."""
        # Sliced here, because torch's strided 1 x 1 convolution corrupts memory when it trains under 8 filters.
        return (self.body(features) + self.shortcut(features[..., :: self.stride, :: self.stride])).relu_()


class PositionNetwork(nn.Module):
    """The paper's network. `width` is the number of filters in the first layer and block, for which it has 64."""

    half_extent_m: Tensor

    def __init__(self, site: Site, width: int, dropout: float) -> None:
        super().__init__()
        self.maps = MapStack(site)
        self.layers = nn.Sequential(
            # Pooling first leaves a quarter of the cells to normalise and rectify.
            nn.Conv2d(2 * len(site.anchors), width, 3, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            Block(width, width, 1, dropout),
            *(Block(width << level, 2 * width << level, 2, dropout) for level in range(3)),
            nn.Flatten(),
            nn.Linear(8 * width * LAST_SIDE**2, 128),
            nn.ReLU(inplace=True),
            nn.Linear(128, 2),
        )
        low_m, high_m = site.building.tag_box_m
        self.register_buffer("half_extent_m", torch.tensor((high_m - low_m)[:2] / 2).float(), persistent=False)

    def forward(self, measured: Tensor) -> Tensor:
        """Turn what `MapStack` takes into positions (fix, xy) relative to the middle of the area."""
        if not self.training or measured.is_cuda:
            return self.layers(self.maps(measured)) * self.half_extent_m
        # Maps built two fixes at a time stay in the processor's cache. They are laid out channels-last, in which
        # order a CPU convolves fastest.
        maps = torch.cat([self.maps(few).permute(0, 2, 3, 1) for few in measured.split(2)])
        return self.layers(maps.permute(0, 3, 1, 2)) * self.half_extent_m
