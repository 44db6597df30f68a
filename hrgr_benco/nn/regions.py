"""The grid that a level's regions start from, and φ, the embedding in which its pixels are clustered."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.nn.layers import ConvBlock
from hrgr_benco.ops.conv import conv3x3_of_stack

_EMBEDDING_CHANNELS = 20
_HIDDEN_CHANNELS = 64
_FEATURE_SCALE = 0.26
_COORDINATE_SCALE = 2.5


def region_grid(regions: int, height: int, width: int) -> tuple[int, int]:
    """Rows and columns of at most `regions` near-square cells. A sliver of a map still gets one row or column."""
    rows, columns = (math.isqrt(regions * a // b) for a, b in ((height, width), (width, height)))
    return min(max(rows, 1), regions), min(max(columns, 1), regions)


class RegionEmbedder(nn.Module):
    """φ: three scales of convolutions over the features and their pixel coordinates."""

    def __init__(self, channels: int, regions: int, coordinates: bool) -> None:
        super().__init__()
        self.regions, self.coordinates = regions, coordinates
        extra = 2 if coordinates else 0
        self.scales = nn.ModuleList(
            nn.Sequential(ConvBlock(width, _HIDDEN_CHANNELS), ConvBlock(_HIDDEN_CHANNELS, _HIDDEN_CHANNELS))
            for width in (channels + extra, _HIDDEN_CHANNELS, _HIDDEN_CHANNELS)
        )
        self.output = nn.Conv2d(channels + extra + 3 * _HIDDEN_CHANNELS, _EMBEDDING_CHANNELS - extra, 3, padding=1)
        # Near zero, so that regions start as the grid and bend as φ learns.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.normal_(layer.weight, std=0.001)
        assert self.output.bias is not None
        nn.init.zeros_(self.output.bias)

    def _coordinates(self, like: Tensor) -> Tensor:
        batch, _, height, width = like.shape
        step = _COORDINATE_SCALE * math.isqrt(self.regions) / min(height, width)
        axes = [torch.arange(side, device=like.device, dtype=torch.float32) * step for side in (height, width)]
        grid = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)
        return grid.repeat(batch, 1, 1, 1).permute(0, 3, 1, 2)

    def forward(self, features: Tensor) -> Tensor:
        """(B, C, H, W) -> (B, 20, H, W) in fp32."""
        if self.coordinates:
            coordinates = self._coordinates(features)
            features = torch.cat([_FEATURE_SCALE * features, coordinates.to(features.dtype)], dim=1)
        stack = [features]
        for index, scale in enumerate(self.scales):
            stack.append(scale(F.max_pool2d(stack[-1], 3, 2, padding=1) if index else features))
        assert self.output.bias is not None
        embedding = F.relu(conv3x3_of_stack(stack, self.output.weight) + self.output.bias[:, None, None]).float()
        return torch.cat([embedding, coordinates], dim=1) if self.coordinates else embedding
