from functools import partial

import pytest
import torch

from hrgr_benco.ops.spread import spread
from tests.ops.paths import (
    TORCH,
    all_routes,
    assert_identical,
    assert_matches_reference,
    deterministic,
    differentiate,
    fast_routes,
    half_dtypes,
    integers,
    normal,
    threads,
)


def make_case(batch, channels, height, width, num_nodes):
    """The last node has no pixel, unless it is the only one."""
    labels = integers(0, max(num_nodes - 1, 1), batch, height, width)
    inputs = {
        "features": normal(batch, channels, height, width, seed=0),
        "nodes": normal(batch, num_nodes, channels, seed=1),
    }
    return labels, inputs


def spread_by(labels):
    return lambda features, nodes: spread(features, nodes, labels.to(features.device))


@fast_routes
@pytest.mark.parametrize("shape", [(2, 5, 9, 11, 4), (1, 70, 3, 2, 9), (1, 1, 1, 1, 1)], ids=str)
def test_matches_reference(route, shape):
    labels, inputs = make_case(*shape)
    assert_matches_reference(spread_by(labels), inputs, route)


@all_routes
def test_adds_each_pixel_s_node_channels_last(route):
    labels, inputs = make_case(2, 3, 4, 5, 6)
    output = differentiate(spread_by(labels.int()), inputs, route)["output"]
    expected = inputs["features"] + inputs["nodes"][torch.arange(2)[:, None, None], labels].permute(0, 3, 1, 2)
    assert torch.equal(output, expected)
    assert output.is_contiguous(memory_format=torch.channels_last)


@fast_routes
@half_dtypes
@pytest.mark.parametrize("narrow", [("features", "nodes"), ("features",), ("nodes",)], ids="+".join)
def test_half_and_mixed_precision(route, dtype, narrow):
    labels, inputs = make_case(1, 4, 9, 10, 3)
    inputs = {name: x.to(dtype) if name in narrow else x for name, x in inputs.items()}
    output = assert_matches_reference(spread_by(labels), inputs, route)["output"]
    assert output.dtype == (dtype if len(narrow) == 2 else torch.float32)


@fast_routes
def test_a_label_out_of_range_gives_nan_and_no_gradient(route):
    labels, inputs = make_case(2, 2, 1, 4, 3)
    labels[0, 0] = torch.tensor([3, -1, 2**32, -(2**40)])
    results = differentiate(spread_by(labels), inputs, route)
    assert results["output"][0].isnan().all() and results["output"][1].isfinite().all()
    assert not results["nodes"][0].any()


def test_cpu_results_repeat_exactly():
    labels, inputs = make_case(2, 32, 64, 64, 9)
    # A third makes the sums round, so that their order shows.
    run = partial(differentiate, lambda **x: spread_by(labels)(**x) / 3, inputs, TORCH)
    with threads(2):
        assert_identical(run(), run())


@fast_routes
def test_results_repeat_exactly_on_request(route):
    labels, inputs = make_case(1, 4, 17, 9, 3)
    run = partial(assert_matches_reference, lambda **x: spread_by(labels)(**x) / 3, inputs, route)
    with deterministic():
        assert_identical(run(), run())


def test_refuses_wrong_shapes():
    labels, inputs = make_case(1, 2, 3, 4, 5)
    with pytest.raises(ValueError, match=r"integer labels \(B, H, W\)"):
        spread(**inputs, labels=labels.mT)
