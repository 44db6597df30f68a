import argparse
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from hrgr_benco import Detector
from hrgr_benco.data.geometry import Geometry
from hrgr_benco.engine.checkpoints import load_checkpoint
from hrgr_benco.errors import UserError
from hrgr_benco.nn.hrgr import VARIANTS
from hrgr_benco.nn.neck import ABLATIONS
from tests.commands import benco
from tests.reference import seeded


def test_an_authors_checkpoint_gives_their_map(tmp_path):
    path = tmp_path / "iter_40000.pth"
    torch.save({"meta": {"hook_msgs": {"best_score": np.float64(0.9)}}, "state_dict": seeded.state_dict()}, path)
    logits = torch.from_numpy(np.load(Path(seeded.__file__).with_name("outputs_512x512.npz"))["logits"])
    expected = torch.nn.functional.interpolate(logits, (512, 512), mode="bilinear").softmax(1)[0, 1]
    assert np.abs(Detector.load(path, device="cpu")(seeded.image(512, 512)) - expected.numpy()).max() < 1e-4


@pytest.mark.parametrize("ablation", [*ABLATIONS, None])
def test_an_authors_ablation_is_told_from_its_tensors(ablation, tmp_path):
    layout = {name: shape for name, shape in seeded.LAYOUTS["full"].items() if ablation == "none" or name[:4] != "neck"}
    layout |= seeded.LAYOUTS.get(f"neck_{ablation}", {})
    torch.save({"state_dict": {name: torch.zeros(shape[:1]) for name, shape in layout.items()}}, tmp_path / "a.pth")
    checkpoint = load_checkpoint(tmp_path / "a.pth")
    expected = ("HRGR_InternT", {"ablation": ablation}) if ablation else ("UPerNet_InternT", {})
    assert (checkpoint.model_name, checkpoint.model_arguments) == expected


def test_a_benco_checkpoint_brings_its_preprocessing(tmp_path):
    state = VARIANTS["UPerNet_Res18"](pretrained="false").state_dict()
    args = argparse.Namespace(model="UPerNet_Res18", image_size=96, if_padding=True, if_resizing=False)
    torch.save({"model": state, "epoch": 3, "args": args}, tmp_path / "checkpoint-3.pth")
    assert Detector.load(tmp_path / "checkpoint-3.pth").geometry == Geometry("pad", 96)
    torch.save(state, tmp_path / "bare.pth")
    with pytest.raises(UserError, match="--model, --image_size"):
        Detector.load(tmp_path / "bare.pth")


def test_our_checkpoint_brings_its_preprocessing(trained):
    assert Detector.load(trained / "best.pth").geometry == Geometry("square", 32)


def test_format_version_1_opens(tmp_path):
    model = VARIANTS["UPerNet_Res18"](pretrained="false", head_channels=8)
    content = {
        "format_version": 1,
        "model": model.state_dict(),
        "model_name": "UPerNet_Res18",
        "model_arguments": {"head_channels": 8},
        "image_size": 64,
        "preprocessing": {"resize": "aspect", "image_size": 128},
        "stock_inputs": False,
        "provenance": {"starting_weights": "random"},
        "seen_images": torch.tensor([1, 2]),
        "progress": None,
    }
    torch.save(content, tmp_path / "old.pth")
    assert Detector.load(tmp_path / "old.pth").geometry == Geometry("aspect", 128)
    torch.save(content | {"format_version": 99}, tmp_path / "new.pth")
    with pytest.raises(UserError, match="Upgrade"):
        Detector.load(tmp_path / "new.pth")


def test_a_lora_checkpoint_reloads_to_the_same_maps(forgeries, tmp_path, monkeypatch):
    from hrgr_benco.engine.trainer import Trainer

    photo, in_memory, run = next((forgeries / "Tp").iterdir()), [], Trainer.run

    def run_then_predict(self):
        run(self)
        in_memory.append(self.detector(photo))

    monkeypatch.setattr(Trainer, "run", run_then_predict)
    model = "--model HRGR_DINO --backbone test_vit --head_channels 8 --pretrained false --device cpu"
    run_flags = "--image_size 32 --batch_size 2 --max_iters 2 --lr 0.01"
    assert benco("train", *model.split(), *run_flags.split(), "--data_path", forgeries, "--output_dir", tmp_path) == 0
    reloaded = Detector.load(tmp_path / "last.pth", device="cpu")
    assert all(p.abs().sum() > 0 for name, p in reloaded.model.named_parameters() if name.endswith(".up"))
    assert np.array_equal(reloaded(photo), in_memory[0])


def test_loading_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": MakesAFolder()}, tmp_path / "a.pth")
    with pytest.raises(UserError, match="could run code"):
        load_checkpoint(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("size", [0, 3, 1000, 5_000_000])
def test_a_truncated_checkpoint_is_named(size, trained, tmp_path):
    (tmp_path / "cut.pth").write_bytes((trained / "best.pth").read_bytes()[:size])
    with pytest.raises(UserError, match=r"cut\.pth is"):
        load_checkpoint(tmp_path / "cut.pth")
