"""Large CPU tensors whose memory is used again instead of going back to the system.

The C allocator unmaps each block of 32 MB or more when it is freed, and the kernel must clear every page of the
next one. For the head's stride-4 maps that takes longer than all their elementwise arithmetic.
"""

import math
import threading
import weakref
from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

_SMALLEST_BYTES = 30 * 2**20
_MOST_SPARE_BYTES = 2**30
_ALIGNMENT = 64

_spare: deque[np.ndarray] = deque()
_lock = threading.RLock()

# glibc keeps free memory up to twice the largest block under 32 MB that it has seen freed. Showing it one now lets
# a forward pass's smaller temporaries stay mapped too.
np.empty(_SMALLEST_BYTES + 2**20, np.uint8)


def pays(shape: Sequence[int]) -> bool:
    """Whether an fp32 result of this shape is worth some extra work to get into recycled memory."""
    return 4 * math.prod(shape) >= _SMALLEST_BYTES


def _give_back(block: np.ndarray) -> None:
    with _lock:
        _spare.append(block)
        while sum(spare.nbytes for spare in tuple(_spare)) > _MOST_SPARE_BYTES:
            _spare.popleft()


def _take(size: int) -> np.ndarray:
    with _lock:
        for _ in range(len(_spare)):
            block = _spare.popleft()
            if size <= len(block) <= 2 * size:
                return block
            _spare.append(block)
    return np.empty(size, np.uint8)


def empty(shape: Sequence[int], memory_format: torch.memory_format = torch.contiguous_format) -> Tensor:
    """An uninitialised fp32 tensor."""
    size = 4 * math.prod(shape)
    if size < _SMALLEST_BYTES // 2:
        return torch.empty(tuple(shape), dtype=torch.float32, memory_format=memory_format)
    block = _take(size + _ALIGNMENT)
    start = -block.ctypes.data % _ALIGNMENT
    # The tensor's storage holds the only reference to this view, so the view dies with the storage's last user.
    lease = block[start : start + size]
    weakref.finalize(lease, _give_back, block).atexit = False
    strides = torch.empty(tuple(shape), device="meta", memory_format=memory_format).stride()
    return torch.empty(0, dtype=torch.float32).set_(torch.from_numpy(lease).untyped_storage(), 0, shape, strides)


def empty_map(shape: Sequence[int]) -> Tensor:
    """(B, C, H, W), channels-last."""
    return empty(shape, torch.channels_last)


def as_rows(x: Tensor) -> Tensor:
    """(B, C, H, W) as contiguous (B·H·W, C): a view, if x is channels-last."""
    return x.permute(0, 2, 3, 1).reshape(-1, x.shape[1]).contiguous()
