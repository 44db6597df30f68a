"""Chooses which implementation of an operation runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

import torch
from torch import Tensor

from hrgr_benco.errors import UserError, did_you_mean

BACKENDS = ("triton", "torch", "reference")
_HAS_TRITON = find_spec("triton") is not None

# A plain global, because torch.compile can guard on one and cannot trace a ContextVar.
_forced: str | None = None


def _checked(name: str, source: str) -> str:
    if name not in BACKENDS:
        raise UserError(
            f"{source} is {name!r}, but must be one of {', '.join(BACKENDS)}.{did_you_mean(name, BACKENDS)}"
        )
    return name


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run operations on this backend, whatever HRGR_BACKEND says. A backward pass follows its forward."""
    global _forced
    previous, _forced = _forced, _checked(name, "The backend")
    try:
        yield
    finally:
        _forced = previous


def is_exporting() -> bool:
    """Whether an exporter is recording, so that only standard operators may be used."""
    # Some versions of torch.compile also answer yes to torch.compiler.is_exporting().
    if torch.compiler.is_dynamo_compiling():
        return False
    return torch.compiler.is_exporting() or torch.onnx.is_in_onnx_export()


def backend_for(tensor: Tensor) -> str:
    """The backend for this input: "triton" on CUDA and "torch" elsewhere, unless another was asked for."""
    default = "triton" if tensor.is_cuda and _HAS_TRITON else "torch"
    name = _forced or _checked(os.environ.get("HRGR_BACKEND") or default, "HRGR_BACKEND")
    if name != "triton":
        return name
    # The kernels compute in fp32, which would quietly lose the precision of fp64.
    if is_exporting() or tensor.dtype == torch.float64:
        return "torch"
    if not _HAS_TRITON:
        raise UserError("The triton backend needs Triton. Install it, or set HRGR_BACKEND=torch.")
    if not tensor.is_cuda and os.environ.get("TRITON_INTERPRET") != "1":
        raise UserError(f"The triton backend needs a CUDA device, not {tensor.device.type}. Unset HRGR_BACKEND.")
    return name


def backend_for_scatter(backend: str) -> str:
    """The backend for a gradient that the kernels sum with atomic additions, in no fixed order."""
    return "torch" if torch.are_deterministic_algorithms_enabled() else backend
