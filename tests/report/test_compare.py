import json
import re
import shutil
import subprocess
import sys

import pytest

from hrgr_benco.cli import main
from hrgr_benco.report.csv_text import read_csv

ODD_LABEL = "[b]<b>&=_%$#{\\|é模*"


@pytest.fixture
def run(tmp_path, capsys):
    def run(*words):
        status = main(["compare", *map(str, words), "--output_dir", str(tmp_path / "out"), "--resamples", "100"])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def written(tmp_path, name):
    return (tmp_path / "out" / name).read_text(encoding="utf-8")


def models(tmp_path, name="comparison.csv"):
    return list(dict.fromkeys(row["model"] for row in read_csv(tmp_path / "out" / name)))


def test_every_format_has_the_figures_and_keeps_names_as_text(make_result, run, tmp_path):
    shared = {
        "names": ["<b>&=x.jpg", "b.jpg", "c.jpg"],
        "authentic": [0.1, 0.8],
        "pictures": True,
        "robust": True,
    }
    weak, strong = make_result("weak", **shared), make_result("strong", [0.3, 0.6, 0.99], **shared)
    status, printed = run(weak, strong, "--labels", "=weak", ODD_LABEL)
    assert status == 0 and ODD_LABEL in printed
    assert models(tmp_path) == [ODD_LABEL, "=weak"]
    for text in (
        printed,
        *(written(tmp_path, name) for name in ("comparison.md", "comparison.tex", "report.html")),
    ):
        assert all(figure in text for figure in ("0.6300", "+0.1300", "1.50", "0.0625", "ImageNet"))
    page = written(tmp_path, "report.html")
    assert "<b>" not in page and "not available" not in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    best, worst = re.search(r"best cases(.*)worst cases(.*)authentic images", page, re.DOTALL).groups()
    assert "c.jpg" in best and "&lt;b&gt;&amp;=x.jpg" in worst


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(make_result, run, tmp_path):
    shared = {"datasets": [f"set_{index}" for index in range(5)], "authentic": [0.1, 0.2]}
    folders = make_result("a", **shared), make_result("b", training={"crop": "~^" * 50}, **shared)
    assert run(*folders, "--labels", "*a", ODD_LABEL, "--side_by_side")[0] == 0
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "comparison.tex"]
    compiled = subprocess.run(command, cwd=tmp_path / "out", capture_output=True)
    assert compiled.returncode == 0, compiled.stdout[-1000:]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"name": "benco"}, "protocol: original for a; benco for b"),
        ({"threshold": 0.4}, "threshold: 0.5 for a; 0.4 for b"),
        ({"resizing": {"mode": "square", "image_size": 32}}, "resizing.image_size: 64 for a; 32 for b"),
        ({"training": {"lr": 0.001}}, "training.seed: 0 for a; not set for b"),
        ({"training_data": [{"name": "train", "images": 9, "fingerprint": "bb"}]}, "training_data: train, 9"),
        ({"checkpoint_choice": "last"}, "last for b"),
        ({"fingerprint": "other"}, "images of set"),
        ({"names": ["0.jpg", "1.jpg", "9.jpg"]}, "such as 2.jpg"),
        ({"datasets": ("set", "extra")}, "extra: no result for a"),
    ],
)
def test_a_difference_is_refused_by_name_or_printed_on_every_table(make_result, run, tmp_path, change, named):
    folders = make_result("a"), make_result("b", [0.9, 0.9, 0.8], **change)
    status, printed = run(*folders)
    assert status == 1 and named in printed
    assert not (tmp_path / "out").exists()

    status, printed = run(*folders, "--side_by_side")
    assert status == 0 and models(tmp_path) == ["a", "b"]
    assert printed.count(named) == written(tmp_path, "report.html").count("<table>")
    assert all(named in row["warnings"] for row in read_csv(tmp_path / "out" / "comparison.csv"))
    assert bool(models(tmp_path, "comparison_paired.csv")) == (not {"fingerprint", "names"} & change.keys())


def test_what_may_differ_or_is_unknown_is_shown(make_result, run):
    own = make_result("b", starting_weights="none", model_needs={"precision": "fp32"}, versions={"torch": "3"})
    foreign = make_result("c", training=None, training_data=None, resizing=None)
    renamed = [{"name": "copy", "images": 9, "fingerprint": "aa"}]
    status, printed = run(make_result("a"), own, foreign, make_result("d", datasets=["x"], training_data=renamed))
    assert status == 0
    assert "precision=fp32" in printed and "Unknown for c, so not checked: resizing, training_data" in printed


def test_datasets_picks_the_shared_sets(make_result, run):
    assert run(make_result("a"), make_result("b", datasets=("set", "extra")), "--datasets", "set")[0] == 0


def test_namesakes_get_distinct_labels(make_result, run, tmp_path):
    folders = make_result("one/test", model="M"), make_result("two/test", model="M")
    assert run(*folders)[0] == 0
    assert models(tmp_path) == ["M (one)", "M (two)"]
    assert "both labelled X" in run(*folders, "--labels", "X", "X")[1]


def test_robustness_in_a_folder_alone(make_result, run, tmp_path):
    test, alone = make_result("test", model="M"), make_result("robust", model="M", tested=False, robust=True)
    other = make_result("other", model="M", tested=False, robust=True, training={"lr": 1})
    assert run(test, alone)[0] == 0
    assert models(tmp_path) == models(tmp_path, "comparison_robustness.csv") == ["M"]
    assert run(alone)[0] == 0
    assert "training.lr" in run(alone, other)[1]
    assert "different models" in run(test, other, "--labels", "M", "M")[1]
    assert run(test)[0] == 0 and not list((tmp_path / "out").rglob("*.png"))


def test_missing_pictures_do_not_stop_the_report(make_result, run, tmp_path):
    folder = make_result("a", pictures=True)
    (folder / "0.png").unlink()
    (folder / "1.png").write_bytes(b"cut short")
    status, printed = run(folder, make_result("b"))
    assert status == 0 and "9 pictures" in printed
    assert written(tmp_path, "report.html").count("not available") == 9


def test_a_score_that_the_images_do_not_add_up_to_gets_no_interval(make_result, run, tmp_path):
    path = make_result("a") / "results.json"
    path.write_text(path.read_text().replace('"f1": 0.5', '"f1": 0.7'))
    assert "does not add up to the f1 " in run(path.parent)[1]
    f1, auc, *_ = read_csv(tmp_path / "out" / "comparison.csv")
    assert (f1["value"], f1["low"]) == ("0.7", "") and auc["low"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("results.json", "{", "not valid JSON"),
        ("results.json", json.dumps({"format_version": 2}), "at format_version"),
        ("results.json", None, "is not a folder with a results.json"),
        ("per_image.csv", None, "is missing"),
        ("per_image.csv", "dataset,name,label\nset,0.jpg,1\n", "lists 1 tampered"),
        ("per_image.csv", "dataset;name\nset;0.jpg\n", "lacks the column"),
    ],
)
def test_damaged_results(make_result, run, name, content, message):
    path = make_result("a") / name
    path.unlink() if content is None else path.write_text(content)
    status, printed = run(path.parent)
    assert status == 1 and message in printed and str(path.parent) in printed


def test_comparing_does_not_import_torch():
    check = "import sys, hrgr_benco.report.comparison_files; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
