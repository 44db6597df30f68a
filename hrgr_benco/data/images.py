"""Reading and writing images. The format is told from the content, never from the extension."""

import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from hrgr_benco.data.folders import list_files
from hrgr_benco.data.samples import UnusableFile
from hrgr_benco.errors import UserError
from hrgr_benco.files import atomic_write

MAX_PIXELS = 200_000_000
DEEP_MODES = ("I;16", "I;16L", "I;16B", "I;16N", "I", "F")
"""Pillow's modes of more than 8 bits, which its own conversion to RGB would clip."""

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "JPEG2000")
_PILLOW_LIMIT_LOCK = threading.RLock()


@contextmanager
def _without_pillow_limit() -> Iterator[int | None]:
    """Pillow warns at 89 megapixels, which benchmarks exceed, and its only switch is a global."""
    with _PILLOW_LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield limit
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def open_image(path: str | Path) -> Iterator[Image.Image]:
    """The file with only its header read. A failure to decode it inside the block names the file."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(open(path, "rb"))  # noqa: PTH123
            with _without_pillow_limit() as limit:
                picture = Image.open(file, formats=_FORMATS)
            width, height = picture.size
            if width * height > MAX_PIXELS:
                cause = f"{width}×{height} is over {MAX_PIXELS // 10**6} megapixels; crop it into parts"
                raise UnusableFile(Path(path), cause)
            if limit and width * height > limit:
                # The TIFF decoder checks again.
                stack.enter_context(_without_pillow_limit())
            yield picture
    except UnidentifiedImageError as error:
        cause = "not an image, or damaged; JPEG, PNG, TIFF, BMP, WebP, GIF, PPM and JPEG 2000 are read"
        raise UnusableFile(Path(path), cause) from error
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        cause = getattr(error, "strerror", None) or f"truncated or damaged ({error}); copy it again"
        raise UnusableFile(Path(path), cause) from error


def orientation(picture: Image.Image) -> int:
    """The EXIF turn, 1 to 8, that the decoded pixels still need. Pillow turns a TIFF as it decodes."""
    # Without the second test, Pillow would decode a whole PNG in search of a tag.
    if picture.format == "TIFF" or "exif" not in picture.info:
        return 1
    tag = picture.getexif().get(ExifTags.Base.Orientation)
    return int(tag) if tag is not None and tag in range(1, 9) else 1


def turn_upright(pixels: np.ndarray, tag: int) -> np.ndarray:
    if tag >= 5:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(tag)
    return pixels if flip is None else cv2.flip(pixels, flip)


def upright_size(picture: Image.Image) -> tuple[int, int]:
    return picture.size if orientation(picture) >= 5 else (picture.height, picture.width)


def decode_rgb(picture: Image.Image) -> np.ndarray:
    """uint8 (H, W, 3). Transparency is dropped, as BenCo drops it."""
    if picture.mode in DEEP_MODES:
        grey = np.asarray(picture)
        if picture.mode == "F":
            scale = 255 if np.nanmax(grey) <= 1 else 1
            grey = np.rint(np.nan_to_num(grey) * scale)
        else:
            grey = grey >> 8
        return cv2.cvtColor(grey.clip(0, 255).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    return np.array(picture if picture.mode == "RGB" else picture.convert("RGB"))


def read_image(path: str | Path, *, upright: bool = False) -> np.ndarray:
    """uint8 (H, W, 3) RGB, as stored or, with `upright`, as a viewer shows it."""
    with open_image(path) as picture:
        tag = orientation(picture) if upright else 1
        return turn_upright(decode_rgb(picture), tag)


def image_size(path: str | Path, *, upright: bool = False) -> tuple[int, int]:
    """(H, W) from the header."""
    with open_image(path) as picture:
        return upright_size(picture) if upright else (picture.height, picture.width)


def find_images(folder: str | Path) -> list[Path]:
    """Every image under the folder, sorted, without hidden files such as `._photo.jpg`."""
    if not Path(folder).is_dir():
        raise UserError(f"{folder} is not a folder.")
    return [Path(path) for path in list_files(Path(folder).as_posix())]


def encode_jpeg(image: np.ndarray, quality: int) -> bytes:
    """uint8 (H, W, 3) RGB as a JPEG file's bytes."""
    # The encoder weighs blue and red differently, so it must get them in its own order.
    _, encoded = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return encoded.tobytes()


def recompress(image: np.ndarray, quality: int) -> np.ndarray:
    """uint8 (H, W, 3) RGB after a round trip through JPEG."""
    decoded = cv2.imdecode(np.frombuffer(encode_jpeg(image, quality), np.uint8), cv2.IMREAD_COLOR)
    return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)


def write_png(path: str | Path, array: np.ndarray) -> None:
    """Write uint8 (H, W) grey or (H, W, 3) RGB, whole or not at all."""
    pixels = cv2.cvtColor(array, cv2.COLOR_RGB2BGR) if array.ndim == 3 else array
    _, encoded = cv2.imencode(".png", pixels)  # OpenCV's default is its quickest compression.
    with atomic_write(Path(path)) as file:
        file.write(encoded.tobytes())
