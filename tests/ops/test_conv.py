import pytest
import torch
from torch.nn import functional as F

from hrgr_benco.ops import conv
from hrgr_benco.ops.conv import onednn, reference, taps, winograd

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_onednn = pytest.mark.skipif(not onednn.takes(torch.ones(1)), reason="needs an x86 CPU")


def assert_same_with_gradients(fast, plain, device="cpu", **shapes):
    torch.manual_seed(0)
    inputs = {name: torch.randn(shape, device=device, requires_grad=True) for name, shape in shapes.items()}
    expected = plain(*(x.double() for x in inputs.values()))
    actual = fast(*inputs.values())
    with torch.no_grad():
        without_gradients = fast(*inputs.values())
    upstream = torch.randn_like(actual)
    pairs = {"output": (actual, expected), "inference output": (without_gradients, expected)}
    gradients = [torch.autograd.grad(y, list(inputs.values()), upstream.to(y.dtype)) for y in (actual, expected)]
    pairs |= dict(zip(inputs, zip(*gradients, strict=True), strict=True))
    for name, (ours, theirs) in pairs.items():
        assert (ours - theirs).norm() / theirs.norm() < 2e-5, name


@needs_onednn
@pytest.mark.parametrize("size", [(1, 1), (3, 9), (8, 4), (37, 45), (2, 1100)])
def test_winograd(size):
    assert_same_with_gradients(
        winograd.conv3x3, lambda x, weight: F.conv2d(x, weight, padding=1), x=(3, 5, *size), weight=(7, 5, 3, 3)
    )


@pytest.mark.parametrize("gathering", [True, False])
@pytest.mark.parametrize("sizes", [[(13, 9), (7, 5), (1, 1)], [(2, 3), (6, 6), (2, 3)], [(16, 16), (8, 8), (2, 2)]])
def test_taps(sizes, gathering, monkeypatch):
    if not gathering:
        monkeypatch.setattr(taps.onednn, "takes", lambda x: False)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert_same_with_gradients(
            lambda weight, *maps: conv.conv3x3_of_stack(maps, weight),
            lambda weight, *maps: reference.conv3x3_of_stack(maps, weight),
            device="cpu" if gathering else DEVICE,
            weight=(100, 12, 3, 3),
            **{f"map{index}": (2, 3 + index, *size) for index, size in enumerate(sizes)},
        )


@pytest.mark.parametrize(("inputs", "outputs"), [(5, 9), (9, 5), (1, 1)])
def test_linear(inputs, outputs):
    assert_same_with_gradients(
        lambda *tensors: conv.linear(*tensors, gelu=True),
        lambda *tensors: F.gelu(F.linear(*tensors)),
        x=(2, 3, inputs),
        weight=(outputs, inputs),
        bias=(outputs,),
    )


@pytest.mark.parametrize(
    "change",
    [lambda weight: weight[1, 1].add_(1), lambda weight: weight.data.mul_(2)],
    ids=["one filter in place", "through .data"],
)
@torch.no_grad()
def test_a_changed_weight_is_never_served_from_the_cache(change):
    maps, weight = [torch.randn(1, 128, 32, 32), torch.randn(1, 8, 4, 4)], torch.randn(128, 136, 3, 3)
    conv.conv3x3_of_stack(maps, weight)
    change(weight)
    expected = reference.conv3x3_of_stack(maps, weight)
    torch.testing.assert_close(conv.conv3x3_of_stack(maps, weight), expected, atol=5e-3, rtol=0)


def test_training_can_follow_inference_mode():
    maps, weight = [torch.randn(1, 128, 68, 64), torch.randn(1, 8, 5, 4)], torch.randn(128, 136, 3, 3)
    weight.requires_grad_()
    with torch.inference_mode():
        expected = conv.conv3x3_of_stack(maps, weight)
    output = conv.conv3x3_of_stack(maps, weight)
    output.sum().backward()
    torch.testing.assert_close(output, expected, atol=1e-3, rtol=0)
    assert weight.grad.abs().sum() > 0
