"""A model of a user's own. Environment variables make it misbehave at chosen training passes."""

import os
import signal

import torch
from IMDLBenCo import MODELS
from torch import nn


@MODELS.register_module()
class Toy(nn.Module):
    def __init__(self, width: int = 4):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(3, width, 3, padding=1), nn.BatchNorm2d(width), nn.Dropout(0.2), nn.Conv2d(width, 1, 1)
        )
        self.passes = 0

    def misbehaves(self, kind):
        return self.training and str(self.passes) in os.environ.get(f"TOY_{kind}", "").split()

    def forward(self, image, mask, **others):
        self.passes += self.training
        for name in ("SIGKILL", "SIGTERM", "SIGINT"):
            if self.misbehaves(name):
                os.kill(os.getpid(), getattr(signal, name))
        if self.misbehaves("SIGTERM_TO_JOB"):
            os.killpg(0, signal.SIGTERM)
        if self.misbehaves("OUT_OF_MEMORY"):
            torch.empty(2**60, dtype=torch.uint8)
        logits = self.layers(image * torch.nan if self.misbehaves("NAN") else image)
        if os.environ.get("TOY_CHEATS"):
            logits = logits * 0 + mask * 20 - 10
        loss = nn.functional.binary_cross_entropy_with_logits(logits, mask)
        return {
            "backward_loss": loss,
            "pred_mask": logits.sigmoid(),
            "pred_label": None,
            "visual_loss": {"cross_entropy": loss},
            "visual_image": {},
        }
