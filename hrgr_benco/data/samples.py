"""What a dataset is once it has been listed: paths and facts, no pixels."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from hrgr_benco.errors import UserError


class Encoding(Enum):
    """The colour of the tampered pixels in a mask file."""

    WHITE = "white"
    BLACK = "black"
    GREEN = "green"


class Fit(Enum):
    """How a mask that was published at the wrong size is brought onto its image."""

    TURN = "turned a quarter counter-clockwise"
    RESIZE = "resized to the image"
    LEFT = "cropped to its left columns"
    BOTTOM = "cropped to its bottom rows"
    FROM_150 = "cropped from x = 150"


@dataclass(frozen=True)
class Sample:
    image: Path
    mask: Path | None
    """None for an authentic image."""
    name: str
    """Unique within the set: a relative POSIX path, safe to mirror under an output folder."""
    group: str = ""
    """The source photo, whose forgeries belong on one side of a split. Defaults to the name."""
    encoding: Encoding = Encoding.WHITE
    fit: Fit | None = None
    benchmark: str = ""
    """The public dataset that the files are known to come from, if any."""

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.name)


@dataclass(frozen=True)
class Problem:
    """An image that cannot be used, and why."""

    path: Path
    cause: str

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@dataclass(frozen=True)
class SampleSet:
    name: str
    source: str
    layout: str
    samples: tuple[Sample, ...]
    problems: tuple[Problem, ...] = ()
    corrections: tuple[str, ...] = ()
    balanced: bool = False
    """Whether training should draw from this set as often as from each of the others."""


class Entry(NamedTuple):
    """An image as a layout lists it. Paths are absolute strings, which are much cheaper than `Path`."""

    image: str
    mask: str | None = None
    fault: str = ""
    """Why the image cannot be used, if it cannot."""
    remark: str = ""
    """What the user should know about how it was paired."""


class Listing(NamedTuple):
    layout: str
    root: str
    entries: list[Entry]
    notes: list[str]


class UnusableFile(UserError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"

    def problem_of(self, sample: Sample) -> Problem:
        return Problem(sample.image, self.cause if self.path == sample.image else f"mask {self}")
