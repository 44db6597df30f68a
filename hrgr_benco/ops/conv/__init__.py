"""The dense arithmetic of the heads and of InternImage, with fewer multiplications and less memory traffic."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.ops.backend import backend_for
from hrgr_benco.ops.conv import elementwise, onednn, recycling, reference, stack, taps, winograd

# On a GPU, mixing taps at low resolution saves little below this width, and costs more kernel launches.
_MIN_CHANNELS_FOR_TAPS = 96


def _on_fast_cpu_path(x: Tensor) -> bool:
    return onednn.takes(x) and backend_for(x) != "reference"


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` of x (..., I) and weight (O, I)."""
    return onednn.linear(x, weight, bias) if _on_fast_cpu_path(x) else F.linear(x, weight, bias)


def gelu_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear` of GELU(x). On a CPU, training stores x alone."""
    return onednn.linear(x, weight, bias, True) if _on_fast_cpu_path(x) else F.linear(F.gelu(x), weight, bias)


def mlp(x: Tensor, first: onednn.Affine, second: onednn.Affine) -> Tensor:
    """Two linear layers, each given as (weight, bias), with an exact GELU between them."""
    if _on_fast_cpu_path(x) and not torch.is_grad_enabled():
        return onednn.mlp(x, first, second)
    return gelu_linear(linear(x, *first), *second)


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
        raise ValueError(f"Maps of {width} channels need a weight (O, {width}, 3, 3), not {tuple(weight.shape)}")
    if _on_fast_cpu_path(first):
        return stack.conv3x3_of_stack(maps, weight)
    if len(maps) == 1 or len(weight) < _MIN_CHANNELS_FOR_TAPS or backend_for(first) == "reference":
        return reference.conv3x3_of_stack(maps, weight)
    parts = weight.split([x.shape[1] for x in maps], dim=1)
    total = F.conv2d(first, parts[0].contiguous(memory_format=torch.channels_last), padding=1)
    for x, part in zip(maps[1:], parts[1:], strict=True):
        total = total + taps.by_matrices(x, part, total.shape[-2:])
    return total


def norm_relu(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """ReLU(norm(x)) for x (B, C, H, W), which it may overwrite."""
    if norm.training and x.numel() == x.shape[1] and not isinstance(norm, nn.SyncBatchNorm):
        # One value per channel has no statistics: a batch of one image, pooled to 1×1.
        return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps).relu_()
    if _on_fast_cpu_path(x) and type(norm) is nn.BatchNorm2d:
        if not norm.training and not torch.is_grad_enabled():
            return elementwise.frozen_norm_relu_(x, norm)
        if norm.training and norm.momentum is not None and recycling.pays(x.shape):
            return elementwise.batch_norm_relu(x, norm)
    return norm(x).relu_()


def conv3x3_norm_relu(maps: Sequence[Tensor], weight: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """`norm_relu` of `conv3x3_of_stack`. For a narrow layer at inference on a CPU, all three are one call."""
    frozen = not norm.training and not torch.is_grad_enabled()
    if frozen and len(maps) == 1 and len(weight) < winograd.FEWEST_CHANNELS and _on_fast_cpu_path(maps[0]):
        scale, shift = elementwise.frozen_affine(norm)
        return onednn.conv3x3_relu(maps[0], weight * scale[:, None, None, None], shift)
    return norm_relu(conv3x3_of_stack(maps, weight), norm)


def add_resized(fine: Tensor, coarse: Tensor) -> Tensor:
    """fine (B, C, H, W) plus coarse (B, C, h, w) resized bilinearly."""
    if _on_fast_cpu_path(fine):
        return elementwise.AddResized.apply(fine, coarse)
    return fine + reference.resize(coarse, fine.shape[-2:]).to(fine.dtype)


def on_normalised(x: Tensor, norm: nn.LayerNorm, branch: Callable[[Tensor], Tensor]) -> Tensor:
    """branch(norm(x)). On a CPU, the backward pass computes norm(x) again, since the norm stores x anyway."""
    normalised = norm(x)
    if not (_on_fast_cpu_path(x) and torch.is_grad_enabled()):
        return branch(normalised)
    address = normalised.data_ptr()

    def pack(saved: Tensor) -> Any:
        return (saved.shape, saved.stride()) if saved.data_ptr() == address else saved.detach()

    def unpack(packed: Any) -> Tensor:
        return packed if isinstance(packed, Tensor) else norm(x).as_strided(*packed)

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        return branch(normalised)
