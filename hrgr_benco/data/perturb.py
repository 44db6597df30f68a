"""Degradations for robustness tests. They act on the original image, before any resizing for the network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from hrgr_benco.data.images import recompress
from hrgr_benco.errors import UserError, did_you_mean

_NOISE_ROWS = 256


def _resize_and_back(image: np.ndarray, scale: float, _: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    resized = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
    return cv2.resize(resized, (width, height), interpolation=cv2.INTER_CUBIC)


def _gaussian_blur(image: np.ndarray, size: float, _: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(image, (int(size), int(size)), 0)


def _box_blur(image: np.ndarray, size: float, _: np.random.Generator) -> np.ndarray:
    return cv2.blur(image, (int(size), int(size)))


def _noise(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    noisy = np.empty_like(image)
    for top in range(0, len(image), _NOISE_ROWS):
        strip = image[top : top + _NOISE_ROWS]
        noise = rng.standard_normal(strip.shape, dtype=np.float32) * np.float32(sigma)
        noisy[top : top + _NOISE_ROWS] = np.rint(strip + noise).clip(0, 255)
    return noisy


def _noise_of_variance(image: np.ndarray, variance: float, rng: np.random.Generator) -> np.ndarray:
    return _noise(image, math.sqrt(variance), rng)


def _jpeg(image: np.ndarray, quality: float, _: np.random.Generator) -> np.ndarray:
    return recompress(image, int(quality))


def _rotate(pixels: np.ndarray, degrees: float, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Turn counter-clockwise on a canvas that holds the whole image, so that no forgery leaves the frame."""
    height, width = pixels.shape[:2]
    matrix: np.ndarray = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)
    canvas = np.ceil(np.abs(matrix[:, :2]) @ (width, height) - 1e-6).astype(int)
    matrix[:, 2] += (canvas - (width, height)) / 2
    return cv2.warpAffine(pixels, matrix, canvas.tolist(), flags=interpolation)


class Kind(NamedTuple):
    label: str
    axis: str
    degrade: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


KINDS = {
    "resize": Kind("resize {:g}×", "Resize factor", _resize_and_back),
    "gaussian_blur": Kind("Gaussian blur k={:g}", "Gaussian blur, kernel size", _gaussian_blur),
    "box_blur": Kind("box blur k={:g}", "Box blur, kernel size", _box_blur),
    "noise": Kind("noise σ={:g}", "Gaussian noise, σ", _noise),
    "noise_variance": Kind("noise variance={:g}", "Gaussian noise, variance", _noise_of_variance),
    "jpeg": Kind("JPEG q={:g}", "JPEG quality", _jpeg),
    "rotation": Kind("rotation {:g}°", "Rotation, degrees", lambda image, angle, _: _rotate(image, angle)),
}


@dataclass(frozen=True)
class Perturbation:
    suite: str
    kind: str
    level: float

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise UserError(f"Unknown perturbation {self.kind}.{did_you_mean(self.kind, KINDS)}")

    @property
    def label(self) -> str:
        return KINDS[self.kind].label.format(self.level)

    def apply(self, image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Degrade an RGB uint8 image (H, W, 3). Only a rotation changes the size and the 0/1 mask (H, W)."""
        if self.kind == "rotation":
            mask = _rotate(mask, self.level, cv2.INTER_NEAREST)
        return KINDS[self.kind].degrade(image, self.level, rng), mask


# Each sweep runs from mild to severe.
_LEVELS: dict[str, dict[str, tuple[float, ...]]] = {
    "hrgr": {"resize": (0.78, 0.25), "gaussian_blur": (3, 15), "noise": (3, 15), "jpeg": (100, 50)},
    # The HGCN-Net paper's text names these five attacks but not their levels: the levels are our choice.
    "hgcn": {
        "jpeg": (90, 70, 50),
        "resize": (0.75, 0.5, 0.25),
        "gaussian_blur": (3, 5, 9),
        "box_blur": (3, 5, 9),
        "rotation": (5, 15, 45),
    },
    "benco": {
        "gaussian_blur": (3, 7, 11, 15, 19, 23),
        "noise_variance": (3, 7, 11, 15, 19, 23),
        "jpeg": (100, 90, 80, 70, 60, 50),
    },
}
SUITES: dict[str, tuple[Perturbation, ...]] = {
    suite: tuple(Perturbation(suite, kind, level) for kind, levels in sweeps.items() for level in levels)
    for suite, sweeps in _LEVELS.items()
}
