import json
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from hrgr_benco import cli
from hrgr_benco.data.perturb import SUITES
from hrgr_benco.report.csv_text import read_csv

SCRIPTS = Path(__file__).parents[2] / "reproductions"
NAMES = sorted(path.stem for path in (SCRIPTS / "published").glob("*.yaml"))


class FakeBenco:
    """Stands in for `benco`: writes what each command would, with scores that tell the keys apart."""

    def __init__(self):
        self.calls, self.statuses, self.weights = [], {}, "weights"

    def __call__(self, words):
        self.calls.append(words)
        folder = Path(words[words.index("--output_dir") + 1])
        folder.mkdir(parents=True, exist_ok=True)
        scores = {"images": 920, "f1": 0.11, "auc": 0.22, "mcc": 0.33, "f1_eer": 0.44}
        head = {"model": {"ms_per_image": 5.0}, "protocol": {"training_data": [{"images": 6, "skipped": 1}]}}
        if words[0] == "train":
            (folder / "best.pth").write_text(self.weights)
        elif words[0] == "test":
            (folder / "results.json").write_text(json.dumps(head | {"datasets": {"set": scores}}))
        else:
            suite = SUITES[words[words.index("--suite") + 1]]
            curves = [{**vars(step), "label": step.label, **scores, "f1": 0.07} for step in suite]
            datasets = {"set": {"clean": scores, "curves": curves}}
            (folder / "robustness.json").write_text(json.dumps(head | {"datasets": datasets}))
        return self.statuses.get(words[0], 0)


@pytest.fixture
def benco(monkeypatch):
    monkeypatch.setattr(cli, "main", FakeBenco())
    return cli.main


@pytest.fixture
def run(benco, tmp_path, monkeypatch, capsys):
    """Runs a script. Gives its status, what it printed, and the commands that it issued."""
    for folder in ("CASIA1", "CASIA2", "COVERAGE", "NIST16", "Columbia", "IMD2020", "PSCC"):
        (tmp_path / "data" / folder).mkdir(parents=True)
        (tmp_path / "data" / folder / "a.jpg").touch()
    monkeypatch.setenv("DATA_ROOT", str(tmp_path / "data"))
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr("gc.collect", lambda: 0)  # Hundreds of full collections would take a minute.
    listed = SimpleNamespace(samples=range(8), problems=())
    monkeypatch.setattr("harness.runner.open_sets", lambda path: [listed])

    def run(name, flags=""):
        benco.calls.clear()
        monkeypatch.setattr(sys, "argv", [name, "--output_dir", str(tmp_path / "out"), *flags.split()])
        with pytest.raises(SystemExit) as stop:
            runpy.run_path(str(SCRIPTS / f"{name}.py"), run_name="__main__")
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err, [words[0] for words in benco.calls]

    return run


def figures(tmp_path, name):
    return [list(row.values())[2:-1] for row in read_csv(tmp_path / "out" / f"{name}.csv")]


@pytest.mark.parametrize("name", NAMES)
def test_every_script_runs_once_and_says_not_run_without_data(run, name, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("DATA_ROOT")
        status, printed, commands = run(name)
    assert (status, commands) == (0, []) and "not run" in printed and "DATA_ROOT is not set" in printed
    status, printed, commands = run(name)
    assert status == 0 and commands and "DATA_ROOT" not in printed
    table = figures(tmp_path, name)
    assert run(name)[2] == [] and figures(tmp_path, name) == table


def test_each_row_gets_its_papers_score_beside_the_published_one(run, tmp_path):
    run("hrgr_finetuned", "--rows hgcn hifi hrgr_internt")
    _, hgcn, _, hifi, published, ours = figures(tmp_path, "hrgr_finetuned")
    assert published == ["93.4", "69.9", "94.8", "82.1", "99.3", "84.6", "95.8", "78.9"]
    assert (ours, hgcn, hifi) == (["22.0", "44.0"] * 4, ["22.0", "11.0"] * 4, ["not run"] * 8)
    run("hgcn_table2", "--rows s2")
    assert figures(tmp_path, "hgcn_table2") == [["40.81", "39.39", "682.98"], ["11.00", "33.00", "5.00"]]


def test_fine_tuning_starts_from_pre_training_and_tables_share_runs(run, benco):
    assert run("hrgr_finetuned", "--rows hrgr_internt --datasets CASIA")[2] == ["train", "train", "test"]
    pretrain, finetune, _ = benco.calls
    assert finetune[finetune.index("--init_from") + 1] == pretrain[-1] + "/best.pth"
    assert run("hrgr_ablation", "--rows full")[2] == ["test"]
    assert run("hrgr_ablation", "--rows grid")[2] == ["train", "test", "train", "test"]


def test_a_tiny_run_is_labelled_and_never_taken_for_the_real_one(run, tmp_path):
    _, printed, _ = run("hgcn_table2", "--rows s2 --max_iters 1 --lr=0.1")
    for text in (printed, (tmp_path / "out" / "hgcn_table2.csv").read_text()):
        assert "Not a reproduction: trained with --lr 0.1 --max_iters 1" in text
        assert "CASIA2@tampered has 7 usable images, not 5123" in text and "CASIA1@tampered has" not in text
    assert run("hgcn_table2", "--rows s2 --lr 0.1 --num_workers 3 --max_iters 1")[2] == []
    assert run("hgcn_table2", "--rows s2 --report_only")[2] == []
    assert figures(tmp_path, "hgcn_table2")[1] == ["not run"] * 3
    assert run("hgcn_table2", "--rows s2")[2] == ["train", "test"]


def test_an_interrupted_run_is_resumed_not_reported(run, benco, tmp_path):
    benco.statuses["train"] = 130
    assert run("hgcn_table2")[::2] == (130, ["train"])
    interrupted = benco.calls[0]
    benco.statuses.clear()
    assert "not run" in run("hgcn_table2", "--rows s1 --report_only")[1]
    assert run("hgcn_table2", "--rows s1")[2] == ["train", "test"] and benco.calls[0] == interrupted


def test_a_failure_is_tried_once_and_the_other_rows_go_on(run, benco, tmp_path):
    benco.statuses["train"] = 1
    assert run("hrgr_pretrained", "--rows res50 hrnet")[::2] == (1, ["train", "train"])
    assert figures(tmp_path, "hrgr_pretrained")[1][0] == "failed"


def test_missing_data_starts_nothing_and_leaves_no_average(run, tmp_path):
    shutil.rmtree(tmp_path / "data" / "NIST16")
    assert run("hrgr_finetuned", "--rows res50 --datasets NIST16")[2] == []
    assert "lacks NIST16" in run("hrgr_finetuned", "--rows res50")[1]
    assert figures(tmp_path, "hrgr_finetuned")[1] == ["22.0", "44.0"] * 2 + ["not run"] * 4


def test_changed_data_is_noticed(run, tmp_path):
    run("hgcn_table2", "--rows s2")
    (tmp_path / "data" / "CASIA1" / "b.jpg").touch()
    assert run("hgcn_table2", "--rows s2")[2] == ["test"]
    (tmp_path / "data" / "CASIA2" / "b.jpg").touch()
    status, printed, commands = run("hgcn_table2", "--rows s2")
    assert (status, commands) == (1, []) and "CASIA2 has changed" in printed


def test_a_changed_recipe_goes_back_to_train_to_be_checked(run, monkeypatch):
    run("hgcn_table2", "--rows s2")
    monkeypatch.setattr("harness.runner._recipes_digest", lambda: "edited")
    assert "a recipe has changed" in run("hgcn_table2", "--rows s2 --report_only")[1]
    assert run("hgcn_table2", "--rows s2")[2] == ["train"]


def test_new_pre_training_is_followed_by_new_fine_tuning(run, benco, tmp_path):
    run("hrgr_ablation", "--rows full")
    shutil.rmtree(benco.calls[0][-1])
    benco.weights = "other weights"
    assert run("hrgr_ablation", "--rows full")[2] == ["train", "test", "train", "test"]


def test_starting_weights_reach_only_their_models_first_stage(run, benco, tmp_path):
    (tmp_path / "w.pth").touch()
    run("hrgr_finetuned", f"--rows trufor res50 --datasets CASIA --starting_weights Trufor={tmp_path}/w.pth")
    assert ["--pretrained" in words for words in benco.calls] == [True] + [False] * 5


@pytest.mark.parametrize("flags", ["--alpha 0.2", "--model HRGR", "--rows nobody", "alpha_0.1"])
def test_flags_that_would_falsify_a_row_are_refused(run, flags):
    assert run("hgcn_table3", flags)[::2] == (1, [])
