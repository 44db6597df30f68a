import configparser
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hrgr_benco.cli import COMMANDS
from tests.commands import benco

ROOT = Path(__file__).parents[2]


def test_help_loads_no_heavy_library():
    script = f"""
import contextlib, sys
from hrgr_benco.cli import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"torch", "IMDLBenCo", "cv2", "matplotlib"}} & sys.modules.keys()
"""
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert printed.count("usage: benco") == len(COMMANDS)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train --model HRGR_Intern", "Did you mean HRGR_InternT?"),
        ("train --bacth_size 2", "Did you mean --batch_size?"),
        ("train --ablaton grid", "Did you mean --ablation?"),
        ("train --ablation gird", "Did you mean grid?"),
        ("train --model HRGR --backbone resnet_50", "Did you mean resnet50?"),
        ("train --batch_size 0", "--batch_size 0"),
        ("train --data_path nowhere", "nowhere"),
        ("train --config finetune_casia", "needs --data_path"),
        ("train --device tpu", "--device is"),
        ("test --output_dir out", "--test_data_path is required"),
        ("test --test_data_path . --output_dir out", "either --checkpoint or --pred_dir"),
        ("predict --checkpoint a.pth --output_dir out", "at least one image"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert benco(*command.split()) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_models_lists_ours_and_bencos(capsys):
    assert benco("models") == benco("models", "HRGR_Res18") == 0
    words = set(capsys.readouterr().out.split())
    assert {"HRGR_HRNet", "UPerNet_EffB4", "HGCN_Net", "Trufor", "IML_ViT", "--ablation"} <= words


def test_bencos_own_commands_still_work(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert benco("init") == benco("env") == 0
    assert (tmp_path / "train.py").is_file()
    assert "torch" in capsys.readouterr().out.lower()


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    files = [path for path in (ROOT / "hrgr_benco").rglob("*") if path.suffix in (".py", ".html")]
    folders = {".".join(path.parent.relative_to(ROOT).parts) for path in files}
    assert set(setup["options"]["packages"].split()) == folders | {"hrgr_benco.configs"}


def run_script(name, folder, *flags, python="echo"):
    environment = os.environ | {"DATA_ROOT": "my data", "PYTHON": python}
    command = ["sh", ROOT / f"runs/{name}.sh", *flags]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["pretrain", "finetune_casia", "finetune_coverage", "finetune_nist16"])
def test_a_script_without_data_says_what_it_expects(name, tmp_path):
    outcome = run_script(name, tmp_path)
    assert outcome.returncode == 1
    assert "my data/" in outcome.stderr and "from" in outcome.stderr and "DATA_ROOT" in outcome.stderr


def test_fine_tuning_starts_from_a_finished_pretraining_of_its_model(tmp_path):
    for name in ("my data/COVERAGE", "outputs/pretrain_HRGR_Res50"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "outputs/pretrain_HRGR_Res50/results.json").touch()
    assert "starts from ImageNet" in run_script("finetune_coverage", tmp_path).stdout
    command = run_script("finetune_coverage", tmp_path, "--model", "HRGR_Res50").stdout
    assert "--init_from outputs/pretrain_HRGR_Res50/best.pth --model HRGR_Res50" in command


def test_the_casia_script_ends_by_testing(real_data, tmp_path):
    (tmp_path / "my data").symlink_to(real_data)
    flags = "--model HRGR_Res18 --pretrained false --max_iters 1 --batch_size 2 --image_size 32 --test_data_path"
    outcome = run_script("finetune_casia", tmp_path, *flags.split(), "my data/COVERAGE", python=sys.executable)
    assert outcome.returncode == 0, outcome.stderr
    assert (tmp_path / "outputs/finetune_casia_HRGR_Res18/results.json").is_file()


def test_repair_advice_when_benco_is_bencos(tmp_path, monkeypatch, capsys):
    (tmp_path / "benco").write_text("from IMDLBenCo.cli import main")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    assert benco("--version") == 0
    assert "Install hrgr_benco again" in capsys.readouterr().err
