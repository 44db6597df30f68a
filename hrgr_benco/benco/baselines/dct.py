"""CAT-Net's second input: quantised luminance DCT coefficients and their table."""

import io
import tempfile
from pathlib import Path

import jpeglib
import numpy as np
import torch
from albumentations import Normalize
from PIL import Image
from torch import Tensor

from hrgr_benco.data.images import decode_rgb, open_image, orientation
from hrgr_benco.errors import UserError

_JPEG_START = b"\xff\xd8\xff"
_START_OF_SCAN = 0xDA
# Comments and application segments, except JFIF (E0) and Adobe (EE), which name the colour space.
_METADATA = {0xFE, *range(0xE1, 0xF0)} - {0xEE}


def dct_inputs(pixels: np.ndarray, path: Path | None) -> dict[str, Tensor]:
    """`DCT_coef` (H, W) and `qtables` (8, 8) for RGB uint8 `pixels` (H, W, 3).

    They are the file's own when `path` is a JPEG, with zeros where the pixels were padded. Otherwise they are
    those of the pixels encoded at quality 100.
    """
    jpeg = _read_own(path) if path else None
    if jpeg is None or (path and _was_turned(path, pixels)):
        # Pillow's grey is JPEG's luminance, bit for bit, and a third of the work.
        jpeg = _read(_encode(Image.fromarray(pixels).convert("L"), quality=100))
    return _as_inputs(jpeg, *pixels.shape[:2])


def stock_dct_inputs(pixels: np.ndarray, path: Path | None) -> dict[str, Tensor]:
    """What stock BenCo passes instead: the normalised image wrapped into bytes, encoded at quality 75."""
    wrapped = Normalize()(image=pixels)["image"].astype(np.int8).view(np.uint8)
    return _as_inputs(_read(_encode(Image.fromarray(wrapped), quality=75)), *pixels.shape[:2])


def _encode(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def _read_own(path: Path) -> jpeglib.DCTJPEG | None:
    """The file's coefficients, or None unless it is a JPEG that stores luminance at full resolution."""
    try:
        with path.open("rb") as file:
            if file.read(len(_JPEG_START)) != _JPEG_START:
                return None
            jpeg = _read(_without_metadata(_JPEG_START + file.read()))
    except OSError as error:
        raise UserError(f"Could not read the JPEG coefficients of {path}. Save it as PNG instead.") from error
    has_luminance = jpeg.jpeg_color_space.name in ("JCS_YCbCr", "JCS_GRAYSCALE")
    return jpeg if has_luminance and (jpeg.samp_factor[0] == jpeg.samp_factor.max(axis=0)).all() else None


def _was_turned(path: Path, pixels: np.ndarray) -> bool:
    """Whether `pixels` were set upright by the file's EXIF tag, and so no longer lie on its blocks."""
    with open_image(path) as picture:
        if orientation(picture) == 1:
            return False
        return not np.array_equal(pixels[: picture.height, : picture.width], decode_rgb(picture))


def _without_metadata(content: bytes) -> bytes:
    """jpeglib refuses a file with over 50 metadata segments, which a phone's depth map can fill."""
    kept, start = [content[:2]], 2
    while start + 4 <= len(content) and content[start] == 0xFF and content[start + 1] != _START_OF_SCAN:
        if content[start + 1] == 0xFF:  # A fill byte.
            start += 1
            continue
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4], "big")
        if content[start + 1] not in _METADATA:
            kept.append(content[start:end])
        start = end
    return b"".join([*kept, content[start:]])


def _read(content: bytes) -> jpeglib.DCTJPEG:
    # jpeglib reads only from a path, and its default library does not know arithmetic coding.
    with tempfile.TemporaryDirectory() as folder, jpeglib.version("turbo210"):
        copy = Path(folder, "image.jpg")
        copy.write_bytes(content)
        jpeg = jpeglib.read_dct(copy)
        jpeg.load()
    return jpeg


def _as_inputs(jpeg: jpeglib.DCTJPEG, height: int, width: int) -> dict[str, Tensor]:
    if jpeg.height > height or jpeg.width > width:
        raise ValueError(f"A {jpeg.width}×{jpeg.height} JPEG is not the source of {width}×{height} pixels")
    rows, columns = jpeg.Y.shape[:2]
    plane = jpeg.Y.transpose(0, 2, 1, 3).reshape(8 * rows, 8 * columns)[:height, :width]
    padded = np.pad(plane, ((0, height - plane.shape[0]), (0, width - plane.shape[1])))
    table = jpeg.get_component_qt(0).astype(np.float32)
    return {"DCT_coef": torch.from_numpy(padded), "qtables": torch.from_numpy(table)}
