"""The CPU rows. Y is one dense 3×3 convolution, 2048 to 512 channels at 128×128, timed beside each row."""

import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from hrgr_benco.data.images import read_image
from hrgr_benco.data.synth import demo_photos
from hrgr_benco.metrics import score_map
from reproductions.benchmarks.timing import (
    Row,
    literally,
    median_seconds,
    require_equal,
    seeded_batch,
    seeded_model,
    speedup,
)

PHOTO_SIZES = {"384×256": (256, 384), "12 MP": (3000, 4000)}


def yardstick() -> Callable[[], object]:
    return partial(torch.conv2d, torch.randn(1, 2048, 128, 128), torch.randn(512, 2048, 3, 3), padding=1)


def _in_y(work: str, seconds: float, y: float, target: float | None = None) -> Row:
    measured = f"{seconds / y:.3g} Y ({seconds:.3g} s; Y is {y:.3g} s)"
    return Row(work, measured, f"{target} Y" if target else "", seconds / y <= target if target else None)


@torch.no_grad()
def forward() -> Iterator[Row]:
    model, (image, _) = seeded_model().eval(), seeded_batch(1)
    whole = lambda: model(image)["pred_logit"]  # noqa: E731
    yield Row(
        "Relative error against the literal network",
        f"{require_equal('HRGR', whole(), literally(whole)(), 1e-4):.1e}",
    )
    maps = model.features(image)
    enhanced = model.neck(maps)
    parts = [lambda: model.features(image), lambda: model.neck(maps), lambda: model.head(enhanced)]
    y, *seconds = median_seconds(yardstick(), whole, *parts, repeats=11, warmups=2)
    names = ("HRGR_InternT forward, 512×512, batch 1", "Its backbone", "Its neck", "Its head")
    for name, time, target in zip(names, seconds, (0.73, None, 0.0425, None), strict=True):
        yield _in_y(name, time, y, target)
    y, *seconds = median_seconds(yardstick(), literally(whole), literally(parts[1]), repeats=3)
    for name, time in zip(("The literal network's forward", "The literal neck"), seconds, strict=True):
        yield _in_y(name, time, y)


def _training_pass() -> Callable[[], None]:
    model, (image, mask) = seeded_model().train(), seeded_batch(2)

    def run() -> None:
        model.zero_grad()
        model(image, mask)["backward_loss"].backward()

    return run


def _peak_gigabytes() -> float:
    run = _training_pass()
    run()
    run()
    # On Linux, ru_maxrss would start from the parent's peak.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def training() -> Iterator[Row]:
    with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
        peak = fresh_process.apply(_peak_gigabytes)
    yield _in_y("Forward and backward, batch 2", *median_seconds(_training_pass(), yardstick(), repeats=5), 5.7)
    yield Row("Its whole process's peak memory", f"{peak:.2f} GB", "4 GB", peak <= 4)


def photo_and_mask(size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    photo = cv2.resize(read_image(demo_photos()[0]), size[::-1])
    photo = cv2.add(photo, np.random.default_rng(0).integers(0, 12, photo.shape, np.uint8))
    mask = cv2.circle(np.zeros(size, np.uint8), (size[1] // 3, size[0] // 2), size[0] // 4, (1,), -1)
    return photo, mask


def _by_scikit_learn(probability: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    from sklearn import metrics

    scores, truth = probability.ravel(), mask.ravel()
    false_rate, true_rate, thresholds = metrics.roc_curve(truth, scores, drop_intermediate=False)
    precision, recall, _ = metrics.precision_recall_curve(truth, scores)
    return {
        "auc": metrics.auc(false_rate, true_rate),
        "f1": metrics.f1_score(truth, scores > 0.5),
        "f1_eer": metrics.f1_score(truth, scores > thresholds[np.abs(1 - true_rate - false_rate).argmin()]),
        "f1_best": (2 * precision * recall / np.maximum(precision + recall, 1e-30)).max(),
    }


def scoring() -> Iterator[Row]:
    for name, size in PHOTO_SIZES.items():
        _, mask = photo_and_mask(size)
        probability = (np.random.default_rng(0).random(size, np.float32) + np.float32(0.4) * mask) / np.float32(1.4)
        ours, theirs = partial(score_map, probability, mask), partial(_by_scikit_learn, probability, mask)
        expected, found = theirs(), ours()
        require_equal("A score", *(torch.tensor([x[key] for key in expected]) for x in (found, expected)), 1e-6)
        times = median_seconds(ours, theirs, repeats=1 if mask.size > 1e6 else 21, warmups=0)
        yield speedup(f"Scores of one map, {name}", *times, "scikit-learn", 8)


def loading() -> Iterator[Row]:
    from hrgr_benco.benco import catalog, datasets
    from hrgr_benco.benco.quiet import quietly
    from hrgr_benco.data.geometry import Geometry
    from hrgr_benco.data.samples import Sample

    with quietly():
        from IMDLBenCo.datasets import JsonDataset

    spec = replace(catalog.OURS["HRGR_InternT"], edge_mask_width=7)
    for (name, size), target in zip(PHOTO_SIZES.items(), (2, 8), strict=True):
        with tempfile.TemporaryDirectory() as folder:
            photo, mask = photo_and_mask(size)
            sample = Sample(Path(folder, "a.jpg"), Path(folder, "a.png"), "a.jpg")
            Image.fromarray(photo).save(sample.image, quality=92)
            Image.fromarray(mask * 255).save(sample.mask)
            Path(folder, "list.json").write_text(json.dumps([[str(sample.image), str(sample.mask)]]))
            options = {"is_resizing": True, "output_size": (512, 512), "edge_width": 7}
            for ours_name, transforms in (("none", None), ("paper", datasets.get_albu_transforms("train"))):
                ours = datasets.TrainingStream([[sample]], spec, Geometry("square", 512), ours_name, seed=0)
                theirs = JsonDataset(f"{folder}/list.json", common_transforms=transforms, **options)
                if transforms is None:
                    for key in ("image", "mask"):
                        require_equal(f"A sample's {key}", ours[0][key], theirs[0][key], 1e-6)
                positions = iter(range(1000))
                jobs = (lambda s=ours, p=positions: s[next(p)]), partial(theirs.__getitem__, 0)
                times = median_seconds(*jobs, repeats=3 if mask.size > 1e6 else 61)
                kind = "each with its default augmentation" if transforms else "no augmentation"
                yield speedup(f"A training sample with edge mask, {name}, {kind}", *times, "BenCo", target)


def startup() -> Iterator[Row]:
    for words in (
        "--help",
        "train --help",
        "train --lr fast",
        "train --bacth_size 2",
        "train --data_path nowhere",
    ):
        command = partial(subprocess.run, [sys.executable, "-m", "hrgr_benco", *words.split()], capture_output=True)
        (seconds,) = median_seconds(command, repeats=3)
        is_help = "help" in words
        yield Row(f"`benco {words}`", f"{seconds:.2f} s", "0.5 s" * is_help, seconds <= 0.5 if is_help else None)


GROUPS = {group.__name__: group for group in (forward, training, scoring, loading, startup)}
