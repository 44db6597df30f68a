"""What each paper trains on and tests on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    folder: str
    """Under DATA_ROOT."""
    selection: str
    images: int | None
    """How many forgeries the papers use, where they say."""

    def __str__(self) -> str:
        return self.folder + self.selection


@dataclass(frozen=True)
class Stage:
    recipe: str
    data: Source


@dataclass(frozen=True)
class Plan:
    """Training stages, each starting from the one before, and the test that follows them."""

    stages: tuple[Stage, ...]
    test: Source
    test_size: tuple[str, ...] = ()
    """Flags for a test input that is not the training size."""

    @property
    def sources(self) -> list[Source]:
        return [*(stage.data for stage in self.stages), self.test]


def _forgeries(folder: str, images: int, split: str = "") -> Source:
    return Source(folder, f"@{split}@tampered" if split else "@tampered", images)


# One of CASIA v1's 921 forgeries has no mask.
_CASIA1, _CASIA2 = _forgeries("CASIA1", 920), _forgeries("CASIA2", 5123)
_COVERAGE_TRAIN, _COVERAGE_TEST = _forgeries("COVERAGE", 75, "train"), _forgeries("COVERAGE", 25, "test")
_NIST16_TRAIN, _NIST16_TEST = _forgeries("NIST16", 404, "train"), _forgeries("NIST16", 160, "test")
_COLUMBIA_TRAIN, _COLUMBIA_TEST = _forgeries("Columbia", 90, "train"), _forgeries("Columbia", 90, "test")
_PRETRAIN = Stage("pretrain", Source("PSCC", "", None))
_SQUARE_512 = ("--resize", "square", "--image_size", "512")
_SQUARE_1024 = ("--resize", "square", "--image_size", "1024")
_ASPECT_512 = ("--resize", "aspect", "--image_size", "512")

PLANS: dict[str, dict[str, Plan]] = {
    "pretrained": {
        "CASIA": Plan((_PRETRAIN,), _CASIA1, _SQUARE_512),
        "COVERAGE": Plan((_PRETRAIN,), _forgeries("COVERAGE", 100), _SQUARE_1024),
        "NIST16": Plan((_PRETRAIN,), _forgeries("NIST16", 564), _ASPECT_512),
        "Columbia": Plan((_PRETRAIN,), _forgeries("Columbia", 180), _ASPECT_512),
        "IMD2020": Plan((_PRETRAIN,), _forgeries("IMD2020", 2010), _ASPECT_512),
    },
    "finetuned": {
        "CASIA": Plan((_PRETRAIN, Stage("finetune_casia", _CASIA2)), _CASIA1, _SQUARE_512),
        "COVERAGE": Plan((_PRETRAIN, Stage("finetune_coverage", _COVERAGE_TRAIN)), _COVERAGE_TEST, _SQUARE_1024),
        "NIST16": Plan((_PRETRAIN, Stage("finetune_nist16", _NIST16_TRAIN)), _NIST16_TEST, _ASPECT_512),
    },
    "hgcn": {
        "CASIA": Plan((Stage("hgcn_casia", _CASIA2),), _CASIA1),
        "COVERAGE": Plan((Stage("hgcn_coverage", _COVERAGE_TRAIN),), _COVERAGE_TEST),
        "NIST16": Plan((Stage("hgcn_nist16", _NIST16_TRAIN),), _NIST16_TEST),
        "Columbia": Plan((Stage("hgcn_columbia", _COLUMBIA_TRAIN),), _COLUMBIA_TEST),
    },
}
