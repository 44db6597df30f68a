"""Checks and small workarounds that several adapters share."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from hrgr_benco.errors import UserError

HRNET_MOMENTUM = 0.01


def check_image_size(model: str, size: int, multiple: int, smallest: int) -> None:
    if size < smallest or size % multiple:
        nearest = max(smallest, round(size / multiple) * multiple)
        raise UserError(
            f"{model} cannot take an image size of {size}: it must be a multiple of {multiple}, "
            f"and at least {smallest}. Try --image_size {nearest}."
        )


def unit_range(image: Tensor) -> Tensor:
    """Undo the ImageNet normalisation of (B, 3, H, W), giving values in 0..1."""
    mean, std = image.new_tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD]).view(2, 3, 1, 1)
    return image * std + mean


def packaged_config(name: str) -> dict[str, Any]:
    """One of the YAML files that `benco init model_zoo` hands out."""
    return yaml.safe_load((files("IMDLBenCo") / "statics/model_zoo/configs" / name).read_bytes())


def read_script_config(path: str, packaged: dict[str, Any]) -> dict[str, Any]:
    """The MODEL section of the YAML that a stock script names, which must describe the packaged network."""
    try:
        content = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise UserError(f"Could not read {path}: {error}. Leave the flag out: no YAML is needed.") from error
    section = content.get("MODEL") if isinstance(content, dict) else None
    if not isinstance(section, dict) or section.get("EXTRA") != packaged["MODEL"]["EXTRA"]:
        raise UserError(
            f"MODEL.EXTRA in {path} is not the network that BenCo ships, the only one supported. "
            "Leave the flag out: no YAML is needed."
        )
    return section


def warm_up_batch_norm(model: nn.Module, clock: nn.BatchNorm2d) -> None:
    """Let the running statistics of an HRNet follow the first 200 batches closely. Call before each batch.

    BenCo draws its convolutions from N(0, 0.001²), so the true variances are near 1e-4. At a momentum of 0.01
    the initial variance of 1 hides them for a thousand steps, and until then evaluation gives a constant map.
    `clock` is a layer that no starting weights fill, so it counts this model's own batches.
    """
    assert clock.num_batches_tracked is not None
    momentum = max(HRNET_MOMENTUM, 2 / (int(clock.num_batches_tracked) + 2))
    if momentum != clock.momentum:
        for layer in model.modules():
            if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm):
                layer.momentum = momentum
