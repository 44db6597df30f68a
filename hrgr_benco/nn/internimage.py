"""InternImage-T (Wang et al., CVPR 2023), a backbone of deformable convolutions. Maps are (B, H, W, C) inside."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.nn.layers import Linear
from hrgr_benco.ops.conv import gelu_linear, linear, mlp, on_normalised
from hrgr_benco.ops.dcnv3 import dcnv3

_WIDTHS = (64, 128, 256, 512)
_DEPTHS = (4, 4, 18, 4)
_CHANNELS_PER_GROUP = 16
_FINAL_DROP_PATH = 0.2


def _norm(channels: int) -> nn.LayerNorm:
    return nn.LayerNorm(channels, eps=1e-6)


def _scaled(layer: nn.Linear, gamma: Tensor | None) -> tuple[Tensor, Tensor]:
    return (layer.weight, layer.bias) if gamma is None else (gamma[:, None] * layer.weight, gamma * layer.bias)


class _Conv(nn.Conv2d):
    """A 3×3 convolution of a (B, H, W, C) map."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, groups: int = 1, bias: bool = True):
        super().__init__(in_channels, out_channels, 3, stride, padding=1, groups=groups, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class DeformableConv(nn.Module):
    """DCNv3: each group of channels averages nine samples, whose places and weights depend on the input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.groups = channels // _CHANNELS_PER_GROUP
        self.dw_conv = nn.Sequential(_Conv(channels, channels, 1, groups=channels), _norm(channels))
        self.offset = Linear(channels, self.groups * 18)
        self.mask = Linear(channels, self.groups * 9)
        self.input_proj = Linear(channels, channels)
        self.output_proj = Linear(channels, channels)
        for layer in (self.offset, self.mask, self.input_proj, self.output_proj):
            nn.init.zeros_(layer.bias)
        for layer in (self.offset, self.mask):
            nn.init.zeros_(layer.weight)
        for layer in (self.input_proj, self.output_proj):
            nn.init.xavier_uniform_(layer.weight)

    def forward(self, x: Tensor, gamma: Tensor | None = None) -> Tensor:
        # One product for both layers that read the context.
        weight, bias = (
            torch.cat([self.offset.weight, self.mask.weight]),
            torch.cat([self.offset.bias, self.mask.bias]),
        )
        offsets, logits = gelu_linear(self.dw_conv(x), weight, bias).split([self.groups * 18, self.groups * 9], -1)
        return linear(dcnv3(self.input_proj(x), offsets, logits, self.groups), *_scaled(self.output_proj, gamma))


class _Mlp(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = Linear(channels, 4 * channels)
        self.fc2 = Linear(4 * channels, channels)
        for layer in (self.fc1, self.fc2):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor, gamma: Tensor | None = None) -> Tensor:
        return mlp(x, (self.fc1.weight, self.fc1.bias), _scaled(self.fc2, gamma))


class _Block(nn.Module):
    def __init__(self, channels: int, drop_path: float) -> None:
        super().__init__()
        self.gamma1 = nn.Parameter(torch.ones(channels))
        self.gamma2 = nn.Parameter(torch.ones(channels))
        self.norm1, self.dcn = _norm(channels), DeformableConv(channels)
        self.norm2, self.mlp = _norm(channels), _Mlp(channels)
        self.drop_path = drop_path

    def forward(self, x: Tensor) -> Tensor:
        for gamma, norm, branch in ((self.gamma1, self.norm1, self.dcn), (self.gamma2, self.norm2, self.mlp)):
            if self.training:
                # With γ in the branch's last weights, no copy of its output is stored for γ's gradient.
                kept = F.dropout(x.new_ones(x.shape[0], 1, 1, 1), self.drop_path)
                x = torch.addcmul(x, kept, on_normalised(x, norm, partial(branch, gamma=gamma)))
            else:
                x = torch.addcmul(x, gamma, branch(norm(x)))
        return x


class _Stem(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1, self.norm1 = _Conv(3, channels // 2, 2), _norm(channels // 2)
        self.conv2, self.norm2 = _Conv(channels // 2, channels, 2), _norm(channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm2(self.conv2(F.gelu(self.norm1(self.conv1(x)))))


class _Stage(nn.Module):
    def __init__(self, channels: int, drop_paths: list[float], last: bool) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(_Block(channels, rate) for rate in drop_paths))
        self.norm = _norm(channels)
        self.downsample = nn.Sequential()
        if not last:
            self.downsample.add_module("conv", _Conv(channels, 2 * channels, 2, bias=False))
            self.downsample.add_module("norm", _norm(2 * channels))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The stage's output, and the next stage's input."""
        x = self.norm(self.blocks(x))
        return x, self.downsample(x)


class InternImage(nn.Module):
    channels = _WIDTHS

    def __init__(self) -> None:
        super().__init__()
        rates = iter(_FINAL_DROP_PATH * block / (sum(_DEPTHS) - 1) for block in range(sum(_DEPTHS)))
        self.patch_embed = _Stem(_WIDTHS[0])
        self.levels = nn.ModuleList(
            _Stage(width, [next(rates) for _ in range(depth)], last=width == _WIDTHS[-1])
            for width, depth in zip(_WIDTHS, _DEPTHS, strict=True)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        """(B, 3, H, W) -> four channels-last maps (B, C, H / s, W / s), at strides 4, 8, 16 and 32."""
        x = self.patch_embed(image.permute(0, 2, 3, 1))
        maps = []
        for stage in self.levels:
            output, x = stage(x)
            maps.append(output.permute(0, 3, 1, 2))
        return maps
