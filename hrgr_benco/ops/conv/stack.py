"""`conv3x3_of_stack` in fp32 on a CPU: Winograd tiles or oneDNN for the first map, mixed taps for the others."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from hrgr_benco.ops.conv import taps, winograd
from hrgr_benco.ops.conv.prepared import prepared
from hrgr_benco.ops.conv.recycling import empty_map


def _leading_channels(weight: Tensor, count: int) -> Tensor:
    return weight.detach()[:, :count].contiguous(memory_format=torch.channels_last)


def _convolve(maps: Sequence[Tensor], weight: Tensor, training: bool) -> Tensor:
    first, channels = maps[0], maps[0].shape[1]
    if winograd.pays(first, weight, training):
        total = winograd.convolve(first, prepared(weight, training, winograd.point_matrices, channels))
    else:
        total = F.conv2d(first, prepared(weight, training, _leading_channels, channels), padding=1)
    if widths := tuple(x.shape[1] for x in maps[1:]):
        taps.add_to(total, maps[1:], prepared(weight, training, taps.pass_matrices, channels, widths))
    return total


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, *maps: Tensor) -> Tensor:
        ctx.save_for_backward(weight, *maps)
        return _convolve(maps, weight, training=True)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        weight, first, *others = ctx.saved_tensors
        grad, channels = grad.contiguous(memory_format=torch.channels_last), first.shape[1]
        grad_weight = empty_map(weight.shape)
        leading = _leading_channels(weight, channels)
        if winograd.pays(first, weight, training=True):
            grad_first, grad_weight[:, :channels] = winograd.gradients(grad, first, leading)
        else:
            grad_first, grad_weight[:, :channels], _ = torch.ops.aten.convolution_backward(
                grad, first, leading, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1, [True, True, False]
            )
        grad_others = taps.gradients(grad, others, weight[:, channels:], grad_weight[:, channels:]) if others else []
        return grad_weight, grad_first, *grad_others


def conv3x3_of_stack(maps: Sequence[Tensor], weight: Tensor) -> Tensor:
    training = torch.is_grad_enabled()
    if len(maps) == 1 and not winograd.pays(maps[0], weight, training):
        return F.conv2d(maps[0], weight, padding=1)
    return _Convolution.apply(weight, *maps) if training else _convolve(maps, weight, training=False)
