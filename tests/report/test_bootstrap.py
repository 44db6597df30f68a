import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import f1_score, roc_auc_score

from hrgr_benco.report.bootstrap import _weighted_scorer
from hrgr_benco.report.comparison import compare
from hrgr_benco.report.results import Images, read_results


def section(*folders, **options):
    return compare(*read_results(folders), **options).sections[-1]


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 1000))
def test_a_resample_scores_as_scikit_learn_scores_the_drawn_images(tampered, authentic, seed):
    rng = np.random.default_rng(seed)
    pixel, high, low = (
        rng.random((tampered, 6)),
        *(rng.integers(5, size=n) / 4 for n in (tampered, authentic)),
    )
    first, second = rng.integers(tampered, size=tampered), rng.integers(authentic, size=authentic)
    pixel[np.arange(tampered) % 2 != first[0] % 2, 1] = np.nan
    weights = np.bincount(first, minlength=tampered), np.bincount(second, minlength=authentic)
    labels, drawn = [1] * tampered + [0] * authentic, np.concatenate([high[first], low[second]])
    detection = roc_auc_score(labels, drawn), f1_score(labels, drawn > 0.5), np.mean(low[second] > 0.5)
    scores = _weighted_scorer(Images([], [], pixel, high, low), 0.5)(*weights)
    assert scores == pytest.approx([*np.nanmean(pixel[first], axis=0), *detection])


def test_the_interval_is_scipys_and_is_seeded(make_result):
    f1 = np.random.default_rng(0).random(200) ** 3
    folder = make_result("a", f1)
    interval = section(folder).scores["a"]["f1"].interval
    expected = stats.bootstrap([f1], np.mean, method="percentile", random_state=0).confidence_interval
    assert interval == pytest.approx(tuple(expected), abs=0.003)
    assert interval == section(folder).scores["a"]["f1"].interval
    assert interval != section(folder, seed=1).scores["a"]["f1"].interval


def test_pairing_is_by_name_and_finds_a_small_steady_gain(make_result):
    f1, names = np.linspace(0, 0.9, 30), [f"{index}.jpg" for index in range(30)]
    both = section(make_result("a", f1), make_result("b", f1[::-1] + 0.01, names=names[::-1]), resamples=100)
    assert list(both.scores) == ["b", "a"]
    assert both.paired["b", "a"]["f1"].interval == pytest.approx((0.01, 0.01))


def test_authentic_images_do_not_move_a_localization_interval(make_result):
    f1 = np.linspace(0, 1, 20)
    plain = section(make_result("a", f1), resamples=100).scores["a"]
    mixed = section(make_result("b", f1, authentic=[0.1, 0.7]), resamples=100).scores["b"]
    assert plain["f1"].interval == mixed["f1"].interval
    assert mixed["false_alarm_rate"].interval == (0, 1)


def test_datasets_are_resampled_independently_for_their_mean(make_result):
    comparison = compare(*read_results([make_result("a", np.linspace(0, 1, 50), datasets=("x", "y"))]))
    one, _, mean = (np.ptp(part.scores["a"]["f1"].interval) for part in comparison.sections)
    assert mean == pytest.approx(one / 2**0.5, rel=0.1)


def test_one_image_has_no_interval(make_result):
    assert section(make_result("a", [0.5]), resamples=100).scores["a"]["f1"].interval is None
