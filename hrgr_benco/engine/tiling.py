"""A large photo's map from overlapping tiles, in memory bounded by a batch of tiles plus the map."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

# Models suspect the middle of their input more than its border. With less overlap, that shows as a grid.
_OVERLAP = 0.5
_JPEG_BLOCK = 16


def _axis_weights(length: int, tile: int) -> list[tuple[slice, np.ndarray]]:
    """Each tile's span along an axis, and its share of every pixel there. A pixel's shares add up to 1."""
    if length <= tile:
        return [(slice(0, length), np.ones(length, np.float32))]
    count = math.ceil((length - tile) / (tile * (1 - _OVERLAP))) + 1
    starts = np.linspace(0, length - tile, count).round().astype(int)
    if tile >= 8 * _JPEG_BLOCK:  # Keep JPEG's block grid where it is in a whole photo.
        starts[:-1] -= starts[:-1] % _JPEG_BLOCK
    # A tile's share falls smoothly to nothing at its border, where it has the least context.
    from_border = np.minimum(np.arange(tile), np.arange(tile)[::-1]) + 0.5
    window = np.sin(np.pi / 2 * np.minimum(from_border / (tile * _OVERLAP), 1)) ** 2
    spans = [slice(start, start + tile) for start in starts]
    total = np.zeros(length)
    for span in spans:
        total[span] += window
    return [(span, (window / total[span]).astype(np.float32)) for span in spans]


def blend_tiles(
    image: np.ndarray, tile: int, batch_size: int, predict: Callable[[list[np.ndarray]], list[np.ndarray]]
) -> np.ndarray:
    """The float32 map (H, W) of `image` (H, W, 3), where `predict` maps a list of equal-sized tiles to maps."""
    blended = np.zeros(image.shape[:2], np.float32)
    places = list(product(*(_axis_weights(length, tile) for length in blended.shape)))
    for first in range(0, len(places), batch_size):
        batch = places[first : first + batch_size]
        maps = predict([image[rows, columns] for (rows, _), (columns, _) in batch])
        for ((rows, row_share), (columns, column_share)), tile_map in zip(batch, maps, strict=True):
            blended[rows, columns] += tile_map * row_share[:, None] * column_share
    return blended.clip(0, 1, out=blended)
