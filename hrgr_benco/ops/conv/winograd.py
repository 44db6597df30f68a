"""3×3 convolution on a CPU with a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray, 2016.

Each 4×4 output tile is computed from 36 points. A point is a fixed mix of the tile's 6×6 input window, times
its own (O, C) matrix; the outputs are fixed mixes of the points.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from hrgr_benco.ops.conv import onednn
from hrgr_benco.ops.conv.recycling import as_rows, empty, empty_map
from hrgr_benco.ops.conv.sparse import SparseRows


def _both_axes(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64, device="cpu")
    return torch.kron(matrix, matrix).float()


# Toom-Cook at 0, ±1, ±2 and infinity.
_WINDOW_TO_POINTS = _both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_TAPS_TO_POINTS = _both_axes(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
_POINTS_TO_TILE = _both_axes([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

# Enough tiles to make reading a point's matrix worthwhile, and few enough to stay in the cache.
_TILES_PER_BAND = 256
FEWEST_CHANNELS = 128


@dataclass(frozen=True)
class _Band:
    """A run of whole tile rows, which may span images."""

    pixels: slice
    to_point: list[SparseRows]
    """For each point: all pixels -> (tiles, C)."""
    from_points: SparseRows
    """(36 · tiles, O) -> this band's pixels."""


@lru_cache(maxsize=16)
def _bands(batch: int, height: int, width: int) -> list[_Band]:
    down, across = -(-height // 4), -(-width // 4)
    window = torch.arange(-1, 5)
    x = (4 * torch.arange(across)[:, None] + window)[None, :, None, :]
    column = torch.arange(width)
    bands, first_pixel = [], 0
    for tile_rows in torch.arange(batch * down).split(max(1, _TILES_PER_BAND // across)):
        tiles = len(tile_rows) * across
        y = (4 * (tile_rows % down)[:, None] + window)[:, None, :, None]
        sources = (((tile_rows // down)[:, None, None, None] * height + y) * width + x).reshape(tiles, 36)
        inside = ((y >= 0) & (y < height) & (x >= 0) & (x < width)).reshape(tiles, 36)
        to_point = [SparseRows.from_bags(sources, mix * inside, batch * height * width) for mix in _WINDOW_TO_POINTS]

        tile_row, row_in_tile = (y[:, 0, 1:5, 0] < height).nonzero().T[:, :, None]
        from_points = SparseRows.from_bags(
            (tile_row * across + column // 4)[..., None] + tiles * torch.arange(36),
            _POINTS_TO_TILE[4 * row_in_tile + column % 4],
            36 * tiles,
        )
        end = first_pixel + len(tile_row) * width
        bands.append(_Band(slice(first_pixel, end), to_point, from_points))
        first_pixel = end
    return bands


def point_matrices(weight: Tensor, channels: int) -> Sequence[Tensor]:
    """36 matrices (O, C) from the first `channels` input channels of a weight (O, ≥C, 3, 3)."""
    taps = weight[:, :channels].permute(2, 3, 0, 1).reshape(9, -1)
    return torch.mm(_TAPS_TO_POINTS, taps, out=empty((36, taps.shape[1]))).view(36, len(weight), channels).unbind()


def pays(x: Tensor, weight: Tensor, training: bool) -> bool:
    """Whether the saved multiplications outweigh the mixing and the four times larger weights."""
    batch, channels, height, width = x.shape
    return min(channels, len(weight)) >= FEWEST_CHANNELS and batch * height * width >= (2048 if training else 768)


def convolve(x: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """x (B, C, H, W), padded by 1, under `point_matrices` -> (B, O, H, W), channels-last."""
    batch, _, height, width = x.shape
    result = empty_map((batch, len(matrices[0]), height, width))
    rows, result_rows = as_rows(x), as_rows(result)
    for band in _bands(batch, height, width):
        points = empty((36, band.from_points.table_rows // 36, len(matrices[0])))
        for point, mix, matrix in zip(points, band.to_point, matrices, strict=True):
            point.copy_(onednn.product(mix(rows), matrix))
        result_rows[band.pixels] = band.from_points(points.flatten(0, 1))
    return result


def gradients(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of x (B, C, H, W) and of weight (O, C, 3, 3)."""
    batch, channels, height, width = x.shape
    grad_x = convolve(grad, point_matrices(weight.flip(2, 3).transpose(0, 1), len(weight)))
    rows, grad_rows = as_rows(x), as_rows(grad)
    grad_matrices = empty((36, len(weight), channels)).zero_()
    for band in _bands(batch, height, width):
        grad_points = band.from_points.transposed(grad_rows[band.pixels]).chunk(36)
        for total, grad_point, mix in zip(grad_matrices, grad_points, band.to_point, strict=True):
            total += onednn.outer_sum(grad_point, mix(rows))
    grad_taps = _TAPS_TO_POINTS.T @ grad_matrices.view(36, -1)
    return grad_x, grad_taps.view(3, 3, -1, channels).permute(2, 3, 0, 1)
