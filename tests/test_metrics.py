import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from hrgr_benco.metrics import as_bytes, image_score, score_map, summarise


def by_scikit_learn(probability, mask):
    scores, truth = probability.ravel(), mask.ravel().astype(bool)
    false_rate, true_rate, thresholds = sk.roc_curve(truth, scores, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(truth, scores)
    return {
        "f1": sk.f1_score(truth, scores > 0.5),
        "auc": sk.roc_auc_score(truth, scores),
        "iou": sk.jaccard_score(truth, scores > 0.5),
        "mcc": sk.matthews_corrcoef(truth, scores > 0.5),
        "f1_eer": sk.f1_score(truth, scores > thresholds[np.abs(1 - true_rate - false_rate).argmin()]),
        "f1_best": (2 * precision * recall / np.maximum(precision + recall, 1e-30)).max(),
    }


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32 - 1),
    size=st.tuples(st.integers(1, 24), st.integers(2, 24)),
    levels=st.sampled_from([0, 1, 2, 5, 255, 10**6]),
    area=st.floats(0, 1),
    skill=st.floats(-1, 2),
    eight_bit=st.booleans(),
)
def test_every_score_equals_scikit_learns(seed, size, levels, area, skill, eight_bit):
    rng = np.random.default_rng(seed)
    mask = (rng.random(size) < area).astype(np.uint8)
    mask.flat[:2] = 0, 1
    smooth = (rng.random(size) + skill * (mask - 0.5)).clip(0, 1)
    probability = (np.round(smooth * levels) / levels if levels else np.full(size, area)).astype(np.float32)
    ours = score_map(as_bytes(probability) if eight_bit else probability, mask)
    assert ours == pytest.approx(
        by_scikit_learn(as_bytes(probability) / 255 if eight_bit else probability, mask), abs=1e-6
    )


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 0.2, 0.5, 0.7, 1])), max_size=20))
def test_image_level_scores_equal_scikit_learns(images):
    labels, values = np.array([(True, 0.7), (False, 0.7), *images]).T
    pixel_scores = score_map(np.ones((1, 2)), np.array([[0, 1]]))
    summary = summarise([{"label": a, "image_score": b, **pixel_scores} for a, b in zip(labels, values, strict=True)])
    assert summary["image_auc"] == pytest.approx(sk.roc_auc_score(labels, values), abs=1e-6)
    assert summary["image_f1"] == pytest.approx(sk.f1_score(labels, values > 0.5), abs=1e-6)
    assert summary["false_alarm_rate"] == pytest.approx((values[labels == 0] > 0.5).mean())


def test_ordered_image_scores_give_an_auc_of_one():
    pixel_scores = score_map(np.ones((1, 2)), np.array([[0, 1]]))
    rows = [{"label": score > 0.25, "image_score": score, **pixel_scores} for score in (0.1, 0.2, 0.3, 0.4)]
    assert summarise(rows)["image_auc"] == 1


def test_a_faint_but_right_map():
    mask = np.eye(8)
    scores = score_map(np.where(mask, 0.4, 0.1), mask)
    assert (scores["f1"], scores["f1_best"], scores["auc"]) == (0, 1, 1)


def test_a_small_clear_splice_flags_its_image():
    probability = np.zeros((500, 500), np.float32)
    probability[:3, :3] = 0.99
    assert image_score(probability) == pytest.approx(0.99)


def test_a_wholly_forged_image_has_no_auc():
    scores = score_map(np.full((2, 2), 0.9), np.ones((2, 2)))
    assert (scores["f1"], scores["auc"], scores["f1_eer"]) == (1, None, None)


def test_bytes_keep_the_side_of_the_threshold():
    near = np.array([0, 0.4999, 0.5, np.nextafter(np.float32(0.5), np.float32(1)), 1], np.float32)
    assert as_bytes(near).tolist() == [0, 127, 127, 128, 255]


def test_a_map_with_nan_is_refused():
    with pytest.raises(ValueError, match="not finite"):
        score_map(np.array([[np.nan, 0.2]]), np.array([[0, 1]]))
