"""HRGR against outputs recorded from its authors' model (see tests/reference/README.md)."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from hrgr_benco.nn.hrgr import HRGR
from hrgr_benco.nn.neck import ABLATIONS, HRGRNeck
from hrgr_benco.nn.weights import load_strictly, rename_release_keys
from hrgr_benco.ops.backend import use_backend
from tests.reference import seeded

RECORDED = Path(seeded.__file__).parent
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(scope="module", autouse=True)
def full_precision():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture(scope="module")
def model():
    network = HRGR(pretrained="false")
    load_strictly(network, rename_release_keys(seeded.state_dict()), "the seeded weights")
    return network.to(DEVICE).eval()


def network_input(height, width):
    return seeded.network_input(seeded.image(height, width)).to(DEVICE)


def assert_matches(ours, recorded, name):
    ours = ours.cpu().numpy()
    assert ours.shape == recorded.shape, name
    assert np.linalg.norm(ours - recorded) / np.linalg.norm(recorded) < 1e-4, name


@pytest.mark.parametrize(("height", "width"), [(192, 320), (256, 256), (512, 512)])
@torch.no_grad()
def test_outputs(model, height, width):
    recorded = np.load(RECORDED / f"outputs_{height}x{width}.npz")
    maps = model.features(network_input(height, width))
    levels, enhanced = model.neck.divide(maps), model.neck(maps)
    assert_matches(model.head(enhanced), recorded["logits"], "logits")
    assert np.array_equal(model.neck.connect(levels)[0].cpu(), recorded["adjacency"])
    for index, level in enumerate(levels):
        assert (level.labels.cpu().numpy() == recorded[f"labels{index}"]).mean() >= 0.999
    if "backbone0" in recorded:
        for index, features in enumerate(maps):
            assert_matches(features[:, :8], recorded[f"backbone{index}"], f"backbone{index}")
        for index, level in enumerate(levels):
            assert_matches(model.neck.embedders[index](maps[index]), recorded[f"embedding{index}"], "embedding")
            assert_matches(level.nodes[..., :8], recorded[f"nodes{index}"], f"nodes{index}")
            assert_matches(enhanced[index][:, :8], recorded[f"neck{index}"], f"neck{index}")


@torch.no_grad()
def test_the_literal_network(model):
    with use_backend("reference"):
        logits = model.head(model.neck(model.features(network_input(192, 320))))
    assert_matches(logits, np.load(RECORDED / "outputs_192x320.npz")["logits"], "logits")


@pytest.mark.parametrize("ablation", ABLATIONS[1:])
@torch.no_grad()
def test_ablations(model, ablation):
    recorded = np.load(RECORDED / "outputs_256x256.npz")
    holder = torch.nn.ModuleDict({"neck": HRGRNeck(model.backbone.channels, ablation=ablation)})
    load_strictly(holder, rename_release_keys(seeded.state_dict(f"neck_{ablation}")), ablation)
    enhanced = holder.to(DEVICE).eval().neck(model.features(network_input(256, 256)))
    for index in range(3):
        assert_matches(enhanced[index][:, :8], recorded[f"neck_{ablation}{index}"], f"level {index}")


def test_losses_and_gradient_norms(model):
    recorded = json.loads((RECORDED / "training_256x256.json").read_text())
    output = model(network_input(256, 256), seeded.target(seeded.image(256, 256)).to(DEVICE))
    losses = output["visual_loss"]
    assert losses["main_loss"].item() == pytest.approx(recorded["loss"]["decode.loss_focal"], rel=1e-4)
    assert losses["auxiliary_loss"].item() == pytest.approx(recorded["loss"]["aux.loss_focal"], rel=1e-4)

    output["backward_loss"].backward()
    norms = {name: parameter.grad.double().norm().item() for name, parameter in model.named_parameters()}
    assert norms == pytest.approx(rename_release_keys(recorded["gradient_norm"]), rel=5e-3)


def test_parameter_counts(model):
    assert sum(parameter.numel() for parameter in model.backbone.parameters()) == 28_769_520
    assert sum(parameter.numel() for parameter in model.neck.parameters()) == 2_267_461
