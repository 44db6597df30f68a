"""Region adjacency by its definition: every voxel against each of the 27 in its window."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor


def region_adjacency(labels: Tensor, num_nodes: int) -> Tensor:
    """labels (B, L, H, W) -> bool (B, N, N)."""
    batch, levels, height, width = labels.shape
    labels = labels.long()
    # One extra node stands for everything outside the stack or out of range.
    labels = labels.where((labels >= 0) & (labels < num_nodes), num_nodes)
    padded = F.pad(labels, (1,) * 6, value=num_nodes)
    image = torch.arange(batch, device=labels.device).view(-1, 1, 1, 1)
    adjacency = labels.new_zeros(batch, num_nodes + 1, num_nodes + 1, dtype=torch.bool)
    for z, y, x in product(range(3), repeat=3):
        adjacency[image, labels, padded[:, z : z + levels, y : y + height, x : x + width]] = True
    return adjacency[:, :-1, :-1].contiguous()
