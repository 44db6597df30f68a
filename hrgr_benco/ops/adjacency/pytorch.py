"""Region adjacency in vectorised PyTorch, with static shapes and no wait for the device."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

# The centre and the 13 steps after it. The other 13 give the transposed edges.
_HALF_WINDOW = [step for step in product((-1, 0, 1), repeat=3) if step >= (0, 0, 0)]


def region_adjacency(labels: Tensor, num_nodes: int) -> Tensor:
    """labels (B, L, H, W) -> bool (B, N, N)."""
    batch, levels, height, width = labels.shape
    side = num_nodes + 1  # The last node stands for everything outside the stack or out of range.
    labels = labels.long()
    labels = labels.where((labels >= 0) & (labels < num_nodes), num_nodes)
    padded = F.pad(labels, (1, 1, 1, 1), value=num_nodes)
    row_starts = labels * side
    edges = labels.new_zeros(batch, side * side, dtype=torch.bool)
    for dz, dy, dx in _HALF_WINDOW:
        if dz < levels:
            neighbours = padded[:, dz:, 1 + dy : 1 + dy + height, 1 + dx : 1 + dx + width]
            edges.scatter_(1, (row_starts[:, : levels - dz] + neighbours).flatten(1), True)
    edges = edges.view(batch, side, side)[:, :-1, :-1]
    return (edges | edges.transpose(1, 2)).contiguous()
