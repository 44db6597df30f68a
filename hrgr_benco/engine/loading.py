"""Data loaders that keep a GPU fed and leave the global random state alone."""

import os
import signal
from collections.abc import Iterable
from typing import Any

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from hrgr_benco.benco.inputs import collate

_SECONDS_OF_GRACE = 120


def _prepare_worker(worker: int) -> None:
    cv2.setNumThreads(0)
    # A terminal or a scheduler signals every process of a job. Loaders must last until the trainer has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, frame: signal.alarm(_SECONDS_OF_GRACE))


def make_loader(
    dataset: Dataset, indices: Iterable[int], batch_size: int, workers: int | None, device: torch.device
) -> DataLoader[Any]:
    if workers is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(8, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))) if device.type == "cuda" else 0
    return DataLoader(
        dataset,
        batch_size,
        sampler=indices,
        num_workers=workers,
        collate_fn=collate,
        pin_memory=device.type == "cuda",
        worker_init_fn=_prepare_worker,
        generator=torch.Generator(),
    )


def to_device(batch: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return {
        key: value.to(device, non_blocking=device.type == "cuda") if isinstance(value, torch.Tensor) else value
        for key, value in batch.items()
    }
