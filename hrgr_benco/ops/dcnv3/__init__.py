"""The sampling step of DCNv3 (Wang et al., "InternImage", CVPR 2023), for a 3×3 kernel at stride 1."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from hrgr_benco.ops.backend import backend_for, backend_for_scatter, is_exporting
from hrgr_benco.ops.dcnv3 import pytorch, reference


def dcnv3(values: Tensor, offsets: Tensor, weight_logits: Tensor, groups: int) -> Tensor:
    """For each pixel and group of channels, a weighted sum of 9 bilinear samples, with zeros outside.

    values: (B, H, W, C), with C a multiple of `groups`.
    offsets: (B, H, W, groups·9·2) as (group, tap, [dx, dy]), in pixels. Tap t of the pixel at (x, y) samples
        at (x + t // 3 − 1 + dx, y + t % 3 − 1 + dy).
    weight_logits: (B, H, W, groups·9) as (group, tap). The weights are their softmax over the taps.
    Returns (B, H, W, C) in the dtype of `values`. The inputs may differ in dtype and have any strides.
    """
    if values.ndim != 4 or groups < 1 or values.shape[3] % groups:
        raise ValueError(f"dcnv3 needs values (B, H, W, C) with C a multiple of {groups}, not {tuple(values.shape)}.")
    for name, tensor, per_group in (("offsets", offsets, 18), ("weight_logits", weight_logits, 9)):
        expected = (*values.shape[:3], groups * per_group)
        if tensor.shape != expected:
            raise ValueError(f"dcnv3 needs {name} of shape {expected}, not {tuple(tensor.shape)}.")
    backend = backend_for(values)
    if backend == "reference" or is_exporting():
        return reference.dcnv3(values, offsets, weight_logits, groups)
    return _dcnv3(values, offsets, weight_logits, groups, backend)


def _implementation(backend: str) -> ModuleType:
    if backend == "torch":
        return pytorch
    from hrgr_benco.ops.dcnv3 import kernels

    return kernels


@torch.library.custom_op("hrgr::dcnv3", mutates_args=())
def _dcnv3(values: Tensor, offsets: Tensor, logits: Tensor, groups: int, backend: str) -> Tensor:
    return _implementation(backend).forward(values, offsets, logits, groups)


@_dcnv3.register_fake
def _(values: Tensor, offsets: Tensor, logits: Tensor, groups: int, backend: str) -> Tensor:
    return values.new_empty(values.shape)


@torch.library.custom_op("hrgr::dcnv3_backward", mutates_args=())
def _dcnv3_backward(
    grad: Tensor, values: Tensor, offsets: Tensor, logits: Tensor, groups: int, backend: str
) -> tuple[Tensor, Tensor, Tensor]:
    return _implementation(backend_for_scatter(backend)).backward(grad, values, offsets, logits, groups)


@_dcnv3_backward.register_fake
def _(
    grad: Tensor, values: Tensor, offsets: Tensor, logits: Tensor, groups: int, backend: str
) -> tuple[Tensor, Tensor, Tensor]:
    return values.new_empty(values.shape), offsets.new_empty(offsets.shape), logits.new_empty(logits.shape)


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.settings = inputs[3:]


def _differentiate(ctx: Any, grad: Tensor) -> tuple:
    return *_dcnv3_backward(grad, *ctx.saved_tensors, *ctx.settings), None, None


_dcnv3.register_autograd(_differentiate, setup_context=_save)
