"""3×3 convolution of an upsampled map, without upsampling it first.

Mixing channels commutes with resizing. So each of the 9 taps is mixed at the map's own resolution, and only then
resized and shifted into place, one axis at a time: a map upsampled by s costs 1/s² of the multiplications.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce

import torch
from torch import Tensor
from torch.nn import functional as F

from hrgr_benco.ops.conv import onednn
from hrgr_benco.ops.conv.recycling import as_rows
from hrgr_benco.ops.conv.sparse import SparseRows

# Output channels handled at a time on a CPU, so that the nine mixed copies of a map stay in the cache.
_CHANNELS_PER_PASS = 64


def _axis_sources(size: int, new_size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """For each output position and tap, the two positions it reads and their weights: (new_size, 3, 2) each."""
    shifted = torch.arange(new_size, device=device)[:, None] + torch.arange(-1, 2, device=device)
    position = ((shifted + 0.5) * (size / new_size) - 0.5).clamp(0, size - 1)
    below = position.floor()
    fraction = position - below
    in_map = (shifted >= 0) & (shifted < new_size)
    sources = torch.stack([below, (below + 1).clamp(max=size - 1)], dim=-1).long()
    return sources, torch.stack([1 - fraction, fraction], dim=-1) * in_map[..., None]


def _axis_matrix(size: int, new_size: int, like: Tensor) -> Tensor:
    """(new_size, size · 3): resizing and shifting along one axis, from (position, tap) pairs."""
    sources, weights = _axis_sources(size, new_size, like.device)
    matrix = (F.one_hot(sources, size) * weights[..., None]).sum(2)
    return matrix.transpose(1, 2).flatten(1).to(like.dtype)


def _tap_matrix(weight: Tensor) -> Tensor:
    """(3 · 3 · O, C), ordered (column tap, row tap, output channel), from a weight (O, C, 3, 3)."""
    return weight.permute(3, 2, 0, 1).flatten(0, 2).contiguous()


def by_matrices(x: Tensor, weight: Tensor, size: Sequence[int]) -> Tensor:
    """x (B, C, h, w) under weight (O, C, 3, 3) -> (B, O, *size), by dense products, for any device."""
    batch, _, height, width = x.shape
    mixed = F.linear(x.permute(0, 2, 3, 1), _tap_matrix(weight)).view(batch * height, width * 3, -1)
    # bmm on an expanded matrix leaves the large operand as it lies; matmul would transpose and copy it.
    wide = torch.bmm(_axis_matrix(width, size[1], mixed).expand(batch * height, -1, -1), mixed)
    wide = wide.view(batch, height, size[1], 3, -1).transpose(2, 3).reshape(batch, height * 3, -1)
    placed = torch.bmm(_axis_matrix(height, size[0], wide).expand(batch, -1, -1), wide)
    return placed.view(batch, *size, -1).permute(0, 3, 1, 2)


@lru_cache(maxsize=32)
def _sparse_axes(height: int, width: int, new_height: int, new_width: int) -> tuple[SparseRows, SparseRows]:
    """Rows (y, x, column tap, row tap) -> (y, X, row tap) -> (Y, X), for one image."""
    cpu, tap = torch.device("cpu"), torch.arange(3)
    x, weights = _axis_sources(width, new_width, cpu)
    y = torch.arange(height)[:, None, None, None]
    sources = y * width * 9 + (x * 9 + tap[:, None] * 3).flatten(1)[:, None] + tap[:, None]
    widen = SparseRows.from_bags(sources, weights.flatten(1)[:, None], height * width * 9)

    y, weights = _axis_sources(height, new_height, cpu)
    sources = (y * new_width * 3 + tap[:, None]).flatten(1)[:, None] + 3 * torch.arange(new_width)[:, None]
    return widen, SparseRows.from_bags(sources, weights.flatten(1)[:, None], height * new_width * 3)


def pass_matrices(weight: Tensor, start: int, widths: tuple[int, ...]) -> list[list[Tensor]]:
    """For each map, whose channels follow `start`, its tap matrix for each pass over output channels."""
    parts = weight[:, start:].split(list(widths), dim=1)
    return [[_tap_matrix(chunk) for chunk in part.split(_CHANNELS_PER_PASS)] for part in parts]


def _images(x: Tensor) -> tuple[Tensor, ...]:
    """(B, C, H, W) as B views (H, W, C)."""
    return x.permute(0, 2, 3, 1).unbind()


def add_to(total: Tensor, maps: Sequence[Tensor], matrices: list[list[Tensor]]) -> None:
    """Add to `total` (B, O, H, W) the convolution of the resized `maps` under their `pass_matrices`, by gathering."""
    axes = [_sparse_axes(*x.shape[-2:], *total.shape[-2:]) for x in maps]
    for target, *images in zip(*map(_images, (total, *maps)), strict=True):
        rows = [image.flatten(0, 1).contiguous() for image in images]
        for channels, *of_pass in zip(target.split(_CHANNELS_PER_PASS, -1), *matrices, strict=True):
            placed = (
                heighten(widen(onednn.product(pixels, matrix).view(widen.table_rows, -1)))
                for pixels, matrix, (widen, heighten) in zip(rows, of_pass, axes, strict=True)
            )
            channels += reduce(Tensor.add_, placed).view(channels.shape)


def gradients(grad: Tensor, maps: Sequence[Tensor], weight: Tensor, grad_weight: Tensor) -> list[Tensor]:
    """The gradients of `maps` under `add_to`. That of their `weight` (O, ΣC, 3, 3) is written to `grad_weight`."""
    widths = [x.shape[1] for x in maps]
    grad_maps = [torch.zeros_like(x, memory_format=torch.channels_last) for x in maps]
    grad_weight.zero_()
    for index, grad_image in enumerate(_images(grad)):
        chunks = (x.split(_CHANNELS_PER_PASS, axis) for x, axis in ((grad_image, -1), (weight, 0), (grad_weight, 0)))
        for channels, chunk, grad_chunk in zip(*chunks, strict=True):
            upstream = channels.flatten(0, 1).contiguous()
            parts = zip(maps, grad_maps, chunk.split(widths, 1), grad_chunk.split(widths, 1), strict=True)
            for x, grad_x, part, grad_part in parts:
                widen, heighten = _sparse_axes(*x.shape[-2:], *grad.shape[-2:])
                pixels = as_rows(x[index : index + 1])
                grad_mixed = widen.transposed(heighten.transposed(upstream)).view(len(pixels), -1)
                as_rows(grad_x[index : index + 1]).add_(onednn.product(grad_mixed, _tap_matrix(part).T))
                grad_part += onednn.outer_sum(grad_mixed, pixels).unflatten(0, (3, 3, -1)).permute(2, 3, 1, 0)
    return grad_maps
