"""Mapping back in PyTorch, as a look-up of whole rows. Maps here are (B, H, W, C)."""

import torch
from torch import Tensor

from hrgr_benco.ops.precision import wide_dtype


def _rows(labels: Tensor, num_nodes: int) -> Tensor:
    """Each pixel's row in the nodes of the whole batch. A label out of range gets a row that is, too."""
    labels = labels.long().flatten(1)
    first = torch.arange(len(labels), device=labels.device)[:, None] * num_nodes
    return (labels + first).where((labels >= 0) & (labels < num_nodes), len(labels) * num_nodes).flatten()


def forward(features: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
    table = nodes.flatten(0, 1).to(torch.promote_types(features.dtype, nodes.dtype))
    table = torch.cat([table, table.new_full((1, table.shape[1]), torch.nan)])
    return table.index_select(0, _rows(labels, nodes.shape[1])).view(features.shape).add_(features)


def backward(grad: Tensor, labels: Tensor, num_nodes: int) -> Tensor:
    """The gradient of the nodes, (B, N, C) in at least fp32."""
    batch, channels = len(grad), grad.shape[3]
    grad = grad.to(wide_dtype(grad)).reshape(-1, channels).contiguous()
    sums = grad.new_zeros(batch * num_nodes + 1, channels)
    sums.scatter_add_(0, _rows(labels, num_nodes)[:, None].expand_as(grad), grad)
    return sums[:-1].view(batch, num_nodes, channels)
