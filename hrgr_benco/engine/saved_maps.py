"""Maps that another tool saved: finding each image's, and reading it."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from hrgr_benco.config.settings import ScoringSettings
from hrgr_benco.data.geometry import Geometry
from hrgr_benco.data.images import DEEP_MODES, decode_rgb, find_images, open_image, turn_upright
from hrgr_benco.data.masks import Header, read_header, read_mask
from hrgr_benco.data.samples import Problem, Sample, SampleSet, UnusableFile
from hrgr_benco.data.vetting import examine
from hrgr_benco.metrics import full_scale

_LARGEST_COLOUR_DIFFERENCE = 16


def _shared_folders(file: Path, name: PurePosixPath) -> int:
    pairs = zip(reversed(file.parent.parts), reversed(name.parent.parts), strict=False)
    return next((depth for depth, (a, b) in enumerate([*pairs, (0, 1)]) if a != b), 0)


def read_map(path: Path) -> np.ndarray:
    """uint8 (H, W) meaning value / 255, or float32 in 0..1 from a deeper file."""
    with open_image(path) as picture:
        if picture.mode in DEEP_MODES:
            values = np.asarray(picture).astype(np.float32) / (1 if picture.mode == "F" else 65535)
            if not (values.min() >= 0 and values.max() <= 1):
                raise UnusableFile(path, "its values leave 0..1")
            return values
        if picture.mode == "L":
            return np.array(picture)
        colours = decode_rgb(picture)
    if max(cv2.absdiff(colours[..., 1], colours[..., side]).max() for side in (0, 2)) > _LARGEST_COLOUR_DIFFERENCE:
        raise UnusableFile(path, "it is in colour; save the probability itself, as grey")
    return np.ascontiguousarray(colours[..., 1])


def benco_geometry_of(settings: ScoringSettings) -> Geometry | None:
    """The network input that BenCo's protocol scores saved maps at. No checkpoint tells, so the flags do."""
    if settings.protocol != "benco":
        return None
    return Geometry(settings.chosen_resize or "square", settings.image_size or 512)


class SavedMaps:
    """An image `sub/a.jpg` has the map `a.jpg.png` or `a.png`. Among several, the most similar folder wins."""

    def __init__(self, folder: Path, frame: str | None) -> None:
        self.folder, self.frame = folder, frame
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        for file in find_images(folder):
            self.by_stem[file.stem.lower()].append(file)

    def _locate(self, sample: Sample, dataset: str) -> Path:
        name = PurePosixPath(dataset, sample.name)
        candidates = self.by_stem.get(name.name.lower(), []) + self.by_stem.get(name.stem.lower(), [])
        ranks = {
            file: (file.suffix.lower() == ".png", _shared_folders(file, name), file.stem == name.name)
            for file in candidates
            if file not in (sample.image, sample.mask)
        }
        top = max(ranks.values(), default=None)
        best = [file for file, rank in ranks.items() if rank == top]
        if len(best) != 1:
            cause = f"its map could be {best[0]} or {best[1]}" if best else f"no map {name.stem}.png in {self.folder}"
            raise UnusableFile(sample.image, cause)
        return best[0]

    def _is_upright(self, sample: Sample, header: Header, shape: tuple[int, ...]) -> bool:
        """Tools on OpenCV follow a photo's EXIF orientation, and tools on Pillow don't."""
        if self.frame or header.orientation == 1:
            return self.frame == "upright"
        stored, turned = header.size, header.size[::-1]
        if header.orientation >= 5 and stored != turned and shape in (stored, turned):
            return shape == turned
        cause = "it has an EXIF orientation, and its map fits either way; pass --pred_frame stored or upright"
        raise UnusableFile(sample.image, cause)

    def match(self, found: SampleSet) -> SampleSet:
        """The set, with the images that lack a usable map of their own among its problems."""

        def locate(sample: Sample) -> Path:
            path = self._locate(sample, found.name)
            try:
                shape = read_map(path).shape
            except UnusableFile as error:
                raise UnusableFile(sample.image, f"map {error}") from error
            if sample.mask:
                self._is_upright(sample, read_header(sample), shape)
            return path

        found, paths = examine(found, locate)
        claims, own, problems = Counter(paths), [], list(found.problems)
        for sample, path in zip(found.samples, paths, strict=True):
            if claims[path] == 1:
                own.append(sample)
            else:
                problems.append(Problem(sample.image, f"another image has the same map, {path}"))
        return replace(found, samples=tuple(own), problems=tuple(problems))

    def pair(self, sample: Sample, dataset: str, benco_geometry: Geometry | None) -> tuple[np.ndarray, np.ndarray]:
        """The map and the mask at one size: the image's, or under BenCo's protocol the network's."""
        header = read_header(sample)
        truth, turn = read_mask(sample, header)
        probability = read_map(self._locate(sample, dataset))
        if sample.mask and self._is_upright(sample, header, probability.shape):
            truth = turn_upright(truth, header.orientation if turn == 1 else 1)
        else:
            probability = turn_upright(probability, turn)
        if benco_geometry and benco_geometry.resize == "square":
            truth = cv2.resize(truth, (benco_geometry.image_size,) * 2, interpolation=cv2.INTER_NEAREST)
        if probability.shape != truth.shape:
            scale = np.float32(full_scale(probability))
            probability = cv2.resize(probability / scale, truth.shape[::-1])
        corner = np.s_[: benco_geometry.image_size, : benco_geometry.image_size] if benco_geometry else np.s_[:]
        return probability[corner], truth[corner]
