"""BenCo datasets over our samples.

BenCo's own `__getitem__` binarises the mask and draws its edge at the photo's full size, which takes seconds at
12 megapixels, so ours shrink first. Each item is a function of the seed and its index alone.
"""

import random
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from hrgr_benco.benco.inputs import blind_input, network_input
from hrgr_benco.benco.quiet import quietly
from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.data import augment
from hrgr_benco.data.geometry import Geometry, View
from hrgr_benco.data.images import read_image
from hrgr_benco.data.masks import read_pair
from hrgr_benco.data.perturb import Perturbation
from hrgr_benco.data.samples import Sample
from hrgr_benco.data.synth import forge, random_view

with quietly():
    from IMDLBenCo.datasets.abstract_dataset import AbstractDataset
    from IMDLBenCo.transforms import get_albu_transforms

_AUTHENTIC_SHARE_OF_SYNTHETIC = 0.15


class _SampleDataset(AbstractDataset):
    def __init__(self, samples: Sequence[Sample], spec: ModelSpec, geometry: Geometry) -> None:
        padded = geometry.resize in ("pad", "native")
        super().__init__(samples, is_padding=padded, is_resizing=not padded, output_size=(geometry.image_size,) * 2)
        self.samples, self.geometry = samples, geometry
        # Loader processes need no constructor, and where they are spawned a closure could not reach them.
        self.spec = replace(spec, build=nn.Identity, stock=None)

    def _init_dataset_path(self, samples: Sequence[Sample]) -> tuple[list[str], list[str]]:
        return [str(sample.image) for sample in samples], [str(sample.mask or "Negative") for sample in samples]


@contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """albumentations draws from the global generators."""
    states = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _benco_augmentation(image: np.ndarray, mask: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> View:
    with _seeded_globals(int(rng.integers(2**32))):
        changed = get_albu_transforms("train")(image=image, mask=mask)
    return augment.none(np.ascontiguousarray(changed["image"]), (changed["mask"] > 0).astype(np.uint8), geometry, rng)


@lru_cache(maxsize=64)
def _shuffled(count: int, seed: int, pool: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, pool, epoch]).permutation(count)


class TrainingStream(_SampleDataset):
    """An endless stream, indexed by position. Pools take turns, and each is reshuffled when it runs out."""

    def __init__(
        self,
        pools: Sequence[Sequence[Sample]],
        spec: ModelSpec,
        geometry: Geometry,
        augmentation: str,
        seed: int,
        photos: Sequence[Path] = (),
        synthetic_fraction: float = 0,
    ) -> None:
        super().__init__([sample for pool in pools for sample in pool], spec, geometry)
        self.pools, self.seed, self.photos = pools, seed, photos
        self.synthetic_fraction = 0 if not photos else synthetic_fraction if pools else 1
        self.augment = _benco_augmentation if augmentation == "benco" else augment.AUGMENTATIONS[augmentation]

    def _sample(self, position: int) -> Sample:
        turn, pool = divmod(position, len(self.pools))
        epoch, index = divmod(turn, len(self.pools[pool]))
        return self.pools[pool][_shuffled(len(self.pools[pool]), self.seed, pool, epoch)[index]]

    def _forgery(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pictures = [read_image(self.photos[index]) for index in rng.integers(len(self.photos), size=2)]
        side = 2 * self.geometry.image_size  # No augmentation keeps more detail than this.
        photo, donor = (random_view(x, side, rng) if min(x.shape[:2]) > side else x for x in pictures)
        return forge(photo, donor, rng, "authentic" if rng.random() < _AUTHENTIC_SHARE_OF_SYNTHETIC else None)

    def __getitem__(self, position: int) -> dict[str, Any]:
        rng = np.random.default_rng([self.seed, 1, position])
        # Forgeries are slotted in evenly, so that real samples still come in whole epochs.
        synthetic_before = int(position * self.synthetic_fraction)
        if int((position + 1) * self.synthetic_fraction) > synthetic_before:
            (image, mask), file = self._forgery(rng), None
        else:
            sample = self._sample(position - synthetic_before)
            (image, mask), file = read_pair(sample), sample.image
        return network_input(self.spec, self.augment(image, mask, self.geometry, rng), image, file)


class TestingSet(_SampleDataset):
    """Inputs without their masks. The mask to score against travels beside them, as `truth`."""

    def __init__(
        self,
        samples: Sequence[Sample],
        spec: ModelSpec,
        geometry: Geometry,
        benco_protocol: bool = False,
        perturbation: Perturbation | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(samples, spec, geometry)
        self.benco_protocol, self.perturbation, self.seed = benco_protocol, perturbation, seed

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = self.samples[index]
        image, truth = stored, _ = read_pair(sample)
        if self.perturbation:
            # Seeded by the image's name, so that its noise is the same in any subset, process or batch.
            rng = np.random.default_rng([self.seed, zlib.crc32(sample.name.encode("utf-8", "surrogateescape"))])
            image, truth = self.perturbation.apply(image, truth, rng)
        if self.benco_protocol:
            view = self.geometry.benco_view(image, truth)
            truth = view.mask[: view.content[0], : view.content[1]]
        else:
            view = self.geometry.view(image, truth)
        return blind_input(self.spec, view, stored, sample.image) | {"truth": truth, "index": index}
