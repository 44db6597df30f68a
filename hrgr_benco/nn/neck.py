"""The HRGR neck: "HRGR: Enhancing Image Manipulation Detection via Hierarchical Region-aware Graph Reasoning".

arXiv:2410.21861. The defaults are the network that its authors released.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.errors import check_choice
from hrgr_benco.nn.layers import Linear
from hrgr_benco.nn.reasoning import AttentionReasoning, PaperReasoning, SageReasoning
from hrgr_benco.nn.regions import RegionEmbedder, region_grid
from hrgr_benco.ops.adjacency import region_adjacency
from hrgr_benco.ops.partition import (
    cell_means,
    dense_assignment,
    home_cells,
    partition,
    spread,
    weighted_means,
)

ABLATIONS = ("none", "grid", "linear", "mhsa", "layerwise", "no_coords")
_STACK_SIZE = (128, 128)
_ITERATIONS = 5


class Regions(NamedTuple):
    """One level, divided into regions."""

    nodes: Tensor
    """(B, N, C): each region's mean feature, then rows of zeros for the ids that the grid leaves unused."""
    labels: Tensor
    """(B, H, W): each pixel's region."""
    assignment: Tensor | None = None
    """(B, H·W, cells): each pixel's share in each region, under the paper's equations only."""


class HRGRNeck(nn.Module):
    """Enhances feature maps by reasoning over a graph of their regions. Maps keep their shapes.

        neck = HRGRNeck([64, 128, 256, 512])
        maps = neck(backbone(image))

    Args:
        channels: The width of each map, finest first.
        regions: How many regions each map gets. Maps beyond this list pass unchanged.
        node_channels: The width of the graph's nodes.
        ablation: One of `ABLATIONS`.
        equations: "release" for the authors' code, "paper" for the paper's equations.
    """

    def __init__(
        self,
        channels: Sequence[int],
        regions: Sequence[int] = (256, 128, 64),
        node_channels: int = 256,
        ablation: str = "none",
        equations: str = "release",
    ) -> None:
        super().__init__()
        check_choice("ablation", ablation, ABLATIONS)
        check_choice("equations", equations, ("release", "paper"))
        self.channels, self.regions = tuple(channels), tuple(regions[: len(channels)])
        self.ablation, self.equations = ablation, equations
        widths = self.channels[: len(self.regions)]
        self.embedders = nn.ModuleList(
            RegionEmbedder(width, count, coordinates=ablation != "no_coords")
            for width, count in zip(widths, self.regions, strict=True)
            if ablation != "grid"
        )
        self.to_node = nn.ModuleList(Linear(width, node_channels) for width in widths)
        self.from_node = nn.ModuleList(Linear(node_channels, width) for width in widths)
        self.strengths = nn.ParameterList(torch.ones(1) for _ in widths)
        graph_reasoning = PaperReasoning if equations == "paper" else SageReasoning
        reasoning = AttentionReasoning if ablation == "mhsa" else graph_reasoning
        graphs = {"linear": 0, "layerwise": len(widths)}.get(ablation, 1)
        self.reasoners = nn.ModuleList(reasoning(node_channels) for _ in range(graphs))

    def divide(self, maps: Sequence[Tensor]) -> list[Regions]:
        """The regions of each enhanced map."""
        received = tuple(x.shape[1] if x.ndim == 4 else tuple(x.shape) for x in maps)
        if received != self.channels:
            raise ValueError(f"This neck takes (B, C, H, W) maps with C = {self.channels}, but got {received}.")
        return [self._divide_level(level, maps[level]) for level in range(len(self.regions))]

    def _divide_level(self, level: int, features: Tensor) -> Regions:
        batch, _, height, width = features.shape
        grid = region_grid(self.regions[level], height, width)
        assignment = None
        if self.ablation == "grid":
            nodes = cell_means(features, grid)
            labels = home_cells((height, width), grid, features.device).expand(batch, -1, -1)
        elif self.equations == "paper":
            assignment = dense_assignment(self.embedders[level](features), grid, _ITERATIONS)
            nodes, labels = (
                weighted_means(assignment, features),
                assignment.argmax(-1).view(batch, height, width),
            )
        else:
            nodes, labels = partition(self.embedders[level](features), features, grid, _ITERATIONS)
        # The release reserves some ids past the last cell. They get no edges, but self-attention sees them.
        unused_ids = min(self.regions[level] - grid[0] * grid[1], grid[1] + 1)
        return Regions(F.pad(nodes, (0, 0, 0, unused_ids)), labels, assignment)

    def connect(self, levels: Sequence[Regions]) -> list[Tensor]:
        """The adjacency (B, N, N) of each graph: one over all levels' nodes, or one per level for `layerwise`."""
        counts = [level.nodes.shape[1] for level in levels]
        if self.ablation == "layerwise":
            return [region_adjacency(level.labels[:, None], n) for level, n in zip(levels, counts, strict=True)]
        stack = [
            F.interpolate(level.labels[:, None].float(), _STACK_SIZE, mode="nearest").int() + first_id
            for level, first_id in zip(levels, accumulate([0, *counts]), strict=False)
        ]
        return [region_adjacency(torch.cat(stack, dim=1), sum(counts))]

    def _reason(self, nodes: list[Tensor], levels: Sequence[Regions]) -> Sequence[Tensor]:
        if self.ablation == "linear":
            return nodes
        graphs = self.connect(levels)
        if self.ablation == "layerwise":
            return [reason(x, graph) for reason, x, graph in zip(self.reasoners, nodes, graphs, strict=True)]
        return self.reasoners[0](torch.cat(nodes, dim=1), graphs[0]).split([x.shape[1] for x in nodes], dim=1)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        levels = self.divide(maps)
        nodes = self._reason([embed(x.nodes) for embed, x in zip(self.to_node, levels, strict=True)], levels)
        enhanced = list(maps)
        for index, (features, level) in enumerate(zip(maps, levels, strict=False)):
            update = (self.strengths[index] * self.from_node[index](nodes[index])).to(features.dtype)
            if level.assignment is None:
                enhanced[index] = spread(features, update, level.labels)
            else:
                pixels = level.assignment.to(update.dtype) @ update[:, : level.assignment.shape[-1]]
                enhanced[index] = features + pixels.transpose(1, 2).reshape(features.shape)
        return enhanced
