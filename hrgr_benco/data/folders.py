"""Finding files, on plain strings: `Path` objects would be most of the cost of listing a large dataset."""

import os
import unicodedata
from collections.abc import Collection

IMAGE_EXTENSIONS = frozenset(
    ("jpg", "jpeg", "jpe", "jfif", "png", "tif", "tiff", "bmp", "webp", "gif", "ppm", "pgm", "pbm", "jp2")
)
_ARCHIVE_LITTER = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def fold(name: str) -> str:
    """The name as Windows and macOS compare it: letter case and Unicode composition do not count."""
    return unicodedata.normalize("NFC", name).casefold()


def base_name(path: str) -> str:
    return path.rpartition("/")[2]


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def without_extension(path: str) -> str:
    head, dot, extension = path.rpartition(".")
    return head if dot and "/" not in extension else path


def stem(path: str) -> str:
    return without_extension(base_name(path))


def _visible(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        return [item for item in found if item.name[0] != "." and item.name not in _ARCHIVE_LITTER]


def subfolders(folder: str) -> dict[str, str]:
    """Paths by folded name, in order."""
    names = sorted(item.name for item in _visible(folder) if item.is_dir())
    return {fold(name): f"{folder}/{name}" for name in names}


def list_files(folder: str, extensions: Collection[str] = IMAGE_EXTENSIONS, *, recursive: bool = True) -> list[str]:
    """Sorted paths, without hidden files and archive litter. Links are followed, but not in circles."""
    files = []

    def visit(current: str, ancestors: tuple[str, ...]) -> None:
        real = os.path.realpath(current) if recursive else current
        if real in ancestors:
            return
        for item in _visible(current):
            if item.is_dir():
                if recursive:
                    visit(f"{current}/{item.name}", (*ancestors, real))
            elif "." in item.name and item.name.rpartition(".")[2].lower() in extensions:
                files.append(f"{current}/{item.name}")

    visit(folder, ())
    return sorted(files)


class Locator:
    """Finds the files that a list names, though it was written where slashes and letter case differ."""

    def __init__(self) -> None:
        self._spellings: dict[str, dict[str, list[str]]] = {}

    def find(self, written: str, *bases: str) -> str | None:
        """The absolute path under the first of `bases` that has it."""
        paths = [self.join(base, written) for base in bases]
        return next(filter(os.path.exists, paths), None) or next(filter(None, map(self._respell, paths)), None)

    @staticmethod
    def join(base: str, written: str) -> str:
        path = written.strip().replace("\\", "/")
        if path.startswith("~"):
            path = os.path.expanduser(path)  # noqa: PTH111
        return os.path.normpath(os.path.join(base, path)).replace(os.sep, "/")  # noqa: PTH118

    def _respell(self, path: str) -> str | None:
        folder = parent(path)
        if not folder:
            return path if os.path.exists(path) else None  # noqa: PTH110
        if folder not in self._spellings:
            spellings = self._spellings[folder] = {}
            real = folder if os.path.isdir(folder) else self._respell(folder)  # noqa: PTH112
            if real and os.path.isdir(real) and os.access(real, os.R_OK):  # noqa: PTH112
                for item in _visible(real):
                    spellings.setdefault(fold(item.name), []).append(f"{real}/{item.name}")
        matches = self._spellings[folder].get(fold(base_name(path)), [])
        return matches[0] if len(matches) == 1 else None
