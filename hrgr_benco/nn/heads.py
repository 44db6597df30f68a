"""Segmentation heads: UPerNet (Xiao et al., ECCV 2018) and the auxiliary head used in training."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.nn.layers import ConvBlock
from hrgr_benco.ops.conv import add_resized, linear
from hrgr_benco.ops.partition import cell_means

_POOL_SIZES = (1, 2, 3, 6)
_DROPOUT = 0.1


class _Classifier(nn.Conv2d):
    """Channel dropout, then a 1×1 convolution to the logits of (authentic, forged)."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 2, 1)
        nn.init.normal_(self.weight, std=0.01)
        assert self.bias is not None
        # Most pixels are authentic. From the release's zero bias, the first steps turn every weight against small
        # forgeries, and a short run is slow to recover.
        self.bias.data = torch.tensor([1.0, -1.0])

    def forward(self, input: Tensor) -> Tensor:
        pixels, weight = input.permute(0, 2, 3, 1), self.weight.flatten(1)
        if not self.training:
            return linear(pixels, weight, self.bias).permute(0, 3, 1, 2)
        # Each image gets its own thinned copy of the weights, which spares a pass over the map and a copy of it.
        thinned = weight * F.dropout(weight.new_ones(input.shape[0], 1, weight.shape[1]), _DROPOUT)
        under_every_copy = linear(pixels, thinned.flatten(0, 1)).unflatten(-1, (-1, 2))
        return (under_every_copy.diagonal(dim1=0, dim2=3).permute(3, 0, 1, 2) + self.bias).permute(0, 3, 1, 2)


class UPerHead(nn.Module):
    def __init__(self, in_channels: Sequence[int], channels: int) -> None:
        super().__init__()
        *finer, coarsest = in_channels
        self.pools = nn.ModuleList(ConvBlock(coarsest, channels, 1) for _ in _POOL_SIZES)
        self.bottleneck = ConvBlock(coarsest + len(_POOL_SIZES) * channels, channels)
        self.lateral_convs = nn.ModuleList(ConvBlock(width, channels, 1) for width in finer)
        self.fpn_convs = nn.ModuleList(ConvBlock(channels, channels) for _ in finer)
        self.fpn_bottleneck = ConvBlock(len(in_channels) * channels, channels)
        self.conv_seg = _Classifier(channels)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        """Maps, finest first -> logits (B, 2, H, W) at the finest map's size."""
        pooled = [
            pool(cell_means(maps[-1], (n, n)).unflatten(1, (n, n)).permute(0, 3, 1, 2))
            for pool, n in zip(self.pools, _POOL_SIZES, strict=True)
        ]
        top_down = self.bottleneck(maps[-1], *pooled)
        outputs = [top_down]
        for level in reversed(range(len(self.lateral_convs))):
            top_down = add_resized(self.lateral_convs[level](maps[level]), top_down)
            outputs.insert(0, self.fpn_convs[level](top_down))
        return self.conv_seg(self.fpn_bottleneck(*outputs))


class AuxiliaryHead(nn.Module):
    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.block = ConvBlock(in_channels, channels)
        self.conv_seg = _Classifier(channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.conv_seg(self.block(features))
