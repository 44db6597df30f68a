"""What a run trains on and validates on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hrgr_benco.config.settings import TrainSettings
from hrgr_benco.data.images import find_images
from hrgr_benco.data.samples import Sample, SampleSet
from hrgr_benco.data.synth import write_forgeries
from hrgr_benco.engine.sets import image_marks, open_all, quick_fingerprint, require_testable, vet_all
from hrgr_benco.engine.world import World
from hrgr_benco.errors import UserError
from hrgr_benco.files import staged_folder

_LARGEST_VALIDATION_SET = 500


def hold_out(samples: Sequence[Sample], count: int, seed: int) -> tuple[list[Sample], list[Sample]]:
    """(kept, held out): whole source photos, until about `count` forgeries are out. Some forgery is always kept."""
    groups: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        groups[sample.group].append(sample)
    names = sorted(name for name, members in groups.items() if any(sample.mask for sample in members))
    held, forgeries = set(), 0
    for index in np.random.default_rng(seed).permutation(len(names))[:-1]:
        if forgeries < count:
            held.add(names[index])
            forgeries += sum(sample.mask is not None for sample in groups[names[index]])
    return [s for s in samples if s.group not in held], [s for s in samples if s.group in held and s.mask]


@dataclass(frozen=True)
class Sources:
    """The datasets of a run, listed but not yet read."""

    training: list[SampleSet]
    photos: list[SampleSet]
    validation: list[SampleSet]
    testing: list[SampleSet]

    @classmethod
    def open(cls, settings: TrainSettings) -> "Sources":
        photos = []
        for folder in settings.synthetic_photos:
            samples = tuple(Sample(path.absolute(), None, path.as_posix()) for path in find_images(folder))
            photos.append(SampleSet(f"photos in {Path(folder).resolve().name}", folder, "photos", samples))
        training, validation, testing = map(
            open_all, (settings.data_path, settings.val_data_path, settings.test_data_path)
        )
        return cls(training, photos, validation, testing)


@dataclass(frozen=True)
class TrainingData:
    pools: list[list[Sample]]
    """Drawn from in turn: one pool, or one for each source of a balanced list."""
    photos: list[Path]
    validation: list[SampleSet]
    testing: list[SampleSet]
    record: list[dict[str, Any]]
    """For results.json."""
    marks: np.ndarray
    """Of every image that is trained or validated on."""

    @property
    def epoch_size(self) -> int:
        return sum(map(len, self.pools)) or len(self.photos)


def _validation_size(available: int, settings: TrainSettings) -> int:
    return min(max(1, round(available * settings.val_fraction)), _LARGEST_VALIDATION_SET)


def _synthetic_validation(photos: list[Path], settings: TrainSettings, folder: Path, world: World) -> list[SampleSet]:
    if world.leads and not folder.exists():
        with staged_folder(folder) as staging:
            count = min(8 * len(photos), _LARGEST_VALIDATION_SET)
            write_forgeries(photos, staging, count, settings.seed, settings.image_size)
    world.gather(None)
    return open_all([str(folder)])


def prepare(sources: Sources, settings: TrainSettings, output_dir: Path, world: World) -> TrainingData:
    training, photo_sets, validation, testing = (vet_all(sets, world) for sets in vars(sources).values())
    require_testable(testing, settings.skip_bad)
    require_testable([*training, *photo_sets, *validation], skip_bad=True)
    if left_out := sum(len(found.problems) for found in (*training, *photo_sets, *validation)):
        world.say(f"Leaving out {left_out} unusable pair(s).")
    photos = [sample.image for found in photo_sets for sample in found.samples]
    everything = [sample for found in (*training, *photo_sets, *validation) for sample in found.samples]

    if not settings.val_data_path:
        forgeries = [sum(sample.mask is not None for sample in found.samples) for found in training]
        wanted = _validation_size(sum(forgeries), settings)
        for index, found in enumerate(training):
            kept, held = hold_out(found.samples, -(-wanted * forgeries[index] // max(sum(forgeries), 1)), settings.seed)
            training[index] = replace(found, samples=tuple(kept))
            if held:
                validation.append(replace(found, name=f"{found.name} held out", samples=tuple(held), problems=()))
        if not validation and len(photos) > 1:
            photos = [photos[index] for index in np.random.default_rng(settings.seed).permutation(len(photos))]
            count = min(_validation_size(len(photos), settings), len(photos) - 1)
            photos, held_photos = photos[count:], photos[:count]
            folder = output_dir / f"synthetic_validation_{quick_fingerprint(everything)[:6]}"
            validation = _synthetic_validation(held_photos, settings, folder, world)
    if not any(sample.mask for found in validation for sample in found.samples):
        raise UserError(
            "Validation needs a tampered image. Give --val_data_path, or training data with forgeries of at least "
            "two photos."
        )

    def files(sets: list[SampleSet]) -> set[Path]:
        return {sample.image for found in sets for sample in found.samples}

    if settings.val_data_path and (shared := files(validation) & files(testing)):
        raise UserError(
            f"{len(shared)} test image(s), such as {min(shared)}, are in --val_data_path. A checkpoint chosen on "
            "the test set scores too high. Leave out --val_data_path to validate on a part of the training data."
        )
    balanced = any(found.balanced for found in training)
    pools = [list(found.samples) for found in training] if balanced else [[s for f in training for s in f.samples]]
    record = [
        {
            "name": found.name,
            "images": len(found.samples),
            "skipped": len(found.problems),
            "fingerprint": quick_fingerprint(found.samples),
        }
        for found in (*training, *photo_sets)
    ]
    return TrainingData([pool for pool in pools if pool], photos, validation, testing, record, image_marks(everything))
