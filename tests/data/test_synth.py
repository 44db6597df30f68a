import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hrgr_benco.data import synth
from hrgr_benco.data.images import image_size
from hrgr_benco.data.synth import FORGED_KINDS, demo_photos, forge, write_forgeries
from hrgr_benco.data.vetting import vet
from hrgr_benco.errors import UserError
from tests.data.trees import one_set, photo, save, snapshot

sizes = st.tuples(st.integers(1, 90), st.integers(1, 90))


@given(sizes, sizes, st.sampled_from([*FORGED_KINDS, None]), st.integers(0, 999))
def test_any_sizes_give_a_forgery_of_the_photos_size(size, donor_size, kind, seed):
    original = photo(0, size)
    image, mask = forge(original, photo(1, donor_size), np.random.default_rng(seed), kind)
    assert (image.shape, image.dtype, mask.shape, mask.dtype) == ((*size, 3), np.uint8, size, np.uint8)
    assert mask.max() == 1
    np.testing.assert_array_equal(original, photo(0, size))


@pytest.mark.parametrize("kind", FORGED_KINDS)
@pytest.mark.parametrize("original", [photo(0, (96, 128)), np.full((96, 128, 3), 255, np.uint8)])
def test_the_mask_is_exactly_what_changed(monkeypatch, kind, original):
    monkeypatch.setattr(synth, "_finish", lambda image, rng: image)
    for seed in range(15):
        image, mask = forge(original, photo(1), np.random.default_rng(seed), kind)
        changed = (image != original).any(axis=2)
        assert not changed[mask == 0].any()
        assert changed[mask == 1].mean() > 0.9


def test_authentic_images_are_finished_like_forgeries():
    original, finished = photo(0, (128, 128)), 0
    for seed in range(12):
        clean, nothing = forge(original, original, np.random.default_rng(seed), "authentic")
        forged, mask = forge(original, photo(1), np.random.default_rng(seed), "splice")
        assert not nothing.any()
        assert (clean == forged).all(axis=2)[mask == 0].mean() > 0.5
        finished += not np.array_equal(clean, original)
    assert 0 < finished < 12


def test_files_depend_on_the_seed_but_not_on_the_workers(tmp_path):
    for name, seed, workers in (("a", 0, 1), ("b", 0, 3), ("c", 1, 1)):
        write_forgeries(demo_photos(), tmp_path / name, 9, seed, 48, workers)
    assert snapshot(tmp_path / "a") == snapshot(tmp_path / "b") != snapshot(tmp_path / "c")
    found = vet(one_set(tmp_path / "a"))
    assert (len(found.samples), found.problems) == (12, ())
    assert len({sample.group for sample in found.samples}) == 3
    assert {image_size(sample.image) for sample in found.samples} == {(48, 48)}


def test_nothing_is_overwritten_and_no_half_set_is_left(tmp_path):
    good, bad = save(tmp_path / "good.png", photo()), tmp_path / "bad.png"
    bad.touch()
    with pytest.raises(UserError, match="not empty"):
        write_forgeries([good], tmp_path, 3, 0)
    with pytest.raises(UserError, match=r"bad\.png"):
        write_forgeries([good, bad], tmp_path / "out", 9, 0)
    assert not list((tmp_path / "out").iterdir())
