import tracemalloc

import numpy as np
import pytest

from hrgr_benco.report.overlay import draw_regions, overlay, suspect_regions


def test_overlay_tints_only_suspect_pixels_from_either_kind_of_map():
    image = np.full((300, 20, 3), 100, np.uint8)
    probability = np.zeros((300, 20), np.float32)
    probability[200:] = 1
    tinted = overlay(image, probability)
    assert (tinted[:200] == 100).all()
    assert (tinted[200:, :, 0] > 190).all() and (tinted[200:, :, 1] < 60).all()
    assert np.array_equal(tinted, overlay(image, (probability * 255).astype(np.uint8)))


def test_overlay_needs_little_more_than_its_result():
    image = np.zeros((4000, 300, 3), np.uint8)
    tracemalloc.start()
    overlay(image, image[..., 0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.6 * image.nbytes


@pytest.mark.parametrize("as_bytes", [False, True])
def test_regions_are_measured_on_their_own_pixels(as_bytes):
    probability = np.zeros((20, 30), np.float32)
    probability[2, 3:13] = probability[2:12, 3] = 0.6
    probability[2, 3] = 0.8
    probability[8, 8:10] = 1  # Inside the first region's box.
    large, small = suspect_regions(np.rint(probability * 255).astype(np.uint8) if as_bytes else probability)
    assert (large["box"], large["area"], small["box"]) == ([3, 2, 10, 10], 19, [8, 8, 2, 1])
    assert (large["mean_score"], large["peak_score"]) == pytest.approx(((18 * 0.6 + 0.8) / 19, 0.8))


def test_region_count_is_bounded():
    specks = np.zeros((100, 100), np.float32)
    assert suspect_regions(specks + 0.5) == []
    specks[::2, ::2] = 1
    assert len(suspect_regions(specks)) == 20


@pytest.mark.parametrize("linked", [False, True])
def test_borders_and_edges_are_drawn_where_the_regions_are(linked):
    image = np.zeros((40, 80, 3), np.uint8)
    adjacency = np.eye(5, dtype=bool)
    adjacency[1, 3] = linked
    adjacency[1, 4] = True  # Node 4 has no pixels.
    picture = draw_regions(image, np.array([[1, 1, 3, 3]] * 2), adjacency)
    assert np.flatnonzero(picture[2].any(1)).tolist() == [40]
    assert picture[20, 20].any() and picture[20, 60].any()
    assert picture[20, 30].any() == linked
    assert not image.any()
