"""What is known about the public datasets: errata, mask colours, source photos and splits.

A file is recognised by its name, so a list that points into a dataset is treated like the dataset's folder.
"""

import hashlib
import re
from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from hrgr_benco.data import nist
from hrgr_benco.data.folders import base_name, list_files, parent, stem
from hrgr_benco.data.images import image_size
from hrgr_benco.data.samples import Encoding, Entry, Fit, UnusableFile

CASIA1, CASIA2, COVERAGE = "CASIA v1", "CASIA v2", "COVERAGE"
COLUMBIA, NIST16, IMD2020 = "Columbia", "NIST16", "IMD2020"

# All patterns are for lower-case stems.
CASIA_FORGERY = re.compile(
    r"(?P<version>sp|tp)_[ds]_[a-z]{3}_(?P<shape>[a-z])(?:_[a-z])?_"
    r"(?P<host>[a-z]{3}\d+)_\w+?[_.](?P<serial>\d+)(?:_gt)?"
)
_CASIA_PHOTO = re.compile(r"au_([a-z]{3})_(\d{4,5})")
_COVERAGE_IMAGE = re.compile(r"(\d+)(t?)")
_NUMBERED = re.compile(r"(.*?)(\d*)")
_NIST_MASK = re.compile(r"/reference/[^/]+/mask/[^/]+$", re.IGNORECASE)
_SYNTHETIC = re.compile(r"\d+_(?:splice|copy_move|removal|authentic)_(photo\d+)")

CASIA1_MASKLESS = "sp_d_nrn_a_sce0011_cha0011_0542"
_CASIA1_FITS = {"sp_d_cnn_a_sec0012_ani0007_0275": Fit.TURN}
_COVERAGE_FITS = {
    **dict.fromkeys((55, 56, 95), Fit.RESIZE),
    **dict.fromkeys((41, 57, 58), Fit.LEFT),
    **dict.fromkeys((48, 59), Fit.BOTTOM),
    61: Fit.FROM_150,
}
_COLUMBIA_SEED = 0


class Facts(NamedTuple):
    benchmark: str = ""
    group: str = ""
    encoding: Encoding = Encoding.WHITE
    fit: Fit | None = None


class Recogniser:
    """Tells the facts of each entry of one listing, reading each folder and reference file only once."""

    def __init__(self) -> None:
        self._has_original = cache(_has_original)
        self._nist_photos = cache(nist.source_photos)

    def facts(self, entry: Entry) -> Facts:
        name, folder = stem(entry.image).lower(), parent(entry.image)
        mask_name = stem(entry.mask or "").lower()
        if match := CASIA_FORGERY.fullmatch(name):
            benchmark = CASIA1 if match["version"] == "sp" else CASIA2
            # Some image names have their two sources swapped; the mask's name has the background first.
            host = (CASIA_FORGERY.fullmatch(mask_name) or match)["host"]
            return Facts(benchmark, host, fit=_if_needed(_CASIA1_FITS.get(name), entry))
        if match := _CASIA_PHOTO.fullmatch(name):
            return Facts(CASIA1 if len(match[2]) == 4 else CASIA2, match[1] + match[2])
        if (match := _COVERAGE_IMAGE.fullmatch(name)) and (
            mask_name == f"{match[1]}forged" or (not entry.mask and base_name(folder).lower() == "image")
        ):
            fit = _if_needed(_COVERAGE_FITS.get(int(match[1])), entry)
            return Facts(COVERAGE, f"coverage{match[1]}", fit=fit)
        if mask_name.endswith("_edgemask") or base_name(folder).lower() in ("4cam_auth", "4cam_splc"):
            return Facts(COLUMBIA, encoding=Encoding.GREEN)
        if name.startswith("nc2016"):
            # Masks kept anywhere else are somebody's converted copies.
            encoding = Encoding.BLACK if _NIST_MASK.search(entry.mask or "") else Encoding.WHITE
            return Facts(NIST16, self._nist_photos(parent(folder)).get(name, ""), encoding)
        if name.endswith("_orig") or mask_name == f"{name}_mask":
            return Facts(IMD2020, base_name(folder)) if self._has_original(folder) else Facts()
        if match := _SYNTHETIC.fullmatch(name):
            return Facts(group=match[1])
        return Facts()


def _has_original(folder: str) -> bool:
    files = list_files(folder, recursive=False) if Path(folder).is_dir() else []
    return sum(stem(file).lower().endswith("_orig") for file in files) == 1


def _if_needed(fit: Fit | None, entry: Entry) -> Fit | None:
    """Corrected copies of the datasets circulate under the same names, and must not be corrected twice."""
    if fit is None or entry.mask is None:
        return None
    try:
        return fit if image_size(entry.image) != image_size(entry.mask) else None
    except UnusableFile:
        return None  # Vetting reports it.


@cache
def published_test_list(file_name: str) -> dict[str, str]:
    """By lower-case image stem, the mask that the list names, if it names one."""
    text = resources.files("hrgr_benco.data").joinpath(file_name).read_text("utf-8")
    rows = (line.partition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {stem(image).lower(): mask for image, _, mask in rows}


def split_of(entry: Entry, benchmark: str) -> str | None:
    """One of "train", "test", "" for an image that the split leaves out, or None where there is no split."""
    name = stem(entry.image).lower()
    if benchmark in (CASIA1, CASIA2):
        tested = benchmark == CASIA1
    elif benchmark == COVERAGE:
        tested = f"{name.rstrip('t')}t" in published_test_list("coverage_test.txt")
    elif benchmark == NIST16:
        if entry.mask is None and not entry.fault:
            return ""
        tested = name in published_test_list("nist16_test.txt")
    elif benchmark == COLUMBIA and (match := _NUMBERED.fullmatch(name)):
        # A coin sends one of each two consecutive numbers to each side: exact halves, and an image
        # keeps its side when only part of the dataset is present.
        couple, second = divmod(int(match[2] or 0) - 1, 2)
        tested = hashlib.sha256(f"{_COLUMBIA_SEED}:{match[1]}{couple}".encode()).digest()[0] % 2 == second
    else:
        return None
    return "test" if tested else "train"
