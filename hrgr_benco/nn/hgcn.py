"""HGCN-Net: "Learning Hierarchical Graph Representation for Image Manipulation Detection", arXiv 2201.05730.

No code for it is public. docs/hgcn.md lists the choices that the paper leaves open.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.errors import UserError
from hrgr_benco.nn.backbones import build_backbone
from hrgr_benco.nn.layers import ConvBlock
from hrgr_benco.ops.conv.reference import resize

LEVELS = 4


class HGCNNet(nn.Module):
    """An FPN whose levels are each fused with a graph convolution over all of that level's cells.

    Lists are comma-separated text, because stock BenCo's flag parser calls each annotation on a string.

    Args:
        pretrained: "true" for ImageNet weights, "false", or a file.
        backbone: any timm name.
        graph_levels: the levels that get a graph, 1 being the finest, or "none" for the plain FPN (Table 1).
        fusion: "concat" or "add" (Table 1).
        downsampling: the factor from each level to its graph, a power of two (Table 2).
        alpha: the weight of the graph branch's own loss; 0 leaves that loss out (Tables 1 and 3).
        channels: the width of the FPN and of the graphs.
        sigma: the reach of the Gaussian edge weights, in graph cells.
        transform_stride: the stride of the 1×1 convolution in equation 4.
    """

    def __init__(
        self,
        pretrained: str = "true",
        backbone: str = "resnet101",
        graph_levels: str = "1,2,3,4",
        fusion: str = "concat",
        downsampling: str = "8,4,2,1",
        alpha: float = 0.5,
        channels: int = 256,
        sigma: float = 2.0,
        transform_stride: int = 2,
    ) -> None:
        super().__init__()
        levels = [] if graph_levels == "none" else _integers(graph_levels)
        factors = _integers(downsampling)
        levels_exist = bool(levels) and set(levels) <= set(range(1, LEVELS + 1))
        halvings = len(factors) == LEVELS and all(factor.bit_count() == 1 for factor in factors)
        for name, value, valid, rule in (
            ("graph_levels", graph_levels, levels_exist or graph_levels == "none", "none or some of 1,2,3,4"),
            ("fusion", fusion, fusion in ("concat", "add"), "concat or add"),
            ("downsampling", downsampling, halvings, "four powers of two, such as 8,4,2,1"),
            ("alpha", alpha, 0 <= alpha < 1, "at least 0 and below 1"),
            ("channels", channels, channels >= 2, "at least 2"),
            ("sigma", sigma, sigma > 0, "above 0"),
            ("transform_stride", transform_stride, transform_stride in (1, 2), "1 or 2"),
        ):
            if not valid:
                raise UserError(f"HGCN-Net's --{name} must be {rule}, not {value}.")

        self.backbone: Any = build_backbone(backbone, pretrained)
        self.laterals = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in self.backbone.channels)
        self.graphs = nn.ModuleDict(
            {
                str(level): GraphBranch(channels, factors[level - 1], sigma, transform_stride)
                for level in sorted(set(levels))
            }
        )
        self.mixers = nn.ModuleDict(
            {level: ConvBlock(2 * channels, channels) for level in self.graphs if fusion == "concat"}
        )
        self.smoothing = nn.ModuleList(ConvBlock(channels, channels // 2) for _ in range(LEVELS))
        self.classifier = nn.Conv2d(channels // 2, 1, 1)
        self.alpha = alpha if levels else 0.0
        self.graph_classifier = nn.Conv2d(channels, 1, 1) if self.alpha else None

    def forward(
        self, image: Tensor, mask: Tensor | None = None, shape_mask: Tensor | None = None, **unused: Any
    ) -> dict[str, Any]:
        """BenCo's output for a normalised `image` (B, 3, H, W).

        `mask` and `shape_mask` (1 on real pixels, 0 on padding) are (B, 1, H, W), as is `pred_mask`.
        """
        if mask is None and self.training:
            raise ValueError("Training needs a mask. Call eval() to predict without one.")
        maps = [lateral(level) for lateral, level in zip(self.laterals, self.backbone(image), strict=True)]
        graph_maps = {level: graph(maps[int(level) - 1]) for level, graph in self.graphs.items()}

        for index in reversed(range(LEVELS - 1)):
            maps[index] = maps[index] + resize(maps[index + 1], maps[index].shape[-2:])
        for level, graph_map in graph_maps.items():
            index = int(level) - 1
            if self.mixers:
                maps[index] = self.mixers[level](maps[index], graph_map)
            else:
                maps[index] = maps[index] + graph_map
        smoothed = [layer(level) for layer, level in zip(self.smoothing, maps, strict=True)]
        predictions = {"pred_mask": _predict(self.classifier, smoothed, image)}

        loss, losses = None, {}
        if mask is not None:
            loss = losses["backbone_dice"] = dice_loss(predictions["pred_mask"], mask, shape_mask)
            if self.graph_classifier is not None:
                predictions["graph_mask"] = _predict(self.graph_classifier, list(graph_maps.values()), image)
                losses["graph_dice"] = dice_loss(predictions["graph_mask"], mask, shape_mask)
                loss = self.alpha * losses["graph_dice"] + (1 - self.alpha) * loss
            losses["combined_loss"] = loss
        return {
            "backward_loss": loss,
            "pred_mask": predictions["pred_mask"],
            "pred_label": None,
            "visual_loss": losses,
            "visual_image": predictions,
        }


class GraphBranch(nn.Module):
    """Equations 1 to 4 for one level: P (B, C, H, W) to Z of the same shape."""

    def __init__(self, channels: int, downsampling: int, sigma: float, transform_stride: int) -> None:
        super().__init__()
        self.sigma = sigma
        self.down = nn.Sequential()
        for _ in range(downsampling.bit_length() - 1):
            self.down.append(nn.Conv2d(channels, channels, 3, stride=2, padding=1, bias=False))
            self.down.append(_BatchNorm(channels))
        self.first = nn.Conv2d(channels, channels, 1, bias=False)
        self.second = nn.Conv2d(channels, channels, 1, bias=False)
        self.transform = nn.Sequential(
            nn.Conv2d(channels, channels, 1, stride=transform_stride, bias=False), _BatchNorm(channels)
        )

    def convolve(self, nodes: Tensor) -> Tensor:
        """Equation 2, softmax(Â relu(Â P M⁰) M¹), on nodes laid out as their grid (B, C, H, W)."""
        hidden = propagate(self.first(nodes), self.sigma).relu()
        return propagate(self.second(hidden), self.sigma).softmax(dim=1)

    def forward(self, features: Tensor) -> Tensor:
        nodes = self.down(features)
        return resize(self.transform(self.convolve(nodes) + nodes), features.shape[-2:])


def propagate(nodes: Tensor, sigma: float) -> Tensor:
    """Â·nodes (equation 3) over the fully connected graph of a grid (B, C, H, W).

    An edge weighs exp(−distance² / 2σ²), which at distance 0 is the self-loop's 1. That kernel and its row
    sums both factor into rows × columns, so two small products replace the (H·W)² matrix.
    """
    along_axis = []
    for length in nodes.shape[-2:]:
        position = torch.arange(length, device=nodes.device, dtype=torch.float32)
        weights = torch.exp(-0.5 * ((position[:, None] - position) / sigma) ** 2)
        scale = weights.sum(dim=1).rsqrt()
        along_axis.append((scale[:, None] * weights * scale).to(nodes.dtype))
    return along_axis[0] @ nodes @ along_axis[1]


def dice_loss(probabilities: Tensor, mask: Tensor, shape_mask: Tensor | None = None) -> Tensor:
    """One Dice loss over the batch's real pixels, all (B, 1, H, W). Adding 1 keeps empty masks defined."""
    if shape_mask is not None:
        probabilities, mask = probabilities * shape_mask, mask * shape_mask
    return 1 - (2 * (probabilities * mask).sum() + 1) / (probabilities.sum() + mask.sum() + 1)


class _BatchNorm(nn.BatchNorm2d):
    """Uses its running statistics when one small image shrinks to a single node, which has no variance."""

    def forward(self, input: Tensor) -> Tensor:
        if input.numel() == input.shape[1]:
            return F.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(input)


def _predict(classifier: nn.Module, levels: list[Tensor], image: Tensor) -> Tensor:
    """Probabilities (B, 1, H, W) in fp32 from the sum of `levels`, finest first."""
    total = levels[0]
    for level in levels[1:]:
        total = total + resize(level, total.shape[-2:])
    return resize(classifier(total).float(), image.shape[-2:]).sigmoid()


def _integers(text: str) -> list[int]:
    """The numbers of "8,4,2,1", or none when anything else stands between the commas."""
    parts = [part.strip() for part in str(text).split(",")]
    return [int(part) for part in parts] if all(part.isdecimal() for part in parts) else []
