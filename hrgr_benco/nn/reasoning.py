"""Ways for region nodes to exchange information. Each maps nodes (B, N, C) and adjacency (B, N, N) to nodes."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.nn.layers import Linear
from hrgr_benco.ops.conv import mlp


def _averaging_matrix(adjacency: Tensor, dtype: torch.dtype) -> Tensor:
    edges = adjacency.to(dtype)
    return edges.div_(edges.sum(-1, keepdim=True).clamp(min=1))


class _SageLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.lin_rel = Linear(in_channels, out_channels, bias=False)
        self.lin_root = Linear(in_channels, out_channels)

    def forward(self, nodes: Tensor, averaging: Tensor) -> Tensor:
        if self.lin_rel.out_features < self.lin_rel.in_features:  # Average whichever side is narrower.
            neighbours = averaging @ self.lin_rel(nodes)
        else:
            neighbours = self.lin_rel(averaging @ nodes)
        return F.gelu(F.normalize(neighbours + self.lin_root(nodes), dim=-1))


class SageReasoning(nn.Module):
    """As released: two GraphSAGE layers, then a two-layer MLP, each pair under a residual."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = _SageLayer(channels, 2 * channels)
        self.conv2 = _SageLayer(2 * channels, channels)
        self.lin1 = nn.Sequential(Linear(channels, 4 * channels), nn.LayerNorm(4 * channels), nn.GELU())
        self.lin2 = nn.Sequential(Linear(4 * channels, channels), nn.LayerNorm(channels), nn.GELU())

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        averaging = _averaging_matrix(adjacency, nodes.dtype)
        nodes = nodes + self.conv2(self.conv1(nodes, averaging), averaging)
        return nodes + self.lin2(self.lin1(nodes))


class PaperReasoning(nn.Module):
    """As the paper writes it: the mean of the other adjacent nodes, a linear map, then a residual MLP."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.message = Linear(channels, channels, bias=False)
        self.widen = Linear(channels, 4 * channels, bias=False)
        self.narrow = Linear(4 * channels, channels, bias=False)

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        others = adjacency & ~torch.eye(nodes.shape[1], dtype=torch.bool, device=nodes.device)
        nodes = self.message(_averaging_matrix(others, nodes.dtype) @ nodes)
        return nodes + mlp(nodes, (self.widen.weight, None), (self.narrow.weight, None))


class AttentionReasoning(nn.Module):
    """The `mhsa` ablation: one layer of 8-head self-attention, which has no use for the adjacency."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.q, self.k, self.v = (Linear(channels, channels, bias=False) for _ in range(3))
        self.proj = Linear(channels, channels)
        self.norm = nn.LayerNorm(channels)

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        q, k, v = (layer(nodes).unflatten(-1, (8, -1)).transpose(1, 2) for layer in (self.q, self.k, self.v))
        attended = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return self.norm(nodes + self.proj(attended))
