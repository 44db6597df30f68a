import io
import pickle

import numpy as np
import pytest
from PIL import Image

from hrgr_benco.data.perturb import SUITES, Perturbation
from hrgr_benco.errors import UserError


def scene(height=40, width=56):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    mask = np.zeros((height, width), np.uint8)
    mask[:12, :16] = 1
    return image, mask


def apply(kind, level, image, mask, seed=0):
    return Perturbation("test", kind, level).apply(image, mask, np.random.default_rng(seed))


@pytest.mark.parametrize("suite", SUITES)
def test_every_perturbation_is_seeded_picklable_and_leaves_its_input_alone(suite):
    image, mask = scene()
    assert len({perturbation.label for perturbation in SUITES[suite]}) == len(SUITES[suite])
    for perturbation in SUITES[suite]:
        degraded, new_mask = perturbation.apply(image, mask, np.random.default_rng(1))
        again, _ = pickle.loads(pickle.dumps(perturbation)).apply(image, mask, np.random.default_rng(1))
        assert np.array_equal(degraded, again)
        assert not np.array_equal(degraded, image)
        assert degraded.dtype == new_mask.dtype == np.uint8
        assert degraded.shape == (*new_mask.shape, 3)
        assert np.array_equal(new_mask, mask) == (perturbation.kind != "rotation")
        assert np.array_equal(image, scene()[0])
        assert perturbation.apply(*scene(1, 1), np.random.default_rng(1))[0].size


@pytest.mark.parametrize(("kind", "level", "sigma"), [("noise", 15, 15), ("noise_variance", 16, 4)])
def test_noise_has_its_stated_strength_and_no_bias(kind, level, sigma):
    grey = np.full((300, 100, 3), 128, np.uint8)
    noise = apply(kind, level, grey, grey[..., 0])[0] - 128.0
    assert noise.std() == pytest.approx(sigma, rel=0.02)
    assert abs(noise.mean()) < 0.15


def test_jpeg_equals_saving_the_photo_at_that_quality():
    image, mask = scene()
    saved = io.BytesIO()
    Image.fromarray(image).save(saved, "JPEG", quality=50)
    assert np.abs(apply("jpeg", 50, image, mask)[0] - np.asarray(Image.open(saved), int)).mean() < 0.5


def test_a_quarter_turn_is_exact():
    image, mask = scene()
    turned, turned_mask = apply("rotation", 90, image, mask)
    assert np.array_equal(turned, np.rot90(image))
    assert np.array_equal(turned_mask, np.rot90(mask))


def test_rotation_keeps_a_forgery_in_the_corner_under_its_mask():
    _, mask = scene()
    turned, turned_mask = apply("rotation", 45, np.dstack([mask * 255] * 3), mask)
    assert np.count_nonzero(turned_mask) == pytest.approx(np.count_nonzero(mask), rel=0.08)
    assert ((turned[..., 0] > 127) != turned_mask).sum() <= 4


def test_unknown_kind():
    with pytest.raises(UserError, match="Did you mean jpeg"):
        Perturbation("mine", "jpg", 50)
