"""From a mask file's pixels to 0 and 1. A mask that could mean two things is refused, not guessed."""

import cv2
import numpy as np
from PIL import Image, ImageFile

from hrgr_benco.data.images import DEEP_MODES
from hrgr_benco.data.samples import Encoding

_RED, _GREEN = 1, 2
# Below this, values are labels rather than shades of grey.
_FAINT = 32


class UnclearMask(Exception):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}; save it with tampered pixels white and the rest black")


def binarise(picture: Image.Image, encoding: Encoding) -> np.ndarray:
    """uint8 (H, W), 1 where tampered."""
    colours, opaque = _channels(picture)
    if opaque is not None:
        if encoding is Encoding.BLACK:
            colours = [channel | (1 - opaque) * np.uint8(255) for channel in colours]
        elif not any(channel.any() for channel in colours):
            return opaque
        else:
            colours = [channel * opaque for channel in colours]
            if max(channel.max() for channel in colours) == 0:
                raise UnclearMask("its black part is opaque and its bright part transparent")
    level = colours[0]
    if len(colours) == 3:
        level = np.maximum(np.maximum(colours[0], colours[1]), colours[2])
        darkest = np.minimum(np.minimum(colours[0], colours[1]), colours[2])
        if encoding is Encoding.BLACK:
            level = darkest
        elif (level - darkest).max() > level.max() // 4 and _is_red_and_green(colours, level, encoding):
            return ((colours[1] > colours[0]) & (colours[1] > colours[2])).view(np.uint8)
    bright = _bright(level, lossy=picture.format == "JPEG")
    return bright ^ np.uint8(1) if encoding is Encoding.BLACK else bright


def _channels(picture: Image.Image) -> tuple[list[np.ndarray], np.ndarray | None]:
    """One or three (H, W) colour planes, and the 0/1 opacity if it varies."""
    if picture.mode in DEEP_MODES:
        return [np.nan_to_num(np.asarray(picture))], None
    if picture.mode in ("1", "L"):
        return [np.asarray(picture if picture.mode == "L" else picture.convert("L"))], None
    if (deep := _deep_colour_planes(picture)) is not None:
        return deep, None
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    planes = [np.asarray(band) for band in (picture if picture.mode == mode else picture.convert(mode)).split()]
    if mode == "RGB":
        return planes, None
    opaque = planes[3] > planes[3].max() // 2
    return planes[:3], opaque.view(np.uint8) if opaque.any() and not opaque.all() else None


def _deep_colour_planes(picture: Image.Image) -> list[np.ndarray] | None:
    """Pillow keeps only the high byte of 16-bit RGB, which would erase a mask of 0/1 or 0/255."""
    if not isinstance(picture, ImageFile.ImageFile) or picture.fp is None:
        return None
    if not any("RGB;16" in str(tile[3]) for tile in picture.tile):
        return None
    picture.fp.seek(0)
    pixels = cv2.imdecode(np.frombuffer(picture.fp.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    return None if pixels is None else list(cv2.split(pixels)[2::-1])


def _is_red_and_green(colours: list[np.ndarray], level: np.ndarray, encoding: Encoding) -> bool:
    """True for Columbia's two colours, False for a single colour on black."""
    if encoding is Encoding.GREEN:
        return True
    red, green, blue = ((channel > level.max() // 2).view(np.uint8) for channel in colours)
    counts = cv2.calcHist([red + 2 * green + 4 * blue], [0], None, [8], [0, 8]).ravel()
    on_black = counts[0] > 0.02 * level.size
    if not on_black and counts[_GREEN] and counts[_RED] and counts[[_RED, _GREEN]].sum() > 0.8 * level.size:
        return True
    if on_black and counts[1:].max() > 0.99 * counts[1:].sum():
        return False
    raise UnclearMask("it is unclear which of its colours means tampered")


def _bright(level: np.ndarray, lossy: bool) -> np.ndarray:
    """Pixels above half the peak: one rule for 0/1, 0/255 and 0/65535, and it removes JPEG ringing."""
    low, peak = level.min().item(), level.max().item()
    if peak <= 0:
        return np.zeros(level.shape, np.uint8)
    if peak < _FAINT and lossy:
        raise UnclearMask(f"it is a JPEG with values up to {peak} only, which compression has garbled")
    if 1 < peak < _FAINT and ((level > 0) & (level < peak)).any():
        raise UnclearMask(f"it holds several labels, up to {peak:g}")
    grid = level[:: 1 + len(level) // 64, :: 1 + level.shape[1] // 64]
    mid_tones = np.count_nonzero((grid > peak / 3) & (grid < peak * 2 / 3))
    if mid_tones > grid.size / 3 or (peak / 2 < low < 240 and peak != 1):
        raise UnclearMask("it is largely grey")
    return (level > (peak / 2 if isinstance(peak, float) else peak // 2)).view(np.uint8)
