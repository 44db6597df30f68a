"""Checkpoint files: ours, the HRGR authors' and stock BenCo's."""

import argparse
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hrgr_benco.data.geometry import Geometry
from hrgr_benco.errors import UserError
from hrgr_benco.files import atomic_write
from hrgr_benco.nn.weights import read_weight_file, rename_release_keys, state_in

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Tensor]
    model_name: str | None
    model_arguments: dict[str, Any] = field(default_factory=dict)
    image_size: int = 512
    """The size that the model was built for and trained at."""
    geometry: Geometry | None = None
    """How images reach it outside training. None where the file does not say."""
    stock_inputs: bool = False
    """Whether it learned on inputs as stock BenCo prepares them."""
    provenance: dict[str, Any] = field(default_factory=dict)
    """How it was trained, for the `protocol` of results.json."""
    seen_images: Tensor | None = None
    """Marks of its training and validation images, to recognise them in a test set."""
    progress: dict[str, Any] | None = None
    """What resuming needs; only in last.pth."""


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    content = dict(vars(checkpoint))
    assert checkpoint.geometry
    content["model"], content["preprocessing"] = content.pop("weights"), vars(content.pop("geometry"))
    with atomic_write(path) as file:
        try:
            torch.save({"format_version": FORMAT_VERSION, **content}, file)
        except RuntimeError as error:
            # On a full disk, torch's zip writer fails a second time while closing, which hides the cause.
            raise error.__context__ or error from None


def _ours(content: dict[str, Any], path: Path) -> Checkpoint:
    version = content.pop("format_version")
    if version != FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}. Upgrade hrgr_benco to open it.")
    return Checkpoint(content.pop("model"), geometry=Geometry(**content.pop("preprocessing")), **content)


def _authors(state: dict[str, Tensor]) -> Checkpoint:
    """Their files name neither the model nor the ablation, but the tensors tell."""

    def has(prefix: str) -> bool:
        return any(name.startswith(prefix) for name in state)

    marks = {"InternT": "levels.", "HRNet": "stage4.", "Res50": "layer4.", "EffB4": ""}
    backbone = next(name for name, mark in marks.items() if has(f"backbone.{mark}") or not mark)
    embedding = state.get("neck.layers.0.kernel.output_conv.0.bias")
    signs = {
        "grid": embedding is None,
        "no_coords": embedding is not None and len(embedding) == 20,
        "mhsa": has("neck.attn_block."),
        "layerwise": has("neck.graph_conv_nodes."),
        "linear": not has("neck.graph_conv_node"),
        "none": True,
    }
    arguments = {"ablation": next(name for name, shown in signs.items() if shown)} if has("neck.") else {}
    name = f"{'HRGR' if has('neck.') else 'UPerNet'}_{backbone}"
    return Checkpoint(rename_release_keys(state), name, arguments, geometry=Geometry("square", 512))


def _stock(state: dict[str, Tensor], args: Any) -> Checkpoint:
    """BenCo saves its script's flags, but not those of the model's constructor."""
    flags = vars(args) if isinstance(args, argparse.Namespace) else {}
    size = flags.get("image_size")
    geometry = Geometry("pad" if flags.get("if_padding") else "square", size) if size else None
    return Checkpoint(state, flags.get("model"), image_size=size or 512, geometry=geometry, stock_inputs=True)


def load_checkpoint(path: Path) -> Checkpoint:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name the checkpoint in it, such as {path / 'best.pth'}.")
    content = read_weight_file(path)
    if "format_version" in content:
        return _ours(content, path)
    state = state_in(content)
    if "decode_head.fpn_bottleneck.conv.weight" in state:
        return _authors(state)
    return _stock(state, content.get("args"))
