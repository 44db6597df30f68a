"""TruFor (Guillaro et al.), on BenCo's network and loss terms."""

import contextlib
import io
import re
import warnings
from pathlib import Path
from typing import Any

from IMDLBenCo.model_zoo.trufor import trufor
from torch import Tensor, nn
from torch.nn import functional as F
from yacs.config import CfgNode

from hrgr_benco.benco.baselines import common, weights
from hrgr_benco.errors import UserError

_SOURCE = "https://drive.google.com/drive/folders/1Q9RxEHsIcRWeZjJRBtAwW4au5QybIoP2 (BenCo's copies)"
_TRAINED_IN_PHASE = {2: ("backbone", "decode_head"), 3: ("decode_head_conf", "detection")}
_SEGFORMER_KEY = re.compile(r"(extra_)?(patch_embed|block|norm)\d")


class TruFor(trufor.Trufor):
    """Phase 2 trains the localiser; phase 3 the confidence map and the image score, on a frozen localiser.

    The other arguments are those of a stock script, and are optional.
    """

    def __init__(
        self,
        image_size: int = 512,
        pretrained: str = "true",
        phase: int = 2,
        np_pretrain_weights: str | None = None,
        mit_b2_pretrain_weights: str | None = None,
        config_path: str | None = None,
        det_resume_ckpt: str | None = None,
    ) -> None:
        common.check_image_size("Trufor", image_size, multiple=4, smallest=64)
        if phase not in _TRAINED_IN_PHASE:
            raise UserError(f"Trufor's --phase is 2 (localisation) or 3 (detection), not {phase}.")
        if det_resume_ckpt or (phase == 3 and pretrained != "false"):
            raise UserError(
                "Trufor's phase 3 starts from a phase-2 checkpoint. Give it as --init_from CHECKPOINT, "
                "without --det_resume_ckpt or --pretrained."
            )
        packaged = common.packaged_config("trufor.yaml")
        files = []
        if pretrained != "false":
            if config_path:
                common.read_script_config(config_path, packaged)
            named = {"noiseprint.pth": np_pretrain_weights, "mit_b2.pth": mit_b2_pretrain_weights}
            files = weights.several_files("Trufor", pretrained, named, _SOURCE)

        # BenCo's constructor needs weight files, and edits a configuration that the whole process shares.
        nn.Module.__init__(self)
        config = trufor.config.clone()
        config.merge_from_other_cfg(CfgNode(packaged))
        with contextlib.redirect_stdout(io.StringIO()):
            self.model = trufor.confcmx(cfg=config)
        self.phase = phase
        for name, part in self.model.named_children():
            if name not in _TRAINED_IN_PHASE[phase]:
                part.requires_grad_(False)
        self.train()
        for layer in self.model.dncnn:
            # With BenCo's small initial scales, a Noiseprint++ frozen at random would put out a constant.
            if isinstance(layer, nn.BatchNorm2d):
                nn.init.ones_(layer.weight)
        if files:
            self._load_starting_weights(*files)

    def _load_starting_weights(self, noiseprint: Path, segformer: Path) -> None:
        weights.load_part(self.model.dncnn, weights.read_weights(noiseprint), noiseprint, "Noiseprint++")
        tensors = weights.read_weights(segformer)
        # The noise stream starts as a twin of the RGB stream, unless the file has its own.
        tensors = {f"extra_{key}": tensor for key, tensor in tensors.items()} | tensors
        keys = [key for key in self.model.backbone.state_dict() if _SEGFORMER_KEY.match(key)]
        weights.load_part(self.model.backbone, tensors, segformer, "SegFormer's MiT-B2", keys)

    def train(self, mode: bool = True) -> "TruFor":
        """Frozen parts stay in evaluation mode, or their batch statistics would go on changing."""
        super().train(mode)
        for name, part in self.model.named_children():
            part.train(mode and name in _TRAINED_IN_PHASE[self.phase])
        return self

    def network_input(self, image: Tensor) -> Tensor:
        """Noiseprint++ reads 0..1, and the network normalises for its backbone by itself."""
        return common.unit_range(image)

    def forward(self, image: Tensor, mask: Tensor, label: Tensor, **unused: Any) -> dict[str, Any]:
        logits, confidence, detection, _ = self.model(self.network_input(image))
        pred_mask = logits.float().softmax(dim=1)[:, 1:]
        if self.phase == 2:
            pred_label = None  # The detection head is still random.
            losses = {
                "loss_ce": self.weighted_cross_entropy_loss(pred_mask, mask),
                "dice_loss": self.dice_loss(pred_mask, mask),
            }
            loss = self.loss_2(*losses.values())
        else:
            if self.training and self.model.decode_head.linear_fuse[1].num_batches_tracked == 0:
                warnings.warn(
                    "Trufor's phase 3 has a random localiser. Give a phase-2 checkpoint as --init_from.",
                    stacklevel=1,
                )
            image_logit = detection.float().squeeze(1)
            pred_label = image_logit.sigmoid()
            losses = {
                "loss_conf": self.confidence_loss(confidence.float().sigmoid(), mask, pred_mask),
                "loss_det": F.binary_cross_entropy_with_logits(image_logit, label.float()),
            }
            loss = self.loss_3(*losses.values())
        return {
            "backward_loss": loss,
            "pred_mask": pred_mask,
            "pred_label": pred_label,
            "visual_loss": losses | {"combined_loss": loss},
            "visual_image": {"pred_mask": pred_mask},
        }


class StockFedTruFor(TruFor):
    """For weights trained by stock BenCo, which hands the network an image that is already normalised."""

    def network_input(self, image: Tensor) -> Tensor:
        return image
