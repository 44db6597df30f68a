"""MVSS-Net (Chen et al.), on BenCo's network and loss."""

import contextlib
import io
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from IMDLBenCo.model_zoo.mvss_net import mvssnet
from torch import Tensor, nn

from hrgr_benco.benco.baselines import common, weights

# Torchvision's first ImageNet ResNet-50, which BenCo downloads as resnet50-19c8e357.pth.
_HUB_REPO = "timm/resnet50.tv_in1k"


class MVSSNet(mvssnet.MVSSNet):
    """`sobel` and `constrain` switch the edge filters and the noise stream; `if_label` the image loss."""

    def __init__(
        self,
        image_size: int = 512,
        pretrained: str = "true",
        sobel: bool = True,
        constrain: bool = True,
        if_label: bool = True,
    ) -> None:
        common.check_image_size("MVSSNet", image_size, multiple=16, smallest=32)
        path = None if pretrained == "false" else weights.one_file("MVSSNet", pretrained, None, _HUB_REPO)
        # BenCo's constructor always downloads, and says that it loaded the weights whether or not they fit.
        no_download = mock.patch.object(mvssnet, "model_zoo", SimpleNamespace(load_url=lambda url: {}))
        with no_download, contextlib.redirect_stdout(io.StringIO()):
            super().__init__(sobel=sobel, constrain=constrain, if_label=if_label)

        resnets = [self.model, self.noise_extractor.model] if constrain else [self.model]
        for resnet in resnets:
            resnet.fc.requires_grad_(False)  # The ImageNet classifier is never run.
        if path:
            tensors = weights.read_weights(path)
            keys = [key for key in self.model.state_dict() if not key.startswith("fc.")]
            for resnet in resnets:
                weights.load_part(resnet, tensors, path, "an ImageNet ResNet-50", keys)
        if constrain:
            self.constrain_conv = _BayarConv2d(in_channels=1, out_channels=3, padding=2)
        for name, child in self.named_children():
            if name.startswith("sobel_x"):
                child.register_forward_hook(_avoid_zero)

    def forward(
        self,
        image: Tensor,
        mask: Tensor,
        edge_mask: Tensor,
        label: Tensor,
        shape_mask: Tensor | None = None,
        **unused: Any,
    ) -> dict[str, Any]:
        output = super().forward(image, mask.contiguous(), edge_mask.contiguous(), label)
        if shape_mask is not None:
            # The image score is the map's maximum, which padding must not supply.
            output["pred_label"] = (output["pred_mask"] * shape_mask).amax(dim=(1, 2, 3))
        return output


class _BayarConv2d(mvssnet.BayarConv2d):
    """BenCo's rebinds its weight on every call, so after one inference-mode pass it cannot be trained."""

    def bayarConstraint(self) -> Tensor:
        if self.training:
            return super().bayarConstraint()
        ring = self.kernel / self.kernel.sum(dim=2, keepdim=True)
        before, after = ring.chunk(2, dim=2)
        kernel = torch.cat([before, self.minus1.to(ring), after], dim=2)
        return kernel.reshape(self.out_channels, self.in_channels, self.kernel_size, self.kernel_size)


def _avoid_zero(module: nn.Module, inputs: Any, gradient_x: Tensor) -> Tensor:
    """Where features are flat, the edge strength √(x² + y²) is taken at zero and its gradient is NaN."""
    return gradient_x.masked_fill(gradient_x.abs() < 1e-12, 1e-12)
