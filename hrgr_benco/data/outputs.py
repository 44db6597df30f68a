"""Where the data commands may write."""

import re
from collections.abc import Sequence
from pathlib import Path

from hrgr_benco.data.samples import SampleSet
from hrgr_benco.errors import UserError


def file_names(sets: Sequence[SampleSet]) -> list[str]:
    """A distinct name for each set that is safe in any file system."""
    names = [re.sub(r"[^\w@-]+", "_", item.name)[:80] for item in sets]
    if len({name.casefold() for name in names}) < len(names):
        return [f"{number}_{name}" for number, name in enumerate(names, 1)]
    return names


def refuse_among_images(folder: Path, sets: Sequence[SampleSet]) -> None:
    """Pictures written there would be taken for part of the dataset the next time that it is read."""
    taken = set()
    for sample in (sample for item in sets if item.layout != "JSON list" for sample in item.samples):
        if sample.mask:
            taken |= {sample.image.parent, sample.mask.parent}
            if sample.image.parent == sample.mask.parent:
                taken.add(sample.image.parents[sample.name.count("/")])
        else:
            taken.add(sample.image.parent)
    target = folder.resolve()
    for place in taken:
        if target.is_relative_to(place.resolve()):
            raise UserError(f"{folder} lies among the dataset's images, in {place}. Choose a place outside it.")
