"""Tuning a frozen transformer through low-rank updates of its attention (LoRA: Hu et al., ICLR 2022)."""

import math

import torch
from torch import Tensor, nn

from hrgr_benco.errors import UserError
from hrgr_benco.ops.conv import linear

_ATTENTION_LAYERS = {"qkv", "q", "k", "v", "kv", "q_proj", "k_proj", "v_proj", "proj"}


class LoraLinear(nn.Module):
    """A frozen linear layer plus up · down, which starts at zero."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(rank, frozen.in_features) / math.sqrt(frozen.in_features))
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))

    # Some attention layers never call their projection, and read these two instead.
    @property
    def weight(self) -> Tensor:
        return self.frozen.weight + self.up @ self.down

    @property
    def bias(self) -> Tensor | None:
        return self.frozen.bias

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.frozen.weight, self.bias) + linear(linear(x, self.down), self.up)


def add_lora(network: nn.Module, rank: int) -> None:
    """Give each attention projection in `network` a trainable update of the given rank."""
    targets = [
        (parent, name, layer)
        for path, parent in network.named_modules()
        for name, layer in parent.named_children()
        if "attn" in path and name in _ATTENTION_LAYERS and isinstance(layer, nn.Linear)
    ]
    if not targets:
        raise UserError("--tuning lora needs a backbone with attention layers. Use --tuning full or frozen.")
    for parent, name, layer in targets:
        setattr(parent, name, LoraLinear(layer, rank))
