"""The feature partition in PyTorch.

All pixels of a cell share their 9 candidate centres. With the pixels laid out cell by cell, distances and
weighted sums are small matrix products, one per cell. Maps here are (B, H, W, channels).
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from hrgr_benco.ops.backend import is_exporting
from hrgr_benco.ops.partition.cells import CENTRE_EPSILON, NODE_EPSILON, edges_along, home_along, home_table
from hrgr_benco.ops.precision import without_autocast

# Far below either epsilon. Smaller assignments lead to subnormal numbers, on which CPUs are slow.
_NEGLIGIBLE = 1e-30


class _Tiling:
    """Index tables between maps and tiles. A tile is a cell's pixels, padded to the largest cell's P."""

    def __init__(self, height: int, width: int, rows: int, columns: int, device: torch.device) -> None:
        self.size, self.cells = (height, width), rows * columns
        top, left = edges_along(height, rows), edges_along(width, columns)
        tile_width = int(np.diff(left).max())
        self.slots = int(np.diff(top).max()) * tile_width
        y = np.arange(height) - top[home_along(height, rows)]
        x = np.arange(width) - left[home_along(width, columns)]
        slot = (home_table(height, width, rows, columns) * self.slots + y[:, None] * tile_width + x).ravel()
        pixel = np.full(self.cells * self.slots, -1)
        pixel[slot] = np.arange(height * width)

        # Neighbours wrap round the grid, so that each tap is a permutation of the cells; `barred` masks them.
        row, column = np.divmod(np.arange(self.cells)[:, None], columns)
        dy, dx = np.arange(9) // 3 - 1, np.arange(9) % 3 - 1
        neighbour = (row + dy) % rows * columns + (column + dx) % columns
        inside = (row + dy >= 0) & (row + dy < rows) & (column + dx >= 0) & (column + dx < columns)

        self.slot_of_pixel = torch.tensor(slot, device=device)
        self.pixel_of_slot = torch.tensor(pixel.clip(0), device=device)
        self.filled = torch.tensor((pixel >= 0).reshape(self.cells, -1, 1), device=device)
        self.neighbour = torch.tensor(neighbour, device=device)
        self.barred = torch.tensor(~inside[..., None], device=device)
        self.contributor = torch.tensor((neighbour[:, ::-1] * 9 + np.arange(9)).T.ravel(), device=device)

    def tile(self, maps: Tensor) -> Tensor:
        """(B, H, W, C) -> (B, N, P, C). Padding repeats a pixel, and must be given no weight."""
        return maps.flatten(1, 2).index_select(1, self.pixel_of_slot).unflatten(1, (self.cells, self.slots))

    def untile(self, tiles: Tensor) -> Tensor:
        """(B, N, P, C) -> (B, H, W, C)."""
        return tiles.flatten(1, 2).index_select(1, self.slot_of_pixel).unflatten(1, self.size)

    def around(self, regions: Tensor) -> Tensor:
        """What each cell sees of the regions around it: (B, N, C) -> (B, N, 9, C)."""
        return regions.index_select(1, self.neighbour.flatten()).unflatten(1, (self.cells, 9))

    def collect(self, shares: Tensor) -> Tensor:
        """Sum what the cells give to each region: (B, N, 9, C) -> (B, N, C)."""
        return shares.flatten(1, 2).index_select(1, self.contributor).unflatten(1, (9, self.cells)).sum(1)


_cached_tiling = lru_cache(maxsize=12)(_Tiling)


class _Pixels:
    """An embedding in tiles, relative to each cell's first centre so that distances keep their digits."""

    def __init__(self, embedding: Tensor, centres: Tensor, rows: int, columns: int) -> None:
        # An exporter's tensors are symbolic, and must not outlive it in the cache.
        build = _Tiling if is_exporting() else _cached_tiling
        self.tiling = build(embedding.shape[1], embedding.shape[2], rows, columns, embedding.device)
        self.origin = centres[:, :, None]
        self.filled = self.tiling.filled.to(centres.dtype)
        self.local = self.tiling.tile(embedding) - self.origin

    def candidates(self, centres: Tensor) -> Tensor:
        """(B, N, E) -> (B, N, 9, E), relative to the cell."""
        return self.tiling.around(centres) - self.origin

    def logits(self, candidates: Tensor) -> Tensor:
        """Minus the squared distances, up to a constant per pixel: (B, N, 9, P)."""
        bias = (candidates * candidates).sum(3, keepdim=True).masked_fill(self.tiling.barred, torch.inf)
        return ((2 * candidates) @ self.local.mT).sub_(bias)

    def assignment(self, logits: Tensor) -> Tensor:
        """(B, N, 9, P), zero at the padding."""
        return torch.threshold_(logits.softmax(2), _NEGLIGIBLE, 0).mul_(self.filled.mT)


def forward(
    embedding: Tensor, features: Tensor, centres: Tensor, rows: int, columns: int, iterations: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns nodes (B, N, C), labels (B, H, W), and each iteration's centres and divisors."""
    with without_autocast(embedding):
        pixels = _Pixels(embedding, centres, rows, columns)
        tiling, history, divisors = pixels.tiling, [centres], []
        for iteration in range(iterations):
            logits = pixels.logits(pixels.candidates(history[-1]))
            assignment = pixels.assignment(logits)
            mass = assignment.sum(3, keepdim=True)
            if iteration < iterations - 1:
                divisors.append(tiling.collect(mass) + CENTRE_EPSILON)
                history.append(tiling.collect(assignment @ pixels.local + mass * pixels.origin) / divisors[-1])
        divisors.append(tiling.collect(mass) + NODE_EPSILON)
        nodes = tiling.collect(assignment @ tiling.tile(features).to(centres.dtype)) / divisors[-1]
        labels = tiling.neighbour.expand(len(nodes), -1, -1).gather(2, logits.max(2).indices)
        return nodes, tiling.untile(labels[..., None])[..., 0], torch.stack(history), torch.stack(divisors)


def backward(
    grad_nodes: Tensor,
    embedding: Tensor,
    features: Tensor,
    nodes: Tensor,
    history: Tensor,
    divisors: Tensor,
    rows: int,
    columns: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the gradients of the embedding, the features and the first centres."""
    with without_autocast(embedding):
        pixels = _Pixels(embedding, history[0], rows, columns)
        tiling, grad_means = pixels.tiling, grad_nodes
        grad_local = torch.zeros_like(pixels.local)
        for iteration in reversed(range(len(history))):
            candidates = pixels.candidates(history[iteration])
            assignment = pixels.assignment(pixels.logits(candidates))
            grad_sums = tiling.around(grad_means / divisors[iteration])
            if iteration == len(history) - 1:
                values, means = tiling.tile(features).to(nodes.dtype), tiling.around(nodes)
                grad_features = tiling.untile(assignment.mT @ grad_sums)
            else:
                values, means = pixels.local, pixels.candidates(history[iteration + 1])
                _add_product(grad_local, assignment.mT, grad_sums)
            grad_logits = (grad_sums @ values.mT).sub_((grad_sums * means).sum(3, keepdim=True)).mul_(assignment)
            grad_logits.addcmul_(assignment, grad_logits.sum(2, keepdim=True), value=-1)
            _add_product(grad_local, grad_logits.mT, 2 * candidates)
            shares = (grad_logits @ pixels.local).addcmul_(grad_logits.sum(3, keepdim=True), candidates, value=-1)
            grad_means = 2 * tiling.collect(shares)
        return tiling.untile(grad_local).to(embedding.dtype), grad_features.to(features.dtype), grad_means


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    total.flatten(0, 1).baddbmm_(left.flatten(0, 1), right.flatten(0, 1))
