"""ObjectFormer (Wang et al.), on BenCo's reproduction of the network and its loss."""

import math
from pathlib import Path
from typing import Any

import torch
from IMDLBenCo.model_zoo.object_former import object_former
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.benco.baselines import common, weights
from hrgr_benco.errors import UserError

_HUB_REPO = "timm/vit_base_patch16_224.augreg2_in21k_ft_in1k"
_PATCH = 16


class ObjectFormer(object_former.ObjectFormer):
    """`init_weight_path` is BenCo's name for `--pretrained FILE`."""

    def __init__(
        self,
        image_size: int = 224,
        pretrained: str = "true",
        num_layers: int = 8,
        init_weight_path: str | None = None,
    ) -> None:
        common.check_image_size("ObjectFormer", image_size, multiple=_PATCH, smallest=32)
        if num_layers < 1:
            raise UserError(f"--num_layers must be at least 1, not {num_layers}.")
        side = image_size // _PATCH
        # BenCo's attention needs as many prototypes as there are RGB and frequency patches.
        super().__init__(input_size=image_size, num_prototypes=2 * side**2, num_layers=num_layers)
        self.localization[-1].register_forward_hook(_in_float32)
        if pretrained != "false":
            self._load_vit(weights.one_file("ObjectFormer", pretrained, init_weight_path, _HUB_REPO), side)

    def _load_vit(self, path: Path, side: int) -> None:
        """From a ViT-B/16 in timm's layout, or in the one that stock BenCo reads (q, k and v apart)."""
        vit = weights.read_weights(path)
        ours = {}
        for key, tensor in vit.items():
            if key.startswith("patch_embed.proj."):
                for stream in "rq":
                    ours[key.replace("patch_embed.proj", f"encoder_net_{stream}.0")] = tensor
            elif key.startswith("blocks."):
                _, index, name = key.split(".", 2)
                parts = {name: tensor}
                if ".qkv." in name:
                    names = [name.replace("qkv", letter) for letter in "qkv"]
                    parts = dict(zip(names, tensor.chunk(3), strict=True))
                for half in ("encoder", "decoder"):
                    ours |= {f"encoder_decoders.{index}.{half}.{part}": t for part, t in parts.items()}
            elif key == "pos_embed" and (positions := _resize_positions(tensor, side)) is not None:
                ours["pos_encoding"] = positions
        keys = [key for key in self.state_dict() if "localization" not in key and "prototypes" not in key]
        weights.load_part(self, ours, path, f"a ViT-B/16 of {len(self.encoder_decoders)} blocks or more", keys)


def _resize_positions(positions: Tensor, side: int) -> Tensor | None:
    """(1, 2·side², C) from a ViT's (1, 1 + n², C) or from BenCo's (1, 2n², C); None from anything else."""
    _, count, channels = positions.shape
    if math.isqrt(count - 1) ** 2 == count - 1:
        positions = positions[:, 1:].repeat(1, 2, 1)
    old_side = math.isqrt(positions.shape[1] // 2)
    if positions.shape[1] != 2 * old_side**2:
        return None
    grids = positions.float().reshape(2, old_side, old_side, channels).permute(0, 3, 1, 2)
    grids = F.interpolate(grids, (side, side), mode="bicubic", antialias=True)
    return torch.cat(list(grids.flatten(2).mT)).unsqueeze(0)


def _in_float32(module: nn.Module, inputs: Any, logits: Tensor) -> Tensor:
    """Half-precision probabilities are full of ties, which distort an AUC."""
    return logits.float()
