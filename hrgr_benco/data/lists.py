"""BenCo's three JSON forms."""

import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from hrgr_benco.data.folders import Locator, parent
from hrgr_benco.data.samples import Entry, Listing
from hrgr_benco.errors import UserError

AUTHENTIC = "Negative"
_FORMS = f'[["image", "mask" or "{AUTHENTIC}"], ...], {{"name": "dataset", ...}} or [["ManiDataset", "dataset"], ...]'


class Collection(NamedTuple):
    """A list of other datasets."""

    members: list[tuple[str, str]]
    """Each one's name, which may be empty, and its path as written."""
    balanced: bool


def search_bases(file: Path) -> tuple[str, str]:
    """Where a list's relative paths start: its own folder, then the working directory as in BenCo."""
    return file.parent.resolve().as_posix(), Path.cwd().as_posix()


def read_list(file: Path) -> Listing | Collection:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        names = [name for name, _ in pairs]
        if len(set(names)) < len(names):
            raise UserError(f"{file} uses the name {max(names, key=names.count)} twice. Rename one.")
        return dict(pairs)

    try:
        content = json.loads(file.read_bytes(), object_pairs_hook=refuse_repeats)
    except ValueError as error:
        raise UserError(
            f"{file} is not valid JSON: {error}. Expected UTF-8 text, with any backslash doubled, in the form {_FORMS}."
        ) from error
    if not content or not isinstance(content, list | dict):
        raise UserError(f"{file} lists nothing. Expected {_FORMS}.")
    rows = [list(item) for item in content.items()] if isinstance(content, dict) else content
    for number, row in enumerate(rows, 1):
        if not (isinstance(row, list) and len(row) == 2 and all(isinstance(x, str) and x.strip() for x in row)):
            raise UserError(f"{file}: entry {number} is {json.dumps(row)[:120]}. Expected {_FORMS}.")
    if isinstance(content, dict):
        return Collection(list(content.items()), balanced=False)
    if all(re.fullmatch(r"\w*Dataset\w*", kind.strip()) for kind, _ in rows):
        return Collection([("", path) for _, path in rows], balanced=True)
    return _pairs(file, rows)


def _pairs(file: Path, rows: list[list[str]]) -> Listing:
    locator, bases = Locator(), search_bases(file)
    entries, folders = [], set()
    for written_image, written_mask in rows:
        image = locator.find(written_image, *bases)
        if image is None:
            entries.append(Entry(locator.join(bases[0], written_image), fault=f"listed in {file} but missing"))
            continue
        folders.add(parent(image) or "/")
        if written_mask.strip().lower() == AUTHENTIC.lower():
            entries.append(Entry(image))
        elif mask := locator.find(written_mask, *bases):
            entries.append(Entry(image, mask))
        else:
            entries.append(Entry(image, fault=f"its mask {written_mask} is missing"))
    if not folders:
        raise UserError(
            f"None of the images in {file} exists, such as {rows[0][0]}. Relative paths start at the list's "
            "folder or at the working directory."
        )
    return Listing("JSON list", Path(os.path.commonpath(list(folders))).as_posix(), entries, [])
