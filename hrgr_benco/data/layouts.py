"""The folder layouts. Each function lists a folder that is laid out its way, and returns None for others."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from hrgr_benco.data import benchmarks, nist
from hrgr_benco.data.folders import (
    Locator,
    base_name,
    list_files,
    parent,
    stem,
    subfolders,
    without_extension,
)
from hrgr_benco.data.pairing import pair_by_name
from hrgr_benco.data.samples import Entry, Listing
from hrgr_benco.errors import UserError

_WRAPPERS = 2
_FORGERY_FOLDERS = ("tp", "sp", "modified tp")


def count_note(paths: Sequence[str], what: str) -> list[str]:
    """One line for any number of files, or none."""
    return [f"{what}: {len(paths)}, such as {base_name(paths[0])}"] if paths else []


def _orphans(masks: Sequence[str]) -> list[str]:
    return count_note(masks, "masks without an image, ignored")


def _authentic(folder: str | None) -> list[Entry]:
    return [Entry(image) for image in list_files(folder)] if folder else []


def _tampered_and_truth(root: str, folders: dict[str, str]) -> Listing | None:
    """Tp/ and Gt/, and CASIA, which differs in the folders' names."""
    truths = [path for name, path in folders.items() if re.search(r"^gt$|ground[ _-]?truth", name)]
    if not truths:
        only_authentic = "au" in folders and len(folders) == 1
        return Listing("Au", root, _authentic(folders["au"]), []) if only_authentic else None
    truth = folders.get("gt", truths[0])
    places = [folders]
    if not any(name in folders for name in _FORGERY_FOLDERS):
        # CASIA's images and masks come in separate archives, which may unpack side by side.
        places = [subfolders(path) for path in folders.values() if path not in truths]
    places = [place for place in places if any(name in place for name in _FORGERY_FOLDERS)]
    if len(places) != 1:
        return None
    forged = next(places[0][name] for name in _FORGERY_FOLDERS if name in places[0])
    entries, orphans = pair_by_name(forged, list_files(forged), truth, list_files(truth))
    authentic = _authentic(places[0].get("au") or folders.get("au"))
    return Listing("Tp + Gt", root, entries + authentic, _orphans(orphans))


def _coverage(root: str, folders: dict[str, str]) -> Listing | None:
    if "image" not in folders or "mask" not in folders:
        return None
    masks = [path for path in list_files(folders["mask"]) if re.fullmatch(r"\d+forged", stem(path).lower())]
    if not masks:
        return None
    images = list_files(folders["image"])
    forged = [path for path in images if re.fullmatch(r"\d+t", stem(path).lower())]
    entries, orphans = pair_by_name(folders["image"], forged, folders["mask"], masks)
    originals = [Entry(path) for path in images if stem(path).isdigit()]
    return Listing(benchmarks.COVERAGE, root, entries + originals, _orphans(orphans))


def _columbia(root: str, folders: dict[str, str]) -> Listing | None:
    def photos(files: list[str]) -> list[str]:
        return [path for path in files if "_edgemask" not in base_name(path).lower()]

    if "4cam_splc" not in folders and "4cam_auth" not in folders:
        return None
    entries: list[Entry] = []
    orphans: list[str] = []
    if spliced := folders.get("4cam_splc"):
        files = list_files(spliced)
        masks = [path for path in files if stem(path).lower().endswith("_edgemask")]
        entries, orphans = pair_by_name(spliced, photos(files), spliced, masks)
    if authentic := folders.get("4cam_auth"):
        entries += [Entry(path) for path in photos(list_files(authentic))]
    return Listing(benchmarks.COLUMBIA, root, entries, _orphans(orphans))


def _nist16(root: str, folders: dict[str, str]) -> Listing | None:
    if "probe" not in folders or "reference" not in folders:
        return None
    references = nist.reference_files(root)
    if not references:
        raise UserError(f"{folders['reference']} has no NC2016-*-ref.csv, which pairs NIST16's images and masks.")
    rows: dict[str, list[nist.Row]] = {}
    for file in references:
        for row in nist.read_rows(file):
            rows.setdefault(row.probe, []).append(row)
    published = benchmarks.published_test_list("nist16_test.txt")
    locator = Locator()

    def find(mask: str) -> str | None:
        spellings = (mask, mask.replace("/removal/", "/remove/"), mask.replace("/remove/", "/removal/"))
        return next(filter(None, (locator.find(path.lstrip("/"), root) for path in spellings)), None)

    def entry(image: str) -> Entry:
        probe = stem(image).lower()
        masks = [row.mask for row in rows.get(probe, ()) if row.mask]
        if not masks:
            if any(row.authentic for row in rows.get(probe, ())):
                return Entry(image)
            return Entry(image, fault="no reference file gives it a mask or calls it authentic")
        masks.sort(key=lambda mask: stem(mask) != stem(published.get(probe, "")))
        mask = next(filter(None, map(find, masks)), None)
        if mask is None:
            return Entry(image, fault=f"its mask {masks[0]} is missing")
        return Entry(image, mask, remark="in several reference rows, counted once" if len(masks) > 1 else "")

    images = list_files(folders["probe"])
    absent = sorted(rows.keys() - {stem(image).lower() for image in images})
    notes = count_note(absent, "listed images that are not in this download")
    return Listing(benchmarks.NIST16, root, [entry(image) for image in images], notes)


def _pscc(root: str, folders: dict[str, str]) -> Listing | None:
    locator = Locator()
    lists = [
        file
        for folder in (root, *folders.values())
        for name in ("authentic.txt", "fake.txt")
        if Path(file := f"{folder}/{name}").is_file()
    ]
    if not lists:
        return None
    entries, absent = [], []
    for file in lists:
        folder, lines = parent(file), Path(file).read_text("utf-8-sig", "surrogateescape").splitlines()
        written = [line.strip().strip('"').replace("\\", "/") for line in lines if line.strip()]
        images = [locator.find(line, folder) for line in written]
        if not written:
            raise UserError(f"{file} is empty. Restore it from the download, or move its folder out.")
        if not any(images):
            raise UserError(
                f"None of the images in {file} exists, such as {written[0]!r}. Expected UTF-8 text with one "
                "path per line, relative to that folder. Unpack the images, or move the folder out."
            )
        for line, image in zip(written, images, strict=True):
            if image is None:
                absent.append(line)
            elif stem(file) == "authentic":
                entries.append(Entry(image))
            else:
                entries.append(_pscc_forgery(image, folder, locator))
    notes = count_note(absent, "listed images that are not in this download")
    return Listing("PSCC-Net synthetic", root, entries, notes)


def _pscc_forgery(image: str, folder: str, locator: Locator) -> Entry:
    # Only below the list's folder: the path above it may contain "fake" too.
    same_extension = image.removeprefix(f"{folder}/").replace("fake", "mask")
    names = [f"{without_extension(same_extension)}.png", same_extension]
    if base_name(folder).lower() == "copymove":
        names.reverse()
    for name in names:
        if (mask := locator.find(name, folder)) not in (None, image):
            return Entry(image, mask)
    return Entry(image, fault=f"its mask {names[0]} is missing")


def _imd2020(root: str, folders: dict[str, str]) -> Listing | None:
    def ending(files: list[str], suffix: str) -> list[str]:
        return [path for path in files if stem(path).lower().endswith(suffix)]

    def is_case(folder: str) -> bool:
        files = list_files(folder, recursive=False)
        return bool(ending(files, "_mask")) and len(ending(files, "_mask")) < len(files)

    votes = [is_case(folder) for folder in islice(folders.values(), 20)]
    if 2 * sum(votes) < max(1, len(votes)) and not is_case(root):
        return None
    files = list_files(root)
    masks, originals = ending(files, "_mask"), ending(files, "_orig")
    forged = sorted(set(files).difference(masks, originals))
    entries, orphans = pair_by_name(root, forged, root, masks)
    return Listing("masks beside images", root, entries + [Entry(path) for path in originals], _orphans(orphans))


_LAYOUTS = (_tampered_and_truth, _coverage, _columbia, _nist16, _pscc, _imd2020)


def _search(folder: str, depth: int) -> list[Listing]:
    folders = subfolders(folder)
    for layout in _LAYOUTS:
        if listing := layout(folder, folders):
            return [listing]
    return [found for path in folders.values() for found in _search(path, depth - 1)] if depth else []


def list_folder(folder: str) -> Listing:
    """The one dataset in the folder, or in the wrapper folders that its archive unpacked to."""
    found = _search(folder, _WRAPPERS)
    if len(found) > 1:
        roots = ", ".join(listing.root.removeprefix(f"{folder}/") for listing in found[:8])
        raise UserError(
            f"{folder} holds {len(found)} datasets ({roots}). Name one, or list them in a JSON file as "
            '{"name": "path", ...}.'
        )
    if not found:
        seen = ", ".join(f"{base_name(path)}/" for path in islice(subfolders(folder).values(), 8))
        raise UserError(
            f"{folder} is not a dataset that is known here: it has {seen or 'no subfolders'}. Expected Tp/ "
            "(forgeries) beside Gt/ (masks of the same names) and optionally Au/ (authentic images); CASIA "
            "with its groundtruth folder, COVERAGE, Columbia, NIST16, IMD2020 or PSCC-Net's synthetic set "
            "as downloaded; or a BenCo JSON list."
        )
    return found[0]
