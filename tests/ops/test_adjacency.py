from itertools import product

import pytest
import torch
import torch.nn.functional as F

from hrgr_benco.ops.adjacency import region_adjacency
from hrgr_benco.ops.backend import use_backend
from tests.ops.paths import GPU, KERNEL_DEVICE, all_routes, integers, needs_triton, recorded


def adjacency_on(route, labels, num_nodes):
    with use_backend(route.backend):
        adjacency = region_adjacency(labels.to(route.device), num_nodes).cpu()
    assert adjacency.dtype == torch.bool
    return adjacency


def brute_force(labels, num_nodes):
    adjacency = torch.zeros(len(labels), num_nodes, num_nodes, dtype=torch.bool)
    for image, z, y, x in product(*map(range, labels.shape)):
        own = int(labels[image, z, y, x])
        window = labels[image, max(z - 1, 0) : z + 2, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2]
        if 0 <= own < num_nodes:
            adjacency[image, own, window[(window >= 0) & (window < num_nodes)].long()] = True
    return adjacency


@all_routes
@pytest.mark.parametrize("shape", [(2, 3, 5, 9), (1, 1, 9, 4), (1, 5, 1, 7), (2, 2, 6, 1), (1, 1, 1, 1)], ids=str)
def test_equals_brute_force(route, shape):
    labels = integers(0, 150, *shape)
    assert torch.equal(adjacency_on(route, labels, 157), brute_force(labels, 157))


@all_routes
def test_finds_every_edge_in_every_small_pattern(route):
    """The kernel skips repeated pairs. Patterns of two labels, kept apart by gaps, try that rule hard."""
    patterns = integers(0, 2, 2, 3, 150, 4) + 2 * torch.arange(150)[:, None]
    patterns[1, :, ::2] += 300
    patterns[..., 3] = -1
    labels = patterns.flatten(2)[None]
    assert torch.equal(adjacency_on(route, labels, 600), brute_force(labels, 600))


@all_routes
def test_strided_narrow_labels_of_large_regions(route):
    labels = F.interpolate(integers(0, 300, 1, 3, 5, 4).float(), (13, 10)).to(torch.int16).transpose(2, 3)
    assert torch.equal(adjacency_on(route, labels, 300), brute_force(labels, 300))


@all_routes
def test_labels_out_of_range_belong_to_no_node(route):
    labels = torch.tensor([0, 1, 5, 2, -1, 2**32 + 3, 3, 6, -(2**40)]).repeat(2, 1, 1, 1)
    expected = torch.diag(torch.tensor([True, True, True, True, False]))
    expected[0, 1] = expected[1, 0] = True
    assert torch.equal(adjacency_on(route, labels, 5), expected.expand(2, -1, -1))


@all_routes
@pytest.mark.parametrize("size", ["192x320", "256x256", "512x512"])
def test_equals_the_authors_graph(route, size, monkeypatch):
    if route.backend == "triton" and not GPU:
        # The interpreter's time goes by the number of programs.
        monkeypatch.setattr("hrgr_benco.ops.adjacency.kernels._BLOCK", 16384)
    arrays = recorded(size)
    assert torch.equal(adjacency_on(route, arrays["label_stack"], arrays["adjacency"].shape[1]), arrays["adjacency"])


@needs_triton
def test_the_benchmark_baseline_gives_the_same_graph():
    from reproductions.benchmarks.voxel_adjacency import voxel_adjacency

    labels = integers(-3, 160, 2, 3, 5, 9)
    assert torch.equal(voxel_adjacency(labels.to(KERNEL_DEVICE), 157).cpu(), brute_force(labels, 157))


@pytest.mark.parametrize("labels", [torch.zeros(1, 1, 2, 2), torch.zeros(1, 2, 2, dtype=torch.int64)])
def test_refuses_other_than_a_stack_of_integers(labels):
    with pytest.raises(ValueError, match=r"integer labels \(B, L, H, W\)"):
        region_adjacency(labels, 3)
