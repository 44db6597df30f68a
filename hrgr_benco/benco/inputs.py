"""A view as the sample dictionary that BenCo's models take."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import default_collate

from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.data.geometry import View, normalise


def _plane(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels.astype(np.float32))[None]


def _edge(view: View, width: int) -> np.ndarray:
    """BenCo's band around the forgery's outline. We draw it after resizing, so its width is the one asked for."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (width, width))
    content = np.s_[: view.content[0], : view.content[1]]
    edge = np.zeros_like(view.mask)
    edge[content] = cv2.morphologyEx(view.mask[content], cv2.MORPH_GRADIENT, cross)
    return edge


def network_input(spec: ModelSpec, view: View, image: np.ndarray, file: Path | None) -> dict[str, Any]:
    """The keys of a BenCo dataset's sample, for a `view` of `image`.

    `file` is where `image` came from, if it is that file's pixels unchanged.
    """
    height, width = view.content
    shape_mask = torch.zeros(1, *view.mask.shape)
    shape_mask[:, :height, :width] = 1
    sample = {
        "image": torch.from_numpy(normalise(view.pixels)).permute(2, 0, 1),
        "mask": _plane(view.mask),
        "shape_mask": shape_mask,
        "label": int(view.mask.any()),
        "shape": torch.tensor(view.content),
        "origin_shape": torch.tensor(image.shape[:2]),
        "name": file.name if file else "",
    }
    if spec.edge_mask_width:
        sample["edge_mask"] = _plane(_edge(view, spec.edge_mask_width))
    if spec.extra_inputs:
        unresampled = np.array_equal(view.pixels[:height, :width], image)
        sample |= spec.extra_inputs(view.pixels, file if unresampled else None)
    if spec.post_func:
        spec.post_func(sample)
    return sample


def blind_input(spec: ModelSpec, view: View, image: np.ndarray, file: Path | None) -> dict[str, Any]:
    """`network_input` without the truth, so that no model can read it outside training."""
    sample = network_input(spec, View(view.pixels, np.zeros_like(view.mask), view.content), image, file)
    if not spec.needs_targets:
        del sample["mask"], sample["label"]
    return sample


def collate(samples: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Stack samples. `truth`, each image's mask at its own size, stays a list."""
    batch = default_collate([{key: value for key, value in s.items() if key != "truth"} for s in samples])
    return batch | {"truth": [sample["truth"] for sample in samples]} if "truth" in samples[0] else batch
