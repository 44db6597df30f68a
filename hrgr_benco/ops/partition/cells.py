"""The grid of cells: which pixels call each cell home, and which cells surround it."""

import numpy as np
from numpy.typing import NDArray

# Added to the total assignment of a region before dividing by it, as in the authors' network.
CENTRE_EPSILON = 1e-16
NODE_EPSILON = 1e-8


def nearest_scale(length: int, cells: int) -> np.float32:
    """Cells per position, rounded as `F.interpolate` rounds it."""
    return np.float32(cells) / np.float32(length)


def home_along(length: int, cells: int) -> NDArray[np.int64]:
    """The home cell of each position along one axis: (length,).

    This repeats the fp32 arithmetic of `F.interpolate(mode="nearest")`, which integer division does not
    always match. Done in NumPy, it gives every device and exporter the same constants.
    """
    scale = nearest_scale(length, cells)
    return np.minimum((np.arange(length, dtype=np.float32) * scale).astype(np.int64), cells - 1)


def edges_along(length: int, cells: int) -> NDArray[np.int64]:
    """Cell i is home to the positions from edges[i] up to edges[i + 1], perhaps none: (cells + 1,)."""
    return np.searchsorted(home_along(length, cells), np.arange(cells + 1))


def home_table(height: int, width: int, rows: int, columns: int) -> NDArray[np.int64]:
    """Each pixel's home cell, numbered row by row: (H, W)."""
    return home_along(height, rows)[:, None] * columns + home_along(width, columns)
