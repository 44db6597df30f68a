"""Running any model outside training, and bringing its map back to the image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hrgr_benco.errors import UserError
from hrgr_benco.ops.conv.reference import resize


@dataclass(frozen=True)
class Maps:
    """A batch of maps at the network's input size."""

    values: Tensor
    """fp32 (B, 1, H, W)."""
    are_logits: bool
    contents: list[list[int]]
    """The height and width of each image, without its padding."""

    @property
    def shape(self) -> torch.Size:
        """BenCo's test loop reads the batch size from this."""
        return self.values.shape

    def probability(self, index: int, size: tuple[int, ...]) -> np.ndarray:
        """One image's map as float32 of the given (H, W)."""
        height, width = self.contents[index]
        values = resize(self.values[index : index + 1, :, :height, :width], size)[0, 0]
        return (values.sigmoid() if self.are_logits else values.clamp(0, 1)).cpu().numpy()


class Inference(nn.Module):
    """A model under BenCo's contract, whose `pred_mask` is `Maps`."""

    def __init__(self, model: nn.Module, bf16: bool) -> None:
        super().__init__()
        self.model, self.bf16 = model, bf16

    def forward(self, image: Tensor, truth: Any = None, index: Any = None, **inputs: Any) -> dict[str, Any]:
        with torch.autocast(image.device.type, torch.bfloat16, enabled=self.bf16):
            output = self.model(image=image, **inputs)
        are_logits = "pred_logit" in output
        values = output.get("pred_logit" if are_logits else "pred_mask")
        if values is None or values.ndim not in (3, 4) or values[0].numel() != values.shape[-2:].numel():
            raise UserError("The model must return `pred_mask`: probabilities of shape (B, 1, H, W).")
        values = resize(values.float().reshape(len(image), 1, *values.shape[-2:]), image.shape[-2:])
        if not values.isfinite().all():
            raise UserError("The model's map is not finite. Its weights are damaged, or it needs --precision fp32.")
        if not are_logits and (values.min() < -1e-2 or values.max() > 1 + 1e-2):
            raise UserError("The model's `pred_mask` leaves 0..1. It must return probabilities, not logits.")
        label = output.get("pred_label")
        return {
            "pred_mask": Maps(values, are_logits, inputs["shape"].tolist()),
            "pred_label": None if label is None else label.float().reshape(len(image), -1)[:, -1],
        }
