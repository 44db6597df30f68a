"""Pictures and suspect regions from a probability map."""

from typing import Any

import cv2
import numpy as np

from hrgr_benco.metrics import full_scale

_STRIP_ROWS = 128
_TINT = np.array([255, 32, 32], np.float32)
_FULL_TINT_OPACITY = 0.65
_BORDER, _EDGE, _NODE = (255, 235, 60), (0, 220, 255), (255, 40, 40)


def overlay(image: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """An RGB uint8 image (H, W, 3) tinted red in proportion to a map (H, W), float32 in 0..1 or uint8."""
    if probability.shape != image.shape[:2]:
        raise ValueError(f"A map of shape {probability.shape} does not fit an image of shape {image.shape}.")
    opacity = np.float32(_FULL_TINT_OPACITY / full_scale(probability))
    tinted = np.empty(image.shape, np.uint8)
    for top in range(0, len(image), _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS)
        tinted[rows] = np.rint(image[rows] + (_TINT - image[rows]) * (probability[rows, :, None] * opacity))
    return tinted


def suspect_regions(probability: np.ndarray, threshold: float = 0.5, limit: int = 20) -> list[dict[str, Any]]:
    """The `limit` largest 8-connected regions above `threshold` in a map (H, W), largest first.

    Each has its `box` as [left, top, width, height], its `area` in pixels, `mean_score` and `peak_score`.
    """
    scale = full_scale(probability)
    above = (probability > threshold * scale).view(np.uint8)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(above, connectivity=8)
    regions = []
    for label in 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:limit]:
        left, top, width, height, area = stats[label].tolist()
        box = np.s_[top : top + height, left : left + width]
        inside = labels[box] == label
        regions.append(
            {
                "box": [left, top, width, height],
                "area": area,
                "mean_score": float(probability[box].mean(where=inside, dtype=np.float64)) / scale,
                "peak_score": float(probability[box].max(where=inside, initial=0)) / scale,
            }
        )
    return regions


def _draw_upright_borders(picture: np.ndarray, labels: np.ndarray, thickness: int) -> None:
    height, width = picture.shape[:2]
    label_rows = np.arange(height) * labels.shape[0] // height
    ys, cells = np.nonzero((labels[:, 1:] != labels[:, :-1])[label_rows])
    xs = (cells + 1) * width // labels.shape[1] - thickness // 2
    for offset in range(thickness):
        picture[ys, (xs + offset).clip(0, width - 1)] = _BORDER


def draw_regions(image: np.ndarray, labels: np.ndarray, adjacency: np.ndarray) -> np.ndarray:
    """A copy of an RGB uint8 image (H, W, 3) with region borders and the graph between centroids.

    `labels` (h, w) covers the whole image and indexes `adjacency` (n, n). Nodes without a pixel are left out.
    """
    picture = image.copy()
    height, width = picture.shape[:2]
    thickness = max(1, round(max(height, width) / 1000))
    _draw_upright_borders(picture, labels, thickness)
    _draw_upright_borders(picture.transpose(1, 0, 2), labels.T, thickness)

    nodes, members, sizes = np.unique(labels.ravel(), return_inverse=True, return_counts=True)
    ys, xs = ((np.bincount(members, axis.ravel()) / sizes + 0.5) for axis in np.indices(labels.shape))
    centres = np.stack([xs * width / labels.shape[1], ys * height / labels.shape[0]], 1).astype(int).tolist()
    linked = adjacency[np.ix_(nodes, nodes)].astype(bool)
    for first, second in np.argwhere(np.triu(linked | linked.T, 1)):
        cv2.line(picture, centres[first], centres[second], _EDGE, thickness, cv2.LINE_AA)
    for centre in centres:
        cv2.circle(picture, centre, 2 * thickness, _NODE, cv2.FILLED, cv2.LINE_AA)
    return picture
