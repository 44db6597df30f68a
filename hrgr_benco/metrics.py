"""Scores of one map against its mask, and their summary over a dataset. A score above 0.5 means forged."""

import bisect
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

THRESHOLD = 0.5
LOCALIZATION_SCORES = ("f1", "auc", "iou", "mcc", "f1_eer", "f1_best")


def full_scale(probability: np.ndarray) -> int:
    """The value that means certainly forged: a map is bytes, or floats in 0..1."""
    return 255 if probability.dtype == np.uint8 else 1


class _Ranking:
    """The sorted scores of the forged and of the authentic items: one sort serves every threshold."""

    def __init__(self, scores: np.ndarray, forged: np.ndarray) -> None:
        self.forged, self.authentic = scores[forged], scores[~forged]
        for values in (self.forged, self.authentic):
            values.sort(kind="stable" if scores.dtype == np.uint8 else None)  # On bytes, a counting sort.
            if len(values) and not np.isfinite(values[[0, -1]]).all():
                raise ValueError("the map holds values that are not finite")
        # Each distinct forged score, as the index where its run starts.
        self.starts = np.flatnonzero(np.r_[True, self.forged[1:] != self.forged[:-1]][: len(self.forged)])
        self.levels = self.forged[self.starts]
        self.authentic_below = self.authentic.searchsorted(self.levels)

    def flagged(self, threshold: Any, inclusive: bool = False) -> tuple[int, int]:
        """True and false positives: how many of each kind score above the threshold."""
        threshold = self.forged.dtype.type(threshold)  # Another type would make numpy convert the whole array.
        true, false = (
            len(values) - int(values.searchsorted(threshold, "left" if inclusive else "right"))
            for values in (self.forged, self.authentic)
        )
        return true, false

    def f1(self, true: Any, false: Any) -> Any:
        return 2 * true / np.maximum(true + false + len(self.forged), 1)

    def auc(self) -> float | None:
        """The chance that a forged item outscores an authentic one, a tie counting half."""
        if not len(self.forged) or not len(self.authentic):
            return None
        twice_beaten = self.authentic_below + self.authentic.searchsorted(self.levels, "right")
        runs = np.diff(self.starts, append=len(self.forged))
        return int((runs * twice_beaten).sum()) / (2 * len(self.forged) * len(self.authentic))

    def best_f1(self) -> float:
        # Lowering a threshold only helps where it takes in a forged item.
        true, false = len(self.forged) - self.starts, len(self.authentic) - self.authentic_below
        return float(self.f1(true, false).max(initial=0))

    def equal_error_f1(self) -> float | None:
        """F1 of `score > t`, where t is the ROC point with the least |FNR − FPR|; the highest t on a tie."""
        if not len(self.forged) or not len(self.authentic):
            return None

        def imbalance(threshold: Any) -> float:
            true, false = self.flagged(threshold, inclusive=True)
            return 1 - true / len(self.forged) - false / len(self.authentic)

        # The imbalance rises with the threshold, so the best point lies next to its change of sign.
        candidates = []
        for values in (self.forged, self.authentic):
            crossing = bisect.bisect_left(values, 0.0, key=imbalance)
            candidates += list(values[max(crossing - 1, 0) : crossing + 1])
        threshold = min(sorted(candidates, reverse=True), key=lambda value: abs(imbalance(value)))
        return float(self.f1(*self.flagged(threshold)))


def score_map(probability: np.ndarray, mask: np.ndarray) -> dict[str, float | None]:
    """The `LOCALIZATION_SCORES` of a map (H, W), of floats in 0..1 or of bytes meaning value / 255.

    `f1_eer` and `f1_best` pick their threshold from the mask. `auc` and `f1_eer` are None on a mask of one class.
    """
    if probability.shape != mask.shape:
        raise ValueError(f"the map is {probability.shape} and the mask {mask.shape}")
    ranking = _Ranking(probability.ravel(), mask.ravel() != 0)
    true, false = ranking.flagged(int(255 * THRESHOLD) if probability.dtype == np.uint8 else THRESHOLD)
    forged, authentic = len(ranking.forged), len(ranking.authentic)
    spread = forged * authentic * (true + false) * (forged + authentic - true - false)
    return {
        "f1": float(ranking.f1(true, false)),
        "auc": ranking.auc(),
        "iou": true / max(forged + false, 1),
        "mcc": (true * authentic - false * forged) / math.sqrt(spread) if spread else 0.0,
        "f1_eer": ranking.equal_error_f1(),
        "f1_best": ranking.best_f1(),
    }


def image_score(probability: np.ndarray) -> float:
    """How likely the image is forged: its map's peak, so an image is flagged exactly when some pixel is."""
    return float(probability.max()) / full_scale(probability)


def summarise(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Dataset scores from one row per image, each with `label`, `image_score` and, if forged, its map's scores."""
    forged = [row for row in rows if row["label"]]
    summary: dict[str, Any] = {"images": len(forged), "authentic": len(rows) - len(forged)}
    for name in LOCALIZATION_SCORES:
        values = [row[name] for row in forged if row[name] is not None]
        summary[name] = math.fsum(values) / len(values) if values else None
    scores = np.array([row["image_score"] for row in rows], dtype=np.float64)
    ranking = _Ranking(scores, np.array([row["label"] for row in rows], dtype=bool))
    true, false = ranking.flagged(THRESHOLD)
    return summary | {
        "image_auc": ranking.auc(),
        "image_f1": float(ranking.f1(true, false)) if forged and summary["authentic"] else None,
        "false_alarm_rate": false / summary["authentic"] if summary["authentic"] else None,
    }


def as_bytes(probability: np.ndarray) -> np.ndarray:
    """A map as uint8, on the same side of the threshold at every pixel."""
    if probability.dtype == np.uint8:
        return probability
    levels = probability * np.float32(255)
    levels -= 0.5  # Halves round down, so that exactly 0.5 becomes 127, which is not above the threshold.
    return np.ceil(levels, out=levels).astype(np.uint8)
