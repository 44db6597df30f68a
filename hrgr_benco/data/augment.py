"""Training augmentations. Each turns an image and its mask into a square view, drawing only from `rng`."""

from collections.abc import Callable

import cv2
import numpy as np

from hrgr_benco.data.geometry import MEAN_COLOUR, Geometry, View, fitting_factor, pad, resize_pair, scaled

Pair = tuple[np.ndarray, np.ndarray]
Augmentation = Callable[[np.ndarray, np.ndarray, Geometry, np.random.Generator], View]

_LEVELS = np.arange(256, dtype=np.float32)


def _crop(image: np.ndarray, mask: np.ndarray, size: tuple[int, int], rng: np.random.Generator) -> Pair:
    top, left = (rng.integers(max(have - want, 0) + 1) for have, want in zip(mask.shape, size, strict=True))
    window = np.s_[top : top + size[0], left : left + size[1]]
    return image[window], mask[window]


def _flip(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator, axis: int = 1) -> Pair:
    return (cv2.flip(image, axis), cv2.flip(mask, axis)) if rng.random() < 0.5 else (image, mask)


def _bytes(levels: np.ndarray) -> np.ndarray:
    return levels.clip(0, 255).astype(np.uint8)


def _jitter_colours(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Brightness ±32, contrast and saturation 0.5 to 1.5, hue ±36°; each with chance ½, contrast first or last."""
    chosen = rng.random(5) < 0.5
    brightness = _bytes(_LEVELS + chosen[0] * rng.uniform(-32, 32))
    contrast = _bytes(_LEVELS * (rng.uniform(0.5, 1.5) if chosen[1] else 1))
    contrast_first = chosen[2]
    image = cv2.LUT(image, contrast[brightness] if contrast_first else brightness)
    if chosen[3] or chosen[4]:
        hue = (_LEVELS + chosen[3] * rng.integers(-18, 18)) % 180
        saturation = _LEVELS * (rng.uniform(0.5, 1.5) if chosen[4] else 1)
        table = _bytes(np.stack([hue, saturation, _LEVELS], axis=-1))[:, None]
        image = cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)
    return image if contrast_first else cv2.LUT(image, contrast)


def paper(image: np.ndarray, mask: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> View:
    """HRGR's: fit within 4 × 1 image sizes times 0.5 to 2, crop, flip, jitter the colours, pad."""
    square = (geometry.image_size, geometry.image_size)
    size = scaled(mask.shape, fitting_factor(mask.shape, geometry.image_size) * rng.uniform(0.5, 2))
    image, mask = _flip(*_crop(*resize_pair(image, mask, size), square, rng), rng)
    return pad(_jitter_colours(image, rng), mask, square, MEAN_COLOUR)


def hgcn(image: np.ndarray, mask: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> View:
    """HGCN-Net's kinds, at strengths of our choosing: flips, quarter turns, padding, cropping and noise."""
    image, mask = _flip(*_flip(image, mask, rng), rng, axis=0)
    if rng.random() < 0.5:
        image, mask = (cv2.rotate(x, cv2.ROTATE_90_CLOCKWISE) for x in (image, mask))
    side = geometry.image_size
    size = scaled((side, side), rng.uniform(0.8, 1.25) if rng.random() < 0.5 else 1)
    image, mask = _crop(*resize_pair(image, mask, size), (side, side), rng)
    if rng.random() < 0.2:
        image = _bytes(image + rng.uniform(1, 7) * rng.standard_normal(image.shape, dtype=np.float32) + 0.5)
    return pad(image, mask, (side, side), MEAN_COLOUR)


def crop(image: np.ndarray, mask: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> View:
    """A flipped crop at native resolution, which leaves every pixel's traces as they were."""
    square = (geometry.image_size, geometry.image_size)
    return pad(*_flip(*_crop(image, mask, square, rng), rng), square, MEAN_COLOUR)


def none(image: np.ndarray, mask: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> View:
    return (geometry if geometry.has_one_size else Geometry("square", geometry.image_size)).view(image, mask)


def flip(image: np.ndarray, mask: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> View:
    return none(*_flip(image, mask, rng), geometry, rng)


AUGMENTATIONS: dict[str, Augmentation] = {f.__name__: f for f in (paper, hgcn, crop, flip, none)}
