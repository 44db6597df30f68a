import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hrgr_benco import Detector
from hrgr_benco.engine.predict import plan_jobs
from hrgr_benco.engine.tiling import blend_tiles
from hrgr_benco.errors import UserError
from tests.commands import benco
from tests.reference import seeded


@pytest.fixture(scope="module")
def detector(trained):
    return Detector.load(trained / "best.pth")


@pytest.fixture
def predict(trained):
    return lambda *words: benco("predict", "--checkpoint", trained / "best.pth", *words)


def save_photo(path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(seeded.image(40, 70)).save(path, **options)
    return path


def test_a_folder_is_mirrored_and_a_broken_photo_spoils_nothing(predict, tmp_path, capsys):
    for name in ("a.jpg", "a.png", "sub/a.jpg", "<b>&=x.jpg"):
        save_photo(tmp_path / "photos" / name)
    (tmp_path / "photos/cut.jpg").write_bytes((tmp_path / "photos/a.jpg").read_bytes()[:900])
    assert predict(tmp_path / "photos", "--output_dir", tmp_path / "out", "--draw_regions") == 1
    assert "cut.jpg" in capsys.readouterr().err
    records = [r for r in json.loads((tmp_path / "out/predictions.json").read_text()) if "error" not in r]
    assert {record["map"] for record in records} == {"a.jpg.png", "a.png.png", "sub/a.png", "<b>&=x.png"}
    for record in records:
        saved = Image.open(tmp_path / "out" / record["map"])
        assert (saved.mode, saved.size) == ("L", (70, 40))
        assert record["score"] == pytest.approx(np.asarray(saved).max() / 255, abs=1 / 255)
        assert len(record["graphs"]) == 3
        assert all((tmp_path / "out" / name).is_file() for name in (record["overlay"], *record["graphs"]))


@given(st.sets(st.sampled_from(["a.jpg", "A.JPG", "a.png", "a.jpg.png", "a.jpg_.png", "b/a.jpg"]), min_size=1))
def test_two_photos_never_share_an_output(tmp_path_factory, names):
    folder = tmp_path_factory.mktemp("photos")
    (folder / "b").mkdir()
    for name in names:
        (folder / name).touch()
    jobs = plan_jobs([str(folder)], folder / "out")
    assert len({job.stem.lower() for job in jobs}) == len(jobs) > 0


def test_nothing_is_replaced_unasked_and_a_photo_never(predict, tmp_path, capsys):
    photo = save_photo(tmp_path / "a.png")
    original = photo.read_bytes()
    assert predict(photo, "--output_dir", tmp_path, "--overwrite") == 1
    assert "would replace the photo" in capsys.readouterr().err
    assert photo.read_bytes() == original
    flags = [tmp_path, "--output_dir", tmp_path / "out"]
    assert [predict(*flags), predict(*flags), predict("--overwrite", *flags)] == [0, 1, 0]
    assert len(json.loads((tmp_path / "out/predictions.json").read_text())) == 1


def test_a_path_a_pil_image_and_an_array_give_one_map(detector, tmp_path):
    path = save_photo(tmp_path / "a.png")
    maps = [detector(photo) for photo in (path, str(path), Image.open(path), np.asarray(Image.open(path)))]
    assert maps[0].shape == (40, 70) and maps[0].dtype == np.float32
    assert all(np.array_equal(maps[0], other) for other in maps)
    with pytest.raises(UserError, match="uint8"):
        detector(np.zeros((3, 40, 70), np.float32))


def test_exif_orientation_is_followed(detector, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save_photo(tmp_path / "turned.jpg", exif=exif)
    assert np.array_equal(detector(path), detector(np.rot90(np.asarray(Image.open(path)), -1)))


@given(st.integers(1, 700), st.integers(1, 700), st.sampled_from([32, 100, 128, 256]), st.integers(1, 4))
def test_tiles_blend_to_what_a_local_model_gives_whole(height, width, tile, batch_size):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    blended = blend_tiles(image, tile, batch_size, lambda tiles: [x[..., 0] / np.float32(255) for x in tiles])
    np.testing.assert_allclose(blended, image[..., 0] / 255, atol=1e-5)


def test_tiles_that_disagree_leave_no_seam():
    rng = np.random.default_rng(0)
    image = np.zeros((1000, 1300, 3), np.uint8)
    blended = blend_tiles(image, 256, 1, lambda tiles: [np.full((256, 256), rng.integers(2), np.float32)])
    assert np.ptp(blended) > 0.99
    assert max(np.abs(np.diff(blended, axis=axis)).max() for axis in (0, 1)) < 0.05


def test_tiling_reads_the_photo_at_native_resolution(trained, detector):
    photo = seeded.image(64, 200)
    corner = Detector.load(trained / "best.pth", resize="native")(photo[:, :64])
    np.testing.assert_allclose(detector(photo, tile_size=64)[:, :20], corner[:, :20], atol=1e-5)


@pytest.mark.parametrize("name", ["HRGR_Res18", "HRGR_InternT"])
def test_onnx_gives_pytorchs_map(name, trained, tmp_path):
    import onnxruntime
    import torch

    checkpoint = tmp_path / "model.pth"
    if name == "HRGR_InternT":
        torch.save({"state_dict": seeded.state_dict()}, checkpoint)
    else:
        shutil.copy(trained / "best.pth", checkpoint)
    flags = ["--output", tmp_path / "model.onnx", "--height", 64, "--width", 96]
    assert benco("export", "--checkpoint", checkpoint, *flags) == 0
    photo = seeded.image(64, 96, seed=5)
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": photo})
    expected = Detector.load(checkpoint, resize="native", device="cpu")(photo)
    assert np.abs(exported - expected).mean() < 1e-4
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()
