import errno
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest
import torch

from hrgr_benco.config.settings import TrainSettings
from hrgr_benco.data.samples import Sample
from hrgr_benco.engine.schedule import Schedule
from hrgr_benco.engine.training_data import hold_out
from tests.commands import (
    PROGRAM,
    SMALL_HRGR,
    TOY,
    TOY_MODULE,
    assert_same_weights,
    benco,
    log,
    results,
    scores,
    weights,
)


@pytest.fixture
def toy(forgeries):
    """Flags of a ten-step run that crosses epochs and validates twice."""
    return [*TOY, "--data_path", str(forgeries), "--max_iters", "10", "--val_every", "5"]


def test_a_run_leaves_its_files_and_its_record(trained):
    names = {path.name.partition(".")[0] for path in trained.iterdir()}
    assert names >= {"last", "best", "config", "log", "events", "results", "per_image"}
    protocol = results(trained)["protocol"]
    assert protocol["starting_weights"] == "random"
    assert "validation" in protocol["checkpoint_choice"]
    assert protocol["training_data"][0]["images"] < 12  # Some were held out.
    assert scores(trained)["seen_in_training"] == 12
    assert [line["step"] for line in log(trained, "train")] == [1, 2, 3]


def test_config_yaml_repeats_the_run(trained, tmp_path):
    assert benco("train", "--config", trained / "config.yaml", "--output_dir", tmp_path) == 0
    if not torch.cuda.is_available():
        assert_same_weights(tmp_path / "last.pth", trained / "last.pth")


def test_resuming_after_kill_9_ends_as_an_unbroken_run(toy, forgeries, tmp_path):
    flags = [
        *toy,
        "--accum_iter",
        "2",
        "--augmentation",
        "benco",
        "--synthetic_photos",
        str(forgeries / "Au"),
    ]
    assert benco("train", *flags, "--output_dir", tmp_path / "whole") == 0
    killed = subprocess.run(
        [
            *PROGRAM,
            "train",
            *flags,
            "--save_every",
            "3",
            "--num_workers",
            "1",
            "--output_dir",
            tmp_path / "broken",
        ],
        env=os.environ | {"TOY_SIGKILL": "16"},
    )
    assert killed.returncode == -signal.SIGKILL
    assert len(log(tmp_path / "broken", "train")) == 7
    assert benco("train", *TOY_MODULE, "--device", "cpu", "--resume", tmp_path / "broken/last.pth") == 0
    for name in ("last.pth", "best.pth"):
        assert_same_weights(tmp_path / "broken" / name, tmp_path / "whole" / name)
    assert log(tmp_path / "broken", "") == log(tmp_path / "whole", "")


def test_hrgr_resumes_exactly(forgeries, tmp_path, monkeypatch):
    flags = [
        "train",
        *SMALL_HRGR,
        "--data_path",
        forgeries,
        "--max_iters",
        4,
        "--val_every",
        4,
        "--device",
        "cpu",
    ]
    assert benco(*flags, "--output_dir", tmp_path / "whole") == 0
    lr_at = Schedule.lr_at
    with monkeypatch.context() as patch:
        patch.setattr(Schedule, "lr_at", lambda self, n: (n == 1 and signal.raise_signal(15)) or lr_at(self, n))
        assert benco(*flags, "--output_dir", tmp_path / "broken") == 143
    assert benco(*flags, "--output_dir", tmp_path / "broken", "--resume", "auto") == 0
    assert_same_weights(tmp_path / "broken/last.pth", tmp_path / "whole/last.pth")


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_saves_the_step_in_progress(name, toy, tmp_path, monkeypatch):
    monkeypatch.setenv(f"TOY_{name}", "3")
    assert benco("train", *toy, "--output_dir", tmp_path) == 128 + getattr(signal, name)
    assert torch.load(tmp_path / "last.pth", weights_only=True)["progress"]["step"] == 3


def test_a_signal_to_the_whole_job_spares_the_loaders_until_it_is_saved(toy, tmp_path):
    command = [*PROGRAM, "train", *toy, "--num_workers", "1", "--accum_iter", "8", "--output_dir", tmp_path]
    outcome = subprocess.run(command, env=os.environ | {"TOY_SIGTERM_TO_JOB": "9"}, start_new_session=True, timeout=100)
    assert outcome.returncode == 143
    assert torch.load(tmp_path / "last.pth", weights_only=True)["progress"]["step"] == 2


def test_a_full_disk_keeps_the_last_good_checkpoint(toy, tmp_path, monkeypatch, capsys):
    flags = ["train", *toy, "--width", 256, "--output_dir", tmp_path, "--resume", "auto"]
    with monkeypatch.context() as patch:
        patch.setenv("TOY_SIGTERM", "2")
        benco(*flags)
    good = (tmp_path / "last.pth").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) * 3 // 4, limits[1]))
    try:
        status = benco(*flags)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert f"last.pth: {os.strerror(errno.EFBIG)}. The previous file is intact" in capsys.readouterr().err
    assert (tmp_path / "last.pth").read_bytes() == good
    assert not list(tmp_path.glob(".*partial"))
    assert benco(*flags) == 0


def test_an_old_run_is_neither_overwritten_nor_passed_off_as_another(toy, tmp_path, capsys):
    flags = ["train", *toy, "--output_dir", tmp_path]
    assert benco(*flags) == 0
    before = (tmp_path / "last.pth").read_bytes()
    assert benco(*flags) == 1
    assert "already holds a run" in capsys.readouterr().err
    assert benco(*flags, "--resume", "auto", "--lr", 0.5) == 1
    assert "lr was 0.01 and is now 0.5" in capsys.readouterr().err
    assert benco(*flags, "--resume", "auto") == 0
    assert (tmp_path / "last.pth").read_bytes() == before
    assert benco(*flags, "--overwrite", "--lr", 0.5) == 0
    assert (tmp_path / "last.pth").read_bytes() != before


def test_a_non_finite_step_changes_nothing(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("TOY_NAN", "2 3")
    assert benco("train", *toy, "--output_dir", tmp_path) == 0
    assert [line["step"] for line in log(tmp_path, "skipped")] == [2, 3]
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path / "last.pth").values())


def test_a_lasting_non_finite_loss_stops_the_run(toy, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TOY_NAN", " ".join(map(str, range(3, 30))))
    assert benco("train", *toy, "--max_iters", 30, "--output_dir", tmp_path) == 1
    assert "not finite in 10 steps in a row" in capsys.readouterr().err
    assert all(tensor.isfinite().all() for tensor in weights(tmp_path / "last.pth").values())


def test_out_of_memory_names_the_flags(toy, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TOY_OUT_OF_MEMORY", "1")
    assert benco("train", *toy, "--output_dir", tmp_path) == 1
    assert "Out of memory. Lower --batch_size" in capsys.readouterr().err


def test_two_processes_score_as_one_with_each_image_once(toy, forgeries, tmp_path):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc_per_node",
        "2",
        "--master_addr",
        "127.0.0.1",
    ]
    testing = ["--test_data_path", str(forgeries), "--test_batch_size", "5"]
    command = [*torchrun, "-m", "hrgr_benco", "train", *toy, *testing, "--accum_iter", "2"]
    subprocess.run([*command, "--output_dir", tmp_path / "two"], check=True, timeout=300)
    alone = ["test", "--checkpoint", tmp_path / "two/best.pth", *TOY_MODULE, "--device", "cpu", *testing]
    assert benco(*alone, "--output_dir", tmp_path / "one") == 0
    assert (scores(tmp_path / "two")["images"], scores(tmp_path / "two")["authentic"]) == (9, 3)
    assert scores(tmp_path / "two") == pytest.approx(scores(tmp_path / "one"), abs=1e-6)
    assert results(tmp_path / "two")["protocol"]["training"]["images_per_step"] == 8


def test_unusable_pairs_are_listed_left_out_and_recorded(forgeries, tmp_path, capsys):
    data = shutil.copytree(forgeries, tmp_path / "data")
    broken = sorted((data / "Tp").iterdir())[:2]
    for path in broken:
        path.write_bytes(path.read_bytes()[:300])
    flags = [
        "--data_path",
        data,
        "--test_data_path",
        forgeries,
        "--max_iters",
        1,
        "--output_dir",
        tmp_path / "run",
    ]
    assert benco("train", *TOY, *flags) == 0
    before_training = capsys.readouterr().out.partition("Training Toy")[0]
    assert all(path.name in before_training for path in broken)
    assert results(tmp_path / "run")["protocol"]["training_data"][0]["skipped"] == 2


def test_validating_on_the_test_set_is_refused(toy, forgeries, tmp_path, capsys):
    both = ["--val_data_path", forgeries, "--test_data_path", forgeries]
    assert benco("train", *toy, *both, "--output_dir", tmp_path) == 1
    assert "chosen on the test set" in capsys.readouterr().err


def test_fine_tuning_inherits_the_model_and_freezes_the_partition(trained, forgeries, tmp_path):
    start = ["--config", "finetune_casia", "--init_from", trained / "best.pth", "--image_size", 32]
    data = ["--data_path", forgeries, "--test_data_path", forgeries, "--batch_size", 2, "--max_iters", 2]
    assert benco("train", *start, *data, "--output_dir", tmp_path) == 0
    before, after = weights(trained / "best.pth"), weights(tmp_path / "last.pth")
    assert torch.equal(before["neck.embedders.0.output.weight"], after["neck.embedders.0.output.weight"])
    assert not torch.equal(before["neck.to_node.0.weight"], after["neck.to_node.0.weight"])
    assert "on forgeries, from random" in results(tmp_path)["protocol"]["starting_weights"]


def test_training_on_photos_alone(forgeries, tmp_path):
    assert benco("train", *TOY, "--synthetic_photos", forgeries / "Au", "--max_iters", 2, "--output_dir", tmp_path) == 0
    assert log(tmp_path, "validation synthetic")


def test_only_the_demo_goes_on_without_imagenet(forgeries, no_hub, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = ["train", "--model", "UPerNet_Res18", "--image_size", 32, "--max_iters", 1]
    assert benco(*flags, "--data_path", forgeries) == 1
    assert "--pretrained false" in capsys.readouterr().err
    assert benco(*flags) == 0
    printed = capsys.readouterr().out
    assert "short demo" in printed and "goes on from random weights" in printed
    assert scores(tmp_path / "outputs/demo_UPerNet_Res18")["seen_in_training"] == 0


def test_the_flags_of_a_benco_script_work(forgeries, tmp_path):
    script = (
        "--world_size 1 --epochs 2 --lr 2e-5 --if_not_amp --find_unused_parameters --no_model_eval --if_padding "
        "--min_lr 5e-7 --weight_decay 0.05 --edge_mask_width 7 --warmup_epochs 1 --accum_iter 2 --seed 42 "
        "--test_period 4"
    )
    paths = [
        "--data_path",
        forgeries,
        "--test_data_path",
        forgeries,
        "--output_dir",
        tmp_path,
        "--log_dir",
        tmp_path,
    ]
    assert benco("train", *TOY, *script.split(), "--resume", "", *paths) == 0
    protocol = results(tmp_path)["protocol"]
    assert (protocol["training"]["augmentation"], protocol["training"]["decay"]) == ("benco", "cosine")
    assert protocol["resizing"] == {"mode": "pad", "image_size": 32}


def test_the_papers_schedules():
    hrgr = Schedule.of(TrainSettings(max_iters=160_000), 1000, 1)
    assert [hrgr.lr_at(step) for step in (0, 1500, 80_750, 160_000)] == pytest.approx([1e-6, 6e-5, 3e-5, 0])
    hgcn = Schedule.of(TrainSettings(epochs=100, lr=1e-4, schedule="step", warmup_iters=0), 1000, 1)
    assert hgcn.steps == 10_000
    assert [hgcn.lr_at(step) for step in (199, 200, 400)] == pytest.approx([1e-4, 0.94e-4, 0.94**2 * 1e-4])


def test_the_validation_split_keeps_a_photos_forgeries_together(tmp_path):
    samples = [Sample(tmp_path / str(n), tmp_path, str(n), group=str(n // 3)) for n in range(30)]
    kept, held = hold_out(samples, 5, seed=1)
    assert len(held) == 6 and len(kept) == 24
    assert not {sample.group for sample in kept} & {sample.group for sample in held}
    assert hold_out(samples, 5, seed=1)[1] == held != hold_out(samples, 5, seed=2)[1]
