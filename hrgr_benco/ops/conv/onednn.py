"""fp32 matrix products through oneDNN, the library behind PyTorch's CPU convolutions.

`F.linear` goes to MKL, which runs at half that speed on AMD processors.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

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
    """x (..., I) times weight (O, I) transposed, without gradients."""
    activation, algorithm = ("gelu", "none") if gelu else ("none", "")
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], algorithm)


def outer_sum(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ·b for a (N, P) and b (N, Q), without gradients. oneDNN transposes its first operand by copying it."""
    return product(a.T, b.T) if a.shape[1] <= b.shape[1] else product(b.T, a.T).T


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        grad = grad.contiguous()
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        return (
            product(grad, weight.T) if wants_x else None,
            outer_sum(grad, x) if wants_weight else None,
            grad.sum(0) if wants_bias else None,
        )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: bool = False) -> Tensor:
    rows, weight = x.reshape(-1, x.shape[-1]).contiguous(), weight.contiguous()
    if torch.is_grad_enabled():
        y = _Linear.apply(rows, weight, bias)
        y = F.gelu(y) if gelu else y
    else:
        y = product(rows, weight, bias, gelu)
    return y.view(*x.shape[:-1], -1)


def pack(weight: Tensor) -> Tensor:
    """A weight (O, I) in oneDNN's own layout, which `product` would otherwise make on every call."""
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
