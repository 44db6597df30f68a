"""Finding every unusable pair before work starts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from hrgr_benco.data.images import find_images
from hrgr_benco.data.masks import read_pair
from hrgr_benco.data.parallel import WORKERS, map_in_threads
from hrgr_benco.data.samples import Problem, Sample, SampleSet, UnusableFile
from hrgr_benco.errors import UserError

Finding = TypeVar("Finding")


def require_marks(sample: Sample, mask: np.ndarray) -> None:
    if sample.mask is not None and not mask.any():
        cause = f'its mask {sample.mask} is empty; an authentic image belongs in Au/, or has the mask "Negative"'
        raise UnusableFile(sample.image, cause)


def examine(
    sample_set: SampleSet, look: Callable[[Sample], Finding], workers: int = WORKERS
) -> tuple[SampleSet, list[Finding]]:
    """The set without the samples that `look` cannot read, and what it found in each of the others."""

    def attempt(sample: Sample) -> Finding | Problem:
        try:
            return look(sample)
        except UnusableFile as error:
            return error.problem_of(sample)

    samples, findings, problems = [], [], list(sample_set.problems)
    outcomes: Iterator[Finding | Problem] = map_in_threads(attempt, sample_set.samples, workers)
    for sample, outcome in zip(sample_set.samples, outcomes, strict=True):
        if isinstance(outcome, Problem):
            problems.append(outcome)
        else:
            samples.append(sample)
            findings.append(outcome)
    return replace(sample_set, samples=tuple(samples), problems=tuple(problems)), findings


def vet(sample_set: SampleSet) -> SampleSet:
    """Decode every pair and move the unusable ones to `problems`."""

    def decode(sample: Sample) -> None:
        require_marks(sample, read_pair(sample)[1])

    return examine(sample_set, decode)[0]


def readable_photos(folder: Path) -> tuple[list[Path], tuple[Problem, ...]]:
    """The images under a folder that decode, and what is wrong with the others."""
    samples = tuple(Sample(path, None, path.relative_to(folder).as_posix()) for path in find_images(folder))
    vetted = vet(SampleSet(folder.name, str(folder), "photos", samples))
    if not vetted.samples:
        example = f" One that is not: {vetted.problems[0]}." if vetted.problems else ""
        raise UserError(f"{folder} holds no readable photo.{example}")
    return [sample.image for sample in vetted.samples], vetted.problems
