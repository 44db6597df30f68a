"""From a path that a user typed to sets of samples. Nothing is decoded here."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from hrgr_benco.data.benchmarks import CASIA1_MASKLESS, Facts, Recogniser, split_of
from hrgr_benco.data.folders import Locator, base_name, stem
from hrgr_benco.data.layouts import count_note, list_folder
from hrgr_benco.data.lists import Collection, read_list, search_bases
from hrgr_benco.data.samples import Encoding, Entry, Listing, Problem, Sample, SampleSet
from hrgr_benco.errors import UserError, did_you_mean

SELECTORS = ("train", "test", "tampered")
_SUFFIX = re.compile(rf"(.+?)((?:@(?:{'|'.join(SELECTORS)}))*)", re.DOTALL)


def open_sets(source: str | Path) -> list[SampleSet]:
    """The sets of a dataset folder or a BenCo JSON list, which may end in @train, @test or @tampered."""
    path, suffix = _locate(str(source), (Path.cwd().as_posix(),))
    content = _read(path)
    if isinstance(content, Listing):
        return [_build(content, _name_of(path) + suffix, str(source), suffix)]

    sets: dict[str, SampleSet] = {}
    for given_name, written in content.members:
        member, own_suffix = _locate(written, search_bases(path), f" (named in {path})")
        listing = _read(member)
        if isinstance(listing, Collection):
            raise UserError(f"{path} names {member}, another list of datasets. Name those datasets directly.")
        name = wanted = (given_name or _name_of(member) + own_suffix) + suffix
        copies = 1
        while name in sets:
            copies += 1
            name = f"{wanted}-{copies}"
        built = _build(listing, name, f"{member}{own_suffix}{suffix}", own_suffix + suffix)
        sets[name] = replace(built, balanced=content.balanced)
    return list(sets.values())


def _locate(written: str, bases: tuple[str, ...], context: str = "") -> tuple[Path, str]:
    """The existing path and its selectors. A folder that is really called `x@test` is taken as it is."""
    parts = _SUFFIX.fullmatch(written.strip())
    if parts is None:
        raise UserError("The dataset path is empty. Expected a dataset folder or a BenCo JSON list.")
    locator = Locator()
    for path, suffix in ((written, ""), parts.groups()):
        if found := locator.find(path, *bases):
            return Path(found), suffix
    path, _, selector = written.rpartition("@")
    if path and locator.find(path, *bases):
        raise UserError(
            f"Unknown selector @{selector} in {written}{context}: there are @train, @test and @tampered."
            + did_you_mean(selector, SELECTORS)
        )
    raise UserError(f"{parts[1]}{context} does not exist. Expected a dataset folder or a BenCo JSON list.")


def _read(path: Path) -> Listing | Collection:
    if path.is_dir():
        return list_folder(path.as_posix())
    if path.suffix.lower() != ".json":
        raise UserError(f"{path} is neither a folder nor a .json list. If it is an archive, unpack it first.")
    return read_list(path)


def _name_of(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def _each_image_once(entries: list[Entry]) -> list[Entry]:
    by_image: dict[str, Entry] = {}
    for entry in entries:
        first = by_image.setdefault(entry.image, entry)
        if first is entry or first.fault:
            continue
        if (first.mask, first.fault) == (entry.mask, entry.fault):
            by_image[entry.image] = first._replace(remark="listed more than once, counted once")
        else:
            by_image[entry.image] = Entry(entry.image, fault="listed with different masks; keep one")
    return sorted(by_image.values(), key=lambda entry: entry.image)


def _select(known: list[tuple[Entry, Facts]], suffix: str, source: str) -> list[tuple[Entry, Facts]]:
    for selector in suffix.split("@")[1:]:
        if selector == "tampered":
            known = [(entry, facts) for entry, facts in known if entry.mask or entry.fault]
            continue
        sides = [split_of(entry, facts.benchmark) for entry, facts in known]
        # An unusable image of unknown side stays, to be reported.
        for (entry, _), side in zip(known, sides, strict=True):
            if side is None and not entry.fault:
                raise UserError(
                    f"{source}: no published split covers {base_name(entry.image)}. @train and @test are for "
                    "COVERAGE, NIST16, Columbia and CASIA; for other data, write a JSON list for each side."
                )
        known = [item for item, side in zip(known, sides, strict=True) if side in (selector, None)]
    return known


def _build(listing: Listing, name: str, source: str, suffix: str) -> SampleSet:
    recogniser = Recogniser()
    everything = [(entry, recogniser.facts(entry)) for entry in _each_image_once(listing.entries)]
    known = _select(everything, suffix, source)
    if not known:
        hint = " CASIA's protocol trains on all of v2 and tests on all of v1."
        is_casia = any(facts.benchmark.startswith("CASIA") for _, facts in everything)
        raise UserError(f"{source} holds no images.{hint if is_casia else ''}")

    samples, problems, corrections = [], [], []
    remarks: dict[str, list[str]] = {}
    prefix = listing.root.rstrip("/") + "/"
    for entry, facts in known:
        if entry.fault:
            if stem(entry.image).lower() == CASIA1_MASKLESS:
                corrections.append(f"{base_name(entry.image)}: left out, as it has no mask (hence the usual 920)")
            else:
                problems.append(Problem(Path(entry.image), entry.fault))
            continue
        if facts.fit:
            corrections.append(f"{base_name(entry.image)}: mask {facts.fit.value}")
        if entry.remark:
            remarks.setdefault(f"images {entry.remark}", []).append(entry.image)
        if entry.mask and facts.encoding is not Encoding.WHITE:
            remarks.setdefault(f"masks read with {facts.encoding.value} as tampered", []).append(entry.mask)
        mask = Path(entry.mask) if entry.mask else None
        relative = entry.image.removeprefix(prefix).lstrip("/")
        samples.append(
            Sample(Path(entry.image), mask, relative, facts.group, facts.encoding, facts.fit, facts.benchmark)
        )
    corrections += [note for what, paths in remarks.items() for note in count_note(paths, what)]

    layout, benchmarks = listing.layout, Counter(sample.benchmark for sample in samples)
    if len(benchmarks) == 1 and "" not in benchmarks and layout != "JSON list":
        (layout,) = benchmarks
    return SampleSet(name, source, layout, tuple(samples), tuple(problems), (*corrections, *listing.notes))
