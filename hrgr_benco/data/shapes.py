"""Outlines for synthetic forgeries that look like objects and follow the edges of what they cut out."""

import cv2
import numpy as np

_SIDE = 64
_Y, _X = (np.indices((_SIDE, _SIDE), np.float32) + 0.5) / (_SIDE / 2) - 1
_RADIUS, _ANGLE = np.hypot(_X, _Y), np.arctan2(_Y, _X)


def object_shape(content: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One connected region of `content` (h, w, 3) around its centre, as uint8 (h, w) of 0 and 1."""
    field = 1 - _RADIUS / _outline(rng)
    if rng.random() < 0.7:
        # Colours unlike the centre's are pushed outside, as a selection tool would leave them.
        small = cv2.blur(cv2.resize(content, (_SIDE, _SIDE)), (3, 3)).astype(np.float32)
        distance = np.linalg.norm(small - small[_SIDE // 2, _SIDE // 2], axis=2)
        field = field - 0.4 * np.clip(distance / (np.median(distance) + 10) - 0.7, 0, 1)
    _, parts = cv2.connectedComponents((field > 0).view(np.uint8))
    field = np.where(parts == parts[_SIDE // 2, _SIDE // 2], field, np.minimum(field, -0.02))
    height, width = content.shape[:2]
    shape = (cv2.resize(field.astype(np.float32), (width, height)) > 0).view(np.uint8)
    shape[height // 2, width // 2] = 1
    return shape


def _outline(rng: np.random.Generator) -> np.ndarray:
    """For each pixel, how far the outline lies in its direction: a smooth blob or one with corners."""
    if rng.random() < 0.6:
        angles = np.linspace(-np.pi, np.pi, 128, endpoint=False)
        orders = np.arange(2, 9)[:, None]
        waves = rng.normal(0, 0.35, orders.shape) / orders * np.cos(orders * angles + rng.uniform(0, 7, orders.shape))
        radii = np.exp(waves.sum(axis=0))
        return np.interp(_ANGLE, angles, 0.95 * radii / radii.max(), period=2 * np.pi)
    corners = int(rng.integers(4, 10))
    step = 2 * np.pi / corners
    radii = rng.uniform(0.55, 0.95, corners)
    sector, past = np.divmod((_ANGLE + rng.uniform(0, 7)) % (2 * np.pi), step)
    first, second = radii[sector.astype(int) % corners], radii[(sector.astype(int) + 1) % corners]
    # The straight line between two corners, in polar form.
    return first * second * np.sin(step) / (first * np.sin(past) + second * np.sin(step - past))
