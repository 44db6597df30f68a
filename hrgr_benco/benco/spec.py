"""What the harness has to know about a model beyond BenCo's calling contract."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

# Called with the RGB uint8 pixels (H, W, 3) that the network is about to get, and with the image's file when
# those pixels are the file's own (at most padded on the right and below), else None.
ExtraInputs = Callable[[np.ndarray, Path | None], dict[str, Tensor]]


@dataclass(frozen=True)
class ModelSpec:
    """A model that `benco` can train, test and run.

    `build` returns a module that keeps BenCo's contract on an ImageNet-normalised `image`. Its keyword
    arguments become flags, except for two that the harness fills in when `build` takes them: `image_size`,
    and `pretrained` ("true", "false" or a file; always "false" when a checkpoint supplies the weights).
    """

    name: str
    build: Callable[..., nn.Module]
    summary: str
    extra_inputs: ExtraInputs | None = None
    post_func: Callable[[dict[str, Any]], None] | None = None
    """Its entry in BenCo's POSTFUNCS: it changes each finished sample in place."""
    edge_mask_width: int | None = None
    """Set for a network whose loss reads `edge_mask`."""
    needs_targets: bool = True
    """Its forward pass always reads `mask` and `label`; outside training it is given blank ones."""
    fixed_size: bool = False
    """It takes only `image_size` × `image_size` inputs."""
    min_batch_size: int = 1
    needs_fp32: bool = False
    has_unused_parameters: bool = False
    channels_last: bool = False
    """Its convolutions are known to work in that faster memory layout."""
    stock: "ModelSpec | None" = None
    """The same network fed as stock BenCo feeds it, where that differs: for checkpoints trained there."""
