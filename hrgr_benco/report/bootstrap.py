"""95% intervals for a dataset's scores, by resampling its images."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hrgr_benco.report.results import Images, Result
from hrgr_benco.report.scores import IMAGE_SCORES, PIXEL_SCORES, SCORES

_ROUNDING = 5e-5


@dataclass(frozen=True)
class Estimate:
    value: float
    replicates: np.ndarray
    """The score on each resample, NaN where it has none. Results on the same images share their resamples."""

    @property
    def interval(self) -> tuple[float, float] | None:
        defined = self.replicates[~np.isnan(self.replicates)]
        if not defined.size:
            return None
        low, high = np.percentile(defined, [2.5, 97.5])
        return float(low), float(high)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.replicates - other.replicates)


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    value = sum(estimate.value for estimate in estimates) / len(estimates)
    return Estimate(value, np.mean([estimate.replicates for estimate in estimates], axis=0))


def _weighted_scorer(images: Images, threshold: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """A function from how often each tampered and authentic image was drawn to the SCORES, in O(n)."""
    defined = (~np.isnan(images.pixel_scores)).astype(float)
    pixel_scores = np.nan_to_num(images.pixel_scores)
    order = np.argsort(images.authentic_scores)
    below = np.searchsorted(images.authentic_scores[order], images.tampered_scores, "left")
    not_above = np.searchsorted(images.authentic_scores[order], images.tampered_scores, "right")
    caught, alarmed = images.tampered_scores > threshold, images.authentic_scores > threshold

    def score(tampered: np.ndarray, authentic: np.ndarray) -> np.ndarray:
        drawn_below = np.concatenate([[0], np.cumsum(authentic[order])])
        ordered_pairs = tampered @ (drawn_below[below] + drawn_below[not_above]) / 2
        hits, alarms = tampered @ caught, authentic @ alarmed
        with np.errstate(invalid="ignore"):
            image_scores = np.divide(
                [ordered_pairs, 2 * hits, alarms],
                [len(tampered) * len(authentic), len(tampered) + hits + alarms, len(authentic)],
            )
            return np.concatenate([tampered @ pixel_scores / (tampered @ defined), image_scores])

    return score


def _draws(count: int, resamples: int, *seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for _ in range(resamples):
        yield np.bincount(rng.integers(count, size=count), minlength=count).astype(float)


def estimate_scores(result: Result, dataset: str, resamples: int, seed: int) -> tuple[dict[str, Estimate], list[str]]:
    """A test's defined scores on one dataset, and those of them that its per-image scores do not add up to.

    Tampered and authentic images are resampled apart, so each group keeps its size. A score has no interval
    if it does not add up, or rests on a single image.
    """
    entry, images = result.datasets[dataset], result.images[dataset]
    tampered, authentic = len(images.tampered), len(images.authentic)
    score = _weighted_scorer(images, result.protocol["threshold"])
    stream = zlib.crc32(entry["fingerprint"].encode())
    draws = _draws(tampered, resamples, seed, stream, 1), _draws(authentic, resamples, seed, stream, 0)
    replicates = np.array(list(map(score, *draws))).T
    recomputed = score(np.ones(tampered), np.ones(authentic))
    support = dict(zip(PIXEL_SCORES, (~np.isnan(images.pixel_scores)).sum(0), strict=True))
    support |= dict.fromkeys(IMAGE_SCORES, min(tampered, authentic)) | {"false_alarm_rate": authentic}

    estimates, inconsistent = {}, []
    for name, own_replicates, expected in zip(SCORES, replicates, recomputed, strict=True):
        if entry.get(name) is None:
            continue
        if not abs(entry[name] - expected) <= _ROUNDING:
            inconsistent.append(name)
        if name in inconsistent or support[name] < 2:
            own_replicates[:] = np.nan
        estimates[name] = Estimate(entry[name], own_replicates)
    return estimates, inconsistent
