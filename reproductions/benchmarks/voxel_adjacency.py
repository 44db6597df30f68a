"""The baseline of the adjacency benchmark: the HRGR authors' method, one thread and 54 stores per voxel."""

# Triton reads a kernel's annotations as instructions, so only its constants have them.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from hrgr_benco.ops.launch import launch

_THREADS = 128


@triton.jit(do_not_specialize=["levels", "height", "width", "num_nodes"])
def voxel_adjacency_forward(labels, adjacency, levels, height, width, num_nodes, THREADS: tl.constexpr):
    image, area = tl.program_id(1).to(tl.int64), height * width
    labels += image * levels * area
    adjacency += image * num_nodes * num_nodes
    voxel = tl.program_id(0) * THREADS + tl.arange(0, THREADS)
    own = tl.load(labels + voxel, voxel < levels * area, -1)
    for step in tl.static_range(27):
        z = voxel // area + step // 9 - 1
        y = voxel % area // width + step // 3 % 3 - 1
        x = voxel % width + step % 3 - 1
        inside = (z >= 0) & (z < levels) & (y >= 0) & (y < height) & (x >= 0) & (x < width)
        other = tl.load(labels + (z * area + y * width + x), inside, -1)
        valid = (own >= 0) & (own < num_nodes) & (other >= 0) & (other < num_nodes)
        tl.store(adjacency + (own * num_nodes + other), 1, valid)
        tl.store(adjacency + (other * num_nodes + own), 1, valid)


def voxel_adjacency(labels: Tensor, num_nodes: int) -> Tensor:
    """labels (B, L, H, W) -> bool (B, N, N), equal to `region_adjacency`."""
    batch, levels, height, width = labels.shape
    adjacency = labels.new_zeros(batch, num_nodes, num_nodes, dtype=torch.bool)
    launch(
        voxel_adjacency_forward, (triton.cdiv(levels * height * width, _THREADS), batch),
        labels.long().contiguous(), adjacency.view(torch.uint8), levels, height, width, num_nodes,
        THREADS=_THREADS, num_warps=_THREADS // 32,
    )  # fmt: skip
    return adjacency
