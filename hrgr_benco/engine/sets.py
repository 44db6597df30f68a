"""Opening, vetting and identifying the datasets of a run."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hrgr_benco.data.parallel import map_in_threads
from hrgr_benco.data.samples import Sample, SampleSet
from hrgr_benco.data.sources import open_sets
from hrgr_benco.data.vetting import vet
from hrgr_benco.engine.world import World
from hrgr_benco.errors import UserError


def open_all(sources: Iterable[str]) -> list[SampleSet]:
    """The sets of all sources, under distinct names that are safe as folder names."""
    sets: dict[str, SampleSet] = {}
    for source in sources:
        for found in open_sets(source):
            base = name = found.name.replace("/", "_").replace("\\", "_").strip(". ") or "dataset"
            copies = 1
            while name.lower() in sets:
                copies += 1
                name = f"{base}_{copies}"
            sets[name.lower()] = replace(found, name=name)
    return list(sets.values())


def vet_all(sets: Sequence[SampleSet], world: World) -> list[SampleSet]:
    """Decode every pair, each process its share, and list the corrections and the unusable pairs."""
    vetted = []
    for found in sets:
        share = replace(found, samples=found.samples[world.rank :: world.size], problems=())
        problems = sorted((p for part in world.gather(vet(share).problems) for p in part), key=str)
        unusable = {problem.path for problem in problems}
        samples = tuple(sample for sample in found.samples if sample.image not in unusable)
        vetted.append(replace(found, samples=samples, problems=(*found.problems, *problems)))
        forged = sum(sample.mask is not None for sample in samples)
        world.say(f"{found.name}: {forged} tampered and {len(samples) - forged} authentic images")
        for line in (*found.corrections, *(f"unusable: {problem}" for problem in vetted[-1].problems)):
            world.say(f"  {line}")
    return vetted


def require_testable(sets: Sequence[SampleSet], skip_bad: bool) -> None:
    for found in sets:
        if found.problems and not skip_bad:
            raise UserError(
                f"{found.name} has {len(found.problems)} unusable pair(s), such as {found.problems[0]}. "
                "Mend them, or pass --skip_bad to score the rest."
            )
        if not found.samples:
            raise UserError(f"{found.name} has no usable image.")


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(parts))).hexdigest()[:16]


def content_fingerprint(samples: Sequence[Sample]) -> str:
    """The same for the same files, wherever they lie and in whatever order."""

    def digest(sample: Sample) -> bytes:
        files = [sample.image, sample.mask] if sample.mask else [sample.image]
        return b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)

    return _digest(map_in_threads(digest, samples))


def image_marks(samples: Iterable[Sample]) -> np.ndarray:
    """An int64 for each image from its file's name and size: quick enough for a training set of any size."""
    marks = (os.fsencode(f"{sample.image.name} {sample.image.stat().st_size}") for sample in samples)
    return np.frombuffer(b"".join(hashlib.sha256(mark).digest()[:8] for mark in marks), "<i8").copy()


def quick_fingerprint(samples: Iterable[Sample]) -> str:
    return _digest(mark.tobytes() for mark in image_marks(samples))
