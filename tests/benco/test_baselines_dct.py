import jpeglib
import numpy as np
import pytest
import torch
from albumentations import Normalize
from IMDLBenCo.datasets import utils
from IMDLBenCo.model_zoo import cat_net_post_func
from PIL import ExifTags, Image
from scipy.fft import dctn
from skimage import data

from hrgr_benco.benco.baselines.dct import dct_inputs, stock_dct_inputs
from hrgr_benco.data.images import read_image
from hrgr_benco.errors import UserError

PIXELS = np.ascontiguousarray(data.astronaut()[::8, ::8][:48])


def decoded(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def blocks(plane):
    return np.asarray(plane).reshape(len(plane) // 8, 8, -1, 8).transpose(0, 2, 1, 3)


def true_dct(pixels):
    return dctn(blocks(pixels @ [0.299, 0.587, 0.114] - 128), axes=(2, 3), norm="ortho")


@pytest.mark.parametrize("name", ["a.jpg", "jpeg inside.png", "é.jpg"])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}])
def test_a_jpeg_gives_its_own_coefficients_and_table(tmp_path, name, options):
    path = tmp_path / name
    Image.fromarray(PIXELS).save(path, "JPEG", quality=60, **options)
    inputs = dct_inputs(decoded(path), path)
    assert np.array_equal(blocks(inputs["DCT_coef"]), jpeglib.read_dct(path).Y)
    with Image.open(path) as image:
        assert inputs["qtables"].flatten().tolist() == list(image.quantization[0])
    # Independently of jpeglib: each is the source's coefficient, to half a quantisation step.
    table = inputs["qtables"].numpy()
    assert (np.abs(blocks(inputs["DCT_coef"]) * table - true_dct(PIXELS)) <= table / 2 + 2).all()


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_padding_gets_zeros(tmp_path, mode):
    path = tmp_path / "a.jpg"
    Image.fromarray(PIXELS[:37, :50]).convert(mode).save(path)
    coefficients = dct_inputs(np.pad(decoded(path), ((0, 27), (0, 14), (0, 0))), path)["DCT_coef"]
    assert coefficients.shape == (64, 64)
    assert np.array_equal(blocks(coefficients[:40, :56]), jpeglib.read_dct(path).Y)
    assert not coefficients[40:].any()
    assert not coefficients[:, 56:].any()


def test_any_amount_of_metadata_changes_nothing(tmp_path):
    plain, tagged = tmp_path / "plain.jpg", tmp_path / "tagged.jpg"
    Image.fromarray(PIXELS).save(plain)
    tagged.write_bytes(b"\xff\xd8" + b"\xff\xe5\x00\x06abcd" * 80 + plain.read_bytes()[2:])
    torch.testing.assert_close(dct_inputs(decoded(tagged), tagged), dct_inputs(decoded(plain), plain))


def test_resampled_pixels_are_encoded_at_quality_100(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", quality=100)
    inputs = dct_inputs(PIXELS, None)
    assert np.array_equal(blocks(inputs["DCT_coef"]), jpeglib.read_dct(tmp_path / "a.jpg").Y)
    assert (inputs["qtables"] == 1).all()


@pytest.mark.parametrize(
    ("name", "kind", "mode"),
    [("a.png", "PNG", "RGB"), ("a.tif", "TIFF", "RGB"), ("a.jpg", "TIFF", "RGB"), ("a.jpg", "JPEG", "CMYK")],
)
def test_a_file_without_luminance_coefficients_is_encoded(tmp_path, name, kind, mode):
    Image.fromarray(PIXELS).convert(mode).save(tmp_path / name, kind)
    pixels = decoded(tmp_path / name)
    torch.testing.assert_close(dct_inputs(pixels, tmp_path / name), dct_inputs(pixels, None))


@pytest.mark.parametrize("tag", [3, 6])
def test_a_jpeg_turned_upright_is_encoded_and_one_as_stored_is_not(tmp_path, tag):
    path, exif = tmp_path / "a.jpg", Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    Image.fromarray(PIXELS).save(path, exif=exif)
    upright = read_image(path, upright=True)
    torch.testing.assert_close(dct_inputs(upright, path), dct_inputs(upright, None))
    assert np.array_equal(blocks(dct_inputs(read_image(path), path)["DCT_coef"]), jpeglib.read_dct(path).Y)


def test_a_broken_jpeg_is_named(tmp_path):
    (tmp_path / "broken.jpg").write_bytes(b"\xff\xd8\xff\xe0\x00")
    with pytest.raises(UserError, match=r"broken\.jpg"):
        dct_inputs(PIXELS, tmp_path / "broken.jpg")


def test_stock_inputs_are_bencos_and_are_not_the_images(monkeypatch):
    class Jpegio:
        """BenCo's reader is an optional package; jpeglib offers the same interface."""

        @staticmethod
        def read(path):
            jpeg = jpeglib.to_jpegio(jpeglib.read_dct(path))
            luminance = type("Component", (), {"v_samp_factor": 2, "h_samp_factor": 2, "quant_tbl_no": 0})
            fields = {"coef_arrays": jpeg.coef_arrays, "quant_tables": jpeg.quant_tables}
            return type("Jpeg", (), fields | {"comp_info": [luminance]})

    monkeypatch.setattr(utils, "import_jpegio", lambda: Jpegio)
    sample = {"image": torch.from_numpy(Normalize()(image=PIXELS)["image"]).permute(2, 0, 1)}
    cat_net_post_func(sample)
    inputs = stock_dct_inputs(PIXELS, None)
    assert np.array_equal(inputs["DCT_coef"], sample["DCT_coef"])
    assert np.array_equal(inputs["qtables"], sample["qtables"])

    def correlation(coefficients):
        return np.corrcoef(blocks(coefficients).ravel(), true_dct(PIXELS).ravel())[0, 1]

    assert correlation(sample["DCT_coef"]) < 0
    assert correlation(dct_inputs(PIXELS, None)["DCT_coef"]) > 0.999
