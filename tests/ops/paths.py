"""Runs an operation on each fast path, and compares its output and gradients with the reference's."""

from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from hrgr_benco.ops.backend import use_backend

GPU = torch.cuda.is_available()
KERNEL_DEVICE = "cuda" if GPU else "cpu"
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")

# The largest error, relative to the largest expected value. Only the results are rounded to 16 bits.
TOLERANCE = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


class Route(NamedTuple):
    backend: str
    device: str


REFERENCE, TORCH, TRITON = Route("reference", "cpu"), Route("torch", "cpu"), Route("triton", KERNEL_DEVICE)
FAST = [pytest.param(TORCH, id="torch"), pytest.param(TRITON, id="triton", marks=needs_triton)]
if GPU or torch.backends.mps.is_available():
    FAST.append(pytest.param(Route("torch", "cuda" if GPU else "mps"), id="torch-gpu"))

fast_routes = pytest.mark.parametrize("route", FAST)
all_routes = pytest.mark.parametrize("route", [pytest.param(REFERENCE, id="reference"), *FAST])
half_dtypes = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)


def normal(*shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def integers(low, high, *shape):
    return torch.randint(low, high, shape, generator=torch.Generator().manual_seed(0))


def recorded(size):
    """The arrays recorded from the HRGR authors' model."""
    with np.load(Path(__file__).parents[1] / "reference" / f"outputs_{size}.npz") as arrays:
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


def differentiate(function, inputs, route):
    """The output and each input's gradient, by name, on the CPU."""
    leaves = {name: tensor.detach().to(route.device).requires_grad_() for name, tensor in inputs.items()}
    with use_backend(route.backend):
        output = function(**leaves)
    # Exact in every dtype, and with unusual strides.
    upstream = (normal(*reversed(output.shape), seed=99) * 8).round().div(8).permute(*reversed(range(output.ndim)))
    gradients = torch.autograd.grad(output, list(leaves.values()), upstream.to(output))
    return {name: x.detach().cpu() for name, x in zip(["output", *leaves], [output, *gradients], strict=True)}


def assert_matches_reference(function, inputs, route):
    """The reference runs in fp64 on the very same numbers. Returns the route's results."""
    expected = differentiate(function, {name: x.double() for name, x in inputs.items()}, REFERENCE)
    actual = differentiate(function, inputs, route)
    for name, result in actual.items():
        assert result.shape == expected[name].shape, name
        error = (result.double() - expected[name]).abs().max()
        assert error <= TOLERANCE[result.dtype] * expected[name].abs().max().clamp(min=1), name
    return actual


def assert_identical(first, second):
    for name in first:
        assert torch.equal(first[name], second[name]), name


@contextmanager
def deterministic():
    previous = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(previous)


@contextmanager
def threads(count):
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)
