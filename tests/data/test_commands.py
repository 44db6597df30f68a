import csv
import json

import cv2
import numpy as np
import pytest

from hrgr_benco.cli import main
from hrgr_benco.data import duplicates
from hrgr_benco.data.images import read_image
from hrgr_benco.data.masks import read_pair, read_truth
from hrgr_benco.data.parallel import map_in_threads
from hrgr_benco.data.sheet import OUTLINE
from hrgr_benco.data.sources import open_sets
from tests.data import trees
from tests.data.test_masks import SAME_AS_CLEAN
from tests.data.trees import exif, images, masks, one_set, photo, region, save, simple, snapshot, write_list


def data(*words):
    return main(["data", *map(str, words)])


def load(path):
    return json.loads(path.read_text())


def stock_pairs(index):
    """Images and masks as stock BenCo reads them. Padding to more than their size changes no pixel."""
    from IMDLBenCo.datasets import JsonDataset

    dataset = JsonDataset(str(index), is_padding=True, output_size=(64, 64))
    for number in range(len(dataset)):
        image = dataset._get_image(number)[0]
        yield image, dataset[number]["mask"][0, : image.shape[0], : image.shape[1]].numpy()


def awkward(root):
    for name, mask in SAME_AS_CLEAN.items():
        save(root / f"Tp/{name}.png", photo())
        save(root / f"Gt/{name}.png.{name[-3:]}", mask)
    save(root / "Tp/sideways.png", photo(), exif=exif(6))
    save(root / "Gt/sideways.png", np.rot90(region(), -1) * 255)
    save(root / "Au/deep é.png", photo()[..., 0].astype(np.uint16) * 257)
    return root


@pytest.mark.parametrize("make", [awkward, trees.nist])
def test_stock_benco_reads_an_index_as_we_read_the_dataset(tmp_path, make):
    root, index = make(tmp_path / "data"), tmp_path / "index.json"
    before = snapshot(root)
    assert data("index", root, "--output", index) == 0
    found = one_set(root)
    assert not found.problems and snapshot(root) == before
    for sample, (image, mask) in zip(found.samples, stock_pairs(index), strict=True):
        np.testing.assert_array_equal(image, read_pair(sample)[0], sample.name)
        np.testing.assert_array_equal(mask, read_truth(sample), sample.name)
    areas = [sorted(read_truth(s).sum() for s in one_set(source).samples) for source in (root, index)]
    assert areas[0] == areas[1]


@pytest.mark.parametrize("flags", [[], ["--names_only"]])
def test_index_points_at_the_users_own_clean_files(tmp_path, capsys, flags):
    root = simple(tmp_path / "data")
    (root / "Gt/0_gt.png").unlink()
    assert data("index", root, "--output", tmp_path / "a.json", *flags) == 0
    expected = [[f"{root}/Au/clean.jpg", "Negative"], [f"{root}/Tp/1.jpg", f"{root}/Gt/1_gt.png"]]
    assert load(tmp_path / "a.json") == expected
    assert "0.jpg: no mask" in capsys.readouterr().err
    assert not (tmp_path / "a_clean").exists()


def test_index_warns_of_the_sideways_mask_or_turns_it(tmp_path, capsys):
    name, root = "Sp_D_CNN_A_sec0012_ani0007_0275", tmp_path / "data"
    images(root, f"Tp/{name}.jpg")
    published = save(root / f"Gt/{name}_gt.png", np.rot90(region(), -1) * 255)
    assert data("index", root, "--output", tmp_path / "a.json") == 0
    assert load(tmp_path / "a.json")[0][1] == str(published)
    assert "--turn_masks" in capsys.readouterr().err
    assert data("index", root, "--output", tmp_path / "b.json", "--turn_masks") == 0
    np.testing.assert_array_equal(next(stock_pairs(tmp_path / "b.json"))[1], region())
    np.testing.assert_array_equal(read_truth(one_set(tmp_path / "b.json").samples[0]), region())


def test_index_keeps_several_sets_apart_and_replaces_no_other_list(tmp_path):
    simple(tmp_path / "a"), simple(tmp_path / "b", 3)
    source = write_list(tmp_path / "sets.json", {"../A": "a", "B": "b"})
    assert data("index", source, "--output", source) == 1
    assert load(source) == {"../A": "a", "B": "b"}
    for _ in range(2):
        assert data("index", source, "--output", tmp_path / "out/all.json") == 0
    assert [(s.name, len(s.samples)) for s in open_sets(tmp_path / "out/all.json")] == [("../A", 3), ("B", 4)]
    assert len(list((tmp_path / "out").iterdir())) == 3


def test_real_casia1_index_is_the_right_pairing(real_data, tmp_path):
    assert data("index", real_data / "CASIA1", "--output", tmp_path / "a.json") == 0
    with (real_data / "casia1_pairs.csv").open() as file:
        expected = [[str(real_data / path) for path in row] for row in list(csv.reader(file))[1:]]
    assert [row for row in load(tmp_path / "a.json") if row[1] != "Negative"] == sorted(expected)


def test_check_reports_counts_defects_areas_and_a_sheet(tmp_path, capsys):
    root = simple(tmp_path / "data", 3)
    assert data("check", root, "--output_dir", tmp_path / "out") == 0
    save(root / "Gt/0_gt.png", region((20, 30)))
    assert data("check", root, "--output_dir", tmp_path / "out") == 1
    report = load(tmp_path / "out/data_check.json")
    assert (report["tampered"], report["authentic"], report["unusable"]) == (2, 1, 1)
    assert report["mask_area"]["median"] == region().mean()
    assert report["format_leak"] is None
    assert "0_gt.png is 30×20" in capsys.readouterr().out
    assert (read_image(tmp_path / "out/data_sheet.png") == OUTLINE).all(axis=2).any()


def test_check_writes_nothing_among_the_images(tmp_path):
    before = snapshot(simple(tmp_path))
    assert data("check", tmp_path, "--output_dir", tmp_path / "Tp/report") == 1
    assert snapshot(tmp_path) == before


def test_check_flags_a_format_that_gives_away_the_label(tmp_path, capsys):
    root = simple(tmp_path / "data")
    save(root / "Tp/0.jpg", photo(), format="TIFF")
    data("check", root, "--output_dir", tmp_path / "out")
    assert "format alone gives away the label (75%" in capsys.readouterr().out


def test_check_finds_edited_rescaled_and_recompressed_duplicates(tmp_path, monkeypatch):
    monkeypatch.setattr(duplicates, "_BLOCK", 3)
    for seed in range(8):
        save(tmp_path / f"train/Au/{seed}.png", photo(seed, (96, 128)))
        edited = photo(seed + 4, (96, 128))
        edited[20:55, 30:75] = photo(99, (35, 45))
        save(tmp_path / f"test/Tp/{seed + 4}.jpg", cv2.resize(edited, (48, 32)), quality=70)
        masks(tmp_path, f"test/Gt/{seed + 4}.png")
    assert data("check", tmp_path / "test", "--against", tmp_path / "train", "--output_dir", tmp_path / "o") == 0
    found = [(pair["image"], pair["nearest"]) for pair in load(tmp_path / "o/test_check.json")["near_duplicates"]]
    assert found == [(f"{tmp_path}/test/Tp/{n}.jpg", f"{tmp_path}/train/Au/{n}.png") for n in range(4, 8)]


def test_threads_run_only_a_little_ahead():
    started = []
    results = map_in_threads(lambda item: started.append(item) or item, range(5000), workers=2)
    assert next(results) == 0 and len(started) < 200
    assert list(results) == list(range(1, 5000))


def test_synth_leaves_out_a_broken_photo(tmp_path, capsys):
    images(tmp_path, "photos/a.jpg", "photos/more/b.png")
    (tmp_path / "photos/broken.jpg").touch()
    assert data("synth", tmp_path / "photos", "--output_dir", tmp_path / "out", "--count", 6) == 0
    assert "broken.jpg" in capsys.readouterr().err
    assert len(one_set(tmp_path / "out@tampered").samples) == 6


@pytest.mark.parametrize(
    ("words", "message"),
    [(["chek"], "Did you mean check"), (["synth", "--output_dir", "x", "--count", "0"], "at least 1")],
)
def test_mistakes_get_a_short_message(capsys, words, message):
    assert data(*words) == 1
    assert message in capsys.readouterr().err
