"""Batch norm, ReLU and the top-down sum on a CPU, writing in place or into recycled memory."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from hrgr_benco.ops.conv.recycling import as_rows, empty_map

_VALUES_PER_PASS = 2**18


def _affine_relu(x: Tensor, scale: Tensor, shift: Tensor, out: Tensor) -> Tensor:
    """Into `out`, which is channels-last. Some rows at a time, so that the ReLU finds them in the cache."""
    rows = max(1, _VALUES_PER_PASS // x.shape[1])
    for part, target in zip(as_rows(x).split(rows), as_rows(out).split(rows), strict=True):
        torch.addcmul(shift, part, scale, out=target).relu_()
    return out


def frozen_affine(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The scale and shift that `norm` applies under its running statistics."""
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    return scale, torch.addcmul(norm.bias, norm.running_mean, scale, value=-1)


def frozen_norm_relu_(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    return _affine_relu(x, *frozen_affine(norm), out=x)


class _BatchNormRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, inverse_std: Tensor) -> Tensor:
        scale = weight * inverse_std
        shift = bias - mean * scale
        ctx.save_for_backward(x, scale, shift, mean, inverse_std)
        return _affine_relu(x, scale, shift, out=empty_map(x.shape))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, scale, shift, mean, inverse_std = ctx.saved_tensors
        grad_x = empty_map(x.shape)
        rows = max(1, _VALUES_PER_PASS // x.shape[1])
        passes = list(zip(*(as_rows(each).split(rows) for each in (grad, x, grad_x)), strict=True))
        grad_bias, grad_weight = torch.zeros_like(scale), torch.zeros_like(scale)
        for upstream, inputs, result in passes:
            outputs = torch.addcmul(shift, inputs, scale)
            torch.ops.aten.threshold_backward.grad_input(upstream, outputs, 0, grad_input=result)
            grad_bias += result.sum(0)
            grad_weight += (inputs - mean).mul_(result).sum(0)
        grad_weight *= inverse_std
        # Every input also moves the batch's mean and variance.
        count = x.numel() // x.shape[1]
        slope = -scale * inverse_std * grad_weight / count
        offset = -scale * grad_bias / count - slope * mean
        for _, inputs, result in passes:
            torch.addcmul(offset, result, scale, out=result).addcmul_(inputs, slope)
        return grad_x, grad_weight, grad_bias, None, None


def batch_norm_relu(x: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """By the batch's statistics, which also update the running ones."""
    assert norm.momentum is not None and norm.num_batches_tracked is not None
    norm.num_batches_tracked += 1
    mean, variance = torch.batch_norm_update_stats(x.detach(), norm.running_mean, norm.running_var, norm.momentum)
    return _BatchNormRelu.apply(x, norm.weight, norm.bias, mean, torch.rsqrt(variance + norm.eps))


class AddResized(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fine: Tensor, coarse: Tensor) -> Tensor:
        ctx.coarse_shape = coarse.shape
        total = empty_map(fine.shape)
        torch.ops.aten.upsample_bilinear2d.out(coarse, fine.shape[-2:], False, out=total)
        return total.add_(fine)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return grad, torch.ops.aten.upsample_bilinear2d_backward(grad, grad.shape[-2:], ctx.coarse_shape, False)
