"""Reading the folders that `benco test` and `benco robust` write."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic

from hrgr_benco.errors import UserError, did_you_mean
from hrgr_benco.report.csv_text import read_csv
from hrgr_benco.report.scores import PIXEL_SCORES

PROVENANCE = ("training_data", "training", "starting_weights", "checkpoint_choice")


class _Model(pydantic.BaseModel):
    name: str
    arguments: dict[str, Any] | None = None
    parameters: int | None = None
    flops: float | None = None
    ms_per_image: float | None = None
    device: str | None = None


class _Tested(pydantic.BaseModel, extra="allow"):
    images: int
    authentic: int = 0
    skipped: int = 0
    fingerprint: str


class _Degraded(pydantic.BaseModel, extra="allow"):
    fingerprint: str
    clean: dict[str, Any]
    curves: list[dict[str, Any]]


class _Protocol(pydantic.BaseModel, extra="allow"):
    name: str
    threshold: float


class _File(pydantic.BaseModel, extra="allow"):
    format_version: Literal[1]
    model: _Model
    protocol: _Protocol


class _ResultsFile(_File):
    datasets: dict[str, _Tested]


class _RobustnessFile(_File):
    datasets: dict[str, _Degraded]
    seed: int


@dataclass(frozen=True)
class Images:
    """One dataset's rows of per_image.csv, sorted by name so that two results line up."""

    tampered: list[str]
    authentic: list[str]
    pixel_scores: np.ndarray
    """(tampered, len(PIXEL_SCORES)), NaN where undefined."""
    tampered_scores: np.ndarray
    authentic_scores: np.ndarray


@dataclass(frozen=True)
class Result:
    """A results.json with its per-image scores, or a robustness.json, which has none."""

    label: str
    folder: Path
    model: dict[str, Any]
    protocol: dict[str, Any]
    datasets: dict[str, dict[str, Any]]
    """Each entry also has its `name` in the files, which may differ from its key."""
    images: dict[str, Images]
    seed: int | None = None


def _read(path: Path, form: type[_File]) -> Result:
    remedy = "Run the command that wrote it again, with this version of hrgr_benco."
    try:
        content = form.model_validate(json.loads(path.read_bytes())).model_dump()
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "the top level"
        raise UserError(f"{path} is not in our format, at {where}: {fault['msg']}. {remedy}") from error
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON: {error}. {remedy}") from error
    datasets = {name: {**entry, "name": name} for name, entry in content["datasets"].items()}
    model = content["model"]
    return Result(model["name"], path.parent, model, content["protocol"], datasets, {}, content.get("seed"))


def _numbers(rows: list[dict[str, str]], columns: Sequence[str]) -> np.ndarray:
    return np.array([[float(row[key] or "nan") for key in columns] for row in rows]).reshape(-1, len(columns))


def _read_test(folder: Path) -> Result:
    result = _read(folder / "results.json", _ResultsFile)
    path, remedy = folder / "per_image.csv", "Run `benco test` again."
    if not path.is_file():
        raise UserError(f"{path} is missing, and the intervals need it. {remedy}")
    try:
        groups: dict[tuple[str, float], list[dict[str, str]]] = {}
        for row in sorted(read_csv(path), key=lambda row: row["name"]):
            groups.setdefault((row["dataset"], float(row["label"])), []).append(row)
        for name, entry in result.datasets.items():
            tampered, authentic = groups.get((name, 1), []), groups.get((name, 0), [])
            if (len(tampered), len(authentic)) != (entry["images"], entry["authentic"]):
                raise UserError(
                    f"{path} lists {len(tampered)} tampered and {len(authentic)} authentic images of {name}, "
                    f"but results.json has {entry['images']} and {entry['authentic']}. {remedy}"
                )
            result.images[name] = Images(
                [row["name"] for row in tampered],
                [row["name"] for row in authentic],
                _numbers(tampered, list(PIXEL_SCORES)),
                _numbers(tampered, ["image_score"])[:, 0],
                _numbers(authentic, ["image_score"])[:, 0],
            )
    except KeyError as error:
        raise UserError(f"{path} lacks the column {error}. {remedy}") from error
    except ValueError as error:
        raise UserError(f"{path} has a cell that is not a number ({error}). {remedy}") from error
    return result


def _same_model(first: Result, second: Result) -> bool:
    return all(first.model[key] == second.model[key] for key in ("name", "arguments")) and all(
        first.protocol.get(key) == second.protocol.get(key) for key in PROVENANCE
    )


def _distinct_labels(results: Sequence[Result]) -> dict[Path, str]:
    """Each folder's model name, followed by the part of its path that tells namesakes apart."""
    labels = {}
    for result in results:
        namesakes = [other.folder.resolve().parts for other in results if other.label == result.label]
        parts = result.folder.resolve().parts
        depth = 1
        while sum(other[-depth:] == parts[-depth:] for other in namesakes) > 1:
            depth += 1
        shared = 0
        while shared < depth - 1 and all(other[-shared - 1] == parts[-shared - 1] for other in namesakes):
            shared += 1
        telling = Path(*parts[-depth : len(parts) - shared]).as_posix()
        suffix = f" ({telling})" if len(namesakes) > 1 else ""
        labels[result.folder] = result.label + suffix
    return labels


def _default_labels(tests: Sequence[Result], robust: Sequence[Result]) -> dict[Path, str]:
    """A folder of robustness alone takes the label of its model's test, if only one pairing is possible."""
    tested, degraded = {test.folder for test in tests}, {result.folder for result in robust}
    alone = [result for result in robust if result.folder not in tested]
    owners = {}
    for result in alone:
        candidates = [test for test in tests if test.folder not in degraded and _same_model(test, result)]
        if len(candidates) == 1 and sum(_same_model(other, result) for other in alone) == 1:
            owners[result.folder] = candidates[0].folder
    labels = _distinct_labels([*tests, *(result for result in alone if result.folder not in owners)])
    return labels | {folder: labels[owner] for folder, owner in owners.items()}


def _check_labels(tests: Sequence[Result], robust: Sequence[Result]) -> None:
    for results in (tests, robust):
        seen: dict[str, Path] = {}
        for result in results:
            if seen.setdefault(result.label, result.folder) != result.folder:
                raise UserError(
                    f"{seen[result.label]} and {result.folder} are both labelled {result.label}. "
                    "Give --labels that differ."
                )
    by_label = {test.label: test for test in tests}
    for result in robust:
        if (test := by_label.get(result.label)) and not _same_model(test, result):
            raise UserError(
                f"{result.folder / 'robustness.json'} and {test.folder / 'results.json'} come from different "
                "models or training runs. Keep them in separate folders, under separate labels."
            )


def _with_shared_dataset_names(results: Sequence[Result]) -> list[Result]:
    """The same images go by one name, even if one result reached them through another folder or list."""
    first_names: dict[str, str] = {}
    renamed = []
    for result in results:
        names: dict[str, str] = {}
        for name, entry in result.datasets.items():
            shared = first_names.setdefault(entry["fingerprint"], name)
            names[name] = name if shared in result.datasets or shared in names.values() else shared
        datasets = {names[name]: entry for name, entry in result.datasets.items()}
        images = {names[name]: rows for name, rows in result.images.items()}
        renamed.append(replace(result, datasets=datasets, images=images))
    return renamed


def dataset_names(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(name for result in results for name in result.datasets))


def read_results(
    folders: Sequence[Path], labels: Sequence[str] | None = None, datasets: Sequence[str] | None = None
) -> tuple[list[Result], list[Result]]:
    """The test results and the robustness results in `folders`, labelled, and cut down to `datasets`."""
    if labels is not None and len(labels) != len(folders):
        raise UserError(f"--labels has {len(labels)} names for {len(folders)} folders. Give one for each.")
    resolved = [folder.resolve() for folder in folders]
    for folder in folders:
        if resolved.count(folder.resolve()) > 1:
            raise UserError(f"{folder} is given twice.")
        if not (folder / "results.json").is_file() and not (folder / "robustness.json").is_file():
            inside = next(folder.glob("*/results.json"), None)
            hint = f" Did you mean {inside.parent}?" if inside else ""
            raise UserError(
                f"{folder} is not a folder with a results.json or a robustness.json. "
                f"Give the --output_dir of `benco test` or `benco robust`.{hint}"
            )
    tests = [_read_test(folder) for folder in folders if (folder / "results.json").is_file()]
    robust = [_read(path, _RobustnessFile) for f in folders if (path := f / "robustness.json").is_file()]
    label_of = dict(zip(folders, labels, strict=True)) if labels else _default_labels(tests, robust)

    results = _with_shared_dataset_names([*tests, *robust])
    known = dataset_names(results)
    for name in datasets or ():
        if name not in known:
            raise UserError(f"No result covers {name}, only {', '.join(known)}.{did_you_mean(name, known)}")
    results = [
        replace(
            result,
            label=label_of[result.folder],
            datasets={name: entry for name, entry in result.datasets.items() if name in (datasets or known)},
        )
        for result in results
    ]
    tests, robust = results[: len(tests)], results[len(tests) :]
    _check_labels(tests, robust)
    return tests, robust
