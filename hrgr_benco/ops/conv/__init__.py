"""The dense arithmetic of the heads and of InternImage, with fewer or faster multiplications."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from hrgr_benco.ops.backend import backend_for
from hrgr_benco.ops.conv import onednn, reference, taps, winograd
from hrgr_benco.ops.conv.prepared import prepared

# Mixing taps at low resolution saves little below this width, and costs extra passes over memory.
_MIN_CHANNELS_FOR_TAPS = 96


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """`F.linear` of x (..., I) and weight (O, I), then an exact GELU if asked."""
    if onednn.takes(x) and backend_for(x) != "reference":
        return onednn.linear(x, weight, bias, gelu)
    y = F.linear(x, weight, bias)
    return F.gelu(y) if gelu else y


def conv3x3_of_stack(maps: Sequence[Tensor], weight: Tensor) -> Tensor:
    """A padded 3×3 convolution of `maps`, each resized bilinearly to the first one's size and concatenated.

    Args:
        maps: (B, C_i, H_i, W_i) each.
        weight: (O, ΣC_i, 3, 3).

    Returns:
        (B, O, H_0, W_0), a new tensor that the caller may change in place.
    """
    first, width = maps[0], sum(x.shape[1] for x in maps)
    if tuple(weight.shape[1:]) != (width, 3, 3):
        raise ValueError(
            f"Maps of {width} channels need a weight (O, {width}, 3, 3), not {tuple(weight.shape)}"
        )
    if backend_for(first) == "reference" or weight.shape[0] < _MIN_CHANNELS_FOR_TAPS:
        return reference.conv3x3_of_stack(maps, weight)

    start = first.shape[1]
    if onednn.takes(first) and winograd.pays(first, weight):
        total = winograd.conv3x3(first, weight)
    else:
        total = F.conv2d(first, prepared(weight, _leading_channels, start), padding=1)
    return taps.add_resized(total, maps[1:], weight, start) if len(maps) > 1 else total


def _leading_channels(weight: Tensor, count: int) -> Tensor:
    return weight[:, :count].contiguous(memory_format=torch.channels_last)
