from functools import partial

import pytest
import torch

from hrgr_benco.ops.backend import use_backend
from hrgr_benco.ops.dcnv3 import dcnv3, pytorch
from tests.ops.paths import (
    TORCH,
    all_routes,
    assert_identical,
    assert_matches_reference,
    deterministic,
    differentiate,
    fast_routes,
    half_dtypes,
    normal,
    threads,
)


def make_inputs(batch, height, width, groups, group_channels):
    # Odd sixteenths: never on a pixel, where the slope jumps and rounding would choose the side.
    offsets = (normal(batch, height, width, groups * 18, seed=1) * 16).floor() / 8 + 1 / 16
    return {
        "values": normal(batch, height, width, groups * group_channels, seed=0),
        "offsets": offsets,
        "weight_logits": 2 * normal(batch, height, width, groups * 9, seed=2),
    }


@fast_routes
@pytest.mark.parametrize("shape", [(2, 3, 5, 3, 16), (1, 7, 2, 2, 5), (1, 1, 1, 1, 1), (1, 2, 3, 1, 40)], ids=str)
def test_matches_reference(route, shape):
    assert_matches_reference(partial(dcnv3, groups=shape[3]), make_inputs(*shape), route)


@fast_routes
@half_dtypes
@pytest.mark.parametrize("narrow", [("values", "offsets", "weight_logits"), ("values",), ("offsets",)], ids="+".join)
def test_half_and_mixed_precision(route, dtype, narrow):
    inputs = {name: x.to(dtype) if name in narrow else x for name, x in make_inputs(1, 3, 5, 2, 16).items()}
    with torch.autocast(route.device, dtype):
        results = assert_matches_reference(partial(dcnv3, groups=2), inputs, route)
    assert results["output"].dtype == inputs["values"].dtype


@fast_routes
def test_positions_keep_their_fractions_far_from_the_origin(route):
    """Beyond 128, bf16 has only whole numbers."""
    inputs = {name: x.bfloat16() for name, x in make_inputs(1, 1, 150, 1, 2).items()}
    assert_matches_reference(partial(dcnv3, groups=1), inputs, route)


@fast_routes
@pytest.mark.parametrize("layout", ["channels_last", "channels_first", "cropped"])
def test_slices_of_one_tensor(route, layout):
    def from_packed(packed):
        if layout == "channels_first":
            packed = packed.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
        if layout == "cropped":
            packed = packed[:, :, 1:]
        return dcnv3(*packed.split([6, 36, 18], 3), 2)

    assert_matches_reference(from_packed, {"packed": torch.cat(list(make_inputs(2, 2, 3, 2, 3).values()), 3)}, route)


def test_chunks_may_end_inside_an_image(monkeypatch):
    monkeypatch.setattr(pytorch, "_CPU_BAGS", 32)
    with threads(1):
        assert_matches_reference(partial(dcnv3, groups=2), make_inputs(3, 7, 5, 2, 4), TORCH)


@all_routes
def test_taps_run_down_the_columns_and_offsets_are_x_then_y(route):
    values = torch.arange(20.0).view(1, 4, 5, 1)
    offsets, logits = torch.zeros(1, 4, 5, 18), torch.zeros(1, 4, 5, 9)
    logits[..., 2] = 1e4  # One to the left and one down.
    offsets[..., 4], offsets[..., 5] = 2.5, -0.25
    with use_backend(route.backend):
        output = dcnv3(*(x.to(route.device) for x in (values, offsets, logits)), 1)
    assert output[0, 1, 1, 0].item() == pytest.approx(1.75 * 5 + 2.5)


@fast_routes
def test_slope_at_zero_offsets_looks_forward(route):
    """Training starts there, where the bilinear surface has a crease."""
    inputs = make_inputs(1, 3, 4, 1, 4)
    at_zero, just_after = (
        differentiate(partial(dcnv3, groups=1), inputs | {"offsets": torch.full((1, 3, 4, 18), shift)}, route)
        for shift in (0.0, 1e-6)
    )
    assert at_zero["offsets"].abs().max() > 0.1
    torch.testing.assert_close(at_zero, just_after, atol=1e-4, rtol=0)


@fast_routes
@pytest.mark.parametrize("axis", [0, 1])
def test_far_offsets_sample_nothing(route, axis):
    inputs = make_inputs(2, 2, 4, 1, 4)
    far = torch.tensor([6.5, -6.5, 2.0**31, -(2.0**31), 2.0**32, 2.0**30, 9e8, 3e38, -3e38])
    inputs["offsets"][..., axis::2] = far
    for name, result in differentiate(partial(dcnv3, groups=1), inputs, route).items():
        assert not result.any(), name


@fast_routes
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_non_finite_offset_spoils_its_own_output_only(route, bad):
    inputs = make_inputs(2, 2, 3, 2, 4)
    expected = differentiate(partial(dcnv3, groups=2), inputs, route)
    inputs["offsets"][0, 1, 2, 21] = bad
    actual = differentiate(partial(dcnv3, groups=2), inputs, route)
    expected["output"][0, 1, 2, 4:] = torch.nan
    torch.testing.assert_close(actual["output"], expected["output"], equal_nan=True)
    torch.testing.assert_close(actual["values"][1], expected["values"][1])


def test_cpu_results_repeat_exactly():
    run = partial(differentiate, partial(dcnv3, groups=4), make_inputs(2, 40, 40, 4, 16), TORCH)
    with threads(2):
        assert_identical(run(), run())


@fast_routes
def test_results_repeat_exactly_on_request(route):
    run = partial(assert_matches_reference, partial(dcnv3, groups=2), make_inputs(1, 3, 5, 2, 16), route)
    with deterministic():
        assert_identical(run(), run())


def test_refuses_wrong_shapes():
    values, offsets, logits = make_inputs(1, 2, 3, 2, 4).values()
    with pytest.raises(ValueError, match="multiple of 3"):
        dcnv3(values, offsets, logits, 3)
    with pytest.raises(ValueError, match=r"offsets of shape \(1, 2, 3, 36\), not \(1, 2, 3, 18\)"):
        dcnv3(values, logits, offsets, 2)
