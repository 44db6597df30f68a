"""Region adjacency in Triton.

Each voxel looks at half of its window, and stores an edge only if no closer or earlier pair of voxels has
the same two labels. That leaves a few stores at each corner of a region.
"""

# Triton reads a kernel's annotations as instructions, so only its constants have them.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from hrgr_benco.ops.launch import launch

_BLOCK = 128


@triton.jit
def _label(pointer, exists, num_nodes):
    """The label, or -1 outside the stack or the range of nodes."""
    label = tl.load(pointer, exists, -1)
    return tl.where((label >= 0) & (label < num_nodes), label, -1).to(tl.int32)


@triton.jit
def _line(pointer, exists, x, width, num_nodes):
    return (
        _label(pointer - 1, exists & (x > 0), num_nodes),
        _label(pointer, exists, num_nodes),
        _label(pointer + 1, exists & (x + 1 < width), num_nodes),
    )


@triton.jit
def _window(pointer, exists, y, x, height, width, num_nodes):
    """The 3×3 labels around each voxel, in one level."""
    return (
        _line(pointer - width, exists & (y > 0), x, width, num_nodes),
        _line(pointer, exists, x, width, num_nodes),
        _line(pointer + width, exists & (y + 1 < height), x, width, num_nodes),
    )


@triton.jit
def _join(adjacency, own, other, num_nodes, Y: tl.constexpr, X: tl.constexpr):
    """Join the middle of the window `own` to (Y, X) of `other`, unless another pair of voxels does."""
    a, b = own[1][1], other[Y][X]
    # Along an axis on which the two voxels agree, try the pair before. Otherwise move either one closer.
    if X == 1:  # noqa: SIM108
        repeats_x = (own[1][0] == a) & (other[Y][0] == b)
    else:
        repeats_x = (own[1][X] == a) | (other[Y][1] == b)
    if Y == 1:  # noqa: SIM108
        repeats_y = (own[0][1] == a) & (other[0][X] == b)
    else:
        repeats_y = (own[Y][1] == a) | (other[1][X] == b)
    new = (a >= 0) & (b >= 0) & ~(repeats_x | repeats_y)
    # Threads may meet at a byte, but all of them write 1.
    tl.store(adjacency + (a * num_nodes + b), 1, new)
    tl.store(adjacency + (b * num_nodes + a), 1, new)


@triton.jit(do_not_specialize=["levels", "height", "width", "num_nodes"])
def adjacency_forward(labels, adjacency, levels, height, width, num_nodes, BLOCK: tl.constexpr):
    image, area = tl.program_id(1).to(tl.int64), height * width
    voxel = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    level, y, x = voxel // area, voxel % area // width, voxel % width
    labels += image * levels * area + voxel
    adjacency += image * num_nodes * num_nodes
    own = _window(labels, level < levels, y, x, height, width, num_nodes)
    above = _window(labels + area, level + 1 < levels, y, x, height, width, num_nodes)
    for step in tl.static_range(9):
        _join(adjacency, own, above, num_nodes, step // 3, step % 3)
    for step in tl.static_range(4, 9):
        _join(adjacency, own, own, num_nodes, step // 3, step % 3)


def region_adjacency(labels: Tensor, num_nodes: int) -> Tensor:
    """labels (B, L, H, W) -> bool (B, N, N)."""
    batch, levels, height, width = labels.shape
    adjacency = labels.new_zeros(batch, num_nodes, num_nodes, dtype=torch.bool)
    launch(
        adjacency_forward, (triton.cdiv(levels * height * width, _BLOCK), batch),
        labels.long().contiguous(), adjacency.view(torch.uint8), levels, height, width, num_nodes,
        BLOCK=_BLOCK, num_warps=4,
    )  # fmt: skip
    return adjacency
