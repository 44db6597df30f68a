"""Synthetic forgeries with exact masks, from any photos."""

import math
import tempfile
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from hrgr_benco.data.images import read_image, recompress, write_png
from hrgr_benco.data.parallel import WORKERS, map_in_threads
from hrgr_benco.data.shapes import object_shape
from hrgr_benco.errors import UserError, did_you_mean

FORGED_KINDS = ("splice", "copy_move", "removal")
KINDS = (*FORGED_KINDS, "authentic")

_MAX_REGION = 1024
_INPAINT_SIDE = 64
_ATTEMPTS = 4
# Mean change in grey levels. Sky pasted on sky would be a label that nothing in the image supports.
_VISIBLE_CHANGE = 10
_DEMO_PHOTOS = {
    "skimage": (
        "data/astronaut.png",
        "data/chelsea.png",
        "data/coffee.png",
        "data/ihc.png",
        "data/motorcycle_left.png",
        "data/rocket.jpg",
    ),
    "sklearn": ("datasets/images/china.jpg", "datasets/images/flower.jpg"),
    "matplotlib": ("mpl-data/sample_data/grace_hopper.jpg",),
}

Box = tuple[slice, slice]


def forge(
    photo: np.ndarray, donor: np.ndarray, rng: np.random.Generator, kind: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A forgery of `photo`, uint8 (H, W, 3), and its mask, uint8 (H, W) of 0 and 1.

    Only a splice uses `donor`, which may have any size. Edits stay inside the mask. Every kind, "authentic"
    included, is then rescaled and recompressed alike, so that those traces do not give away the label.
    """
    if kind is not None and kind not in KINDS:
        raise UserError(f"Unknown kind of forgery {kind}.{did_you_mean(kind, KINDS)}")
    finishing = np.random.default_rng(rng.integers(2**63))
    kind = kind or FORGED_KINDS[rng.integers(len(FORGED_KINDS))]
    image, mask = photo.copy(), np.zeros(photo.shape[:2], np.uint8)
    if kind != "authentic":
        for _ in range(1 + (rng.random() < 0.25)):
            box, patch, shape = _visible_edit(photo, donor, kind, rng)
            image[box] = _blend(image[box], patch, shape, rng)
            mask[box] |= shape
    return _finish(image, finishing), mask


def _visible_edit(
    photo: np.ndarray, donor: np.ndarray, kind: str, rng: np.random.Generator
) -> tuple[Box, np.ndarray, np.ndarray]:
    """Where to paste, the new pixels (h, w, 3) and which of them to use (h, w)."""
    for _ in range(_ATTEMPTS):
        box = _random_box(photo, rng)
        if kind == "removal":
            shape = object_shape(photo[box], rng)
            patch = _inpaint(photo[box], shape, rng)
        else:
            patch = _cut(donor if kind == "splice" else photo, photo[box].shape[:2], rng)
            shape = object_shape(patch, rng)
            if kind == "splice":
                patch = _match_light(patch, photo[box], rng)
        if np.mean(cv2.mean(cv2.absdiff(patch, photo[box]), shape)[:3]) >= _VISIBLE_CHANGE:
            return box, patch, shape
    # A featureless photo: only a change of brightness can show.
    shift = 2 * _VISIBLE_CHANGE * (1 if patch.mean() < 128 else -1)
    return box, cv2.add(patch, np.array([shift, shift, shift, 0.0])), shape


def _random_box(photo: np.ndarray, rng: np.random.Generator) -> Box:
    height, width = photo.shape[:2]
    side = min(math.sqrt(height * width), _MAX_REGION) * rng.uniform(0.25, 0.7)
    stretch = math.exp(rng.uniform(-0.35, 0.35))
    return _place(photo, side * stretch, side / stretch, rng)


def _place(photo: np.ndarray, height: float, width: float, rng: np.random.Generator) -> Box:
    """A box of about that size at a random place inside the photo."""

    def span(wanted: float, available: int) -> slice:
        length = max(1, min(round(wanted), available))
        start = int(rng.integers(available - length + 1))
        return slice(start, start + length)

    return span(height, photo.shape[0]), span(width, photo.shape[1])


def _resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    method = cv2.INTER_AREA if height < pixels.shape[0] else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def _cut(source: np.ndarray, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A random part of `source`, often rescaled, turned or mirrored, as (h, w, 3)."""
    height, width = size
    scale = math.exp(rng.uniform(-0.6, 0.4)) if rng.random() < 0.8 else 1
    patch = _resize(source[_place(source, height * scale, width * scale, rng)], height, width)
    if rng.random() < 0.5:
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-30, 30), 1)
        patch = cv2.warpAffine(patch, turn, (width, height), borderMode=cv2.BORDER_REFLECT)
    return cv2.flip(patch, 1) if rng.random() < 0.5 else patch


def _match_light(patch: np.ndarray, surroundings: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.add(patch, np.subtract(cv2.mean(surroundings), cv2.mean(patch)) * rng.uniform(0, 0.4))


def _inpaint(region: np.ndarray, shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The region with the shape filled in from its edge. The fill is smooth, so it is computed small."""
    height, width = shape.shape
    small = (min(height, _INPAINT_SIDE), min(width, _INPAINT_SIDE))
    hole = (_resize(shape * np.uint8(255), *small) > 0).view(np.uint8)
    method = cv2.INPAINT_TELEA if rng.random() < 0.5 else cv2.INPAINT_NS
    fill = _resize(cv2.inpaint(_resize(region, *small), hole, 3, method), height, width)
    grain = rng.standard_normal((height, width, 1), np.float32) * rng.uniform(0, 3)
    return np.rint(fill + grain).clip(0, 255).astype(np.uint8)


def _blend(region: np.ndarray, patch: np.ndarray, shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Feathered inwards only, so no pixel outside the shape changes."""
    depth = cv2.distanceTransform(shape, cv2.DIST_L2, 3)
    feather = np.float32(rng.uniform(1, 4) if rng.random() < 0.6 else 0.5)
    alpha = np.minimum(depth, feather) / feather
    return cv2.blendLinear(patch, region, alpha, 1 - alpha)


def _finish(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    if rng.random() < 0.2:
        scale = rng.uniform(0.7, 0.95)
        image = _resize(_resize(image, math.ceil(height * scale), math.ceil(width * scale)), height, width)
    if rng.random() < 0.6:
        image = recompress(image, int(rng.integers(70, 101)))
    return image


def random_view(photo: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """A random square of the photo as (size, size, 3). It is enlarged only if the photo is smaller."""
    shorter = min(photo.shape[:2])
    side = rng.uniform(min(shorter, max(size, shorter / 4)), shorter)
    view = _resize(photo[_place(photo, side, side, rng)], size, size)
    return cv2.flip(view, 1) if rng.random() < 0.5 else view


def write_forgeries(
    photos: list[Path],
    output_dir: Path,
    count: int,
    seed: int,
    size: int | None = None,
    workers: int = WORKERS,
) -> None:
    """Write `count` forgeries to Tp/ and Gt/, the kinds in turn, and a third as many authentic images to Au/.

    Each is a random `size` × `size` view of a photo, or the whole photo. The files depend only on the
    photos and the seed, and the folders appear only when they are complete.
    """
    if not photos:
        raise UserError("There are no photos to make forgeries from.")
    if count < 1 or seed < 0 or (size is not None and size < 16):
        raise UserError("The count must be at least 1, the seed at least 0 and the size at least 16.")
    if output_dir.exists() and any(not path.name.startswith(".") for path in output_dir.iterdir()):
        raise UserError(f"{output_dir} is not empty. Choose a new folder; nothing is overwritten.")
    order = np.random.default_rng(seed).permutation(len(photos))

    @lru_cache(maxsize=16 if size and len(photos) <= 16 else 0)
    def load(number: int) -> np.ndarray:
        return read_image(photos[number], upright=True)

    def view(number: int, rng: np.random.Generator) -> np.ndarray:
        return random_view(load(number), size, rng) if size else load(number)

    def write(index: int) -> None:
        rng = np.random.default_rng([seed, index])
        # Each photo in turn gives one image of every kind, so its content says nothing about the label.
        kind = FORGED_KINDS[index % 3] if index < count else "authentic"
        number = int(order[(index // 3 if index < count else index - count) % len(photos)])
        photo = donor = view(number, rng)
        if kind == "splice":
            donor = view((number + 1 + int(rng.integers(max(1, len(photos) - 1)))) % len(photos), rng)
        image, mask = forge(photo, donor, rng, kind)
        name = f"{index:06d}_{kind}_photo{number:04d}.png"
        write_png(staging / ("Au" if kind == "authentic" else "Tp") / name, image)
        if kind != "authentic":
            write_png(staging / "Gt" / name, mask * np.uint8(255))

    output_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial", dir=output_dir) as temporary:
        staging = Path(temporary)
        for _ in map_in_threads(write, range(count + math.ceil(count / 3)), workers):
            pass
        for folder in ("Gt", "Au", "Tp"):
            (staging / folder).rename(output_dir / folder)


def demo_photos() -> list[Path]:
    """The colour photos that scikit-image, scikit-learn and matplotlib install with themselves."""
    photos = []
    for package, names in _DEMO_PHOTOS.items():
        if (spec := find_spec(package)) and spec.origin:
            photos += [path for name in names if (path := Path(spec.origin).parent / name).is_file()]
    if not photos:
        raise UserError("The demo photos come with scikit-image, which is missing. Install it, or name a folder.")
    return photos
