"""What every launch of a Triton kernel needs."""

from typing import Any

import torch
from torch import Tensor


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run a kernel on the device of its tensors, which are its positional arguments.

    The kernels find an image of the batch with 64-bit arithmetic, and move within it with 32-bit.
    """
    if 0 in grid:
        return
    tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
    for tensor in tensors:
        if tensor.device != tensors[0].device:
            raise ValueError(f"The inputs must be on one device, not {tensors[0].device} and {tensor.device}.")
        if tensor.numel() >= 2**31 * len(tensor):
            raise ValueError(
                f"One image of a {tuple(tensor.shape)} tensor is too large for the Triton kernels. "
                "Use a smaller one, or set HRGR_BACKEND=torch."
            )
    try:
        # Triton launches on the current device, wherever the tensors are.
        with torch.cuda.device_of(tensors[0]):
            kernel[grid](*arguments, **constants)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise RuntimeError(
            f"The Triton kernel {kernel.fn.__name__} failed: {error}\nSet HRGR_BACKEND=torch to run without Triton."
        ) from error
