"""One tester for every baseline, and for each fault of stock BenCo a test that shows it."""

import copy
import dataclasses
import functools
import inspect
from importlib.resources import files
from unittest import mock

import numpy as np
import pytest
import timm
import torch
import torchvision
import yaml
from albumentations import Normalize
from IMDLBenCo import MODELS
from IMDLBenCo.model_zoo.mvss_net import mvssnet
from torch import nn

from hrgr_benco.benco.baselines import BASELINES, common, weights
from hrgr_benco.benco.stock import CudaMeansCpu
from hrgr_benco.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore:Trufor's phase 3")

SIZE = 64
CONFIGS = files("IMDLBenCo") / "statics/model_zoo/configs"
CASES = {
    "Cat_Net": ("Cat_Net", {}),
    "MVSSNet": ("MVSSNet", {}),
    "ObjectFormer": ("ObjectFormer", {"num_layers": 1}),
    "Trufor-2": ("Trufor", {"phase": 2}),
    "Trufor-3": ("Trufor", {"phase": 3}),
    "PSCC_Net": ("PSCC_Net", {}),
}


def batch_of(spec, flat=False):
    """A tampered and an authentic image; with `flat`, two grey authentic ones."""
    pixels = np.random.default_rng(0).integers(90, 110, (2, SIZE, SIZE, 3), dtype=np.uint8)
    mask, edges = torch.zeros(2, 2, 1, SIZE, SIZE)
    if flat:
        pixels[:] = 128
    else:
        pixels[0, 16:48, 8:40] *= 2
        mask[0, :, 16:48, 8:40] = edges[0, :, 13:51, 5:43] = 1
        edges[0, :, 19:45, 11:37] = 0
    image = torch.from_numpy(np.stack([Normalize()(image=one)["image"] for one in pixels]))
    batch = {"image": image.permute(0, 3, 1, 2), "mask": mask, "edge_mask": edges}
    batch["label"] = mask.amax(dim=(1, 2, 3)).long()
    if spec.extra_inputs:
        batch |= torch.utils.data.default_collate([spec.extra_inputs(one, None) for one in pixels])
    return batch


def without_random_init():
    """For a network whose weights are about to be replaced: drawing them is most of the time to build it."""
    names = ("normal_", "kaiming_normal_", "kaiming_uniform_")
    return mock.patch.multiple(nn.init, **dict.fromkeys(names, lambda tensor, *_, **__: tensor))


def build(name, **arguments):
    torch.manual_seed(0)
    return BASELINES[name].build(**{"image_size": SIZE, "pretrained": "false"} | arguments)


def build_stock(name):
    with (
        without_random_init(),
        CudaMeansCpu(),
        mock.patch.object(mvssnet.model_zoo, "load_url", return_value={}),
        mock.patch.object(torch, "load"),
        mock.patch.object(nn.Module, "load_state_dict"),
    ):
        return MODELS.get(name)(
            **{
                "Cat_Net": {"cfg_file": CONFIGS / "CAT_full.yaml"},
                "MVSSNet": {},
                "ObjectFormer": {"input_size": SIZE, "num_prototypes": 32, "num_layers": 1},
                "Trufor": {"config_path": CONFIGS / "trufor.yaml"},
                "PSCC_Net": {"input_size": SIZE, "pretrain_path": ""},
            }[name]
        )


def predict(model, batch):
    with torch.inference_mode():
        return model.eval()(**batch, name=["a", "b"], if_predcit_label=True)


@dataclasses.dataclass
class Trained:
    """A baseline after a few steps, and BenCo's own class with the same weights."""

    case: str
    model: nn.Module
    losses: list
    before: dict

    @property
    def spec(self):
        return BASELINES[CASES[self.case][0]]

    @functools.cached_property
    def stock(self):
        stock = build_stock(self.spec.name)
        stock.load_state_dict(self.model.state_dict())
        return stock


@pytest.fixture(scope="module", params=CASES)
def trained(request):
    name, arguments = CASES[request.param]
    model, batch = build(name, **arguments), batch_of(BASELINES[name])
    before = {key: value.double().sum() for key, value in model.state_dict().items()}
    predict(model, batch)  # Validation comes between training steps.
    optimizer = torch.optim.Adam(model.train().parameters(), lr=2e-5, fused=True)
    losses = []
    for _ in range(3):
        torch.manual_seed(0)  # The same dropout, so that only the steps move the loss.
        optimizer.zero_grad()
        loss = model(**batch)["backward_loss"]
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return Trained(request.param, model, losses, before)


def test_steps_lower_the_loss_and_reach_every_trainable_parameter(trained):
    assert trained.losses[-1] < trained.losses[0]
    parameters = trained.model.named_parameters()
    assert [name for name, p in parameters if p.requires_grad and p.grad is None] == []


def test_predicts_probabilities_and_the_same_alone_as_in_a_batch(trained):
    batch = batch_of(trained.spec)
    together = predict(trained.model, batch)
    blind = {key: torch.zeros_like(batch[key][:1]) for key in ("mask", "edge_mask", "label")}
    alone = predict(trained.model, {key: value[:1] for key, value in batch.items()} | blind)
    maps = together["pred_mask"]
    assert maps.shape == (2, 1, SIZE, SIZE)
    assert 0 <= maps.min() < maps.max() <= 1
    if trained.case == "PSCC_Net":
        # So early in training its attention magnifies fp32 rounding 10,000 times, and its loss refuses fp64.
        localiser = copy.deepcopy(nn.Sequential(trained.model.FENet, trained.model.SegNet)).double()
        with torch.no_grad():
            logits = [localiser(image.double())[0][0] for image in (batch["image"][:1], batch["image"])]
        torch.testing.assert_close(*logits, atol=1e-6, rtol=0)
    else:
        assert (alone["pred_mask"][0] - maps[0]).abs().max() < 0.01 * (maps[1] - maps[0]).abs().max()
    if trained.case in ("MVSSNet", "Trufor-3", "PSCC_Net"):
        assert together["pred_label"].shape == (2,)
        torch.testing.assert_close(alone["pred_label"], together["pred_label"][:1], atol=1e-4, rtol=0)
    else:
        assert together["pred_label"] is None


def test_reloads_from_its_state_dict(trained):
    name, arguments = CASES[trained.case]
    with without_random_init():
        again = build(name, **arguments)
    again.load_state_dict(trained.model.state_dict())
    batch = batch_of(trained.spec)
    assert torch.equal(predict(again, batch)["pred_mask"], predict(trained.model, batch)["pred_mask"])


def test_stock_variant_equals_bencos_class(trained):
    spec, model = trained.spec.stock or trained.spec, trained.model
    if trained.spec.stock:
        with without_random_init():
            model = spec.build(image_size=SIZE, pretrained="false", **CASES[trained.case][1])
        model.load_state_dict(trained.model.state_dict())
    batch = batch_of(spec)
    ours = predict(model, batch)
    with torch.no_grad(), CudaMeansCpu():
        theirs = trained.stock.eval()(**batch)
    torch.testing.assert_close(ours["pred_mask"], theirs["pred_mask"].clamp(0, 1), atol=1e-4, rtol=0)
    if ours["pred_label"] is not None:
        torch.testing.assert_close(ours["pred_label"], theirs["pred_label"], atol=1e-4, rtol=0)
    if trained.case != "Trufor-3":
        torch.testing.assert_close(ours["backward_loss"], theirs["backward_loss"], atol=1e-4, rtol=1e-4)


def test_the_faults_of_bencos_class_are_gone(trained):
    FAULTS[trained.spec.name](trained, batch_of(trained.spec))


def test_flat_images_and_empty_masks_give_finite_gradients(trained):
    model = trained.model.train().to(memory_format=torch.channels_last)
    model.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=not trained.spec.needs_fp32):
        output = model(**batch_of(trained.spec, flat=True))
    output["backward_loss"].backward()
    assert output["pred_mask"].dtype == torch.float32
    assert output["backward_loss"].isfinite()
    assert all(p.grad.sum().isfinite() for p in model.parameters() if p.requires_grad)


def input_of(layer, model, batch):
    seen = []
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])), CudaMeansCpu():
        predict(model, batch)
    return seen[0]


def cat_net_faults(trained, batch):
    ours, stock = trained.model, trained.stock
    if not torch.cuda.is_available():
        with pytest.raises((AssertionError, RuntimeError), match=r"CUDA|NVIDIA"):
            stock(**batch)
    assert input_of(stock.model.conv1, stock, batch).max() < -0.97
    grey = input_of(ours.model.conv1, ours, batch_of(trained.spec, flat=True))
    torch.testing.assert_close(grey, torch.full_like(grey, 0.5 / 127.5))
    tall = {key: torch.cat([batch[key]] * 2, dim=-2) for key in ("image", "mask", "DCT_coef")}
    assert predict(ours, batch | tall)["pred_mask"].shape == (2, 1, 2 * SIZE, SIZE)
    running_variance_follows_the_data(ours.model.bn1)


def mvss_faults(trained, batch):
    ours, stock = trained.model, trained.stock
    flat = torch.zeros(2, 256, 4, 4, requires_grad=True)
    for model, finite in ((stock, False), (ours, True)):
        with torch.no_grad():
            model.sobel_x1[1].bias.zero_(), model.sobel_y1[1].bias.zero_()
        edges = mvssnet.run_sobel(model.sobel_x1.train(), model.sobel_y1.train(), flat)
        assert torch.autograd.grad(edges.sum(), flat)[0].isfinite().all() == finite

    predict(stock, batch)
    assert stock.constrain_conv.kernel.is_inference()
    assert not ours.constrain_conv.kernel.is_inference()

    real = torch.zeros_like(batch["mask"])
    real[..., :1, :1] = 1
    padded = predict(ours, batch | {"shape_mask": real})
    assert torch.equal(padded["pred_label"], padded["pred_mask"][:, 0, 0, 0])


def object_former_faults(trained, batch):
    with without_random_init(), pytest.raises(RuntimeError, match="shape"):
        MODELS.get("ObjectFormer")(input_size=SIZE, num_layers=1)(**batch)


def trufor_faults(trained, batch):
    ours, stock = trained.model, trained.stock
    torch.testing.assert_close(input_of(ours.model.backbone, ours, batch), batch["image"])
    assert (input_of(stock.model.backbone, stock, batch) - batch["image"]).abs().max() > 1

    after = ours.state_dict()
    moved = {key.split(".")[1] for key, total in trained.before.items() if after[key].double().sum() != total}
    assert moved == ({"backbone", "decode_head"} if ours.phase == 2 else {"decode_head_conf", "detection"})
    assert not ours.train().model.dncnn.training
    assert stock.train().model.dncnn.training
    assert ours.model.dncnn(common.unit_range(batch["image"]))[..., 20:44, 20:44].std() > 1e-3

    if ours.phase == 3:
        assert predict(stock, {key: value[:1] for key, value in batch.items()})["pred_label"].shape == ()
        stock.phase = 3
        with pytest.raises(ValueError, match="target size"):
            predict(stock, batch)
        with pytest.warns(UserWarning, match="--init_from"):
            ours.train()(**batch)


def pscc_faults(trained, batch):
    with pytest.raises(TypeError):
        MODELS.get("PSCC_Net")()
    MODELS.get("PSCC_Net")(pretrain_path="mistyped.pth")
    with pytest.raises(UserError, match=r"mistyped\.pth"):
        build("PSCC_Net", pretrained="true", pretrain_path="mistyped.pth")
    running_variance_follows_the_data(trained.model.FENet.bn1)


def running_variance_follows_the_data(first_norm):
    # At BenCo's momentum, three steps would leave it above 0.97.
    assert first_norm.running_var.max() < 0.01


FAULTS = {
    "Cat_Net": cat_net_faults,
    "MVSSNet": mvss_faults,
    "ObjectFormer": object_former_faults,
    "Trufor": trufor_faults,
    "PSCC_Net": pscc_faults,
}


def test_batch_norm_returns_to_bencos_momentum():
    norm = nn.BatchNorm2d(1, momentum=0.5)
    norm.num_batches_tracked += 200
    common.warm_up_batch_norm(norm, clock=norm)
    assert norm.momentum == 0.01


@pytest.mark.parametrize("name", BASELINES)
def test_arguments_are_annotated_and_bencos_registry_is_untouched(name):
    for parameter in inspect.signature(BASELINES[name].build).parameters.values():
        assert parameter.empty not in (parameter.annotation, parameter.default)
    assert MODELS.get(name).__module__.startswith("IMDLBenCo.")


@pytest.mark.parametrize(
    ("name", "size", "works"),
    [
        ("Cat_Net", 99, 96),
        ("MVSSNet", 72, 64),
        ("ObjectFormer", 250, 256),
        ("Trufor", 32, 64),
        ("PSCC_Net", 0, 32),
    ],
)
def test_a_bad_size_names_one_that_works(name, size, works):
    with pytest.raises(UserError, match=f"size of {size}: it must be a multiple .* --image_size {works}"):
        build(name, image_size=size)


@pytest.mark.parametrize("name", BASELINES)
def test_missing_weights_say_where_to_get_them(name):
    offline = mock.patch.object(weights, "hf_hub_download", side_effect=OSError)
    with offline, without_random_init(), pytest.raises(UserError) as error:
        build(name, pretrained="true", **CASES.get(name, (name, {}))[1])
    for remedy in ("https://", "--pretrained FILE", "--pretrained false"):
        assert remedy in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"phase": 1}, "2 .* or 3"),
        ({"phase": 3, "pretrained": "true"}, "--init_from"),
        ({"det_resume_ckpt": "a.pth"}, "--init_from"),
        ({"pretrained": "nowhere"}, "not a folder"),
        ({"pretrained": "true", "config_path": str(CONFIGS / "CAT_full.yaml")}, "not the network"),
        ({"pretrained": "true", "config_path": str(CONFIGS / "trufor.yaml")}, "noiseprint.pth and mit_b2"),
    ],
)
def test_trufor_refuses(arguments, message):
    with pytest.raises(UserError, match=message):
        build("Trufor", **arguments)


def constants_like(state, value):
    """Stand-ins for weights, a few bytes each on disk."""
    return {key: torch.tensor(value, device="cpu").expand(tensor.shape) for key, tensor in state.items()}


def foreign_weights(make, value):
    with torch.device("meta"):
        return constants_like(make().state_dict(), value)


def holds(module, value):
    return all(p.min() == p.max() == value for p in module.parameters())


def test_cat_net_loads_both_streams_from_a_stock_scripts_yaml(tmp_path):
    rgb, dct = tmp_path / "rgb.pth", tmp_path / "dct.pth.tar"
    torch.save(foreign_weights(lambda: timm.create_model("hrnet_w48"), 2.0), rgb)
    torch.save({"state_dict": foreign_weights(lambda: build("Cat_Net").model, 3.0)}, dct)
    config = common.packaged_config("CAT_full.yaml")
    config["MODEL"] |= {"PRETRAINED_RGB": str(rgb), "PRETRAINED_DCT": str(dct)}
    (tmp_path / "cat.yaml").write_text(yaml.safe_dump(config))
    with without_random_init():
        network = build("Cat_Net", pretrained="true", cfg_file=str(tmp_path / "cat.yaml")).model
    for name, child in network.named_children():
        if name not in ("transition4", "stage5", "last_layer"):
            assert holds(child, 3 if name.startswith("dc_") else 2), name
    assert network.last_layer[1].weight.max() == 1


def test_mvss_loads_both_resnets(tmp_path):
    torch.save(foreign_weights(torchvision.models.resnet50, 2.0), tmp_path / "resnet.pth")
    with without_random_init():
        model = build("MVSSNet", pretrained=str(tmp_path / "resnet.pth"))
    for resnet in (model.model, model.noise_extractor.model):
        assert holds(resnet.conv1, 2)
        assert holds(resnet.layer4, 2)


def test_trufor_loads_both_streams_from_a_folder(tmp_path):
    with torch.device("meta"), mock.patch.object(torch, "linspace", lambda *a: np.linspace(*a)):
        network = build("Trufor").model
    segformer = {k: v for k, v in network.backbone.state_dict().items() if not k.startswith(("extra", "F"))}
    torch.save(constants_like(segformer, 2.0), tmp_path / "mit_b2.pth")
    torch.save(constants_like(network.dncnn.state_dict(), 3.0), tmp_path / "noiseprint.pth")
    loaded = build("Trufor", pretrained=str(tmp_path)).model
    assert holds(loaded.dncnn, 3)
    assert holds(loaded.backbone.block4, 2)
    assert holds(loaded.backbone.extra_block4, 2)


def test_pscc_loads_timms_layout_and_refuses_another_network(tmp_path):
    path = tmp_path / "hrnet.pth"
    torch.save(foreign_weights(lambda: timm.create_model("hrnet_w18_small_v2"), 2.0), path)
    with mock.patch.object(weights, "hf_hub_download", return_value=str(path)):
        assert holds(build("PSCC_Net", pretrained="true").FENet, 2)
    with pytest.raises(UserError, match="two starting weights"):
        build("PSCC_Net", pretrained=str(path), pretrain_path="other.pth")
    torch.save(foreign_weights(torchvision.models.resnet18, 2.0), path)
    with pytest.raises(UserError, match=r"hrnet\.pth does not hold an ImageNet HRNet"):
        build("PSCC_Net", pretrained=str(path))


def test_object_former_splits_a_vit_and_resizes_its_positions(tmp_path):
    vit = timm.create_model("vit_base_patch16_224", depth=1, num_classes=0)
    vit.pos_embed.data[0, 1:] = torch.arange(14.0).repeat_interleave(14)[:, None]  # Each patch's row.
    torch.save(vit.state_dict(), tmp_path / "vit.pth")
    model = build("ObjectFormer", pretrained=str(tmp_path / "vit.pth"), num_layers=1)
    tokens = torch.randn(1, 5, 768)
    for half in (model.encoder_decoders[0].encoder, model.encoder_decoders[0].decoder):
        torch.testing.assert_close(half.attn(tokens, tokens, tokens), vit.blocks[0].attn(tokens))
    rows = torch.tensor([1.25, 4.75, 8.25, 11.75]).repeat_interleave(4).repeat(2)
    torch.testing.assert_close(model.pos_encoding[0, :, 0], rows, atol=0.2, rtol=0)

    # The layout that stock BenCo reads.
    block = {f"blocks.0.{k}": v for k, v in model.encoder_decoders[0].decoder.state_dict().items()}
    patches = {k: v for k, v in vit.state_dict().items() if "patch_embed" in k}
    torch.save(block | patches | {"pos_embed": model.pos_encoding.data}, tmp_path / "split.pth")
    again = build("ObjectFormer", pretrained="true", init_weight_path=str(tmp_path / "split.pth"), num_layers=1)
    torch.testing.assert_close(again.state_dict(), model.state_dict())
    with pytest.raises(UserError, match="2 blocks or more"):
        build("ObjectFormer", pretrained=str(tmp_path / "vit.pth"), num_layers=2)
