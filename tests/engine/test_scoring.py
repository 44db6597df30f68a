import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from hrgr_benco import Detector
from hrgr_benco.data.masks import read_truth
from hrgr_benco.data.sources import open_sets
from hrgr_benco.metrics import LOCALIZATION_SCORES
from hrgr_benco.report.csv_text import read_csv
from tests.commands import TOY, TOY_MODULE, benco, results, scores
from tests.test_metrics import by_scikit_learn


@pytest.fixture(scope="module")
def toy(forgeries, tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    assert benco("train", *TOY, "--data_path", forgeries, "--max_iters", 3, "--output_dir", folder) == 0
    return folder / "best.pth"


@pytest.fixture
def score(toy, forgeries, tmp_path_factory):
    def run(*flags, data=forgeries, source=("--checkpoint", toy, *TOY_MODULE)):
        folder = tmp_path_factory.mktemp("result")
        status = benco("test", *source, "--test_data_path", data, "--output_dir", folder, *flags)
        return folder if status == 0 else None

    return run


def forged(folder):
    return [sample for sample in open_sets(folder)[0].samples if sample.mask]


def localization(values):
    return {name: float(values[name]) for name in LOCALIZATION_SCORES}


@pytest.mark.parametrize("flags", ["square 32", "aspect 40", "pad 64", "pad 32", "native 32"])
def test_scores_are_scikit_learns_at_the_original_size_whatever_the_padding(flags, trained, forgeries, score):
    resize, size = flags.split()
    folder = score("--resize", resize, "--image_size", size, source=("--checkpoint", trained / "best.pth"))
    rows = {row["name"]: row for row in read_csv(folder / "per_image.csv")}
    detector = Detector.load(trained / "best.pth", resize=resize, image_size=size)
    for sample in forged(forgeries)[:3]:
        # Ties move with the last bit of a map, and that with the batch, so ranks are compared loosely.
        expected = by_scikit_learn(detector(sample.image), read_truth(sample))
        assert localization(rows[sample.name]) == pytest.approx(expected, abs=2e-3)


def test_the_batch_size_changes_nothing(score):
    alone, *batched = (scores(score("--test_batch_size", size)) for size in (1, 5, 16))
    assert alone["images"] == 9
    assert all(other == pytest.approx(alone, abs=1e-5) for other in batched)


def test_authentic_images_leave_localization_alone(score, forgeries):
    mixed, tampered = scores(score()), scores(score(data=f"{forgeries}@tampered"))
    assert localization(mixed) == pytest.approx(localization(tampered), abs=1e-5)
    assert 0 <= mixed["false_alarm_rate"] <= 1 and 0 <= mixed["image_auc"] <= 1
    assert tampered["false_alarm_rate"] is tampered["image_auc"] is None


def test_a_model_never_sees_the_truth(score, monkeypatch):
    monkeypatch.setenv("TOY_CHEATS", "1")
    assert scores(score())["auc"] == pytest.approx(0.5, abs=0.02)


def test_an_unusable_pair_stops_the_test_unless_skipped(score, forgeries, tmp_path, capsys):
    data = shutil.copytree(forgeries, tmp_path / "data")
    Image.new("L", (5, 5), 255).save(forged(data)[0].mask)
    assert score(data=data) is None
    assert "--skip_bad" in capsys.readouterr().err
    skipped = scores(score("--skip_bad", data=data))
    assert (skipped["images"], skipped["skipped"]) == (8, 1)


@pytest.mark.parametrize("flag", ["--if_resizing", "--if_padding"])
def test_the_benco_protocol_gives_bencos_figures(flag, score, toy, forgeries, tmp_path):
    from IMDLBenCo.datasets import JsonDataset
    from IMDLBenCo.evaluation import PixelAUC, PixelF1, PixelIOU

    listing = tmp_path / "list.json"
    listing.write_text(json.dumps([[str(sample.image), str(sample.mask)] for sample in forged(forgeries)]))
    padding = flag == "--if_padding"
    dataset = JsonDataset(str(listing), is_padding=padding, is_resizing=not padding, output_size=(32, 32))
    batch = torch.utils.data.default_collate(list(dataset))
    model = Detector.load(toy, device="cpu").model
    with torch.no_grad():
        predict = model(image=batch["image"], mask=batch["mask"])["pred_mask"]
    ours = scores(score("--protocol", "benco", flag, data=listing))
    for name, evaluator in {"f1": PixelF1(), "auc": PixelAUC(), "iou": PixelIOU()}.items():
        assert ours[name] == pytest.approx(float(evaluator.batch_update(predict, batch["mask"]).mean()), abs=1e-4)


def save_maps(samples, folder, change=lambda levels: levels):
    folder.mkdir()
    rng, expected = np.random.default_rng(0), []
    for sample in samples:
        truth = read_truth(sample)
        levels = (rng.integers(0, 180, truth.shape) + 70 * truth).astype(np.uint8)
        cv2.imwrite(str(folder / f"{sample.image.stem}.png"), change(levels))
        expected.append(by_scikit_learn(levels / 255, truth))
    return {name: np.mean([each[name] for each in expected]) for name in LOCALIZATION_SCORES}


@pytest.mark.parametrize(
    "change",
    [lambda x: x, lambda x: np.dstack([x] * 3), lambda x: x.astype(np.uint16) * 257],
    ids=["grey", "RGB", "16-bit"],
)
def test_maps_of_another_tool(change, score, forgeries, tmp_path):
    expected = save_maps(forged(forgeries), tmp_path / "HiFi-Net", change)
    folder = score(data=f"{forgeries}@tampered", source=("--pred_dir", tmp_path / "HiFi-Net"))
    assert localization(scores(folder)) == pytest.approx(expected, abs=1e-6)
    assert results(folder)["model"]["name"] == "HiFi-Net"


def test_missing_and_coloured_maps_are_listed(score, forgeries, tmp_path, capsys):
    save_maps(forged(forgeries)[1:], tmp_path / "maps", lambda x: cv2.applyColorMap(x, cv2.COLORMAP_JET))
    assert score(data=f"{forgeries}@tampered", source=("--pred_dir", tmp_path / "maps")) is None
    printed = capsys.readouterr().out
    assert (printed.count("no map"), printed.count("in colour")) == (1, 8)


@pytest.mark.parametrize("frame", ["stored", "upright"])
def test_a_turned_photos_map_is_matched_by_its_shape(frame, score, tmp_path):
    truth = np.zeros((20, 30), np.uint8)
    truth[:5, :9] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("Tp", "Gt", "maps"):
        (tmp_path / name).mkdir()
    Image.new("RGB", (30, 20)).save(tmp_path / "Tp/a.jpg", exif=exif)
    cv2.imwrite(str(tmp_path / "Gt/a.png"), truth)
    cv2.imwrite(str(tmp_path / "maps/a.png"), truth if frame == "stored" else np.rot90(truth, -1))
    assert scores(score(data=tmp_path, source=("--pred_dir", tmp_path / "maps")))["f1"] == 1


def test_predicted_maps_score_like_the_checkpoint(score, toy, forgeries, tmp_path):
    assert benco("predict", "--checkpoint", toy, *TOY_MODULE, forgeries, "--output_dir", tmp_path) == 0
    direct, saved = scores(score()), scores(score(source=("--pred_dir", tmp_path)))
    assert saved["f1"] == pytest.approx(direct["f1"], abs=1e-6)
    assert saved["fingerprint"] == direct["fingerprint"]


def test_robustness_is_seeded_and_starts_from_the_clean_scores(score, toy, forgeries, tmp_path):
    runs = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        flags = ["--checkpoint", toy, *TOY_MODULE, "--test_data_path", forgeries, "--output_dir", folder]
        assert benco("robust", *flags) == 0
        runs.append(json.loads((folder / "robustness.json").read_text())["datasets"]["forgeries"])
    assert runs[0] == runs[1]
    assert runs[0]["clean"]["auc"] == scores(score())["auc"]
    assert len({point["auc"] for point in runs[0]["curves"]}) == 8


def test_results_can_be_compared(score, toy, tmp_path, capsys):
    last = score(source=("--checkpoint", toy, *TOY_MODULE))
    assert benco("compare", score(), last, "--output_dir", tmp_path / "same") == 0
    assert benco("compare", score("--protocol", "benco"), last, "--output_dir", tmp_path / "different") == 1
    assert "protocol" in capsys.readouterr().err
