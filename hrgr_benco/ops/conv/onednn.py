"""fp32 matrix products through oneDNN, the library behind PyTorch's CPU convolutions.

`F.linear` goes to MKL, which runs at half that speed on AMD processors.
"""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from hrgr_benco.ops.conv import recycling

Affine = tuple[Tensor, Tensor | None]

_VALUES_PER_PASS = 2**19
_ROWS_PER_SUM = 1024
_AVAILABLE = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()


def takes(x: Tensor) -> bool:
    """Whether `x` is fp32 work on an x86 CPU, run eagerly."""
    return (
        _AVAILABLE
        and not torch.compiler.is_compiling()
        and x.device.type == "cpu"
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not torch.jit.is_tracing()
    )


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    """x (N, I) times weight (O, I) transposed, without gradients."""
    activation: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
    if not recycling.pays((len(x), len(weight))):
        return torch.ops.mkldnn._linear_pointwise(x, weight, bias, *activation)
    result, rows = recycling.empty((len(x), len(weight))), max(1, _VALUES_PER_PASS // len(weight))
    for part, target in zip(x.split(rows), result.split(rows), strict=True):
        target.copy_(torch.ops.mkldnn._linear_pointwise(part, weight, bias, *activation))
    return result


def pack(weight: Tensor) -> Tensor:
    """A weight (O, I) in oneDNN's own layout, which `product` would otherwise make on every call."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, 256)


def conv3x3_relu(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Padded by 1, without gradients."""
    x = x.contiguous(memory_format=torch.channels_last)
    return torch.ops.mkldnn._convolution_pointwise(x, weight, bias, [1, 1], [1, 1], [1, 1], 1, "relu", [], "")


def outer_sum(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ·b for a (N, P) and b (N, Q), without gradients. oneDNN transposes its first operand by copying it."""
    if a.shape[1] > b.shape[1]:
        return outer_sum(b, a).T
    # A few rows at a time, since it also repacks the second operand.
    parts = zip(a.split(_ROWS_PER_SUM), b.split(_ROWS_PER_SUM), strict=True)
    return reduce(Tensor.add_, (product(left.T, right.T) for left, right in parts))


def _gelu(x: Tensor) -> Tensor:
    return torch.ops.aten.gelu.out(x, out=recycling.empty(x.shape))


class _Linear(torch.autograd.Function):
    """With `after_gelu`, the layer's input is GELU(x), which is computed again rather than stored."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, after_gelu: bool) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.after_gelu = after_gelu
        return product(_gelu(x) if after_gelu else x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        wants_x, wants_weight, wants_bias, _ = ctx.needs_input_grad
        grad_weight = outer_sum(grad, _gelu(x) if ctx.after_gelu else x) if wants_weight else None
        grad_x = product(grad, weight.T) if wants_x else None
        if wants_x and ctx.after_gelu:
            torch.ops.aten.gelu_backward.grad_input(grad_x, x, grad_input=grad_x)
        return grad_x, grad_weight, grad.sum(0) if wants_bias else None, None


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, after_gelu: bool = False) -> Tensor:
    rows, weight = x.reshape(-1, x.shape[-1]).contiguous(), weight.contiguous()
    if torch.is_grad_enabled():
        y = _Linear.apply(rows, weight, bias, after_gelu)
    else:
        y = product(_gelu(rows) if after_gelu else rows, weight, bias)
    return y.view(*x.shape[:-1], -1)


def mlp(x: Tensor, first: Affine, second: Affine) -> Tensor:
    """Without gradients, some rows at a time, so that the wide hidden layer stays in the cache."""
    parts = x.reshape(-1, x.shape[-1]).contiguous().split(max(1024, _VALUES_PER_PASS // len(first[0])))
    y = [product(product(part, *first, gelu=True), *second) for part in parts]
    return (torch.cat(y) if len(y) > 1 else y[0]).view(*x.shape[:-1], -1)
