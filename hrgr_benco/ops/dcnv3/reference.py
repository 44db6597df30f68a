"""DCNv3 by its equations, on `grid_sample`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hrgr_benco.ops.precision import wide_dtype


def dcnv3(values: Tensor, offsets: Tensor, weight_logits: Tensor, groups: int) -> Tensor:
    """values (B, H, W, C), offsets (B, H, W, G·18), weight_logits (B, H, W, G·9) -> (B, H, W, C)."""
    batch, height, width, channels = values.shape
    dtype, device = wide_dtype(values), values.device
    offsets = offsets.to(dtype).reshape(batch, height, width, groups, 9, 2)
    tap = torch.arange(9, device=device)
    x = torch.arange(width, device=device).view(-1, 1, 1) + tap // 3 - 1 + offsets[..., 0]
    y = torch.arange(height, device=device).view(-1, 1, 1, 1) + tap % 3 - 1 + offsets[..., 1]
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], -1)
    grid = grid.permute(0, 3, 1, 2, 4, 5).reshape(batch * groups, height * width, 9, 2)

    maps = values.to(dtype).permute(0, 3, 1, 2).reshape(batch * groups, channels // groups, height, width)
    samples = F.grid_sample(maps, grid, mode="bilinear", padding_mode="zeros", align_corners=False)
    weights = weight_logits.to(dtype).reshape(batch, height * width, groups, 9).softmax(-1)
    summed = (samples * weights.transpose(1, 2).reshape(batch * groups, 1, height * width, 9)).sum(-1)
    return summed.reshape(batch, channels, height, width).permute(0, 2, 3, 1).to(values.dtype).contiguous()
