"""Tiny made-up datasets."""

import json

import cv2
import numpy as np
from PIL import Image

from hrgr_benco.data.sources import open_sets

SIZE = (32, 48)


def photo(seed=0, size=SIZE):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), dtype=np.uint8)
    return cv2.resize(coarse, size[::-1], interpolation=cv2.INTER_CUBIC)


def region(size=SIZE):
    """Off centre, so that every turn and flip of it differs."""
    mask = np.zeros(size, np.uint8)
    mask[2:14, 6:22] = 1
    return mask


def paint(inside, outside, size=SIZE):
    return np.where(region(size)[..., None], inside, outside).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def images(root, *names):
    for seed, name in enumerate(names):
        save(root / name, photo(seed))


def masks(root, *names):
    for name in names:
        save(root / name, region() * 255)


def simple(root, count=2):
    images(root, *(f"Tp/{n}.jpg" for n in range(count)), "Au/clean.jpg")
    masks(root, *(f"Gt/{n}_gt.png" for n in range(count)))
    return root


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def write_list(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def one_set(source):
    (found,) = open_sets(source)
    return found


def pairs(source):
    return {sample.name: sample.mask and sample.mask.name for sample in one_set(source).samples}


def snapshot(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def nist(root):
    """A published test probe with two masks, a training probe, and an authentic one."""
    images(root, "probe/NC2016_7691.jpg", "probe/NC2016_0001.jpg", "probe/NC2016_0002.jpg")
    for name in ("splice/mask/NC2016_2490", "manipulation/mask/NC2016_0010", "remove/mask/NC2016_0011"):
        save(root / f"reference/{name}.png", 255 - region() * 255)
    tables = {
        "manipulation/NC2016-manipulation-ref.csv": [
            "m|probe/NC2016_7691.jpg|reference/manipulation/mask/NC2016_0010.png|Y|world/NC2016_9000.jpg",
            "m|probe/NC2016_0002.jpg||N|",
            "m|probe/NC2016_0003.jpg||N|",
        ],
        "splice/NC2016-splice-ref.csv": [
            "s|probe/NC2016_7691.jpg||N|",
            "s|probe/NC2016_7691.jpg|reference/splice/mask/NC2016_2490.png|Y|",
        ],
        "remove/NC2016-removal-ref.csv": [
            "r|probe/NC2016_0001.jpg|reference/removal/mask/NC2016_0011.png|Y|world/NC2016_9000.jpg"
        ],
    }
    for name, rows in tables.items():
        header = "TaskID|ProbeFileName|ProbeMaskFileName|IsTarget|BaseFileName"
        (root / "reference" / name).write_text("\n".join([header, *rows]) + "\n")
    return root


def pscc(root):
    images(root, "authentic/a.jpg", "splice/fake/1.tif", "splice/fake/2.jpg", "copymove/fake/1.tif")
    masks(root, "splice/mask/1.png", "splice/mask/2.png", "copymove/mask/1.tif")
    (root / "authentic/authentic.txt").write_text("a.jpg\n")
    (root / "splice/fake.txt").write_text("fake/1.tif\nfake/2.jpg\nfake/not_downloaded.tif\n")
    (root / "copymove/fake.txt").write_text("fake/1.tif\n")
    return root
