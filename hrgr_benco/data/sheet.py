"""A contact sheet, to see whether masks lie on what was tampered with."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from hrgr_benco.data.masks import read_pair
from hrgr_benco.data.samples import Sample

_TILES, _COLUMNS, _SIDE, _CAPTION, _GAP = 30, 5, 320, 30, 6
OUTLINE = (255, 0, 255)


def contact_sheet(samples: Sequence[Sample]) -> np.ndarray:
    """uint8 (H, W, 3): every corrected pair, then an even spread of the others, with masks outlined."""
    forged = [sample for sample in samples if sample.mask] or samples
    corrected = [sample for sample in forged if sample.fit][:_TILES]
    others = [sample for sample in forged if not sample.fit]
    room = min(_TILES - len(corrected), len(others))
    shown = corrected + [others[i * len(others) // room] for i in range(room)]

    columns = min(_COLUMNS, len(shown))
    width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    sheet = Image.new("RGB", (columns * width, math.ceil(len(shown) / columns) * height), "white")
    for index, sample in enumerate(shown):
        row, column = divmod(index, columns)
        sheet.paste(_tile(sample), (column * width, row * height))
    return np.array(sheet)


def _tile(sample: Sample) -> Image.Image:
    image, mask = read_pair(sample)
    scale = _SIDE / max(mask.shape)
    size = (max(1, round(mask.shape[1] * scale)), max(1, round(mask.shape[0] * scale)))
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    region = (cv2.resize(mask * np.uint8(255), size, interpolation=cv2.INTER_AREA) > 0).view(np.uint8)
    # The tint tells a region from its inverse, which has the same outline.
    small[region > 0] = small[region > 0] * 0.75 + np.array(OUTLINE) * 0.25
    small[cv2.dilate(region, np.ones((3, 3), np.uint8)) > region] = OUTLINE

    tile = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
    tile.paste(Image.fromarray(small), (0, _CAPTION))
    detail = f"{np.count_nonzero(mask) / mask.size:.1%} tampered" if sample.mask else "authentic"
    if sample.fit:
        detail += f", mask {sample.fit.value}"
    name = sample.name.encode("ascii", "replace").decode()[-52:]
    ImageDraw.Draw(tile).multiline_text((2, 2), f"{name}\n{detail}", fill="black", spacing=2)
    return tile
