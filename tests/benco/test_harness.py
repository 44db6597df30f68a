"""Our models in stock BenCo, our samples against its samples, and the faults of its loops that we avoid."""

import argparse
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from IMDLBenCo import MODELS
from IMDLBenCo.datasets import JsonDataset
from IMDLBenCo.evaluation import PixelAUC, PixelF1
from IMDLBenCo.training_scripts.tester import tester
from IMDLBenCo.training_scripts.trainer import trainer
from IMDLBenCo.training_scripts.utils import misc
from torch.utils.data import DataLoader

import hrgr_benco
from hrgr_benco.benco import catalog, datasets
from hrgr_benco.data.geometry import Geometry
from hrgr_benco.data.sources import open_sets
from hrgr_benco.metrics import score_map

SPEC = replace(catalog.OURS["HRGR_Res18"], edge_mask_width=7)
CPU = torch.device("cpu")


@pytest.fixture
def samples(forgeries):
    return open_sets(forgeries)[0].samples


@pytest.fixture
def stock_dataset(samples, tmp_path):
    listing = tmp_path / "list.json"
    listing.write_text(json.dumps([[str(s.image), str(s.mask or "Negative")] for s in samples]))
    return lambda **options: JsonDataset(str(listing), **options)


def test_stock_benco_builds_trains_and_tests_hrgr(stock_dataset, monkeypatch):
    hrgr_benco.register()
    hrgr_benco.register()
    build = MODELS.get("HRGR_InternT")
    model = build(**vars(misc.create_argparser(build).parse_args(["--pretrained", "false", "--head_channels", "16"])))
    loader = DataLoader(torch.utils.data.Subset(stock_dataset(is_resizing=True, output_size=(32, 32)), range(4)), 2)
    args = argparse.Namespace(
        if_not_amp=True,
        accum_iter=1,
        if_predict_label=False,
        lr=1e-3,
        min_lr=0,
        warmup_epochs=0,
        epochs=1,
        no_model_eval=False,
        distributed=False,
        test_batch_size=2,
    )
    before = model.neck.to_node[0].weight.clone()
    train = [
        model,
        loader,
        torch.optim.AdamW(model.parameters()),
        CPU,
        0,
        misc.NativeScalerWithGradNormCount(),
    ]
    if not torch.cuda.is_available():
        with pytest.raises((RuntimeError, AssertionError)):  # Its loop waits for a GPU that is not there.
            trainer.train_one_epoch(*train, args=args)
        monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    assert trainer.train_one_epoch(*train, args=args)["main_loss"] > 0
    assert not torch.equal(before, model.neck.to_node[0].weight)
    assert 0 <= tester.test_one_epoch(model, loader, [PixelF1()], CPU, 0, args=args)["pixel-level F1"] <= 1


@pytest.mark.parametrize(("resize", "size"), [("square", 48), ("square", 80), ("pad", 64)])
def test_our_samples_equal_bencos(resize, size, samples, stock_dataset):
    theirs = stock_dataset(
        is_padding=resize == "pad", is_resizing=resize != "pad", output_size=(size, size), edge_width=7
    )
    ours = datasets.TrainingStream([samples], SPEC, Geometry(resize, size), "none", seed=0)
    by_name = {sample["name"]: sample for sample in map(ours.__getitem__, range(len(samples)))}
    for expected in theirs:
        actual = by_name[expected.pop("name")]
        if resize == "square" and size != 48:
            del expected["edge_mask"]  # BenCo's band grows and shrinks with the image.
        torch.testing.assert_close({key: actual[key] for key in expected}, expected, check_dtype=False)


@pytest.mark.parametrize("augmentation", ["paper", "hgcn", "crop", "flip"])
def test_augmentation_keeps_image_and_mask_together_and_padding_authentic(augmentation):
    mask = np.zeros((60, 90), np.uint8)
    mask[10:50, :40] = 1
    image = np.dstack([60 + mask * 140] * 3)
    for seed in range(20):
        view = datasets.augment.AUGMENTATIONS[augmentation](
            image, mask, Geometry("square", 64), np.random.default_rng(seed)
        )
        content = np.s_[: view.content[0], : view.content[1]]
        assert view.pixels.shape == (64, 64, 3) and view.mask.sum() == view.mask[content].sum()
        grey, forged = view.pixels[content].mean(2), view.mask[content] == 1
        if 0.1 < forged.mean() < 0.9:
            assert ((grey > (grey.min() + grey.max()) / 2) == forged).mean() > 0.93


def test_each_epoch_has_every_sample_once_and_balanced_pools_take_turns(samples):
    def names(pools, count):
        stream = datasets.TrainingStream(pools, SPEC, Geometry("square", 32), "none", seed=0)
        return [stream[position]["name"] for position in range(count)]

    two_epochs = names([samples], 24)
    assert sorted(two_epochs[:12]) == sorted(two_epochs[12:]) == sorted(s.image.name for s in samples)
    assert two_epochs[:12] != two_epochs[12:]
    assert names([samples[:1], samples[1:]], 10).count(samples[0].image.name) == 5


def test_bencos_auc_is_wrong_on_ties():
    mask, constant = torch.tensor([[[[1.0, 0, 0]]]]), torch.full((1, 1, 1, 3), 0.5)
    assert PixelAUC().batch_update(constant, mask).item() != pytest.approx(0.5, abs=0.1)
    assert score_map(constant.numpy()[0, 0], mask.numpy()[0, 0])["auc"] == 0.5


def test_no_patch_outlives_a_run(trained):
    assert torch.cuda.synchronize.__module__ == "torch.cuda"
    assert not any("print" in vars(module) for module in (trainer, tester, misc))
    assert torch.backends.cudnn.enabled
