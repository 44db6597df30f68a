"""A sample's image and mask, corrected and in one frame."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from hrgr_benco.data.encodings import UnclearMask, binarise
from hrgr_benco.data.images import decode_rgb, open_image, orientation, turn_upright
from hrgr_benco.data.samples import Fit, Sample, UnusableFile


class Header(NamedTuple):
    size: tuple[int, int]
    """(H, W) as stored."""
    orientation: int
    mode: str
    format: str

    @classmethod
    def of(cls, picture: Image.Image) -> "Header":
        # A camera's JPEG with a preview attached is an MPO to Pillow.
        kind = "JPEG" if picture.format == "MPO" else str(picture.format)
        return cls((picture.height, picture.width), orientation(picture), picture.mode, kind)


def read_header(sample: Sample) -> Header:
    with open_image(sample.image) as picture:
        return Header.of(picture)


def read_pair(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The image, uint8 (H, W, 3) RGB, and its mask, uint8 (H, W) of 0 and 1."""
    with open_image(sample.image) as picture:
        header = Header.of(picture)
        image = decode_rgb(picture)
    mask, turn = read_mask(sample, header)
    return turn_upright(image, turn), mask


def read_truth(sample: Sample) -> np.ndarray:
    """The mask of `read_pair`, without decoding the image."""
    return read_mask(sample, read_header(sample))[0]


def read_mask(sample: Sample, header: Header) -> tuple[np.ndarray, int]:
    """The mask, and the EXIF turn that brings the stored image into the mask's frame."""
    if sample.mask is None:
        return np.zeros(header.size, np.uint8), 1
    with open_image(sample.mask) as picture:
        return decode_mask(sample, header, picture)


def decode_mask(sample: Sample, header: Header, picture: Image.Image) -> tuple[np.ndarray, int]:
    """`read_mask` for a mask file that is already open."""
    own_turn = orientation(picture)
    try:
        mask = binarise(picture, sample.encoding)
    except UnclearMask as error:
        raise UnusableFile(sample.image, f"mask {sample.mask}: {error}") from error
    if sample.fit and mask.shape != header.size:
        mask = _fit(mask, sample.fit, header.size)

    turn = 1
    if own_turn not in (1, header.orientation):
        mask, turn = turn_upright(mask, own_turn), header.orientation
    elif own_turn != header.orientation:
        turn = _frame_of_untagged(sample, header, mask)
    height, width = header.size[::-1] if turn >= 5 else header.size
    if mask.shape != (height, width):
        sizes = f"the image is {width}×{height} but its mask {sample.mask} is {mask.shape[1]}×{mask.shape[0]}"
        raise UnusableFile(sample.image, f"{sizes}; save the mask at the image's size")
    return mask, turn


def _frame_of_untagged(sample: Sample, header: Header, mask: np.ndarray) -> int:
    """A mask may have been drawn on the stored pixels or on the upright view. Only its shape can tell."""
    height, width = header.size
    if header.orientation >= 5 and height != width:
        return header.orientation if mask.shape == (width, height) else 1
    # A benchmark is read as stored, as BenCo reads it, so that scores stay comparable.
    if sample.benchmark or mask.shape != header.size:
        return 1
    if np.array_equal(mask, turn_upright(mask, header.orientation)):
        return 1
    raise UnusableFile(
        sample.image,
        f"it has EXIF orientation {header.orientation} and its mask fits both the stored and the upright "
        "view; save the image without the tag, the way round that the mask was drawn",
    )


def _fit(mask: np.ndarray, fit: Fit, size: tuple[int, int]) -> np.ndarray:
    height, width = size
    match fit:
        case Fit.TURN:
            mask = np.rot90(mask)
        case Fit.RESIZE:
            mask = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        case Fit.LEFT:
            mask = mask[:, :width]
        case Fit.BOTTOM:
            mask = mask[-height:]
        case Fit.FROM_150:
            mask = mask[:, 150 : 150 + width]
    return np.ascontiguousarray(mask)
