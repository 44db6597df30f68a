from PIL import Image

from hrgr_benco.report.csv_text import read_csv
from hrgr_benco.report.curves import print_robustness, write_curves
from hrgr_benco.report.scores import print_scores


def test_names_stay_text_and_no_digit_is_cut_in_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    print_scores({"[/red]:smile:\x1b": {"images": 3, "f1": 0.12345678, "auc": None, "f1_best": 0.9876}})
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("[/red]:smile:\\x1b", "0.1235", "0.9876", "ground truth"))
    assert "False alarms" not in printed


def test_false_alarms_are_shown_when_there_are_authentic_images(capsys):
    print_scores({"a": {"images": 0, "authentic": 4, "false_alarm_rate": 0.25}})
    assert "0.2500" in capsys.readouterr().out


def test_curves(tmp_path, capsys):
    point = {"suite": "hrgr", "kind": "jpeg", "level": 50, "label": "JPEG q=50", "f1": 0.25, "auc": None}
    dataset = {"clean": {"f1": 0.5, "auc": None}, "curves": [point]}
    robustness = {"model": {"name": r"$\bad$"}, "datasets": {"../$x^$": dataset}}
    write_curves(robustness, tmp_path)
    print_robustness(robustness)
    rows = read_csv(tmp_path / "robustness.csv")
    assert [(row["label"], row["f1"]) for row in rows] == [("clean", "0.5"), ("JPEG q=50", "0.25")]
    assert Image.open(tmp_path / "robustness_..%2F$x^$_hrgr.png").width > 500
    assert "0.2500" in capsys.readouterr().out
