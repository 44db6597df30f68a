"""3×3 convolution of an upsampled map, without upsampling it first.

Mixing channels commutes with resizing. So each of the 9 taps is mixed at the map's own resolution, and only then
resized and shifted into place, one axis at a time: a map upsampled by s costs 1/s² of the multiplications.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from hrgr_benco.ops.conv import onednn
from hrgr_benco.ops.conv.prepared import prepared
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
    return weight.permute(3, 2, 0, 1).flatten(0, 2)


def _by_matrices(x: Tensor, weight: Tensor, size: Sequence[int]) -> Tensor:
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


def _pass_matrices(weight: Tensor, start: int, widths: tuple[int, ...]) -> list[list[Tensor]]:
    """The tap matrix of each map, for each pass over output channels."""
    passes = weight[:, start:].split(_CHANNELS_PER_PASS)
    matrices = [[_tap_matrix(part) for part in chunk.split(list(widths), dim=1)] for chunk in passes]
    return (
        matrices if torch.is_grad_enabled() else [[onednn.pack(matrix) for matrix in row] for row in matrices]
    )


def _by_gathering(images: list[Tensor], matrices: list[Tensor], size: Sequence[int]) -> Tensor:
    """One image's maps, (h, w, C) each, to their sum (H, W, channels of this pass)."""
    total = None
    for image, matrix in zip(images, matrices, strict=True):
        widen, heighten = _sparse_axes(*image.shape[:2], *size)
        mix = onednn.linear if torch.is_grad_enabled() else onednn.product
        placed = heighten(widen(mix(image, matrix).view(widen.table_rows, -1)))
        total = placed if total is None else total.add_(placed)
    assert total is not None
    return total.view(*size, -1)


def add_resized(total: Tensor, maps: Sequence[Tensor], weight: Tensor, start: int) -> Tensor:
    """Add to `total` (B, O, H, W) the convolution of the resized `maps` under weight[:, start:]."""
    size, widths = total.shape[-2:], tuple(x.shape[1] for x in maps)
    if not onednn.takes(total):
        for x, part in zip(maps, weight[:, start:].split(list(widths), dim=1), strict=True):
            total = total + _by_matrices(x, part, size)
        return total

    passes = prepared(weight, _pass_matrices, start, widths)
    batch = [list(images) for images in zip(*(x.permute(0, 2, 3, 1).contiguous() for x in maps), strict=True)]
    if torch.is_grad_enabled():
        placed = [
            torch.cat([_by_gathering(images, matrices, size) for matrices in passes], -1) for images in batch
        ]
        return total + torch.stack(placed).permute(0, 3, 1, 2)
    for images, target in zip(batch, total.permute(0, 2, 3, 1), strict=True):
        for matrices, channels in zip(passes, target.split(_CHANNELS_PER_PASS, -1), strict=True):
            channels += _by_gathering(images, matrices, size)
    return total
