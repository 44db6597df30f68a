"""Pairing images with masks by name. Where names leave a choice, nothing is paired."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hrgr_benco.data.benchmarks import CASIA_FORGERY
from hrgr_benco.data.folders import base_name, fold, stem, without_extension
from hrgr_benco.data.samples import Entry

NO_MASK = "no mask has its name; add the mask, or move the image out"
_MASK_AFFIX = re.compile(r"[_\-. ](?:gt|mask|edgemask|label|groundtruth)$|(?<![^/])(?:gt|mask)[_\-](?=[^/]*$)")
_COVERAGE_MASK = re.compile(r"(?<=\d)forged$")


def _image_key(path: str) -> str:
    return fold(without_extension(path))


def _mask_key(path: str) -> str:
    return _COVERAGE_MASK.sub("t", _MASK_AFFIX.sub("", _image_key(path), count=1))


def _casia_serial(path: str) -> str:
    match = CASIA_FORGERY.fullmatch(stem(path).lower())
    if not match:
        return ""
    # Version 1 counts to 100 once for each shape of region.
    shape = match["shape"] if match["version"] == "sp" and int(match["serial"]) <= 100 else ""
    return f"{match['version']}{shape}{match['serial']}"


class _Rule(NamedTuple):
    image_key: Callable[[str], str]
    mask_key: Callable[[str], str]
    across_folders: bool = False
    remark: str = ""


# From strict to loose, each for what the earlier ones left over. Keys are made from relative paths.
_RULES = (
    _Rule(str, str),
    _Rule(str, without_extension),
    _Rule(without_extension, without_extension),
    _Rule(_image_key, _mask_key),
    _Rule(_image_key, _image_key),
    _Rule(lambda path: base_name(_image_key(path)), lambda path: base_name(_mask_key(path)), True),
    _Rule(_casia_serial, _casia_serial, remark="paired by serial number, as the mask is misnamed"),
)


def pair_by_name(
    image_folder: str, images: Sequence[str], mask_folder: str, masks: Sequence[str]
) -> tuple[list[Entry], list[str]]:
    """An entry for every image, and the masks that no image claimed."""
    all_images = {path: path[len(image_folder) + 1 :] for path in images}
    open_images = dict(all_images)
    open_masks = {path: path[len(mask_folder) + 1 :] for path in masks}
    entries = []
    for rule in _RULES:
        if not open_images or not open_masks:
            break
        candidates = _by_key(open_masks, rule.mask_key)
        # 1.jpg in one folder must not take the mask of a 1.jpg that another folder has already paired.
        namesakes = Counter(map(rule.image_key, all_images.values())) if rule.across_folders else Counter()
        for key, claimants in _by_key(open_images, rule.image_key).items():
            found = candidates.get(key)
            if not key or not found or namesakes[key] > len(claimants):
                continue
            if len(claimants) == len(found) == 1:
                entries.append(Entry(claimants[0], found[0], remark=rule.remark))
            else:
                images_named = ", ".join(open_images[path] for path in claimants[:3])
                masks_named = ", ".join(open_masks[path] for path in found[:3])
                fault = f"unclear which of {images_named} goes with which of {masks_named}; rename them"
                entries += [Entry(image, fault=fault) for image in claimants]
            for image in claimants:
                del open_images[image]
            for mask in found:
                del open_masks[mask]
    return entries + [Entry(image, fault=NO_MASK) for image in open_images], list(open_masks)


def _by_key(paths: dict[str, str], key: Callable[[str], str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path, relative in paths.items():
        groups[key(relative)].append(path)
    return groups
