"""Mapping back: each pixel receives the node of its region."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from hrgr_benco.ops.backend import backend_for, backend_for_scatter, is_exporting
from hrgr_benco.ops.precision import wide_dtype
from hrgr_benco.ops.spread import pytorch, reference


def spread(features: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
    """features + nodes[labels], channels-last and in the wider of the two dtypes.

    features: (B, C, H, W). nodes: (B, N, C). labels: integers (B, H, W) in [0, N). Checking their range would
    wait for the device, so the fast paths give NaN for a pixel whose label is outside it.
    """
    if (
        features.ndim != 4
        or nodes.ndim != 3
        or (nodes.shape[0], nodes.shape[2]) != features.shape[:2]
        or labels.shape != (features.shape[0], *features.shape[2:])
        or labels.is_floating_point()
    ):
        raise ValueError(
            "spread needs features (B, C, H, W), nodes (B, N, C) and integer labels (B, H, W), "
            f"not {tuple(features.shape)}, {tuple(nodes.shape)} and {labels.dtype} {tuple(labels.shape)}."
        )
    backend = backend_for(features)
    if backend == "reference":
        return reference.spread(features, nodes, labels)
    arguments = (features.permute(0, 2, 3, 1), nodes, labels)
    summed = pytorch.forward(*arguments) if is_exporting() else _spread(*arguments, backend)
    return summed.permute(0, 3, 1, 2)


def _implementation(backend: str) -> ModuleType:
    if backend == "torch":
        return pytorch
    from hrgr_benco.ops.spread import kernels

    return kernels


@torch.library.custom_op("hrgr::spread", mutates_args=())
def _spread(features: Tensor, nodes: Tensor, labels: Tensor, backend: str) -> Tensor:
    return _implementation(backend).forward(features, nodes, labels)


@_spread.register_fake
def _(features: Tensor, nodes: Tensor, labels: Tensor, backend: str) -> Tensor:
    return features.new_empty(features.shape, dtype=torch.promote_types(features.dtype, nodes.dtype))


@torch.library.custom_op("hrgr::spread_backward", mutates_args=())
def _spread_backward(grad: Tensor, labels: Tensor, num_nodes: int, backend: str) -> Tensor:
    return _implementation(backend_for_scatter(backend)).backward(grad, labels, num_nodes)


@_spread_backward.register_fake
def _(grad: Tensor, labels: Tensor, num_nodes: int, backend: str) -> Tensor:
    return grad.new_empty(grad.shape[0], num_nodes, grad.shape[3], dtype=wide_dtype(grad))


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    _, nodes, labels, backend = inputs
    ctx.save_for_backward(labels)
    ctx.settings = nodes.shape[1], backend


def _differentiate(ctx: Any, grad: Tensor) -> tuple:
    return grad, _spread_backward(grad, *ctx.saved_tensors, *ctx.settings), None, None


_spread.register_autograd(_differentiate, setup_context=_save)
