"""Reading weight files without running code from them, and loading them strictly."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from hrgr_benco.errors import UserError

# (pattern, replacement) pairs, applied in order, from the names of the InternImage and HRGR releases to ours.
_RELEASE_NAMES = [
    (r"((?:^|\.)(?:patch_embed|levels\.\d)\..*?(?:norm\d?|dw_conv\.1))\.[01]\.(weight|bias)$", r"\1.\2"),
    (r"^backbone\.(?!patch_embed|levels)", "backbone.network."),
    (r"^neck\.layers\.(\d)\.kernel\.", r"neck.embedders.\1."),
    (r"\.scale1\.(\d)\.", r".scales.0.block\1."),
    (r"\.scale([23])\.([12])\.", lambda match: f".scales.{int(match[1]) - 1}.block{int(match[2]) - 1}."),
    (r"\.block(\d)\.0\.", r".\1.conv."),
    (r"\.block(\d)\.1\.", r".\1.bn."),
    (r"\.output_conv\.0\.", ".output."),
    (r"^neck\.expands_node\.", "neck.to_node."),
    (r"^neck\.reduces_node\.", "neck.from_node."),
    (r"^neck\.gamma_node\.", "neck.strengths."),
    (r"^neck\.graph_conv_node\.", "neck.reasoners.0."),
    (r"^neck\.graph_conv_nodes\.", "neck.reasoners."),
    (r"^neck\.attn_block\.(attn\.)?", "neck.reasoners.0."),
    (r"^decode_head\.psp_modules\.(\d)\.1\.", r"head.pools.\1."),
    (r"^decode_head\.", "head."),
    (r"^auxiliary_head\.convs\.0\.", "auxiliary_head.block."),
]


def rename_release_keys(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A state dict of the HRGR or InternImage authors, under our names."""
    renamed = {}
    for name, tensor in state.items():
        for pattern, replacement in _RELEASE_NAMES:
            name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
        renamed[name] = tensor
    return renamed


def _inert_types() -> list[Any]:
    """Plain containers and numbers that BenCo and mmsegmentation save beside their weights."""
    scalar = np.float64(0).__reduce__()[0]
    dtypes = [type(np.dtype(name)) for name in ("float64", "float32", "int64")]
    scalars = [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    return [argparse.Namespace, np.dtype, *dtypes, *scalars]


def read_weight_file(path: Path) -> dict[str, Any]:
    """The dictionary in a `.safetensors` or `torch.save` file."""
    if not path.is_file():
        raise UserError(f"There is no weight file at {path}.")
    try:
        if path.suffix == ".safetensors":
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_inert_types()):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is not a weight file, or holds Python objects that could run code, so it was not loaded. "
            "Where it comes from, save its `state_dict()` alone."
        ) from error
    except (
        RuntimeError,
        EOFError,
        OSError,
        KeyError,
        IndexError,
        ValueError,
        safetensors.SafetensorError,
    ) as error:
        raise UserError(f"{path} is truncated or is not a weight file. Copy or download it again.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} holds a {type(content).__name__}, not a dictionary of weights.")
    return content


def state_in(content: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights of a checkpoint, wherever the usual tools put them, without DDP's prefix."""
    state = next((content[key] for key in ("model", "state_dict") if isinstance(content.get(key), dict)), content)
    return {str(name).removeprefix("module."): tensor for name, tensor in state.items()}


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], source: str | Path) -> None:
    """Load `state`, or say how it differs from what `module` needs."""
    needed = module.state_dict()
    differences = {
        "missing": [name for name in needed if name not in state and not name.endswith("num_batches_tracked")],
        "unexpected": [name for name in state if name not in needed],
        "of another shape": [
            name for name in needed if name in state and getattr(state[name], "shape", None) != needed[name].shape
        ],
    }
    found = [f"{len(names)} {kind} (first: {names[0]})" for kind, names in differences.items() if names]
    if found:
        raise UserError(f"The weights in {source} do not fit this model. Tensors: {'; '.join(found)}.")
    module.load_state_dict(needed | dict(state))
