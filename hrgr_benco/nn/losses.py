"""Losses of logits (B, 2, H, W) for (authentic, forged), against a mask (B, 1, H, W) of 0 and 1.

`valid` (B, 1, H, W) is 0 on padding, which then counts for nothing.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def _mean(per_pixel: Tensor, valid: Tensor | None) -> Tensor:
    return per_pixel.mean() if valid is None else (per_pixel * valid).sum() / valid.sum().clamp(min=1)


def focal_loss(logits: Tensor, mask: Tensor, valid: Tensor | None = None) -> Tensor:
    """The authors' sigmoid focal loss on both one-hot channels: α 0.5, γ 2, channel weights 0.8 and 1.2."""
    sign = 2 * mask - 1
    # Each channel's logit for the wrong answer.
    authentic, forged = (
        torch.sigmoid(wrong).square() * F.softplus(wrong) for wrong in (logits[:, :1] * sign, -logits[:, 1:] * sign)
    )
    return 0.5 * _mean(0.8 * authentic + 1.2 * forged, valid) / 2


def bce_dice_loss(logits: Tensor, mask: Tensor, valid: Tensor | None = None) -> Tensor:
    """Cross-entropy plus the mean Dice loss of the forged images, so that a small forgery counts like a large one."""
    margin = logits[:, 1:] - logits[:, :1]
    cross_entropy = _mean(F.binary_cross_entropy_with_logits(margin, mask, reduction="none"), valid)
    probability = torch.sigmoid(margin) if valid is None else torch.sigmoid(margin) * valid
    overlap, predicted, true = (x.sum((1, 2, 3)) for x in (probability * mask, probability, mask))
    return cross_entropy + _mean(1 - 2 * overlap / (predicted + true + 1), (true > 0).float())


LOSSES = {"focal": focal_loss, "bce_dice": bce_dice_loss}
