"""DCNv3 in PyTorch, as weighted look-ups in a zero-padded table with one row per pixel and group."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hrgr_benco.ops.precision import wide_dtype

_PAD = 2


def _prepare(values: Tensor, offsets: Tensor, logits: Tensor, groups: int) -> tuple:
    batch, height, width, channels = values.shape
    dtype, device = wide_dtype(values), values.device
    table = F.pad(values.to(dtype), (0, 0) + (_PAD,) * 4).reshape(-1, channels // groups)
    offsets = offsets.to(dtype).reshape(batch, height, width, groups * 9, 2)
    entry = torch.arange(groups * 9, device=device, dtype=torch.int32)

    def axis(offset: Tensor, base: Tensor, size: int) -> tuple:
        whole = offset.floor()
        return offset - whole, (whole + base).nan_to_num_(0).clamp_(0, size + _PAD).int()

    fx, x = axis(offsets[..., 0], torch.arange(width, device=device)[:, None] + entry % 9 // 3 + 1, width)
    fy, y = axis(offsets[..., 1], torch.arange(height, device=device)[:, None, None] + entry % 3 + 1, height)
    y += torch.arange(batch, device=device, dtype=torch.int32).view(-1, 1, 1, 1) * (height + 4)
    rows = ((y * (width + 4) + x) * groups + entry // 9).reshape(-1, 9)
    shifts = (0, groups, (width + 4) * groups, (width + 5) * groups)
    return (
        table,
        rows,
        shifts,
        fx.reshape(-1, 9),
        fy.reshape(-1, 9),
        logits.to(dtype).reshape(-1, 9).softmax(-1),
    )


def _corners(fx: Tensor, fy: Tensor, weights: Tensor) -> tuple:
    lower = weights * fy
    upper = weights - lower
    return upper * (1 - fx), upper * fx, lower * (1 - fx), lower * fx


def forward(values: Tensor, offsets: Tensor, logits: Tensor, groups: int) -> Tensor:
    table, rows, shifts, fx, fy, weights = _prepare(values, offsets, logits, groups)
    parts = [
        F.embedding_bag(rows, table[s:], per_sample_weights=w, mode="sum")
        for s, w in zip(shifts, _corners(fx, fy, weights), strict=True)
    ]
    return parts[0].add_(parts[1]).add_(parts[2]).add_(parts[3]).view(values.shape).to(values.dtype)


def backward(grad: Tensor, values: Tensor, offsets: Tensor, logits: Tensor, groups: int) -> tuple:
    table, rows, shifts, fx, fy, weights = _prepare(values, offsets, logits, groups)
    batch, height, width, channels = values.shape
    grad = grad.to(table.dtype).reshape(-1, table.shape[1])
    rows = rows.flatten()
    a, b, c, d = (
        (table[s:].index_select(0, rows).view(len(grad), 9, -1) * grad[:, None]).sum(-1) for s in shifts
    )
    upper, lower = a.lerp(b, fx), c.lerp(d, fx)
    grad_offsets = torch.stack([(b - a).lerp(d - c, fy) * weights, (lower - upper) * weights], -1)
    weighted = upper.lerp(lower, fy) * weights
    grad_logits = weighted - weights * weighted.sum(-1, keepdim=True)
    order = rows.argsort(stable=True)
    counts = torch.bincount(rows, minlength=len(table))
    grad_table = torch.zeros_like(table)
    for s, w in zip(shifts, _corners(fx, fy, weights), strict=True):
        grad_table[s:] += F.embedding_bag(
            order // 9, grad, counts.cumsum(0) - counts, per_sample_weights=w.flatten()[order], mode="sum"
        )[: len(table) - s]
    grad_values = grad_table.view(batch, height + 4, width + 4, channels)[:, 2:-2, 2:-2]
    return (
        grad_values.to(values.dtype).contiguous(),
        grad_offsets.view(offsets.shape).to(offsets.dtype),
        grad_logits.view(logits.shape).to(logits.dtype),
    )
