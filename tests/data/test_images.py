import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from hrgr_benco.data.images import find_images, image_size, read_image, write_png
from hrgr_benco.errors import UserError
from tests.data.trees import exif, images, photo, save

GREY = photo()[..., 0]


@pytest.mark.parametrize(
    ("name", "picture", "expected"),
    [
        ("grey.png", Image.fromarray(GREY), np.dstack([GREY] * 3)),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257), np.dstack([GREY] * 3)),
        ("float.tif", Image.fromarray(GREY.astype(np.float32) / 255), np.dstack([GREY] * 3)),
        ("alpha.png", Image.fromarray(np.dstack([photo(), GREY])), photo()),
        ("cmyk.tif", Image.fromarray(photo()).convert("CMYK"), photo()),
        ("é 图.BMP", Image.fromarray(photo()), photo()),
    ],
)
def test_every_mode_reads_as_rgb(tmp_path, name, picture, expected):
    image = read_image(save(tmp_path / name, picture))
    assert image.dtype == np.uint8 and image.flags.writeable
    np.testing.assert_array_equal(image, expected)


def test_a_tiff_named_jpg(tmp_path):
    np.testing.assert_array_equal(read_image(save(tmp_path / "a.jpg", photo(), format="TIFF")), photo())


@pytest.mark.parametrize("extension", ["jpg", "png", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_is_what_a_viewer_shows(tmp_path, orientation, extension):
    path = save(tmp_path / f"a.{extension}", photo(), exif=exif(orientation))
    with path.open("rb") as file:
        shown = np.array(ImageOps.exif_transpose(Image.open(file)))
    np.testing.assert_array_equal(read_image(path, upright=True), shown)
    assert image_size(path, upright=True) == shown.shape[:2]
    assert image_size(path) == read_image(path).shape[:2]


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "bmp"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_truncated_image_is_an_error_naming_the_file(tmp_path, extension, kept):
    path = save(tmp_path / f"cut.{extension}", photo())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=r"cut\..*damaged"):
        read_image(path)


def png_claiming(path, width, height):
    content = save(path, GREY).read_bytes()
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    return path


@pytest.mark.filterwarnings("error")
def test_the_limit_is_200_megapixels_from_the_header(tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    assert image_size(png_claiming(tmp_path / "a.png", 19_000, 10_000)) == (10_000, 19_000)
    with pytest.raises(UserError, match="over 200 megapixels"):
        read_image(png_claiming(tmp_path / "b.png", 20_001, 10_000))
    assert limit == Image.MAX_IMAGE_PIXELS


def test_a_tiff_over_pillows_own_limit_decodes(tmp_path, monkeypatch):
    path = save(tmp_path / "a.tif", photo(), compression="tiff_lzw")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    np.testing.assert_array_equal(read_image(path), photo())


def test_find_images_skips_strays_and_circular_links(tmp_path):
    images(tmp_path, "b.JPG", "sub/a.png", "._b.jpg", "__MACOSX/c.jpg", ".cache/d.jpg")
    (tmp_path / "Thumbs.db").touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "b.JPG", tmp_path / "sub/a.png"]


def test_write_png_round_trip(tmp_path):
    write_png(tmp_path / "new/rgb.png", photo())
    write_png(tmp_path / "grey.png", GREY)
    np.testing.assert_array_equal(Image.open(tmp_path / "new/rgb.png"), photo())
    np.testing.assert_array_equal(Image.open(tmp_path / "grey.png"), GREY)


def test_reading_data_needs_neither_torch_nor_benco():
    modules = ", ".join(f"hrgr_benco.data.{name}" for name in ("sources", "index", "survey", "synth"))
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules or 'IMDLBenCo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
