"""The precision in which operations compute."""

from contextlib import AbstractContextManager

import torch
from torch import Tensor


def wide_dtype(tensor: Tensor) -> torch.dtype:
    """fp32, or fp64 for an fp64 tensor."""
    return torch.promote_types(tensor.dtype, torch.float32)


def without_autocast(tensor: Tensor) -> AbstractContextManager:
    """Stops autocast from narrowing matrix products on this tensor's device."""
    return torch.autocast(tensor.device.type, enabled=False)
