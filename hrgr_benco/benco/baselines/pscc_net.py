"""PSCC-Net (Liu et al.), on BenCo's network and loss."""

from typing import Any

from IMDLBenCo.model_zoo.pscc_net import pscc_net
from torch import Tensor

from hrgr_benco.benco.baselines import common, weights

_HUB_REPO = "timm/hrnet_w18_small_v2.ms_in1k"


class PSCCNet(pscc_net.PSCC_Net):
    """`pretrain_path` is BenCo's name for `--pretrained FILE`."""

    def __init__(self, image_size: int = 256, pretrained: str = "true", pretrain_path: str | None = None) -> None:
        common.check_image_size("PSCC_Net", image_size, multiple=8, smallest=32)
        # BenCo raises on a path of None, and passes over one that does not exist.
        super().__init__(input_size=image_size, pretrain_path="")
        if pretrained != "false":
            path = weights.one_file("PSCC_Net", pretrained, pretrain_path, _HUB_REPO)
            weights.load_part(self.FENet, weights.read_weights(path), path, "an ImageNet HRNet-W18-small-v2")

    def forward(self, image: Tensor, mask: Tensor, label: Tensor, **unused: Any) -> dict[str, Any]:
        if self.training:
            common.warm_up_batch_norm(self, clock=self.ClsNet.final_layer[1])
        return super().forward(image, mask, label)
