"""Pair lists that stock BenCo reads correctly, with clean copies of the files that it would misread."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from hrgr_benco.data.images import DEEP_MODES, decode_rgb, open_image, write_png
from hrgr_benco.data.lists import AUTHENTIC
from hrgr_benco.data.masks import decode_mask, read_header, read_pair, read_truth
from hrgr_benco.data.outputs import file_names, refuse_among_images
from hrgr_benco.data.parallel import WORKERS, map_in_threads
from hrgr_benco.data.samples import Encoding, Fit, Sample, SampleSet
from hrgr_benco.data.vetting import examine, require_marks
from hrgr_benco.errors import UserError
from hrgr_benco.files import write_text

_THUMBNAIL_BYTES = 16_000


class Misread(NamedTuple):
    """Which of a sample's files stock BenCo would get wrong."""

    image: bool = False
    mask: bool = False


class Copy(NamedTuple):
    sample: Sample
    image: Path | None
    mask: Path | None


@dataclass(frozen=True)
class Index:
    file: Path
    usable: SampleSet
    rows: list[tuple[str, str]]
    copies: list[Copy]
    unturned: list[Sample]
    """Pairs that are listed as published although stock BenCo stops at them."""

    @property
    def clean_folder(self) -> Path:
        return _clean_folder(self.file)


def write_index(
    sets: Sequence[SampleSet],
    output: Path,
    *,
    turn_masks: bool = False,
    names_only: bool = False,
    overwrite: bool = False,
) -> list[Index]:
    """Write one pair list. Several sets get one each, and `output` then lists those in BenCo's form.

    `names_only` opens no file unless its dataset is known to need a correction.
    """
    output = output.resolve()
    if output.suffix.lower() != ".json":
        raise UserError(f"{output} must end in .json.")
    files = [output.with_name(f"{output.stem}_{name}.json") for name in file_names(sets)]
    files = files if len(sets) > 1 else [output]
    indexes = [_plan(item, file, turn_masks, names_only) for item, file in zip(sets, files, strict=True)]

    texts = {index.file: "[\n" + ",\n".join(map(json.dumps, index.rows)) + "\n]\n" for index in indexes}
    if len(sets) > 1:
        named = {index.usable.name: str(index.file) for index in indexes}
        balanced = [["JsonDataset", file] for file in named.values()]
        texts[output] = json.dumps(balanced if sets[0].balanced else named, indent=2) + "\n"
    for file, text in texts.items():
        if file.exists() and not overwrite and file.read_bytes() != text.encode():
            raise UserError(f"{file} exists, with other contents. Choose another name, or add --overwrite.")
    for index in indexes:
        if index.copies:
            refuse_among_images(index.clean_folder, sets)

    for _ in map_in_threads(_write_copy, [copy for index in indexes for copy in index.copies]):
        pass
    for file, text in texts.items():
        write_text(file, text)
    return indexes


def _clean_folder(file: Path) -> Path:
    return file.with_name(f"{file.stem}_clean")


def _plan(sample_set: SampleSet, file: Path, turn_masks: bool, names_only: bool) -> Index:
    def look(sample: Sample) -> Misread:
        trusted = names_only and sample.fit is None and sample.encoding is Encoding.WHITE
        return Misread() if trusted else _misread(sample)

    # Threads only slow each other down where there is next to nothing to decode.
    first = [sample.image for sample in sample_set.samples[:20] if sample.image.is_file()]
    light = names_only or all(image.stat().st_size < _THUMBNAIL_BYTES for image in first)
    usable, verdicts = examine(sample_set, look, 1 if light else WORKERS)
    if not usable.samples:
        raise UserError(f"{usable.source} has no usable image. The first problem is {usable.problems[0]}.")
    rows, copies, unturned, clean = [], [], [], _clean_folder(file)
    for sample, misread in zip(usable.samples, verdicts, strict=True):
        image = mask = None
        if misread.image:
            image = clean / sample.name / "image" / f"{sample.image.stem}.png"
        if sample.fit is Fit.TURN and not turn_masks:
            unturned.append(sample)
        elif misread.mask and sample.mask:
            # A folder for each sample lets the copy keep its name, by which its dataset is recognised.
            mask = clean / sample.name / f"{sample.mask.stem}.png"
        if image or mask:
            copies.append(Copy(sample, image, mask))
        rows.append((str(image or sample.image), str(mask or sample.mask or AUTHENTIC)))
    return Index(file, usable, rows, copies, unturned)


def _misread(sample: Sample) -> Misread:
    header = read_header(sample)
    if sample.mask is None:
        return Misread(image=header.mode in DEEP_MODES)
    with open_image(sample.mask) as picture:
        mask, turn = decode_mask(sample, header, picture)
        require_marks(sample, mask)
        agrees = picture.mode not in DEEP_MODES and np.array_equal(_stock_reading(picture), mask)
    return Misread(image=header.mode in DEEP_MODES or turn != 1, mask=not agrees)


def _stock_reading(picture: Image.Image) -> np.ndarray:
    """BenCo takes a mean of red, green and blue above 127.5 for tampered."""
    if picture.mode == "L":
        return np.asarray(picture) > 127
    rgb = decode_rgb(picture)
    return rgb[..., 0].astype(np.uint16) + rgb[..., 1] + rgb[..., 2] > 382


def _write_copy(copy: Copy) -> None:
    if copy.image:
        write_png(copy.image, read_pair(copy.sample)[0])
    if copy.mask:
        write_png(copy.mask, read_truth(copy.sample) * np.uint8(255))
