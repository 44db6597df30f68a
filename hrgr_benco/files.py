"""Writing files so that a crash or a full disk never leaves half of one."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from hrgr_benco.errors import UserError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that replaces `path` only once it is whole and on the disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        kept = " The previous file is intact." if path.is_file() else ""
        raise UserError(f"Could not write {path}: {error.strerror or error}.{kept}") from error


def write_text(path: Path, text: str) -> None:
    # A file name that is not valid UTF-8 reaches us as surrogates; it is written back as it was.
    with atomic_write(path) as file:
        file.write(text.encode("utf-8", "surrogateescape"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def refuse_to_overwrite(paths: Iterable[Path], overwrite: bool) -> None:
    if not overwrite and (existing := next((path for path in paths if path.exists()), None)):
        raise UserError(f"{existing} already exists. Choose another place for the output, or pass --overwrite.")


@contextmanager
def staged_folder(path: Path) -> Iterator[Path]:
    """An empty folder to fill, which gets the name `path` only once it is whole."""
    staging = path.with_name(f".{path.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    yield staging
    staging.rename(path)
