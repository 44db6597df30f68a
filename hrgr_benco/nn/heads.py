"""Segmentation heads: UPerNet (Xiao et al., ECCV 2018) and the auxiliary head used in training."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.nn.layers import ConvBlock
from hrgr_benco.ops.conv import linear
from hrgr_benco.ops.conv.reference import resize

_POOL_SIZES = (1, 2, 3, 6)


class _Classifier(nn.Conv2d):
    """Channel dropout, then a 1×1 convolution to the logits of (authentic, forged)."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 2, 1)
        nn.init.normal_(self.weight, std=0.01)
        assert self.bias is not None
        nn.init.zeros_(self.bias)

    def forward(self, input: Tensor) -> Tensor:
        pixels = F.dropout2d(input, 0.1, self.training).permute(0, 2, 3, 1)
        return linear(pixels, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)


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
            pool(F.adaptive_avg_pool2d(maps[-1], n)) for pool, n in zip(self.pools, _POOL_SIZES, strict=True)
        ]
        top_down = self.bottleneck(maps[-1], *pooled)
        outputs = [top_down]
        for level in reversed(range(len(self.lateral_convs))):
            lateral = self.lateral_convs[level](maps[level])
            resized = resize(top_down, lateral.shape[-2:]).to(lateral.dtype)
            top_down = lateral + resized if lateral.requires_grad else lateral.add_(resized)
            outputs.insert(0, self.fpn_convs[level](top_down))
        return self.conv_seg(self.fpn_bottleneck(*outputs))


class AuxiliaryHead(nn.Module):
    def __init__(self, in_channels: int, channels: int) -> None:
        super().__init__()
        self.block = ConvBlock(in_channels, channels)
        self.conv_seg = _Classifier(channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.conv_seg(self.block(features))
