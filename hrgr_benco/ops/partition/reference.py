"""The feature partition by its equations, on a dense pixels × regions matrix."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hrgr_benco.ops.partition.cells import CENTRE_EPSILON, NODE_EPSILON
from hrgr_benco.ops.precision import wide_dtype, without_autocast


def weighted_means(assignment: Tensor, features: Tensor, epsilon: float = NODE_EPSILON) -> Tensor:
    """Each region's mean: assignment (B, H·W, N), features (B, C, H, W) -> (B, N, C), in their dtype."""
    with without_autocast(features):
        weights = assignment.to(wide_dtype(features)).transpose(1, 2)
        sums = weights @ features.to(weights.dtype).flatten(2).transpose(1, 2)
        return (sums / (weights.sum(2, keepdim=True) + epsilon)).to(features.dtype)


def assign(embedding: Tensor, centres: Tensor, iterations: int, allowed: Tensor | None = None) -> Tensor:
    """Soft k-means: embedding (B, E, H, W), first centres (B, N, E) -> the last assignment (B, H·W, N).

    allowed: bool (H·W, N), the regions that each pixel may join; all of them by default.
    """
    embedding = embedding.to(centres.dtype)
    pixels = embedding.flatten(2).transpose(1, 2)
    # |p − c|² = |p|² − 2p·c + |c|², and a softmax ignores |p|². The terms nearly cancel: shrink them first.
    origin = pixels.detach().mean(1, keepdim=True)
    pixels = pixels - origin
    for iteration in range(iterations):
        with without_autocast(embedding):
            shifted = centres - origin
            logits = 2 * pixels @ shifted.transpose(1, 2) - shifted.square().sum(2)[:, None]
        if allowed is not None:
            logits = logits.masked_fill(~allowed, -torch.inf)
        assignment = logits.softmax(2)
        if iteration < iterations - 1:
            centres = weighted_means(assignment, embedding, CENTRE_EPSILON)
    return assignment


def partition(embedding: Tensor, features: Tensor, grid: tuple[int, int], iterations: int) -> tuple[Tensor, Tensor]:
    """embedding (B, E, H, W), features (B, C, H, W) -> nodes (B, N, C), labels (B, H, W)."""
    batch, _, height, width = embedding.shape
    rows, columns = grid
    cell = torch.arange(rows * columns, device=embedding.device)
    home = F.interpolate(cell.view(1, 1, rows, columns).float(), (height, width), mode="nearest")
    home = home.long().view(-1, 1)
    allowed = ((home // columns - cell // columns).abs() <= 1) & ((home % columns - cell % columns).abs() <= 1)
    centres = F.adaptive_avg_pool2d(embedding.to(wide_dtype(embedding)), grid).flatten(2).transpose(1, 2)
    assignment = assign(embedding, centres, iterations, allowed)
    return weighted_means(assignment, features), assignment.argmax(2).view(batch, height, width)
