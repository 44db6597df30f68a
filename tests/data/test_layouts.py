import csv
import shutil

import cv2
import numpy as np
import pytest

from hrgr_benco.data.images import read_image
from hrgr_benco.data.masks import read_pair, read_truth
from hrgr_benco.data.sources import open_sets
from hrgr_benco.data.vetting import vet
from hrgr_benco.errors import UserError
from tests.data import trees
from tests.data.trees import images, masks, one_set, paint, pairs, region, save, simple, write_list


def test_a_missing_mask_shifts_no_other_pair(tmp_path):
    simple(tmp_path, 12)
    (tmp_path / "Gt/10_gt.png").unlink()
    assert pairs(f"{tmp_path}@tampered") == {f"Tp/{n}.jpg": f"{n}_gt.png" for n in range(12) if n != 10}
    assert [problem.path.name for problem in one_set(tmp_path).problems] == ["10.jpg"]


def test_names_as_people_write_them(tmp_path):
    images(tmp_path, "TP/My Photo.JPG", "TP/caf\u00e9.png", "TP/v1.2.jpg", "TP/b.jpg", "TP/._b.jpg")
    masks(tmp_path, "gt/my photo_MASK.png", "gt/cafe\u0301.bmp", "gt/mask_v1.2.png", "gt/b.jpg.png")
    assert pairs(tmp_path) == {
        "TP/My Photo.JPG": "my photo_MASK.png",
        "TP/caf\u00e9.png": "cafe\u0301.bmp",
        "TP/v1.2.jpg": "mask_v1.2.png",
        "TP/b.jpg": "b.jpg.png",
    }


def test_names_that_leave_a_choice_are_not_paired(tmp_path):
    images(tmp_path, "Tp/a.jpg", "Tp/a.tif", "Tp/b.jpg", "Tp/x/1.jpg", "Tp/y/1.jpg")
    masks(tmp_path, "Gt/a.png", "Gt/b_gt.png", "Gt/b_mask.png", "Gt/x/1.png", "Gt/z/1.png")
    assert list(pairs(tmp_path)) == ["Tp/x/1.jpg"]
    assert len(one_set(tmp_path).problems) == 4


def test_wrapper_folders(tmp_path):
    simple(tmp_path / "download/archive/data")
    simple(tmp_path / "download/__MACOSX/data")
    assert pairs(tmp_path / "download") == pairs(tmp_path / "download/archive/data")
    simple(tmp_path / "download/other")
    with pytest.raises(UserError, match="holds 2 datasets"):
        open_sets(tmp_path / "download")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nowhere", "does not exist"),
        ("data/Tp", "Expected Tp/"),
        ("data/Tp/0.jpg", "neither a folder nor"),
        ("data@tset", "Did you mean test"),
        ("data@test", "no published split"),
    ],
)
def test_bad_sources(tmp_path, source, message):
    simple(tmp_path / "data")
    with pytest.raises(UserError, match=message):
        open_sets(tmp_path / source)


@pytest.mark.parametrize("folder", ["Sp", "Modified Tp/Tp/CM", "CASIA 1.0 dataset/Modified Tp/Tp"])
def test_casia1(tmp_path, folder):
    named = {
        "Sp_D_CNN_A_sec0012_ani0007_0275": "Sp_D_CNN_A_sec0012_ani0007_0275",
        "Sp_D_NRN_A_ani0025_pla0094_0411": "Sp_D_NRN_A_pla0094_ani0025_0411",
        "Sp_D_NNN_A_ani0099_ani0100.0288": "Sp_S_NNN_A_ani0099_ani0100_0288",
        "Sp_S_NNN_R_arc0003_arc0004_0051": "Sp_S_NNN_R_arc0003_arc0003_0051",
    }
    maskless = ["Sp_D_NRN_A_sce0011_cha0011_0542", "Sp_S_NNN_C_txt0001_txt0001_0052"]
    images(tmp_path, *(f"{folder}/{name}.jpg" for name in [*named, *maskless]), "Au/Au_pla_0094.jpg")
    truth = tmp_path / "CASIA 1.0 groundtruth/Sp"
    masks(truth, *(f"{name}_gt.png" for name in named.values()), "Sp_S_NNN_T_art0002_art0002_0052_gt.png")
    save(truth / "Sp_D_CNN_A_sec0012_ani0007_0275_gt.png", np.rot90(region(), -1) * 255)

    found = one_set(tmp_path)
    authentic = [sample for sample in found.samples if sample.mask is None]
    forged = one_set(f"{tmp_path}@test@tampered").samples
    assert found.layout == "CASIA v1"
    assert {sample.image.stem: sample.mask.stem.removesuffix("_gt") for sample in forged} == named
    assert all(np.array_equal(read_truth(sample), region()) for sample in forged)
    assert [problem.path.stem for problem in found.problems] == maskless[1:]
    assert any("usual 920" in line for line in found.corrections)
    assert [s.image.stem[-4:] for s in forged if s.group == authentic[0].group] == ["0411"]
    with pytest.raises(UserError, match="tests on all of v1"):
        open_sets(f"{tmp_path}@train")


def test_casia2_with_strays_and_a_misnamed_mask(tmp_path):
    name = "Tp_D_CRN_M_N_ani00100_ani10101_10089"
    images(tmp_path, f"Tp/{name}.tif", "Au/Au_ani_00100.jpg")
    masks(tmp_path / "CASIA 2 Groundtruth", f"{name.replace('_D_', '_S_')}_gt.png", f"{name}_gt3.png")
    (tmp_path / "Tp/_list.txt").touch()
    found = one_set(f"{tmp_path}@train")
    assert (found.layout, found.problems) == ("CASIA v2", ())
    assert [sample.group for sample in found.samples] == ["ani00100"] * 2
    assert found.samples[1].mask.name.startswith("Tp_S")


def test_coverage_corrections_and_split(tmp_path):
    published = {
        41: np.pad(region(), ((0, 0), (0, 20))),
        48: np.pad(region(), ((20, 0), (0, 0))),
        55: region().repeat(2, 0).repeat(2, 1),
        57: region(),  # as in a corrected copy of the dataset
        61: np.pad(region(), ((0, 0), (150, 100))),
    }
    for number, mask in published.items():
        images(tmp_path, f"image/{number}t.tif", f"image/{number}.tif")
        masks(tmp_path, f"mask/{number}copy.tif", f"mask/{number}paste.tif")
        save(tmp_path / f"mask/{number}forged.tif", mask * 255)
    found = one_set(f"{tmp_path}@tampered")
    assert len(found.samples) == 5 and len(found.corrections) == 4
    assert all(np.array_equal(read_truth(sample), region()) for sample in found.samples)
    assert pairs(f"{tmp_path}@test") == {"image/48.tif": None, "image/48t.tif": "48forged.tif"}
    assert len(pairs(f"{tmp_path}@train")) == 8

    rows = [[str(sample.image), str(sample.mask)] for sample in found.samples]
    listed = one_set(write_list(tmp_path / "list.json", rows))
    assert [(s.fit, s.group) for s in listed.samples] == [(s.fit, s.group) for s in found.samples]


def test_columbia(tmp_path):
    for number in range(1, 11):
        name = f"canong3_canonxt_sub_{number:02d}"
        images(tmp_path, f"4cam_splc/{name}.tif")
        colours = paint((0, 200, 0), (255, 0, 0))
        save(tmp_path / f"4cam_splc/edgemask/{name}_edgemask.jpg", colours, subsampling=0)
        masks(tmp_path, f"4cam_splc/edgemask/{name}_edgemask_3.jpg")
    images(tmp_path, "4cam_auth/canong3_02_sub_01.tif", "4cam_auth/edgemask/canong3_02_sub_01_edgemask.jpg")
    found = one_set(tmp_path)
    assert (found.layout, len(found.samples), found.problems) == ("Columbia", 11, ())
    np.testing.assert_array_equal(read_truth(found.samples[-1]), region())

    train, test = (set(pairs(f"{tmp_path}@{side}@tampered")) for side in ("train", "test"))
    assert len(train) == len(test) == 5 and not train & test
    (tmp_path / min(train)).unlink()
    assert set(pairs(f"{tmp_path}@test@tampered")) == test


def test_nist16_counts_each_probe_once(tmp_path):
    found = one_set(trees.nist(tmp_path))
    assert pairs(tmp_path) == {
        "probe/NC2016_0001.jpg": "NC2016_0011.png",
        "probe/NC2016_0002.jpg": None,
        "probe/NC2016_7691.jpg": "NC2016_2490.png",
    }
    assert len(found.samples) == 3 and found.samples[0].group == found.samples[2].group
    assert list(pairs(f"{tmp_path}@test")) == ["probe/NC2016_7691.jpg"]
    assert list(pairs(f"{tmp_path}@train")) == ["probe/NC2016_0001.jpg"]
    first = found.samples[0]
    (listed,) = one_set(write_list(tmp_path / "a.json", [[str(first.image), str(first.mask)]])).samples
    assert listed.group == first.group
    np.testing.assert_array_equal(read_truth(first), region())
    np.testing.assert_array_equal(read_truth(listed), region())


def test_nist16_never_takes_an_unlisted_forgery_for_authentic(tmp_path):
    trees.nist(tmp_path)
    shutil.rmtree(tmp_path / "reference/manipulation")
    table = tmp_path / "reference/splice/NC2016-splice-ref.csv"
    table.write_text(table.read_text() + "s|probe/NC2016_0002.jpg||N|\n")
    assert [problem.path.name for problem in one_set(tmp_path).problems] == ["NC2016_0002.jpg"]


def test_pscc_under_a_folder_called_fake(tmp_path):
    root = trees.pscc(tmp_path / "fake")
    assert pairs(root) == {
        "authentic/a.jpg": None,
        "copymove/fake/1.tif": "1.tif",
        "splice/fake/1.tif": "1.png",
        "splice/fake/2.jpg": "2.png",
    }
    assert "not_downloaded.tif" in one_set(root).corrections[0]
    assert len(pairs(root / "splice")) == 2


@pytest.mark.parametrize(("make", "pattern"), [(trees.nist, "*.csv"), (trees.pscc, "*.txt")])
def test_a_datasets_own_lists_saved_on_windows(tmp_path, make, pattern):
    clean = one_set(make(tmp_path))
    for file in tmp_path.rglob(pattern):
        file.write_text(file.read_text().replace("/", "\\") + "\n", "utf-8-sig", newline="\r\n")
    assert one_set(tmp_path) == clean


@pytest.mark.parametrize("separator", ",;\t")
def test_nist16_references_saved_by_a_spreadsheet(tmp_path, separator):
    clean = one_set(trees.nist(tmp_path))
    for file in tmp_path.rglob("*.csv"):
        file.write_text(file.read_text().replace("|", separator))
    assert one_set(tmp_path) == clean


def test_an_empty_pscc_list_does_not_drop_its_part_unseen(tmp_path):
    (trees.pscc(tmp_path) / "splice/fake.txt").write_text("")
    with pytest.raises(UserError, match=r"fake\.txt is empty"):
        open_sets(tmp_path)


def test_imd2020(tmp_path):
    images(tmp_path, "z1/1_fake.jpg", "z1/1_orig.jpg", "ab/c_0.png", "ab/d_0.jpg", "ab/ab_orig.jpg")
    masks(tmp_path, "z1/1_fake_mask.png", "ab/c_0_mask.png", "ab/d_0_mask.png")
    found = one_set(tmp_path)
    assert found.layout == "IMD2020"
    assert [(sample.group, sample.mask and sample.mask.stem) for sample in found.samples] == [
        ("ab", None),
        ("ab", "c_0_mask"),
        ("ab", "d_0_mask"),
        ("z1", "1_fake_mask"),
        ("z1", None),
    ]


@pytest.mark.parametrize(("name", "count"), [("CASIA2", 12), ("COVERAGE", 9), ("IMD2020", 16)])
def test_real_samples_are_all_usable(real_data, name, count):
    found = vet(one_set(real_data / name))
    assert (len(found.samples), found.problems) == (count, ())


def test_real_casia1_list_is_treated_like_its_folder(real_data, tmp_path):
    with (real_data / "casia1_pairs.csv").open() as file:
        rows = [[str(real_data / path) for path in row] for row in list(csv.reader(file))[1:]]
    listed, folder = one_set(write_list(tmp_path / "a.json", rows)), one_set(real_data / "CASIA1@tampered")
    facts = [[(s.image, s.mask, s.group, s.fit) for s in found.samples] for found in (listed, folder)]
    assert facts[0] == facts[1]


def test_real_coverage_correction_covers_the_change(real_data):
    (sample,) = (s for s in one_set(real_data / "COVERAGE").samples if s.name == "image/41t.tif")
    image, mask = read_pair(sample)
    changed = cv2.absdiff(image, read_image(real_data / "COVERAGE/image/41.tif")).max(axis=2) > 8
    assert mask[changed].mean() > 0.95
