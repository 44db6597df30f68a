import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

from hrgr_benco.data.masks import read_pair, read_truth
from hrgr_benco.data.samples import Encoding, Sample
from hrgr_benco.data.vetting import vet
from hrgr_benco.errors import UserError
from tests.data.trees import SIZE, exif, one_set, paint, photo, region, save, simple


def palette(colours):
    picture = Image.fromarray(region())
    picture.putpalette(colours)
    return picture


def sample_with(folder, name, mask, **fields):
    return Sample(save(folder / "image.png", photo()), save(folder / name, mask), "image.png", **fields)


SAME_AS_CLEAN = {
    "zero_one.png": region(),
    "zero_one_rgb.png": paint(1, (0, 0, 0)),
    "one_bit.bmp": region() > 0,
    "one_bit.png": region() > 0,
    "palette.png": palette([0, 0, 0, 255, 255, 255]),
    "voc_palette.png": palette([0, 0, 0, 128, 0, 0]),
    "deep.png": region().astype(np.uint16) * 65535,
    "deep_255.png": region().astype(np.uint16) * 255,
    "deep_one.tif": region().astype(np.uint16),
    "float.tif": region().astype(np.float32),
    "ringing.jpg": region() * 255,
    "red.png": paint((255, 0, 0), 0),
    "red_green.png": paint((0, 200, 0), (255, 0, 0)),
    "opaque.png": paint(255, (0, 0, 0, 255)),
    "no_opacity_at_all.png": paint((255, 255, 255, 0), 0),
    "white_on_clear.png": paint(255, (255, 255, 255, 0)),
    "black_on_clear.png": paint((0, 0, 0, 255), 0),
    "half_clear_red.png": paint((255, 0, 0, 100), 0),
    "grey_alpha.png": paint(255, (255, 0)),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_a_mask_means_the_same_however_it_was_saved(tmp_path, name):
    sample = sample_with(tmp_path, name, SAME_AS_CLEAN[name])
    image, mask = read_pair(sample)
    assert mask.dtype == np.uint8
    np.testing.assert_array_equal(mask, region())
    np.testing.assert_array_equal(read_truth(sample), region())
    np.testing.assert_array_equal(image, photo())


def test_a_16_bit_colour_mask_with_small_values(tmp_path):
    sample = sample_with(tmp_path, "mask.png", region())
    cv2.imwrite(str(sample.mask), paint(255, (0, 0, 0)).astype(np.uint16))
    np.testing.assert_array_equal(read_truth(sample), region())


def two_colours_on_black():
    mask = paint((255, 0, 0), 0)
    mask[20:30, 30:40] = (0, 255, 0)
    return mask


UNCLEAR = {
    "source_and_target.png": two_colours_on_black(),
    "red_on_white.png": paint((255, 0, 0), 255),
    "labels.png": region() + 2 * region()[::-1],
    "two_greys.png": paint(150, (76, 76, 76)),
    "a_photo.png": photo()[..., 0],
    "zero_one.jpg": region(),
    "inverse_alpha.png": paint((255, 255, 255, 0), (0, 0, 0, 255)),
}


@pytest.mark.parametrize("name", UNCLEAR)
def test_an_unclear_mask_is_refused(tmp_path, name):
    with pytest.raises(UserError, match=f"{name}.*tampered pixels white"):
        read_truth(sample_with(tmp_path, name, UNCLEAR[name]))


def test_area_does_not_decide_polarity(tmp_path):
    mostly_white = 255 - region() * 255
    np.testing.assert_array_equal(read_truth(sample_with(tmp_path, "a.png", mostly_white)), 1 - region())
    black = sample_with(tmp_path, "b.png", region() * 255, encoding=Encoding.BLACK)
    np.testing.assert_array_equal(read_truth(black), 1 - region())


def test_an_authentic_sample(tmp_path):
    sample = pickle.loads(pickle.dumps(Sample(save(tmp_path / "a.jpg", photo()), None, "a.jpg")))
    assert sample.group == "a.jpg"
    np.testing.assert_array_equal(read_truth(sample), np.zeros(SIZE))


@pytest.mark.parametrize("drawn_upright", [False, True])
def test_the_masks_shape_tells_its_frame(tmp_path, drawn_upright):
    turns = -1 if drawn_upright else 0
    mask = save(tmp_path / "mask.png", np.rot90(region(), turns) * 255)
    sample = Sample(save(tmp_path / "a.png", photo(), exif=exif(6)), mask, "a.png")
    image, truth = read_pair(sample)
    np.testing.assert_array_equal(image, np.rot90(photo(), turns))
    np.testing.assert_array_equal(truth, np.rot90(region(), turns))
    np.testing.assert_array_equal(read_truth(sample), truth)


def test_a_half_turn_is_refused_unless_something_tells_the_frame(tmp_path):
    image = save(tmp_path / "a.png", photo(), exif=exif(3))
    plain = save(tmp_path / "plain.png", region() * 255)
    tagged = save(tmp_path / "tagged.png", region() * 255, exif=exif(3))
    with pytest.raises(UserError, match="EXIF orientation 3"):
        read_pair(Sample(image, plain, "a"))
    for sample in (Sample(image, tagged, "a"), Sample(image, plain, "a", benchmark="NIST16")):
        pixels, mask = read_pair(sample)
        np.testing.assert_array_equal(pixels, photo())
        np.testing.assert_array_equal(mask, region())


def test_vetting_lists_every_unusable_pair(tmp_path):
    simple(tmp_path, 7)
    save(tmp_path / "Gt/0_gt.png", region((20, 30)) * 255)
    save(tmp_path / "Gt/1_gt.png", region(SIZE[::-1]) * 255)
    save(tmp_path / "Gt/2_gt.png", region() * 0)
    (tmp_path / "Gt/3_gt.png").unlink()
    (tmp_path / "Gt/4_gt.png").write_text("not found")
    (tmp_path / "Tp/5.jpg").write_bytes((tmp_path / "Tp/5.jpg").read_bytes()[:-200])
    vetted = vet(one_set(tmp_path))
    assert [sample.name for sample in vetted.samples] == ["Au/clean.jpg", "Tp/6.jpg"]
    causes = {problem.path.stem: problem.cause for problem in vetted.problems}
    expected = ["is 30×20", "is 32×48", "empty", "no mask", "4_gt.png: not an image", "truncated"]
    assert len(causes) == len(expected)
    for number, words in enumerate(expected):
        assert words in causes[str(number)]
