"""Maps at strides 4 to 32 from a backbone that lacks some, and fine detail taken straight from the image."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.nn.layers import ConvBlock, Linear
from hrgr_benco.ops.conv.reference import resize

STRIDES = (4, 8, 16, 32)


class Pyramid(nn.Module):
    """Projects up to four maps, shallowest first, and resizes them to the four strides."""

    def __init__(self, in_channels: Sequence[int]) -> None:
        super().__init__()
        finest = max(64, in_channels[-1] // 256 * 32)
        self.channels = (finest, 2 * finest, 4 * finest, 4 * finest)
        self.sources = [max(0, len(in_channels) - 4 + level) for level in range(4)]
        self.projections = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(in_channels[source]), Linear(in_channels[source], width))
            for source, width in zip(self.sources, self.channels, strict=True)
        )

    def forward(self, maps: Sequence[Tensor], image_size: Sequence[int]) -> list[Tensor]:
        return [
            resize(
                project(maps[source].permute(0, 2, 3, 1)).permute(0, 3, 1, 2),
                [-(-n // stride) for n in image_size],
            )
            for source, project, stride in zip(self.sources, self.projections, STRIDES, strict=True)
        ]


def _noise_residuals(image: Tensor) -> Tensor:
    """(B, 3, H, W) -> (B, 9, H, W): each colour's second differences along x, along y and along both.

    They cancel smooth content and keep noise, blur and resampling traces. They are clipped, as in steganalysis,
    so that strong edges don't drown those.
    """
    padded = F.pad(image.float(), (1, 1, 1, 1), mode="replicate")
    along_x = padded[..., :-2] - 2 * padded[..., 1:-1] + padded[..., 2:]
    along_y, along_both = (x[..., :-2, :] - 2 * x[..., 1:-1, :] + x[..., 2:, :] for x in (padded[..., 1:-1], along_x))
    return torch.tanh(4 * torch.cat([along_x[..., 1:-1, :], along_y, along_both], dim=1))


class DetailBranch(nn.Module):
    """Adds what a few convolutions see in the full-resolution image to the maps at strides 4 and 8."""

    def __init__(self, channels: Sequence[int], noise: bool) -> None:
        super().__init__()
        self.noise = noise
        self.to_stride4 = nn.Sequential(
            ConvBlock(12 if noise else 3, 32, stride=2), ConvBlock(32, 64, stride=2), ConvBlock(64, 64)
        )
        self.to_stride8 = nn.Sequential(ConvBlock(64, 64, stride=2), ConvBlock(64, 64))
        self.outputs = nn.ModuleList(nn.Conv2d(64, width, 1) for width in channels[:2])

    def forward(self, image: Tensor, maps: Sequence[Tensor]) -> list[Tensor]:
        stride4 = self.to_stride4(torch.cat([image, _noise_residuals(image)], dim=1) if self.noise else image)
        details = zip(maps, self.outputs, (stride4, self.to_stride8(stride4)), strict=False)
        return [x + resize(output(detail), x.shape[-2:]) for x, output, detail in details] + list(maps[2:])
