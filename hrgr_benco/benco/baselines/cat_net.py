"""CAT-Net (Kwon et al.), on BenCo's network and loss."""

from pathlib import Path
from typing import Any

import torch
from IMDLBenCo.model_zoo.cat_net import cat_net, network_CAT
from torch import Tensor, nn
from yacs.config import CfgNode

from hrgr_benco.benco.baselines import common, weights

_SOURCE = "https://github.com/mjkwon2021/CAT-Net"
_RGB_LAYERS = ("conv", "bn", "layer1", *(f"transition{n}" for n in "123"), *(f"stage{n}" for n in "234"))
_LARGEST_COEFFICIENT = 20


class CatNet(cat_net.Cat_Net):
    """`cfg_file` is a stock script's YAML. It is optional, and supplies only the two weight paths."""

    def __init__(self, image_size: int = 512, pretrained: str = "true", cfg_file: str | None = None) -> None:
        common.check_image_size("Cat_Net", image_size, multiple=8, smallest=64)
        config = common.packaged_config("CAT_full.yaml")
        files = []
        if pretrained != "false":
            script = common.read_script_config(cfg_file, config) if cfg_file else {}
            paths = script if pretrained == "true" else {}
            named = {
                "hrnetv2_w48_imagenet_pretrained.pth": paths.get("PRETRAINED_RGB"),
                "DCT_djpeg.pth.tar": paths.get("PRETRAINED_DCT"),
            }
            files = weights.several_files("Cat_Net", pretrained, named, _SOURCE)

        # BenCo's constructor needs a GPU, and only logs a warning when the weights are missing.
        nn.Module.__init__(self)
        self.model = network_CAT.CAT_Net(CfgNode(config))
        self.model.dc_layer0_dil[0] = _Float32OnCpu(_LARGEST_COEFFICIENT + 1, 64, 3, padding=8, dilation=8)
        self.loss = network_CAT.CrossEntropy(weight=torch.tensor([0.5, 2.5]))
        for layer in self.model.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.normal_(layer.weight, std=0.001)
        if files:
            self._load_stream(files[0], "ImageNet HRNetV2-W48", _RGB_LAYERS)
            self._load_stream(files[1], "CAT-Net's DCT stream", ("dc_",))

    def _load_stream(self, path: Path, what: str, layers: tuple[str, ...]) -> None:
        keys = [key for key in self.model.state_dict() if key.startswith(layers)]
        weights.load_part(self.model, weights.read_weights(path), path, what, keys)

    def rgb_input(self, image: Tensor) -> Tensor:
        return 2 * common.unit_range(image) - 1

    def forward_features(
        self, image: Tensor, mask: Tensor, DCT_coef: Tensor, qtables: Tensor, **unused: Any
    ) -> tuple[Tensor, Tensor]:
        """Logits (B, 2, H/4, W/4) and the mask (B, H, W), from `DCT_coef` (B, H, W), `qtables` (B, 8, 8)."""
        magnitudes = torch.arange(_LARGEST_COEFFICIENT + 1, device=image.device).view(-1, 1, 1)
        volume = DCT_coef.abs().clamp(max=_LARGEST_COEFFICIENT).unsqueeze(1) == magnitudes
        streams = torch.cat([self.rgb_input(image), volume.to(image.dtype)], dim=1)
        return self.model(streams, qtables.unsqueeze(1).float()).float(), mask.squeeze(1)

    def forward(self, image: Tensor, mask: Tensor, DCT_coef: Tensor, qtables: Tensor, **unused: Any) -> dict[str, Any]:
        if self.training:
            common.warm_up_batch_norm(self, clock=self.model.last_layer[1])
        output = super().forward(image, mask, DCT_coef, qtables)
        # BenCo enlarges the probabilities bicubically, which overshoots at sharp edges.
        output["pred_mask"] = output["visual_image"]["pred_mask"] = output["pred_mask"].clamp(0, 1)
        return output


class StockFedCatNet(CatNet):
    """For weights trained by stock BenCo, which scales the normalised image as if it were in 0..255."""

    def rgb_input(self, image: Tensor) -> Tensor:
        return (image - 127.5) / 127.5


class _Float32OnCpu(nn.Conv2d):
    """On a CPU, PyTorch's channels-last bf16 kernel gives this dilated layer an infinite weight gradient."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input)
