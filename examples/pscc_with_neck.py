"""PSCC-Net with the HRGR neck between its backbone and its heads.

benco train --import_module examples/pscc_with_neck.py --model PSCC_HRGR --image_size 256 --data_path DATA
"""

from typing import Any

import torch
from IMDLBenCo import MODELS
from torch import Tensor, nn

from hrgr_benco import HRGRNeck
from hrgr_benco.benco.baselines.pscc_net import PSCCNet


@MODELS.register_module(name="PSCC_HRGR")
class PSCCWithNeck(PSCCNet):
    def __init__(self, image_size: int = 256, pretrained: str = "true") -> None:
        super().__init__(image_size, pretrained)
        self.neck = HRGRNeck([18, 36, 72, 144])
        # A hook leaves the network's own forward pass and its weights' names as they are.
        self.FENet.register_forward_hook(self._enhance)

    def _enhance(self, backbone: nn.Module, inputs: Any, maps: list[Tensor]) -> list[Tensor]:
        return [x.contiguous() for x in self.neck(maps)]

    def forward(self, image: Tensor, mask: Tensor, label: Tensor, **unused: Any) -> dict[str, Any]:
        with torch.autocast(image.device.type, enabled=False):  # PSCC-Net's loss needs fp32.
            return super().forward(image, mask, label)
