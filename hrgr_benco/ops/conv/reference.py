"""The convolution as UPerNet writes it: resize, concatenate, convolve."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Bilinear resizing of (B, C, h, w) to `size`."""
    if tuple(x.shape[-2:]) == tuple(size):
        return x
    return F.interpolate(x, tuple(size), mode="bilinear", align_corners=False)


def conv3x3_of_stack(maps: Sequence[Tensor], weight: Tensor) -> Tensor:
    stack = torch.cat([resize(x, maps[0].shape[-2:]) for x in maps], dim=1) if len(maps) > 1 else maps[0]
    return F.conv2d(stack, weight, padding=1)
