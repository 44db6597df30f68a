"""Mapping back by its equation."""

import torch
from torch import Tensor

from hrgr_benco.ops.precision import wide_dtype


def spread(features: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
    """features (B, C, H, W), nodes (B, N, C), labels (B, H, W) -> (B, C, H, W), channels-last."""
    index = labels.long().flatten(1)[..., None].expand(-1, -1, nodes.shape[2])
    picked = nodes.to(wide_dtype(nodes)).gather(1, index).unflatten(1, labels.shape[1:])
    summed = (picked + features.permute(0, 2, 3, 1)).to(torch.promote_types(features.dtype, nodes.dtype))
    return summed.contiguous().permute(0, 3, 1, 2)
