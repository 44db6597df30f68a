"""The cases that a comparison shows: image, truth and each model's map, as embedded thumbnails."""

import base64
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from hrgr_benco.data.images import encode_jpeg, read_image
from hrgr_benco.errors import UserError
from hrgr_benco.report.comparison import Comparison
from hrgr_benco.report.fairness import same_images
from hrgr_benco.report.results import Result, dataset_names
from hrgr_benco.report.scores import PIXEL_SCORES

_THUMBNAIL_SIDE = 320

# Where one result keeps the pictures of an image: (dataset, name) -> "image", "truth" or "map" -> file.
_Files = dict[tuple[str, str], dict[str, Path]]


@dataclass(frozen=True)
class Picture:
    caption: str
    uri: str | None
    """None when the file is missing or unreadable."""


@dataclass(frozen=True)
class Group:
    title: str
    cases: list[tuple[str, list[Picture]]]


def data_uri(content: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def _thumbnail(candidates: Sequence[Path | None]) -> str | None:
    for path in filter(None, candidates):
        try:
            pixels = read_image(path)
        except (UserError, OSError):
            continue
        scale = min(1, _THUMBNAIL_SIDE / max(pixels.shape[:2]))
        size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
        return data_uri(encode_jpeg(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), 85), "jpeg")
    return None


def _files(result: Result) -> _Files:
    """Empty if the list is missing or damaged: the report then marks the pictures as not available."""
    try:
        return {
            (entry["dataset"], entry["name"]): {
                role: result.folder / entry[role] for role in ("image", "truth", "map") if entry.get(role)
            }
            for entry in json.loads((result.folder / "gallery.json").read_bytes())
        }
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _top(values: np.ndarray, count: int, taken: Sequence[int] = ()) -> list[int]:
    order = np.argsort(-values, kind="stable")[: count + len(taken)].tolist()
    return [index for index in order if index not in taken and not np.isnan(values[index])][:count]


def _groups(dataset: str, tests: Sequence[Result], files: dict[str, _Files], score: str, count: int) -> Iterator[Group]:
    def case(name: str, captions: list[str], tampered: bool) -> tuple[str, list[Picture]]:
        found = [files[test.label].get((test.datasets[dataset]["name"], name), {}) for test in tests]
        shared = ("image", "truth") if tampered else ("image",)
        pictures = [Picture(role.title(), _thumbnail([own.get(role) for own in found])) for role in shared]
        for test, own, caption in zip(tests, found, captions, strict=True):
            pictures.append(Picture(f"{test.label}: {caption}", _thumbnail([own.get("map")])))
        return name, pictures

    images, heading = tests[0].images[dataset], PIXEL_SCORES[score]
    column = list(PIXEL_SCORES).index(score)
    scores = np.stack([test.images[dataset].pixel_scores[:, column] for test in tests], axis=1)
    best = _top(scores.mean(1), min(count, (len(scores) + 1) // 2))
    worst = _top(-scores.mean(1), count, best)
    disputed = _top(np.ptp(scores, axis=1), count, best + worst) if len(tests) > 1 else []
    for title, chosen in (
        (f"best cases, by mean {heading}", best),
        (f"worst cases, by mean {heading}", worst),
        (f"other cases where {heading} differs most", disputed),
    ):
        cases = [case(images.tampered[i], [f"{heading} {s:.3f}" for s in scores[i]], True) for i in chosen]
        yield Group(f"{dataset}: {title}", cases)

    scores = np.stack([test.images[dataset].authentic_scores for test in tests], axis=1)
    chosen = _top(scores.mean(1), count)
    cases = [case(images.authentic[i], [f"image score {s:.3f}" for s in scores[i]], False) for i in chosen]
    yield Group(f"{dataset}: most suspected authentic images", cases)


def gallery(comparison: Comparison, count: int) -> list[Group]:
    """Up to `count` cases in each group, over the models that saw the same images as the first."""
    files = {test.label: _files(test) for test in comparison.tests}
    score = comparison.rank_by if comparison.rank_by in PIXEL_SCORES else "f1"
    groups: list[Group] = []
    for dataset in dataset_names(comparison.tests):
        first = next(test for test in comparison.tests if dataset in test.datasets)
        tests = [test for test in comparison.tests if same_images(first, test, dataset)]
        groups += (group for group in _groups(dataset, tests, files, score, count) if group.cases)
    return groups
