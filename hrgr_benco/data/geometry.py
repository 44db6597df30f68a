"""How an image of any size becomes a network's input outside training."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

IMAGENET_MEAN = np.array([123.675, 116.28, 103.53])
IMAGENET_STD = np.array([58.395, 57.12, 57.375])
_NORMALISED = ((np.arange(256)[:, None, None] - IMAGENET_MEAN) / IMAGENET_STD).astype(np.float32)

# Nearly zero after normalising, which is what the authors pad with. BenCo pads with black.
MEAN_COLOUR = (124, 116, 104)
_MULTIPLE = 32
_NATIVE_PIXEL_LIMIT = 2048 * 2048


@dataclass(frozen=True)
class View:
    """A network's input before normalising."""

    pixels: np.ndarray
    """uint8 (H, W, 3), RGB."""
    mask: np.ndarray
    """uint8 (H, W), 1 where forged."""
    content: tuple[int, int]
    """The height and width of the top-left part that is not padding."""


def normalise(pixels: np.ndarray) -> np.ndarray:
    """uint8 (H, W, 3) -> float32 (H, W, 3) under ImageNet's mean and deviation."""
    return cv2.LUT(pixels, _NORMALISED)


def resize_pair(image: np.ndarray, mask: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Bilinear and nearest, as both the authors and BenCo do it."""
    if image.shape[:2] == size:
        return image, mask
    return cv2.resize(image, size[::-1]), cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST)


def scaled(shape: tuple[int, ...], factor: float) -> tuple[int, int]:
    return max(1, int(shape[0] * factor + 0.5)), max(1, int(shape[1] * factor + 0.5))


def fitting_factor(shape: tuple[int, ...], image_size: int) -> float:
    """The factor that fits an image within 4 × 1 image sizes, in either orientation: 2048×512 in the paper."""
    return min(4 * image_size / max(shape[:2]), image_size / min(shape[:2]))


def pad(image: np.ndarray, mask: np.ndarray, size: tuple[int, int], colour: tuple[int, int, int]) -> View:
    height, width = mask.shape
    borders = (0, size[0] - height, 0, size[1] - width, cv2.BORDER_CONSTANT)
    padded_image = cv2.copyMakeBorder(image, *borders, value=colour)
    return View(padded_image, cv2.copyMakeBorder(mask, *borders, value=(0,)), (height, width))


def _round_up(size: tuple[int, int]) -> tuple[int, int]:
    return -(-size[0] // _MULTIPLE) * _MULTIPLE, -(-size[1] // _MULTIPLE) * _MULTIPLE


@dataclass(frozen=True)
class Geometry:
    """With `resize` set to:

    - square: stretched to `image_size` × `image_size`.
    - aspect: fitted within 4 × 1 image sizes, then stretched to sides that are multiples of 32.
    - pad: padded to `image_size` × `image_size`; a larger image is first shrunk to fit.
    - native: padded to multiples of 32; an image over 4 megapixels is first shrunk to that.
    """

    resize: str
    image_size: int

    @property
    def has_one_size(self) -> bool:
        return self.resize in ("square", "pad")

    def view(self, image: np.ndarray, mask: np.ndarray) -> View:
        square = (self.image_size, self.image_size)
        if self.resize == "pad":
            size = scaled(mask.shape, min(1, self.image_size / max(mask.shape)))
            return pad(*resize_pair(image, mask, size), square, (0, 0, 0))
        if self.resize == "native":
            size = scaled(mask.shape, min(1, math.sqrt(_NATIVE_PIXEL_LIMIT / mask.size)))
            return pad(*resize_pair(image, mask, size), _round_up(size), MEAN_COLOUR)
        if self.resize == "aspect":
            size = scaled(mask.shape, fitting_factor(mask.shape, self.image_size))
            return View(*resize_pair(*resize_pair(image, mask, size), _round_up(size)), _round_up(size))
        return View(*resize_pair(image, mask, square), square)

    def benco_view(self, image: np.ndarray, mask: np.ndarray) -> View:
        """As BenCo does it: where it pads, it cuts a larger image down to its top-left corner."""
        corner = np.s_[: self.image_size, : self.image_size] if self.resize == "pad" else np.s_[:]
        return self.view(image[corner], mask[corner])
