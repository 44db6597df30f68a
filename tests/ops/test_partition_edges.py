"""The kernels work out the cells' edges for themselves, and must round as PyTorch does."""

import pytest
import torch

from hrgr_benco.ops.partition.cells import edges_along, nearest_scale
from tests.ops.paths import KERNEL_DEVICE

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")
edge_of = pytest.importorskip("hrgr_benco.ops.partition.kernels")._edge


@triton.jit
def find_edges(edges, lengths, counts, scales):
    pair, cell = tl.program_id(0) * 256 + tl.arange(0, 256)[:, None], tl.arange(0, 32)[None, :]
    found = edge_of(cell, tl.load(lengths + pair), tl.load(counts + pair), tl.load(scales + pair))
    tl.store(edges + pair * 32 + cell, found)


def test_kernels_find_the_same_edges():
    pairs = [(length, cells) for length in range(1, 257) for cells in range(1, 32)]
    lengths, counts = torch.tensor(pairs, dtype=torch.int32, device=KERNEL_DEVICE).T.contiguous()
    scales = torch.tensor([nearest_scale(*pair) for pair in pairs], device=KERNEL_DEVICE)
    edges = lengths.new_empty(len(pairs), 32)
    find_edges[(31,)](edges, lengths, counts, scales)
    for (length, cells), found in zip(pairs, edges.tolist(), strict=True):
        assert found[: cells + 1] == edges_along(length, cells).tolist(), (length, cells)
