from collections import deque

import pytest
import torch
from torch.nn import functional as F

from hrgr_benco.ops import conv
from hrgr_benco.ops.conv import onednn, recycling, reference, winograd


@pytest.fixture(autouse=True)
def small_tensors_count_as_large(monkeypatch):
    monkeypatch.setattr(recycling, "_SMALLEST_BYTES", 256)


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
def test_winograd(size, monkeypatch):
    monkeypatch.setattr(winograd, "pays", lambda *_, **__: True)
    assert_same_with_gradients(
        lambda x, weight: conv.conv3x3_of_stack([x], weight),
        lambda x, weight: F.conv2d(x, weight, padding=1),
        x=(3, 5, *size),
        weight=(7, 5, 3, 3),
    )


@pytest.mark.parametrize("gathering", [True, False])
@pytest.mark.parametrize("sizes", [[(13, 9), (7, 5), (1, 1)], [(2, 3), (6, 6), (2, 3)], [(16, 16), (8, 8), (2, 2)]])
def test_taps(sizes, gathering, monkeypatch):
    if not gathering:
        monkeypatch.setattr(onednn, "takes", lambda x: False)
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
        conv.linear,
        F.linear,
        x=(2, 700, inputs),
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


def test_mlp():
    def fast(x, *tensors):
        return conv.mlp(x, tensors[:2], tensors[2:])

    def plain(x, *tensors):
        return F.linear(F.gelu(F.linear(x, *tensors[:2])), *tensors[2:])

    assert_same_with_gradients(fast, plain, x=(2, 70, 5), widen=(9, 5), bias=(9,), narrow=(4, 9), last_bias=(4,))


def test_add_resized():
    assert_same_with_gradients(
        conv.add_resized,
        lambda a, b: a + reference.resize(b, (9, 13)),
        fine=(2, 5, 9, 13),
        coarse=(2, 5, 5, 7),
    )


def test_norm_relu_trains_and_infers_as_batch_norm_does():
    torch.manual_seed(0)
    ours, plain = torch.nn.BatchNorm2d(5), torch.nn.BatchNorm2d(5)
    torch.nn.init.normal_(ours.weight), torch.nn.init.normal_(ours.bias)
    plain.load_state_dict(ours.state_dict())
    x = (2 * torch.randn(2, 5, 200, 150) + 1).contiguous(memory_format=torch.channels_last).requires_grad_()
    actual, expected, upstream = conv.norm_relu(x, ours), plain(x).relu(), torch.randn_like(x)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    gradients = [torch.autograd.grad(y, [x, *n.parameters()], upstream) for y, n in ((actual, ours), (expected, plain))]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)
    with torch.no_grad():
        torch.testing.assert_close(conv.norm_relu(x.clone(), ours.eval()), plain.eval()(x).relu())


def test_memory_is_recycled_only_after_its_last_view_is_gone(monkeypatch):
    monkeypatch.setattr(recycling, "_spare", deque())
    view = recycling.empty((1000,)).fill_(1)[10:]
    address = view.untyped_storage().data_ptr()
    other = recycling.empty((1000,)).fill_(2)
    assert view.eq(1).all() and other.data_ptr() != address
    del view
    assert recycling.empty((1000,)).data_ptr() == address
