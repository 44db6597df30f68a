"""`benco predict`: a map, an overlay and scores for each photo, and a page to browse them."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from hrgr_benco.config.settings import PredictSettings
from hrgr_benco.data.geometry import scaled
from hrgr_benco.data.images import encode_jpeg, find_images, write_png
from hrgr_benco.data.parallel import map_in_threads
from hrgr_benco.engine.detector import Detector, read_photo
from hrgr_benco.engine.progress import Progress
from hrgr_benco.engine.world import choose_device, out_of_memory_advice
from hrgr_benco.errors import UserError
from hrgr_benco.files import atomic_write, refuse_to_overwrite, write_json
from hrgr_benco.metrics import THRESHOLD, as_bytes, image_score
from hrgr_benco.nn.hrgr import HRGR
from hrgr_benco.report.csv_text import write_csv
from hrgr_benco.report.overlay import draw_regions, overlay, suspect_regions
from hrgr_benco.report.prediction_page import write_prediction_page

_PREVIEW_SIDE = 640
_GRAPH_SIDE = 1024
_SUMMARIES = ("predictions.json", "predictions.csv", "index.html")
_CSV_COLUMNS = ("name", "width", "height", "score", "tampered_fraction", "suspect_regions", "map", "error")

Record = dict[str, Any]


@dataclass(frozen=True)
class Job:
    image: Path
    name: str
    """The image's path below the inputs' common folder."""
    stem: str
    """The path of its outputs, without an extension. No two jobs share one."""


def plan_jobs(inputs: Sequence[str], output_dir: Path) -> list[Job]:
    paths = [Path(os.path.abspath(name)) for name in inputs]  # noqa: PTH100 - resolve() would rename linked files.
    images: dict[Path, None] = {}
    for path in paths:
        if not path.exists():
            raise UserError(f"There is no file or folder {path}.")
        if path.is_dir() and path.resolve() == output_dir.resolve():
            raise UserError(f"--output_dir must not be the folder of the photos, {path}.")
        # Earlier outputs inside an input folder are not photos.
        nested = path.is_dir() and output_dir.resolve().is_relative_to(path.resolve())
        skipped = path / output_dir.resolve().relative_to(path.resolve()) if nested else None
        found = find_images(path) if path.is_dir() else [path]
        images |= dict.fromkeys(image for image in found if not (skipped and image.is_relative_to(skipped)))
    if not images:
        raise UserError(f"There are no images in {', '.join(inputs)}.")

    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    names = [image.relative_to(root) for image in images]
    # Compared without case, since the outputs may be copied to a disk that ignores it.
    stems = Counter(name.with_suffix("").as_posix().lower() for name in names)
    jobs, taken = [], set()
    for image, name in zip(images, names, strict=True):
        stem = name.with_suffix("").as_posix()
        if stems[stem.lower()] > 1:
            stem = name.as_posix()
            while stem.lower() in taken or stem.lower() in stems:
                stem += "_"
        taken.add(stem.lower())
        jobs.append(Job(image, name.as_posix(), stem))
    return jobs


def _shrunk(picture: np.ndarray, side: int) -> np.ndarray:
    size = scaled(picture.shape, min(1, side / max(picture.shape[:2])))
    return cv2.resize(picture, size[::-1], interpolation=cv2.INTER_AREA)


def _write_jpeg(folder: Path, name: str, picture: np.ndarray) -> str:
    with atomic_write(folder / name) as file:
        file.write(encode_jpeg(picture, 90))
    return name


@torch.no_grad()
def _region_pictures(detector: Detector, image: np.ndarray) -> Iterator[np.ndarray]:
    """The photo under each level's regions and the edges among them."""
    model = detector.model
    assert isinstance(model, HRGR) and model.neck
    inputs = detector.inputs([(image, None)], detector.geometry)
    levels = model.neck.divide(model.features(inputs["image"]))
    graph = torch.block_diag(*(adjacency[0] for adjacency in model.neck.connect(levels))).cpu().numpy()
    height, width = inputs["shape"][0].tolist()
    picture = cv2.resize(image, scaled(image.shape, _GRAPH_SIDE / max(image.shape))[::-1], interpolation=cv2.INTER_AREA)
    first = 0
    for level in levels:
        ids = slice(first, first + level.nodes.shape[1])
        labels = torch.nn.functional.interpolate(level.labels[None].float(), inputs["image"].shape[-2:])
        yield draw_regions(picture, labels[0, 0, :height, :width].long().cpu().numpy(), graph[ids, ids])
        first = ids.stop


@dataclass(frozen=True)
class _Outcome:
    job: Job
    image: np.ndarray
    probability: np.ndarray
    region_pictures: list[np.ndarray]


def _write_outputs(outcome: _Outcome, folder: Path) -> Record:
    job, image, probability = outcome.job, outcome.image, outcome.probability
    levels = as_bytes(probability)
    write_png(folder / f"{job.stem}.png", levels)
    # Only maps are PNG, so a mirrored subfolder called `overlays` cannot collide with these.
    return {
        "name": job.name,
        "image": str(job.image),
        "width": image.shape[1],
        "height": image.shape[0],
        "score": image_score(probability),
        "tampered_fraction": np.count_nonzero(probability > THRESHOLD) / probability.size,
        "regions": suspect_regions(probability, THRESHOLD),
        "map": f"{job.stem}.png",
        "overlay": _write_jpeg(folder, f"overlays/{job.stem}.jpg", overlay(image, levels)),
        "preview": _write_jpeg(folder, f"previews/{job.stem}.jpg", _shrunk(image, _PREVIEW_SIDE)),
        "graphs": [
            _write_jpeg(folder, f"regions/level{level}/{job.stem}.jpg", picture)
            for level, picture in enumerate(outcome.region_pictures, start=1)
        ],
    }


def _read(job: Job) -> tuple[np.ndarray, Path | None] | UserError:
    try:
        return read_photo(job.image)
    except UserError as error:
        return error


def _records(jobs: Sequence[Job], detector: Detector, settings: PredictSettings) -> Iterator[Record]:
    """Threads read ahead of the network and write behind it. Tiling is for huge photos, so it takes one at a time."""
    tiled, failures = settings.tile or settings.tile_size, []
    each: Callable[..., Iterator[Any]] = map if tiled else map_in_threads

    def readable() -> Iterator[tuple[Job, tuple[np.ndarray, Path | None]]]:
        for job, photo in zip(jobs, each(_read, iter(jobs)), strict=True):
            if isinstance(photo, UserError):
                print(f"error: {photo}", file=sys.stderr)
                failures.append({"name": job.name, "image": str(job.image), "error": str(photo)})
            else:
                yield job, photo

    def outcomes() -> Iterator[_Outcome]:
        photos = readable()
        while batch := dict(islice(photos, 1 if tiled else detector.batch_size(detector.geometry))):
            if tiled:
                maps = [detector.tiled_map(image, settings.tile_size) for image, _ in batch.values()]
            else:
                maps = detector.maps(list(batch.values()), detector.geometry)
            for (job, (image, _)), probability in zip(batch.items(), maps, strict=True):
                pictures = list(_region_pictures(detector, image)) if settings.draw_regions else []
                yield _Outcome(job, image, probability, pictures)

    yield from each(partial(_write_outputs, folder=settings.output_dir), outcomes())
    yield from failures


def run_predict(inputs: Sequence[str], settings: PredictSettings) -> int:
    """Returns how many photos could not be read."""
    folder = settings.output_dir
    jobs = plan_jobs(inputs, folder)
    patterns = ("{}.png", "overlays/{}.jpg", "previews/{}.jpg")
    outputs = [folder / name for name in (*_SUMMARIES, *(p.format(job.stem) for job in jobs for p in patterns))]
    if clashes := {job.image.resolve() for job in jobs} & {path.resolve() for path in outputs if path.exists()}:
        raise UserError(f"An output would replace the photo {min(clashes)}. Choose another --output_dir.")
    refuse_to_overwrite(outputs, settings.overwrite)
    detector = Detector.from_settings(settings.checkpoint, settings, choose_device(settings.device))
    if settings.draw_regions and not (isinstance(detector.model, HRGR) and detector.model.neck):
        raise UserError(f"--draw_regions needs an HRGR model, and this is {detector.spec.name}.")

    records = []
    advice = "Lower --test_batch_size, --image_size or --tile_size."
    with Progress("Predicting", len(jobs)) as progress, out_of_memory_advice(advice):
        for record in _records(jobs, detector, settings):
            records.append(record)
            progress.advance()
    write_json(folder / "predictions.json", records)
    rows = [record | {"suspect_regions": len(record["regions"])} if "map" in record else record for record in records]
    write_csv(folder / "predictions.csv", rows, _CSV_COLUMNS)
    write_prediction_page(folder, records)
    failures = sum("error" in record for record in records)
    print(f"Wrote {len(records) - failures} map(s). Open {folder / 'index.html'}")
    return failures
