"""NIST16's reference files, which pair probes with masks of other names."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hrgr_benco.data.folders import base_name, list_files, stem, subfolders
from hrgr_benco.errors import UserError

# The group is the separator: | as published, or what a spreadsheet saved in its place.
_HEADER = re.compile(r"^(?=.*ProbeMaskFileName)(?=.*ProbeFileName)[^|,;\t]*([|,;\t])", re.IGNORECASE)


class Row(NamedTuple):
    probe: str
    """The lower-case stem."""
    mask: str
    """As written, or empty."""
    authentic: bool
    photo: str


def reference_files(root: str) -> list[str]:
    """The general manipulation task comes last: it repeats the probes of the other two."""
    folder = subfolders(root).get("reference") if Path(root).is_dir() else None
    files = [file for file in list_files(folder, ("csv",)) if stem(file).lower().endswith("-ref")] if folder else []
    return sorted(files, key=_is_general)


def _is_general(file: str) -> bool:
    return "manipulation" in base_name(file).lower()


def read_rows(file: str) -> Iterator[Row]:
    # Only file names are read, and those are ASCII.
    lines = Path(file).read_text("utf-8-sig", errors="replace").splitlines()
    found = next(((n, match[1]) for n, line in enumerate(lines) if (match := _HEADER.search(line))), None)
    if found is None:
        raise UserError(
            f"{file} is not a NIST16 reference file: expected UTF-8 text with the columns ProbeFileName and "
            "ProbeMaskFileName, separated by |. Restore it from the download."
        )
    table = ([cell.strip() for cell in row] for row in csv.reader(lines[found[0] :], delimiter=found[1]))
    columns = [cell.lower() for cell in next(table)]
    for cells in table:
        row = {column: cell.replace("\\", "/") for column, cell in zip(columns, cells, strict=False)}
        if row.get("probefilename"):
            mask, target = row.get("probemaskfilename", ""), row.get("istarget", "").upper()
            # In the splice and removal tasks, N only says that the probe is not that kind of forgery.
            authentic = target == "N" and _is_general(file)
            photo = stem(row.get("basefilename", "")).lower()
            yield Row(stem(row["probefilename"]).lower(), "" if target == "N" else mask, authentic, photo)


def source_photos(root: str) -> dict[str, str]:
    """By probe, the photo that it was made from, where the reference files name one."""
    return {row.probe: row.photo for file in reference_files(root) for row in read_rows(file) if row.photo}
