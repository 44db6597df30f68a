import math
from contextlib import nullcontext
from functools import partial

import pytest
import torch
import torch.nn.functional as F

from hrgr_benco.ops.backend import use_backend
from hrgr_benco.ops.partition import cell_means, dense_assignment, home_cells, partition, weighted_means
from tests.ops.paths import (
    GPU,
    REFERENCE,
    TORCH,
    all_routes,
    assert_identical,
    assert_matches_reference,
    deterministic,
    differentiate,
    fast_routes,
    half_dtypes,
    normal,
    recorded,
    threads,
)


def make_inputs(batch, size, depth=5, channels=3):
    maps = {
        "embedding": 0.7 * normal(batch, depth, *size, seed=0),
        "features": normal(batch, channels, *size, seed=1),
    }
    return {name: x.contiguous(memory_format=torch.channels_last) for name, x in maps.items()}


def nodes_of(embedding, features, grid, iterations):
    return partition(embedding, features, grid, iterations).nodes


def partition_on(route, embedding, features, grid, iterations=5):
    with use_backend(route.backend):
        return [x.cpu() for x in partition(embedding.to(route.device), features.to(route.device), grid, iterations)]


def assert_partition_matches(route, inputs, grid, iterations):
    """Nodes, gradients and labels."""
    labels = []

    def nodes_keeping_labels(embedding, features):
        result = partition(embedding, features, grid, iterations)
        labels.append(result.labels.cpu())
        return result.nodes

    results = assert_matches_reference(nodes_keeping_labels, inputs, route)
    assert labels[1].dtype == torch.int64
    assert torch.equal(*labels)
    return results


@fast_routes
@pytest.mark.parametrize(
    ("batch", "size", "grid", "iterations", "depth", "channels"),
    [
        pytest.param(1, (7, 9), (3, 4), 2, 5, 3, id="uneven"),
        pytest.param(2, (3, 5), (1, 2), 5, 20, 3, id="five-iterations"),
        pytest.param(1, (13, 6), (2, 1), 2, 3, 70, id="large-cells-many-channels"),
        pytest.param(1, (4, 3), (2, 2), 1, 1, 1, id="one-of-everything"),
    ],
)
def test_matches_reference(route, batch, size, grid, iterations, depth, channels):
    assert_partition_matches(route, make_inputs(batch, size, depth, channels), grid, iterations)


@pytest.mark.parametrize("route", [route for route in fast_routes.args[1] if GPU or route.id != "triton"])
@pytest.mark.parametrize(("size", "grid"), [((32, 32), (8, 8)), ((37, 50), (9, 14)), ((82, 3), (2, 1))], ids=str)
def test_matches_reference_at_the_model_s_sizes(route, size, grid):
    assert_partition_matches(
        route, make_inputs(2, size, 20, 64) | {"embedding": 0.4 * normal(2, 20, *size, seed=0)}, grid, 5
    )


@fast_routes
@pytest.mark.parametrize(("size", "grid"), [((1, 1), (3, 3)), ((2, 5), (5, 2)), ((4, 4), (8, 8))], ids=str)
def test_grid_larger_than_the_map(route, size, grid):
    if route.backend == "triton" and not GPU and grid == (8, 8):
        pytest.skip("too many cells for the slow interpreter")
    # Cells that start from the same pixel tie, so rounding decides the labels.
    assert_matches_reference(partial(nodes_of, grid=grid, iterations=2), make_inputs(1, size), route)


@all_routes
def test_a_region_that_loses_all_its_pixels_has_finite_gradients(route):
    # The middle cell's mean, 150, is far from both of its pixels.
    embedding = torch.tensor([100.0, 101, 100, 200, 200, 201]).view(1, 1, 1, 6)
    inputs = make_inputs(1, (1, 6)) | {"embedding": embedding}
    results = differentiate(partial(nodes_of, grid=(1, 3), iterations=3), inputs, route)
    assert not results["output"][0, 1].any()
    assert all(result.isfinite().all() for result in results.values())


@fast_routes
@half_dtypes
@pytest.mark.parametrize("narrow", [("embedding", "features"), ("features",)], ids="+".join)
def test_half_precision_computes_in_fp32(route, dtype, narrow):
    inputs = make_inputs(1, (3, 6))
    inputs["embedding"] += 4
    inputs = {name: x.to(dtype) if name in narrow else x for name, x in inputs.items()}
    with torch.autocast(route.device, dtype):
        assert assert_partition_matches(route, inputs, (1, 2), 2)["output"].dtype == dtype


@fast_routes
def test_channels_first_inputs(route):
    assert_partition_matches(route, {name: x.contiguous() for name, x in make_inputs(2, (3, 4)).items()}, (1, 2), 2)


@fast_routes
@pytest.mark.filterwarnings("ignore:invalid value", "ignore:All-NaN")
def test_nan_reaches_the_nodes_and_labels_stay_in_range(route):
    inputs = make_inputs(1, (4, 4))
    inputs["embedding"][0, 0, 0, 0] = torch.nan
    nodes, labels = partition_on(route, **inputs, grid=(2, 2), iterations=2)
    assert nodes.isnan().any()
    assert labels.min() >= 0 and labels.max() < 4


@all_routes
@pytest.mark.parametrize("size", ["192x320", "256x256"])
@pytest.mark.parametrize(("level", "regions"), [(0, 256), (1, 128), (2, 64)])
def test_labels_equal_the_authors(route, size, level, regions):
    if route.backend == "triton" and not GPU and (size, level) != ("192x320", 2):
        pytest.skip("one recorded level is enough for the slow interpreter")
    arrays = recorded(size)
    embedding = arrays[f"embedding{level}"]
    height, width = embedding.shape[2:]
    grid = math.isqrt(regions * height // width), math.isqrt(regions * width // height)
    nodes, labels = partition_on(route, embedding, arrays[f"backbone{level}"], grid)
    assert torch.equal(labels, arrays[f"labels{level}"].long())
    torch.testing.assert_close(nodes, arrays[f"nodes{level}"][:, : grid[0] * grid[1]], atol=5e-4, rtol=0)


def test_cpu_results_repeat_exactly():
    run = partial(
        differentiate, partial(nodes_of, grid=(11, 11), iterations=5), make_inputs(2, (64, 64), 20, 32), TORCH
    )
    with threads(2):
        assert_identical(run(), run())


def test_tables_made_in_inference_mode_serve_training():
    inputs = make_inputs(1, (11, 3))
    with torch.inference_mode():
        partition(**inputs, grid=(4, 2))
    assert_partition_matches(TORCH, inputs, (4, 2), 5)


def test_home_cells_are_nearest_upsampling():
    differs_from_division = 0
    for cells in range(1, 24):
        for length in range(1, 130):
            grid = torch.arange(cells * 2.0).view(1, 1, cells, 2)
            home = home_cells((length, 3), (cells, 2), "cpu")
            assert torch.equal(home, F.interpolate(grid, (length, 3), mode="nearest")[0, 0].long()), (
                length,
                cells,
            )
            differs_from_division += not torch.equal(home[:, 0] // 2, torch.arange(length) * cells // length)
    assert differs_from_division


@pytest.mark.parametrize("mode", [nullcontext, deterministic])
@pytest.mark.parametrize("grid", [(3, 4), (7, 10), (9, 23), (1, 1)], ids=str)
def test_cell_means_are_adaptive_average_pooling(mode, grid):
    maps = normal(2, 3, 7, 10, seed=0)
    with mode():
        torch.testing.assert_close(cell_means(maps, grid), F.adaptive_avg_pool2d(maps, grid).flatten(2).mT)


def test_dense_assignment_is_a_softmax_over_all_regions():
    embedding = make_inputs(2, (5, 9))["embedding"].double()
    pixels, centres = embedding.flatten(2).mT, F.adaptive_avg_pool2d(embedding, (2, 4)).flatten(2).mT
    for _ in range(3):
        expected = (-(pixels[:, :, None] - centres[:, None]).square().sum(3)).softmax(2)
        centres = expected.mT @ pixels / expected.sum(1)[..., None]
    with torch.autocast("cpu", torch.bfloat16):
        assignment = dense_assignment(embedding.float(), (2, 4), 3)
        means = weighted_means(assignment, embedding.float())
    torch.testing.assert_close(assignment, expected.float())
    torch.testing.assert_close(means, centres.float())


def test_dense_and_local_agree_when_every_cell_is_a_neighbour():
    inputs = make_inputs(1, (6, 7))
    nodes, _ = partition_on(REFERENCE, **inputs, grid=(2, 2))
    torch.testing.assert_close(weighted_means(dense_assignment(inputs["embedding"], (2, 2)), inputs["features"]), nodes)


def test_refuses_wrong_arguments():
    embedding, features = make_inputs(1, (4, 4)).values()
    with pytest.raises(ValueError, match="one batch and size"):
        partition(embedding, features[..., :3], (2, 2))
    with pytest.raises(ValueError, match="at least 1×1"):
        partition(embedding, features, (0, 2))
    with pytest.raises(ValueError, match="at least one iteration"):
        partition(embedding, features, (2, 2), 0)
