"""HRGR's feature partition: pixels to regions by local soft k-means, and regions back to pixels."""

from types import ModuleType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hrgr_benco.ops.backend import backend_for, is_exporting
from hrgr_benco.ops.partition import pytorch, reference
from hrgr_benco.ops.partition.cells import home_table
from hrgr_benco.ops.partition.reference import weighted_means
from hrgr_benco.ops.precision import wide_dtype, without_autocast
from hrgr_benco.ops.spread import spread

__all__ = [
    "Partition",
    "cell_means",
    "dense_assignment",
    "home_cells",
    "partition",
    "spread",
    "weighted_means",
]


class Partition(NamedTuple):
    nodes: Tensor  # (B, rows·columns, C), in the dtype of the features
    labels: Tensor  # int64 (B, H, W)


def partition(embedding: Tensor, features: Tensor, grid: tuple[int, int], iterations: int = 5) -> Partition:
    """Cluster the pixels by their embedding, and pool the features of each cluster.

    embedding: (B, E, H, W). features: (B, C, H, W). Both are fastest channels-last.
    grid: (rows, columns) of the cells, one region each. It need not divide the map, and may be larger.

    Centres start as the cells' means. In each iteration a pixel is shared between the 3×3 cells around its
    home cell by the softmax of minus its squared distances to their centres, and the centres move to the
    weighted means. Nodes are the features' means under the last assignment, and labels its argmax.
    Gradients flow through every iteration. The arithmetic is at least fp32, also under autocast.
    """
    _check(embedding, grid, iterations)
    if features.ndim != 4 or features[:, :1].shape != embedding[:, :1].shape:
        raise ValueError(
            "partition needs an embedding and features of one batch and size, "
            f"not {tuple(embedding.shape)} and {tuple(features.shape)}."
        )
    backend = backend_for(embedding)
    if backend == "reference" and not is_exporting():
        return Partition(*reference.partition(embedding, features, grid, iterations))
    maps = embedding.permute(0, 2, 3, 1), features.permute(0, 2, 3, 1)
    arguments = (*maps, cell_means(embedding, grid), grid[0], grid[1], iterations)
    nodes, labels, _, _ = pytorch.forward(*arguments) if is_exporting() else _partition(*arguments, backend)
    return Partition(nodes.to(features.dtype), labels)


def dense_assignment(embedding: Tensor, grid: tuple[int, int], iterations: int = 5) -> Tensor:
    """The paper's assignment, a softmax over all regions: (B, E, H, W) -> (B, H·W, rows·columns), fp32."""
    _check(embedding, grid, iterations)
    return reference.assign(embedding, cell_means(embedding, grid), iterations)


def home_cells(size: tuple[int, int], grid: tuple[int, int], device: torch.device | str) -> Tensor:
    """Each pixel's cell, numbered row by row, by `F.interpolate(mode="nearest")`: int64 (H, W)."""
    arguments = (size[0], size[1], grid[0], grid[1], torch.device(device))
    return _home_cells(*arguments) if torch.compiler.is_dynamo_compiling() else _make_home_cells(*arguments)


def cell_means(maps: Tensor, grid: tuple[int, int]) -> Tensor:
    """Adaptive average pooling, in at least fp32: (B, C, H, W) -> (B, rows·columns, C).

    PyTorch's own refuses most sizes on Macs and in ONNX, and has no deterministic gradient on CUDA. There,
    two matrix products do the same.
    """
    maps = maps.to(wide_dtype(maps))
    if not (maps.device.type == "mps" or is_exporting() or torch.are_deterministic_algorithms_enabled()):
        return F.adaptive_avg_pool2d(maps, grid).flatten(2).transpose(1, 2).contiguous()
    batch, channels, height, width = maps.shape
    maps = maps.permute(0, 2, 3, 1)
    with without_autocast(maps):
        strips = _windows(height, grid[0], maps) @ maps.reshape(batch, height, width * channels)
        cells = _windows(width, grid[1], maps) @ strips.unflatten(2, (width, channels))
    return cells.flatten(1, 2)


def _windows(length: int, cells: int, like: Tensor) -> Tensor:
    """The weights of adaptive average pooling along one axis: (cells, length)."""
    position = torch.arange(length, device=like.device)
    cell = torch.arange(cells, device=like.device)[:, None]
    overlaps = ((position + 1) * cells > cell * length) & (position * cells < (cell + 1) * length)
    weights = overlaps.to(like.dtype)
    return weights / weights.sum(1, keepdim=True)


def _check(embedding: Tensor, grid: tuple[int, int], iterations: int) -> None:
    if embedding.ndim != 4 or grid[0] < 1 or grid[1] < 1 or iterations < 1:
        raise ValueError(
            "A partition needs an embedding (B, E, H, W), a grid of at least 1×1 and at least one iteration, "
            f"not {tuple(embedding.shape)}, {grid} and {iterations}."
        )


def _make_home_cells(height: int, width: int, rows: int, columns: int, device: torch.device) -> Tensor:
    return torch.tensor(home_table(height, width, rows, columns), device=device)


_home_cells = torch.library.custom_op("hrgr::home_cells", _make_home_cells, mutates_args=())


@_home_cells.register_fake
def _(height: int, width: int, rows: int, columns: int, device: torch.device) -> Tensor:
    return torch.empty(height, width, dtype=torch.int64, device=device)


def _implementation(backend: str) -> ModuleType:
    if backend == "torch":
        return pytorch
    from hrgr_benco.ops.partition import kernels

    return kernels


@torch.library.custom_op("hrgr::partition", mutates_args=())
def _partition(
    embedding: Tensor,
    features: Tensor,
    centres: Tensor,
    rows: int,
    columns: int,
    iterations: int,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """embedding (B, H, W, E), features (B, H, W, C), centres (B, N, E) -> nodes (B, N, C), labels (B, H, W).

    The backward pass rebuilds the assignments from the other two results: each iteration's centres
    (iterations, B, N, E) and the divisors of its means (iterations, B, N, 1).
    """
    return _implementation(backend).forward(embedding, features, centres, rows, columns, iterations)


@_partition.register_fake
def _(
    embedding: Tensor,
    features: Tensor,
    centres: Tensor,
    rows: int,
    columns: int,
    iterations: int,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return (
        centres.new_empty(*centres.shape[:2], features.shape[3]),
        centres.new_empty(embedding.shape[:3], dtype=torch.int64),
        centres.new_empty(iterations, *centres.shape),
        centres.new_empty(iterations, *centres.shape[:2], 1),
    )


@torch.library.custom_op("hrgr::partition_backward", mutates_args=())
def _partition_backward(
    grad_nodes: Tensor,
    embedding: Tensor,
    features: Tensor,
    nodes: Tensor,
    history: Tensor,
    divisors: Tensor,
    rows: int,
    columns: int,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor]:
    return _implementation(backend).backward(grad_nodes, embedding, features, nodes, history, divisors, rows, columns)


@_partition_backward.register_fake
def _(
    grad_nodes: Tensor, embedding: Tensor, features: Tensor, nodes: Tensor, history: Tensor, *rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    return (
        embedding.new_empty(embedding.shape),
        features.new_empty(features.shape),
        history.new_empty(history.shape[1:]),
    )


def _save(ctx: Any, inputs: tuple, output: tuple) -> None:
    embedding, features, _, rows, columns, _, backend = inputs
    nodes, _, history, divisors = output
    ctx.mark_non_differentiable(history, divisors)
    ctx.save_for_backward(embedding, features, nodes, history, divisors)
    ctx.settings = rows, columns, backend


def _differentiate(ctx: Any, grad_nodes: Tensor, *unused: Tensor) -> tuple:
    return *_partition_backward(grad_nodes, *ctx.saved_tensors, *ctx.settings), None, None, None, None


_partition.register_autograd(_differentiate, setup_context=_save)
