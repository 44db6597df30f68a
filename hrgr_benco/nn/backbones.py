"""Backbones by name, with their starting weights. Each returns four maps, at strides 4, 8, 16 and 32."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor, nn
from torch.nn import functional as F

from hrgr_benco.errors import UserError, did_you_mean
from hrgr_benco.nn.internimage import InternImage
from hrgr_benco.nn.layers import Linear
from hrgr_benco.nn.pyramid import STRIDES, Pyramid
from hrgr_benco.nn.weights import load_strictly, read_weight_file, rename_release_keys, state_in
from hrgr_benco.ops.conv.reference import resize

INTERNIMAGE = "internimage_t"
_INTERNIMAGE_WEIGHTS = ("OpenGVLab/InternImage", "internimage_t_1k_224.pth")

# Short names, each tied to one set of weights so that a new timm default cannot change a result.
_TIMM_NAMES = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet101": "resnet101.a1h_in1k",
    "hrnet_w48": "hrnet_w48.ms_in1k",
    "efficientnet_b4": "efficientnet_b4.ra2_in1k",
    **{f"dinov2_{size}": f"vit_{size}_patch14_dinov2.lvd142m" for size in ("small", "base", "large")},
    **{f"dinov3_{size}": f"vit_{size}_patch16_dinov3.lvd1689m" for size in ("small", "base", "large")},
}


class WeightsUnavailable(UserError):
    """Starting weights could not be downloaded."""


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The hub client, its HTTP library and timm each raise their own kinds.
        raise WeightsUnavailable(
            f"Could not get the pre-trained weights of {name} from huggingface.co ({type(error).__name__}). "
            "Download them yourself and pass --pretrained FILE, or start from random weights with "
            "--pretrained false."
        ) from error


def weight_source(pretrained: bool | str | Path) -> bool | Path:
    """True for the hub, False for random weights, or a file. Flags deliver the first two as text."""
    words = {"true": True, "false": False}
    return words.get(str(pretrained).lower(), Path(str(pretrained)).expanduser())


def _internimage(source: bool | Path) -> InternImage:
    if source is True:
        with _downloading("InternImage-T ({}, {})".format(*_INTERNIMAGE_WEIGHTS)):
            source = Path(hf_hub_download(*_INTERNIMAGE_WEIGHTS))
    network = InternImage()
    if isinstance(source, Path):
        state = rename_release_keys(state_in(read_weight_file(source)))
        state = {name: tensor for name, tensor in state.items() if not name.startswith(("conv_head.", "head."))}
        # The classifier was trained without layer scales.
        scales = {name: tensor for name, tensor in network.state_dict().items() if ".gamma" in name}
        load_strictly(network, scales | state, source)
    return network


def _skeleton(name: str, **options: Any) -> Any:
    """The network without memory for its weights, to read its layout."""
    with torch.device("meta"):
        return timm.create_model(name, **options)


def _size_options(name: str) -> tuple[dict[str, Any], tuple[int, int] | None]:
    """timm's arguments for taking any input size, and the one size taken by a network that has no such argument."""
    if not timm.get_pretrained_cfg(name).fixed_input_size:  # type: ignore[union-attr]
        return {}, None
    network = _skeleton(name)
    accepted = inspect.signature(type(network)).parameters
    if "dynamic_img_size" in accepted:
        return {"dynamic_img_size": True}, None
    if "strict_img_size" in accepted:
        return {"strict_img_size": False}, None
    return {}, network.pretrained_cfg["input_size"][1:]


def _timm_features(name: str, source: bool | Path, options: dict[str, Any]) -> Any:
    if source is False:
        return timm.create_model(name, features_only=True, **options)
    if source is True:
        with _downloading(name):
            return timm.create_model(name, features_only=True, pretrained=True, **options)
    # timm loads strictly only into a whole classifier, so the file is tried on one, with a blank last layer.
    classifier = _skeleton(name)
    last_layers = classifier.pretrained_cfg.get("classifier") or ()
    prefixes = tuple(f"{layer}." for layer in ([last_layers] if isinstance(last_layers, str) else last_layers))
    blank = {key: torch.zeros(x.shape) for key, x in classifier.state_dict().items() if key.startswith(prefixes)}
    overlay = {"state_dict": state_in(read_weight_file(source)) | blank, "custom_load": False}
    weights: dict[str, Any] = {"pretrained": True, "pretrained_cfg_overlay": overlay}
    try:
        timm.create_model(name, **weights)
        return timm.create_model(name, features_only=True, **weights, **options)
    except (RuntimeError, KeyError, AttributeError) as error:
        raise UserError(f"The weights in {source} do not fit {name}: {str(error)[:300]}") from error


class TimmBackbone(nn.Module):
    """Any timm network. One without maps at the four strides, such as a plain ViT, gets a feature pyramid."""

    def __init__(self, name: str, source: bool | Path) -> None:
        super().__init__()
        options, self.only_size = _size_options(name)
        layout = _skeleton(name, features_only=True, **options).feature_info
        self.patch_size = None
        reductions = [info["reduction"] for info in layout.info]
        if len(set(reductions)) == 1:
            self.patch_size = reductions[0]
            options["out_indices"] = [len(reductions) * quarter // 4 - 1 for quarter in (1, 2, 3, 4)]
        else:
            nearest = [min(reversed(range(len(reductions))), key=lambda i: abs(reductions[i] - s)) for s in STRIDES]
            options["out_indices"] = sorted(set(nearest))
        if name.startswith("hrnet"):
            options["feature_location"] = ""  # The four branches themselves, as segmentation uses them.
        self.network = _timm_features(name, source, options)
        for layer in self.network.modules():
            if type(layer) is nn.Linear:
                layer.__class__ = Linear
        self.channels_last = getattr(self.network, "output_fmt", "") == "NHWC"

        widths = self.network.feature_info.channels()
        self.pyramid = None
        if tuple(self.network.feature_info.reduction()) != STRIDES or self.only_size:
            self.pyramid = Pyramid(widths)
        self.channels = self.pyramid.channels if self.pyramid else tuple(widths)

    def forward(self, image: Tensor) -> list[Tensor]:
        size = image.shape[-2:]
        if self.only_size:
            image = resize(image, self.only_size)
        elif self.patch_size:
            # One patch for each cell of stride 16, whatever the patch size.
            image = resize(image, [-(-side // 16) * self.patch_size for side in size])
        elif any(side % 32 for side in size):  # HRNet and Swin, among others, take only multiples of 32.
            maps = self(F.pad(image, (0, -size[1] % 32, 0, -size[0] % 32)))
            return [x[..., : -(-size[0] // s), : -(-size[1] // s)] for x, s in zip(maps, STRIDES, strict=True)]
        maps = self.network(image)
        if self.channels_last:
            maps = [x.permute(0, 3, 1, 2) for x in maps]
        return self.pyramid(maps, size) if self.pyramid else list(maps)


def build_backbone(name: str, pretrained: bool | str | Path) -> InternImage | TimmBackbone:
    """The backbone called `name`: "internimage_t", a short name from the table above, or any timm model."""
    source = weight_source(pretrained)
    if name == INTERNIMAGE:
        return _internimage(source)
    timm_name = _TIMM_NAMES.get(name, name)
    if not timm.is_model(timm_name):
        known = [INTERNIMAGE, *_TIMM_NAMES, *timm.list_models()]
        raise UserError(f"Unknown backbone {name}.{did_you_mean(name, known)}")
    return TimmBackbone(timm_name, source)
