"""The feature partition in Triton. Maps here are (B, H, W, channels).

A program takes one cell, whose pixels share 9 candidate centres (the taps, padded to 16), and writes the
cell's share of each one's sum. A second kernel collects the 9 shares of each region. Nothing is added
atomically, so results repeat exactly, and the assignment never leaves the chip.
"""

# Triton reads a kernel's annotations as instructions, so only its constants have them.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from hrgr_benco.ops.launch import launch
from hrgr_benco.ops.partition.cells import CENTRE_EPSILON, NODE_EPSILON, nearest_scale

# Products in full fp32 hold their operands in registers. Larger blocks spill on sm_86.
_PIXELS = 16
_LANES = 32
# Without a budget, ptxas spills a little of the backward kernel to fit more programs. ROCm takes none.
_REGISTER_BUDGET = {} if torch.version.hip else {"maxnreg": 168}
_SIZES = ["height", "width", "rows", "columns"]
# One iteration's part of a larger tensor may start anywhere, and should not cost another compilation.
_SLICES = ["centres", "means", "divisors"]


@triton.jit
def _dot(left, right):
    # The default, TF32, keeps 10 bits of each operand: enough to change labels.
    return tl.dot(left, right, input_precision="ieee")


@triton.jit
def _edge(cell, length, cells, scale):
    """`cells.edges_along` for one cell. Rounding moves an edge by at most 1 from the exact quotient."""
    edge = tl.maximum(tl.cdiv(cell * length, cells) - 1, 0)
    for _ in tl.static_range(2):
        edge += ((edge.to(tl.float32) * scale).to(tl.int32) < cell).to(tl.int32)
    return tl.where(cell < cells, tl.minimum(edge, length), length)


@triton.jit
def _rectangle(height, width, rows, columns, scale_y, scale_x):
    """The first pixel of this program's cell, its width and its number of pixels."""
    row, column = tl.program_id(0) // columns, tl.program_id(0) % columns
    top, left = _edge(row, height, rows, scale_y), _edge(column, width, columns, scale_x)
    span = _edge(column + 1, width, columns, scale_x) - left
    return top * width + left, span, span * (_edge(row + 1, height, rows, scale_y) - top)


@triton.jit
def _neighbours(rows, columns):
    """This program's region in the whole batch, the (16,) regions around it, and which of those exist."""
    tap = tl.arange(0, 16)
    row, column = tl.program_id(0) // columns + tap // 3 - 1, tl.program_id(0) % columns + tap % 3 - 1
    exists = (tap < 9) & (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    first = tl.program_id(1).to(tl.int64) * rows * columns
    return first + tl.program_id(0), first + row * columns + column, exists


@triton.jit
def _entries(row, exists, lane, length):
    """The offsets and mask of some lanes of some rows, in a matrix whose rows have this length."""
    return row[:, None] * length + lane[None, :], exists[:, None] & (lane < length)[None, :]


@triton.jit
def _load(matrix, row, exists, lane, length):
    entries, mask = _entries(row, exists, lane, length)
    return tl.load(matrix + entries, mask, 0.0).to(tl.float32)


@triton.jit
def _store(matrix, row, exists, lane, length, block):
    entries, mask = _entries(row, exists, lane, length)
    tl.store(matrix + entries, block, mask)


@triton.jit
def _candidates(centres, neighbour, exists, origin_pixel, lane, DEPTH: tl.constexpr):
    """An origin inside the cell, so that distances keep their digits, and the centres relative to it."""
    origin = tl.load(origin_pixel + lane, lane < DEPTH, 0.0).to(tl.float32)[None, :]
    return origin, _load(centres, neighbour, exists, lane, DEPTH) - origin


@triton.jit
def _assign(local, candidates, exists, live):
    """The softmax of minus the squared distances: (pixels, 16), zero for absent pixels and regions."""
    logits = 2 * _dot(local, tl.trans(candidates)) - tl.sum(candidates * candidates, 1)[None, :]
    logits = tl.where(exists[None, :], logits, float("-inf"))
    powers = tl.exp(logits - tl.max(logits, 1)[:, None])
    return tl.where(live[:, None], powers / tl.sum(powers, 1)[:, None], 0.0)


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=_SLICES)
def partition_forward(
    embedding, values, centres, shares, masses, labels,
    channels, height, width, rows, columns, scale_y, scale_x,
    DEPTH: tl.constexpr, DEPTH_LANES: tl.constexpr, LANES: tl.constexpr, PIXELS: tl.constexpr,
    LAST: tl.constexpr,
):  # fmt: skip
    """One iteration's shares of the sums of `values`: the embedding, or the features in the last."""
    corner, span, count = _rectangle(height, width, rows, columns, scale_y, scale_x)
    region, neighbour, exists = _neighbours(rows, columns)
    first = tl.program_id(1).to(tl.int64) * height * width
    embedding += first * DEPTH
    values += first * channels
    tap, lane = tl.arange(0, 16), tl.arange(0, DEPTH_LANES)
    channel = tl.program_id(2) * LANES + tl.arange(0, LANES)
    origin_pixel = embedding + tl.where(count > 0, corner, 0) * DEPTH
    origin, candidates = _candidates(centres, neighbour, exists, origin_pixel, lane, DEPTH)

    sums, mass = tl.zeros((16, LANES), tl.float32), tl.zeros((16,), tl.float32)
    for start in range(0, count, PIXELS):
        slot = start + tl.arange(0, PIXELS)
        pixel, live = corner + slot // span * width + slot % span, slot < count
        assignment = _assign(_load(embedding, pixel, live, lane, DEPTH) - origin, candidates, exists, live)
        sums += _dot(tl.trans(assignment), _load(values, pixel, live, channel, channels))
        mass += tl.sum(assignment, 0)
        if LAST:
            # A label must be safe to index with, so a pixel whose assignment is NaN stays at home.
            best = tl.argmax(tl.where(assignment >= 0, assignment, (tap == 4).to(tl.float32)[None, :]), 1)
            label = tl.program_id(0) + (best // 3 - 1) * columns + best % 3 - 1
            tl.store(labels + first + pixel, label, live & (tl.program_id(2) == 0))
    _store(shares, region * 9 + tap, tap < 9, channel, channels, sums)
    tl.store(masses + region * 9 + tap, mass, (tap < 9) & (tl.program_id(2) == 0))


@triton.jit(do_not_specialize=["rows", "columns"], do_not_specialize_on_alignment=["results", "divisors"])
def partition_collect(
    shares,
    results,
    masses,
    divisors,
    channels,
    rows,
    columns,
    epsilon,
    LANES: tl.constexpr,
    MEAN: tl.constexpr,
):
    """Sum each region's shares, and for a mean divide by its mass."""
    region, neighbour, exists = _neighbours(rows, columns)
    share = neighbour * 9 + 8 - tl.arange(0, 16)  # A neighbour sees this region by the opposite tap.
    channel = tl.program_id(2) * LANES + tl.arange(0, LANES)
    total = tl.sum(_load(shares, share, exists, channel, channels), 0)
    if MEAN:
        divisor = tl.sum(tl.load(masses + share, exists, 0.0), 0) + epsilon
        tl.store(divisors + region, divisor, tl.program_id(2) == 0)
        total = total / divisor
    tl.store(results + region * channels + channel, total, channel < channels)


@triton.jit(do_not_specialize=_SIZES, do_not_specialize_on_alignment=_SLICES)
def partition_backward(
    embedding, values, centres, means, divisors, grad_means, grad_embedding, grad_values, shares,
    channels, height, width, rows, columns, scale_y, scale_x,
    DEPTH: tl.constexpr, DEPTH_LANES: tl.constexpr, LANES: tl.constexpr, PIXELS: tl.constexpr,
    LAST: tl.constexpr,
):  # fmt: skip
    """From the gradient of one iteration's means to those of its pixels, and shares of those of its centres.

    The last iteration runs first. It fills `grad_embedding`, and the others add to it.
    """
    corner, span, count = _rectangle(height, width, rows, columns, scale_y, scale_x)
    region, neighbour, exists = _neighbours(rows, columns)
    first = tl.program_id(1).to(tl.int64) * height * width
    embedding += first * DEPTH
    grad_embedding += first * DEPTH
    values += first * channels
    grad_values += first * channels
    tap, lane = tl.arange(0, 16), tl.arange(0, DEPTH_LANES)
    origin_pixel = embedding + tl.where(count > 0, corner, 0) * DEPTH
    origin, candidates = _candidates(centres, neighbour, exists, origin_pixel, lane, DEPTH)
    divisor = tl.load(divisors + neighbour, exists, 1.0)[:, None]

    grad_candidates = tl.zeros((16, DEPTH_LANES), tl.float32)
    for start in range(0, count, PIXELS):
        slot = start + tl.arange(0, PIXELS)
        pixel, live = corner + slot // span * width + slot % span, slot < count
        local = _load(embedding, pixel, live, lane, DEPTH) - origin
        assignment = _assign(local, candidates, exists, live)
        # A mean moves by (value − mean) / divisor with a pixel's assignment, and by assignment / divisor
        # with its value.
        if LAST:
            grad_pixels = tl.zeros((PIXELS, DEPTH_LANES), tl.float32)
            grad_assignment = tl.zeros((PIXELS, 16), tl.float32)
            for first_channel in range(0, channels, LANES):
                channel = first_channel + tl.arange(0, LANES)
                grad_sums = _load(grad_means, neighbour, exists, channel, channels) / divisor
                grad_assignment += _dot(_load(values, pixel, live, channel, channels), tl.trans(grad_sums))
                grad_assignment -= tl.sum(grad_sums * _load(means, neighbour, exists, channel, channels), 1)[None, :]
                _store(grad_values, pixel, live, channel, channels, _dot(assignment, grad_sums))
        else:
            grad_sums = _load(grad_means, neighbour, exists, lane, DEPTH) / divisor
            local_means = _load(means, neighbour, exists, lane, DEPTH) - origin
            grad_assignment = _dot(local, tl.trans(grad_sums)) - tl.sum(grad_sums * local_means, 1)[None, :]
            grad_pixels = _load(grad_embedding, pixel, live, lane, DEPTH) + _dot(assignment, grad_sums)
        weighted = assignment * grad_assignment
        grad_logits = 2 * (weighted - assignment * tl.sum(weighted, 1)[:, None])
        _store(grad_embedding, pixel, live, lane, DEPTH, grad_pixels + _dot(grad_logits, candidates))
        grad_candidates += _dot(tl.trans(grad_logits), local) - tl.sum(grad_logits, 0)[:, None] * candidates
    _store(shares, region * 9 + tap, tap < 9, lane, DEPTH, grad_candidates)


def _settings(embedding: Tensor, values: Tensor, rows: int, columns: int, last: bool) -> dict[str, Any]:
    """The arguments that the forward and backward kernels have in common."""
    _, height, width, depth = embedding.shape
    return {
        "channels": values.shape[3],
        "height": height,
        "width": width,
        "rows": rows,
        "columns": columns,
        "scale_y": float(nearest_scale(height, rows)),
        "scale_x": float(nearest_scale(width, columns)),
        "DEPTH": depth,
        "DEPTH_LANES": max(16, triton.next_power_of_2(depth)),
        "LANES": _LANES,
        "PIXELS": _PIXELS,
        "LAST": last,
        "num_warps": 4,
        "num_stages": 1,
    }


def _collect(
    shares: Tensor,
    results: Tensor,
    rows: int,
    columns: int,
    masses: Tensor | None = None,
    divisors: Tensor | None = None,
    epsilon: float = 0.0,
) -> None:
    batch, cells, channels = results.shape
    launch(
        partition_collect, (cells, batch, triton.cdiv(channels, _LANES)),
        shares, results, masses, divisors, channels, rows, columns, epsilon,
        LANES=_LANES, MEAN=masses is not None, num_warps=1,
    )  # fmt: skip


def forward(
    embedding: Tensor, features: Tensor, centres: Tensor, rows: int, columns: int, iterations: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns nodes (B, N, C), labels (B, H, W), and each iteration's centres and divisors."""
    embedding, features = embedding.contiguous(), features.contiguous()
    batch, cells, depth = centres.shape
    nodes = centres.new_empty(batch, cells, features.shape[3])
    labels = centres.new_empty(embedding.shape[:3], dtype=torch.int64)
    history = centres.new_empty(iterations, batch, cells, depth)
    divisors = centres.new_empty(iterations, batch, cells, 1)
    masses = centres.new_empty(batch, cells, 9)
    history[0] = centres
    for iteration in range(iterations):
        last = iteration == iterations - 1
        values, means = (features, nodes) if last else (embedding, history[iteration + 1])
        shares = centres.new_empty(batch, cells, 9, values.shape[3])
        settings = _settings(embedding, values, rows, columns, last)
        grid = (cells, batch, triton.cdiv(values.shape[3], _LANES))
        launch(partition_forward, grid, embedding, values, history[iteration], shares, masses, labels, **settings)
        _collect(
            shares,
            means,
            rows,
            columns,
            masses,
            divisors[iteration],
            NODE_EPSILON if last else CENTRE_EPSILON,
        )
    return nodes, labels, history, divisors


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
    embedding, features, grad_means = embedding.contiguous(), features.contiguous(), grad_nodes.contiguous()
    iterations, batch, cells, depth = history.shape
    grad_embedding, grad_features = history.new_empty(embedding.shape), features.new_empty(features.shape)
    shares, grad_centres = history.new_empty(batch, cells, 9, depth), history.new_empty(batch, cells, depth)
    for iteration in reversed(range(iterations)):
        last = iteration == iterations - 1
        values, means = (features, nodes) if last else (embedding, history[iteration + 1])
        launch(
            partition_backward, (cells, batch),
            embedding, values, history[iteration], means, divisors[iteration], grad_means,
            grad_embedding, grad_features if last else grad_embedding, shares,
            **_settings(embedding, values, rows, columns, last), **_REGISTER_BUDGET,
        )  # fmt: skip
        _collect(shares, grad_centres, rows, columns)
        grad_means = grad_centres
    return grad_embedding.to(embedding.dtype), grad_features, grad_centres
