import inspect

import pytest
import torch

from hrgr_benco.errors import UserError
from hrgr_benco.nn.hgcn import GraphBranch, HGCNNet, dice_loss, propagate


def small(**arguments):
    torch.manual_seed(0)
    return HGCNNet(**{"pretrained": "false", "backbone": "resnet18", "channels": 16} | arguments)


def sample(height=64, width=64, count=2):
    mask = torch.zeros(count, 1, height, width)
    mask[0, :, 16:48, 8:40] = 1
    return torch.randn(count, 3, height, width) + 2 * mask, mask


def dense_adjacency(height, width, sigma):
    """Equation 3, written out."""
    cells = torch.cartesian_prod(torch.arange(height), torch.arange(width)).double()
    edges = torch.exp(-(torch.cdist(cells, cells) ** 2) / (2 * sigma**2)).fill_diagonal_(0)
    looped = edges + torch.eye(len(cells))
    scale = torch.diag(looped.sum(dim=1) ** -0.5)
    return (scale @ looped @ scale).float()


@pytest.mark.parametrize(("height", "width", "sigma"), [(1, 1, 2.0), (5, 7, 2.0), (9, 2, 0.7), (6, 6, 50.0)])
def test_graph_convolution_and_its_gradients_equal_the_dense_equation(height, width, sigma):
    torch.manual_seed(0)
    branch = GraphBranch(6, downsampling=1, sigma=sigma, transform_stride=2)
    grid = (3 * torch.randn(2, 6, height, width)).requires_grad_()
    adjacency = dense_adjacency(height, width, sigma)
    first, second = (layer.weight[:, :, 0, 0].T for layer in (branch.first, branch.second))
    dense = (adjacency @ (adjacency @ grid.flatten(2).mT @ first).relu() @ second).softmax(dim=2)
    ours = branch.convolve(grid).flatten(2).mT
    torch.testing.assert_close(ours, dense)
    inputs, upstream = (grid, branch.first.weight, branch.second.weight), torch.randn_like(dense)
    torch.testing.assert_close(*(torch.autograd.grad(result, inputs, upstream) for result in (ours, dense)))


def test_a_graph_whose_dense_matrix_would_take_a_terabyte():
    result = propagate(torch.ones(1, 1, 700, 750), sigma=2.0)
    assert result[0, 0, 350, 350].item() == pytest.approx(1)


@pytest.mark.parametrize(
    "setting",
    [
        {"graph_levels": "none"},
        *({"graph_levels": level, "fusion": "add", "alpha": 0} for level in ("1", "2", "3", "4", "1,2,3,4")),
        {"fusion": "add"},
        {"downsampling": "16,8,4,2"},
        {"downsampling": "4,2,1,1", "transform_stride": 1},
        {"alpha": 0.1},
        {"alpha": 0.9},
    ],
    ids=str,
)
def test_each_table_setting_uses_all_its_parameters_and_weighs_its_losses(setting):
    model = small(**setting)
    output = model(*sample())
    output["backward_loss"].backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())
    levels = setting.get("graph_levels", "1,2,3,4")
    assert (",".join(model.graphs) or "none") == levels
    alpha, losses = 0 if levels == "none" else setting.get("alpha", 0.5), output["visual_loss"]
    assert ("graph_dice" in losses) == (alpha > 0)
    expected = alpha * losses.get("graph_dice", 0) + (1 - alpha) * losses["backbone_dice"]
    torch.testing.assert_close(output["backward_loss"], expected)


def test_downsampling_sets_the_size_of_each_graph():
    graphs = small(downsampling="4,2,1,1").graphs.values()
    sides = [g.down(torch.zeros(1, 16, s, s)).shape[-1] for g, s in zip(graphs, (80, 40, 20, 10), strict=True)]
    assert sides == [20, 20, 20, 10]


def test_learns_reloads_and_predicts_the_same_alone():
    model, (image, mask) = small(), sample()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append(model(image, mask)["backward_loss"])
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] - 0.02

    again = small()
    again.load_state_dict(model.state_dict())
    together = model.eval()(image)
    assert together["pred_label"] is None
    torch.testing.assert_close(again.eval()(image[:1])["pred_mask"], together["pred_mask"][:1])


def test_the_default_network_trains_on_one_image_of_an_odd_size():
    output = HGCNNet(pretrained="false")(*sample(50, 77, count=1), name=["a"], if_predcit_label=False)
    assert output["pred_mask"].shape == (1, 1, 50, 77)
    assert output["backward_loss"].isfinite()


def test_half_precision_flat_images_and_empty_masks():
    model = small()
    with torch.autocast("cpu", torch.bfloat16):
        output = model(torch.zeros(2, 3, 64, 64), torch.zeros(2, 1, 64, 64))
    output["backward_loss"].backward()
    assert output["pred_mask"].dtype == torch.float32
    assert all(p.grad.isfinite().all() for p in model.parameters())


def test_padding_is_left_out_of_both_losses():
    model, (image, mask) = small().eval(), sample()
    real = torch.zeros_like(mask)
    real[..., :32, :] = 1
    output = model(image, mask, shape_mask=real)
    for loss, name in (("backbone_dice", "pred_mask"), ("graph_dice", "graph_mask")):
        cropped = dice_loss(output["visual_image"][name][..., :32, :], mask[..., :32, :])
        torch.testing.assert_close(output["visual_loss"][loss], cropped)


def test_dice_loss_by_hand():
    assert dice_loss(torch.tensor([1.0, 0.5, 0.5]), torch.tensor([1.0, 1.0, 0.0])) == pytest.approx(1 - 4 / 5)
    assert dice_loss(torch.zeros(3), torch.zeros(3)) == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("graph_levels", "0,1"),
        ("graph_levels", ""),
        ("fusion", "sum"),
        ("downsampling", "8,4,2"),
        ("downsampling", "6,4,2,1"),
        ("downsampling", "8,4,2,0"),
        ("alpha", 1),
        ("sigma", 0),
    ],
)
def test_bad_settings_are_named(name, value):
    with pytest.raises(UserError, match=f"--{name} must be"):
        small(**{name: value})


def test_stock_bencos_parser_can_read_every_argument():
    for parameter in inspect.signature(HGCNNet).parameters.values():
        assert parameter.annotation(str(parameter.default)) == parameter.default
