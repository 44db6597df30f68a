import pytest
import timm
import torch

from hrgr_benco import HRGRNeck
from hrgr_benco.errors import UserError
from hrgr_benco.nn import backbones
from hrgr_benco.nn.hrgr import HRGR, VARIANTS
from hrgr_benco.nn.losses import LOSSES
from hrgr_benco.nn.neck import ABLATIONS
from hrgr_benco.nn.weights import rename_release_keys
from hrgr_benco.ops.backend import use_backend
from tests.reference import seeded

SMALL = {"pretrained": "false", "head_channels": 16}
PLAIN_VIT = "test_vit"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def batch(count=2, height=45, width=70):
    return torch.randn(count, 3, height, width), (torch.rand(count, 1, height, width) > 0.7).float()


def assert_finite_gradients(model, loss):
    loss.backward()
    assert loss.isfinite()
    for name, parameter in model.named_parameters():
        assert not parameter.requires_grad or parameter.grad.isfinite().all(), name


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((f"HRGR_{backbone}", {}) for backbone in ("InternT", "Res50", "HRNet", "EffB4", "Res18")),
        ("UPerNet_Res18", {"detail": "noise", "loss": "bce_dice"}),
        ("HRGR_DINO", {"backbone": "dinov2_small"}),
        ("UPerNet_DINO", {"backbone": "dinov3_small", "tuning": "frozen"}),
        ("HRGR", {"backbone": "test_convnext"}),
        ("HRGR", {"backbone": "swin_tiny_patch4_window7_224"}),
        ("HRGR", {"backbone": "pvt_v2_b0", "tuning": "lora"}),
        ("HRGR", {"backbone": PLAIN_VIT, "tuning": "lora"}),
    ],
)
def test_each_model_trains_and_predicts_at_an_odd_size(name, arguments):
    model = VARIANTS[name](**SMALL, **arguments)
    image, mask = batch()
    assert_finite_gradients(model, model(image, mask)["backward_loss"])
    with torch.no_grad():
        together, alone = model.eval()(image), model(image[1:])
    assert together["pred_mask"].shape == mask.shape
    assert together["pred_label"].shape == (2,)
    torch.testing.assert_close(alone["pred_mask"], together["pred_mask"][1:], atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(1, 1), (7, 1500), (33, 31)])
def test_any_size_trains_even_in_a_batch_of_one(size):
    model = VARIANTS["HRGR_InternT"](**SMALL)
    assert_finite_gradients(model, model(*batch(1, *size))["backward_loss"])


def test_fast_paths_equal_the_literal_network_in_training():
    """The recordings cover neither batches, nor batch statistics, nor maps that outgrow the label stack."""
    model = HRGR("test_resnet", pretrained="false", head_channels=128)
    for embedder in model.neck.embedders:  # A φ near zero leaves pixels tied between regions.
        torch.nn.init.normal_(embedder.output.weight, std=0.02)
    image, mask = batch(2, 160, 530)
    outcomes = []
    for backend in ("torch", "reference"):
        torch.manual_seed(1)
        with use_backend(backend):
            output = model(image, mask)
        gradients = torch.autograd.grad(output["backward_loss"], list(model.parameters()))
        outcomes.append((output["pred_logit"].detach(), torch.cat([g.flatten() for g in gradients])))
    for fast, literal, tolerance in zip(*outcomes, (1e-3, 2e-2), strict=True):
        assert (fast - literal).norm() / literal.norm() < tolerance


@pytest.mark.parametrize("loss", LOSSES)
def test_half_precision_on_flat_images_with_empty_masks(loss):
    model = VARIANTS["HRGR_InternT"](**SMALL, loss=loss)
    with torch.autocast("cpu", torch.bfloat16):
        output = model(torch.zeros(2, 3, 32, 32), torch.zeros(2, 1, 32, 32))
    assert output["pred_mask"].dtype == torch.float32
    assert_finite_gradients(model, output["backward_loss"])


def test_four_tiny_masks_can_be_overfitted():
    model = HRGR("test_resnet", pretrained="false", head_channels=128)
    image, mask = torch.randn(4, 3, 64, 64) / 4, torch.zeros(4, 1, 64, 64)
    for index in range(4):
        mask[index, :, 8 * index : 8 * index + 6, 20:26] = 1
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)
    for _ in range(40):
        output = model(image + 2 * mask, mask)
        output["backward_loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    found = output["pred_mask"] > 0.5
    assert 2 * (found * mask).sum() / (found.sum() + mask.sum()) > 0.7


@pytest.mark.parametrize("loss", LOSSES.values())
def test_padding_counts_for_nothing(loss):
    logits, (_, mask) = torch.randn(2, 2, 45, 70), batch()
    valid = torch.zeros_like(mask)
    valid[..., :30] = 1
    torch.testing.assert_close(loss(logits, mask * valid, valid), loss(logits[..., :30], mask[..., :30]))


@pytest.mark.parametrize("equations", ["release", "paper"])
@pytest.mark.parametrize("ablation", ABLATIONS)
def test_the_neck_wraps_any_list_of_maps(ablation, equations):
    maps = [torch.randn(2, 5, 23, 17), torch.randn(2, 9, 6, 6)]
    neck = HRGRNeck([5, 9], ablation=ablation, equations=equations)
    enhanced = neck(maps)
    assert [x.shape for x in enhanced] == [x.shape for x in maps]
    assert_finite_gradients(neck, sum(x.square().mean() for x in enhanced))


@torch.no_grad()
def test_the_papers_equations():
    neck = HRGRNeck([3], regions=[4], node_channels=8, equations="paper").eval()
    features = torch.randn(1, 3, 6, 6)
    embedding = neck.embedders[0](features)
    pixels, centres = embedding[0].flatten(1).T, torch.nn.functional.avg_pool2d(embedding, 3)[0].flatten(1).T
    for _ in range(5):
        shares = (-torch.cdist(pixels, centres).square()).softmax(1)
        centres = shares.T @ pixels / shares.sum(0)[:, None]
    nodes = neck.to_node[0](shares.T @ features[0].flatten(1).T / shares.sum(0)[:, None])
    reasoner = neck.reasoners[0]
    nodes = reasoner.message((nodes.sum(0) - nodes) / 3)  # Four quadrants all touch at the centre.
    nodes = nodes + reasoner.narrow(torch.nn.functional.gelu(reasoner.widen(nodes)))
    expected = features + (shares @ neck.from_node[0](nodes)).T.view(1, 3, 6, 6)
    torch.testing.assert_close(neck([features])[0], expected, atol=1e-4, rtol=0)


def test_the_neck_names_a_wrong_shape():
    with pytest.raises(ValueError, match=r"C = \(5, 9\), but got \(5, 8\)"):
        HRGRNeck([5, 9])([torch.randn(1, 5, 8, 8), torch.randn(1, 8, 4, 4)])


def test_lora_leaves_the_pretrained_weights_alone():
    model = HRGR(PLAIN_VIT, **SMALL, tuning="lora")
    trained = {name.rpartition(".")[2] for name, p in model.backbone.network.named_parameters() if p.requires_grad}
    assert trained == {"up", "down"}


def test_the_whole_model_traces_without_a_graph_break():
    model = VARIANTS["HRGR_InternT"](pretrained="false", head_channels=128)
    for stage in model.backbone.levels:
        stage.blocks = stage.blocks[:1]
    model.head.eval(), model.auxiliary_head.eval(), model.backbone.levels[1:].eval()  # No dropout is left.
    image, mask = batch(2, 32, 64)
    traced = torch.compile(model, fullgraph=True, backend="eager")(image, mask)
    torch.testing.assert_close(traced["backward_loss"], model(image, mask)["backward_loss"], atol=1e-4, rtol=0)


def imagenet_internimage():
    """A file in the layout of the published classifier: no layer scales, and a classification head."""
    state = seeded.state_dict()
    state = {k.removeprefix("backbone."): v for k, v in state.items() if k.startswith("backbone.") and "gamma" not in k}
    return state | {"conv_head.0.weight": torch.zeros(1), "head.weight": torch.zeros(1)}


def test_internimage_weights_load_strictly(tmp_path, monkeypatch):
    state, path = imagenet_internimage(), tmp_path / "internimage_t_1k_224.pth"
    torch.save({"model": state}, path)
    monkeypatch.setattr(backbones, "hf_hub_download", lambda repository, name: tmp_path / name)
    loaded = backbones.build_backbone("internimage_t", "true").state_dict()
    expected = rename_release_keys(state)
    for name, tensor in loaded.items():
        assert torch.equal(tensor, torch.ones_like(tensor) if "gamma" in name else expected[name]), name
    del state["levels.2.blocks.7.dcn.offset.bias"]
    torch.save({"model": state}, path)
    with pytest.raises(UserError, match=r"1 missing \(first: levels\.2\.blocks\.7"):
        backbones.build_backbone("internimage_t", path)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", PLAIN_VIT])
def test_timm_weights_load_strictly_from_a_file(name, tmp_path):
    state, path = timm.create_model(name).state_dict(), tmp_path / "weights.pth"
    torch.save(state, path)
    first = next(key for key, tensor in state.items() if tensor.ndim == 4)
    loaded = backbones.build_backbone(name, path).state_dict()
    assert torch.equal(next(tensor for key, tensor in loaded.items() if key.endswith(first)), state.pop(first))
    torch.save(state, path)
    with pytest.raises(UserError, match="do not fit"):
        backbones.build_backbone(name, path)


def test_a_failed_download_names_both_remedies(no_hub):
    for name in ("internimage_t", "resnet18"):
        with pytest.raises(UserError, match=r"--pretrained FILE.*--pretrained false"):
            backbones.build_backbone(name, "true")


def test_the_classifier_drops_whole_channels_of_each_image():
    classifier = VARIANTS["UPerNet_Res18"](**SMALL).head.conv_seg
    features = torch.randn(5, 16, 3, 4)
    torch.manual_seed(1)
    logits = classifier(features)
    torch.manual_seed(1)
    dropped = torch.nn.functional.dropout2d(features, 0.1)
    assert (dropped == 0).any()
    torch.testing.assert_close(logits, classifier.eval()(dropped))


def test_internimage_trains_as_it_predicts_when_no_path_is_dropped():
    block = backbones.build_backbone("internimage_t", "false").levels[0].blocks[0]
    for parameter in block.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    x = torch.randn(2, 5, 7, 64)
    trained, predicted = block.train()(x), block.eval()(x)
    torch.testing.assert_close(trained, predicted, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(y.square().mean(), list(block.parameters())) for y in (trained, predicted)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
