"""HRGR (arXiv:2410.21861): a backbone, the region-graph neck and UPerNet, under BenCo's model contract."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from hrgr_benco.errors import UserError, check_choice
from hrgr_benco.nn.backbones import INTERNIMAGE, build_backbone
from hrgr_benco.nn.heads import AuxiliaryHead, UPerHead
from hrgr_benco.nn.lora import add_lora
from hrgr_benco.nn.losses import LOSSES
from hrgr_benco.nn.neck import HRGRNeck
from hrgr_benco.nn.pyramid import DetailBranch
from hrgr_benco.ops.conv.reference import resize

_AUXILIARY_WEIGHT = 0.4


class HRGR(nn.Module):
    """Arguments are plain strings and numbers, because stock BenCo turns them into flags.

    Args:
        backbone: "internimage_t", "dinov2_small" to "dinov3_large", or any timm model.
        pretrained: "true" for the backbone's published weights, "false" for random ones, or a file.
        neck: "hrgr", or "none" for the plain UPerNet.
        ablation: "none", "grid", "linear", "mhsa", "layerwise" or "no_coords".
        equations: "release" for the authors' code, "paper" for the paper's equations.
        head_channels: The width of UPerNet.
        tuning: How the backbone learns: "full", "lora" or "frozen".
        lora_rank: The rank of LoRA's updates.
        detail: A branch from the image to strides 4 and 8: "none", "rgb", "noise" (RGB and noise residuals),
            or "auto", which is "rgb" for a backbone that lacks those strides.
        loss: "focal", the authors', or "bce_dice".
    """

    def __init__(
        self,
        backbone: str = INTERNIMAGE,
        pretrained: str = "true",
        neck: str = "hrgr",
        ablation: str = "none",
        equations: str = "release",
        head_channels: int = 512,
        tuning: str = "full",
        lora_rank: int = 16,
        detail: str = "auto",
        loss: str = "focal",
    ) -> None:
        super().__init__()
        check_choice("neck", neck, ("hrgr", "none"))
        check_choice("tuning", tuning, ("full", "lora", "frozen"))
        check_choice("detail", detail, ("auto", "none", "rgb", "noise"))
        check_choice("loss", loss, LOSSES)
        if head_channels < 2 or lora_rank < 1:
            raise UserError("--head_channels must be at least 2, and --lora_rank at least 1.")
        if neck == "none" and (ablation, equations) != ("none", "release"):
            raise UserError("--ablation and --equations change the neck, and this model has none.")
        self.loss, self.tuning = loss, tuning
        self.backbone = build_backbone(backbone, pretrained)
        if tuning != "full":
            self._pretrained_part().requires_grad_(False)
        if tuning == "lora":
            add_lora(self._pretrained_part(), lora_rank)

        channels = self.backbone.channels
        if detail == "auto":
            detail = "rgb" if getattr(self.backbone, "pyramid", None) else "none"
        self.detail = None if detail == "none" else DetailBranch(channels, noise=detail == "noise")
        self.head = UPerHead(channels, head_channels)
        self.auxiliary_head = AuxiliaryHead(channels[2], head_channels // 2)
        # Built last, so that under one seed the other parts start the same with and without it.
        self.neck = HRGRNeck(channels, ablation=ablation, equations=equations) if neck == "hrgr" else None
        self.backbone.to(memory_format=torch.channels_last)
        for layer in self.modules():
            # The heads use 1×1 weights as matrices, and DDP wants a gradient laid out like its weight.
            if isinstance(layer, nn.Conv2d) and layer.kernel_size != (1, 1):
                layer.to(memory_format=torch.channels_last)

    def _pretrained_part(self) -> nn.Module:
        return getattr(self.backbone, "network", self.backbone)

    def train(self, mode: bool = True) -> "HRGR":
        super().train(mode)
        if self.tuning != "full":  # Frozen means its running statistics too.
            self._pretrained_part().eval()
        return self

    def features(self, image: Tensor) -> list[Tensor]:
        """The four maps that the neck receives."""
        image = image.contiguous(memory_format=torch.channels_last)
        maps = self.backbone(image)
        return self.detail(image, maps) if self.detail else maps

    def forward(
        self, image: Tensor, mask: Tensor | None = None, shape_mask: Tensor | None = None, **unused: Any
    ) -> dict[str, Any]:
        """Predict, and with a mask also compute the loss.

        Args:
            image: (B, 3, H, W), ImageNet-normalised, of any size.
            mask: (B, 1, H, W), 1 where forged.
            shape_mask: (B, 1, H, W), 0 on padding.

        Returns:
            BenCo's dictionary, with `pred_mask` (B, 1, H, W) in fp32 and `pred_label` (B,), the map's peak.
            `pred_logit` is the logit of `pred_mask`: the authors resize that, not the probability.
        """
        maps = self.features(image)
        if self.neck:
            maps = self.neck(maps)
        logits = resize(self.head(maps).float(), image.shape[-2:])
        margin = logits[:, 1:] - logits[:, :1]
        probability = torch.sigmoid(margin)

        losses = {}
        if mask is not None:
            loss, mask = LOSSES[self.loss], mask.float()
            auxiliary = resize(self.auxiliary_head(maps[2]).float(), image.shape[-2:])
            losses["main_loss"] = loss(logits, mask, shape_mask)
            losses["auxiliary_loss"] = _AUXILIARY_WEIGHT * loss(auxiliary, mask, shape_mask)
        return {
            "backward_loss": sum(losses.values()) if losses else None,
            "pred_mask": probability,
            "pred_logit": margin,
            "pred_label": (probability if shape_mask is None else probability * shape_mask).amax((1, 2, 3)),
            "visual_loss": losses,
            "visual_image": {"pred_mask": probability},
        }


def _variant(name: str, fixed: dict[str, Any], **defaults: Any) -> Callable[..., HRGR]:
    """A constructor whose signature lacks the `fixed` arguments and has other `defaults`."""

    def build(**arguments: Any) -> HRGR:
        return HRGR(**fixed, **(defaults | arguments))

    build.__name__ = build.__qualname__ = name
    build.__doc__ = HRGR.__doc__
    build.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            parameter.replace(kind=parameter.KEYWORD_ONLY, default=defaults.get(key, parameter.default))
            for key, parameter in inspect.signature(HRGR).parameters.items()
            if key not in fixed
        ]
    )
    return build


_FAMILIES = {
    "HRGR": {"neck": "hrgr"},
    "UPerNet": {"neck": "none", "ablation": "none", "equations": "release"},
}
# Name suffix -> (fixed arguments, defaults).
_BACKBONES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "_InternT": ({"backbone": INTERNIMAGE}, {}),
    "_Res50": ({"backbone": "resnet50"}, {}),
    "_HRNet": ({"backbone": "hrnet_w48"}, {}),
    "_EffB4": ({"backbone": "efficientnet_b4"}, {}),
    "_Res18": ({"backbone": "resnet18"}, {"head_channels": 128}),
    "_DINO": ({}, {"backbone": "dinov3_base", "tuning": "lora", "head_channels": 256}),
    "": ({}, {}),
}
VARIANTS = {
    family + suffix: _variant(family + suffix, neck | fixed, **defaults)
    for family, neck in _FAMILIES.items()
    for suffix, (fixed, defaults) in _BACKBONES.items()
}
