import copy
import inspect

import pytest
import torch
from IMDLBenCo import MODELS, POSTFUNCS
from torch import nn
from torch.nn import functional as F

from hrgr_benco.benco.stock import registered_names, spec_for_registered
from hrgr_benco.errors import UserError


class Mine(nn.Module):
    """Written as for stock BenCo, with a GPU taken for granted."""

    def __init__(self, width: int, input_size=32, scales=(1, 0.5), pretrained=True, note=None, norm=nn.Identity):
        super().__init__()
        self.seen = {"input_size": input_size, "pretrained": pretrained, "norm": norm}
        self.layers = nn.Sequential(nn.Conv2d(3, width, 1), nn.Conv2d(width, 1, 1)).cuda()

    def forward(self, image, mask, edge_mask):
        image.view(-1)
        logits = self.layers(image.cuda().to("cuda:0")) + torch.zeros(1, device="cuda").to(torch.bfloat16)
        loss = F.binary_cross_entropy_with_logits(logits.float(), mask)
        return {"backward_loss": loss, "pred_mask": logits.sigmoid(), "pred_label": None}


@pytest.fixture
def register(monkeypatch):
    def add(factory):
        monkeypatch.setitem(MODELS.module_dict, "Mine", factory)
        return spec_for_registered("Mine")

    return add


def batch(size):
    torch.manual_seed(0)
    mask = torch.zeros(2, 1, size, size)
    mask[0, :, 8:20, 8:20] = 1
    image = (torch.randn(2, 3, size, size) + mask).to(memory_format=torch.channels_last)
    return {
        "image": image,
        "mask": mask,
        "edge_mask": mask,
        "label": torch.tensor([1, 0]),
        "name": ["a", "b"],
    }


def test_constructor_arguments_become_annotated_flags(register):
    flags = inspect.signature(register(Mine).build).parameters
    assert {name: (flag.annotation, flag.default) for name, flag in flags.items()} == {
        "width": (int | None, None),
        "input_size": (int | None, None),
        "scales": (list[float], [1, 0.5]),
        "pretrained": (str, "true"),
        "note": (str | None, None),
        "image_size": (int, 32),
    }


def test_size_and_pretrained_arrive_as_the_constructor_expects(register):
    model = register(Mine).build(width=2, image_size=48, pretrained="false")
    assert model.seen == {"input_size": 48, "pretrained": False, "norm": nn.Identity}


def test_a_model_that_starts_random_by_default_still_does(register):
    assert register(lambda pretrained=False: Mine(2, pretrained=pretrained)).build().seen["pretrained"] is False


@pytest.mark.parametrize(("given", "received"), [("true", "usual.pth"), ("false", None), ("a.pth", "a.pth")])
def test_a_pretrained_path_argument(register, given, received):
    spec = register(lambda pretrained="usual.pth": Mine(2, pretrained=pretrained))
    assert spec.build(pretrained=given).seen["pretrained"] == received


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs --width"),
        ({"width": 2, "pretrained": "a.pth"}, "true or false"),
        ({"width": 2, "input_size": 16, "image_size": 32}, "differs from --image_size"),
    ],
)
def test_bad_arguments(register, arguments, message):
    with pytest.raises(UserError, match=message):
        register(Mine).build(**arguments)


def test_a_model_written_for_cuda_trains_on_a_cpu_and_leaves_no_patch(register):
    model = copy.deepcopy(register(lambda: Mine(2)).build().cpu())
    assert list(model.state_dict()) == [
        "layers.0.weight",
        "layers.0.bias",
        "layers.1.weight",
        "layers.1.bias",
    ]
    first = model(**batch(32))["backward_loss"]
    first.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    assert model(**batch(32))["backward_loss"] < first
    with torch.autocast("cpu", torch.bfloat16):
        assert model.eval()(**batch(32))["pred_mask"].dtype == torch.float32
    if not torch.cuda.is_available():
        with pytest.raises((AssertionError, RuntimeError), match=r"CUDA|NVIDIA"):
            Mine(2)


def test_post_function_and_edges(register, monkeypatch):
    assert register(Mine).post_func is None
    monkeypatch.setitem(POSTFUNCS.module_dict, "Mine_post_func", print)
    assert register(Mine).post_func is print
    assert register(Mine).edge_mask_width == 7
    assert spec_for_registered("SparseViT").edge_mask_width is None


def test_every_registered_model_has_a_spec_and_a_typo_gets_a_suggestion(capsys):
    for name in registered_names():
        assert "image_size" in inspect.signature(spec_for_registered(name).build).parameters
    with pytest.raises(UserError, match="Did you mean IML_ViT"):
        spec_for_registered("imlvit")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["IML_ViT", "Mesorch", "MSCDI_Net", "SparseViT", "SPAN"])
@pytest.mark.parametrize("pretrained", ["true", "mistyped.pth"])
def test_zoo_weights_are_never_silently_left_out(name, pretrained):
    with pytest.raises(UserError, match=r"https://.*--pretrained FILE.*--pretrained false"):
        spec_for_registered(name).build(pretrained=pretrained)


def test_a_zoo_size_rule():
    with pytest.raises(UserError, match=r"size of 256.*--image_size 512"):
        spec_for_registered("Mesorch").build(image_size=256, pretrained="false")


def test_span_builds_without_its_file_and_warns_that_it_is_noise():
    load = torch.load
    with pytest.warns(UserWarning, match="noise"):
        model = spec_for_registered("SPAN").build(image_size=32, pretrained="false").eval()
    assert torch.load is load
    if not torch.cuda.is_available():  # Its constructor picks the device.
        inputs = batch(32)
        assert not torch.equal(model(**inputs)["pred_mask"], model(**inputs)["pred_mask"])
