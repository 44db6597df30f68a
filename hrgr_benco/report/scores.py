"""The names of the scores, and the table that `benco test` prints."""

from collections.abc import Iterable, Mapping
from typing import Any

from hrgr_benco.report.table import Table, print_table

PIXEL_SCORES = {
    "f1": "F1",
    "auc": "AUC",
    "iou": "IoU",
    "mcc": "MCC",
    "f1_eer": "F1 EER†",
    "f1_best": "F1 best†",
}
IMAGE_SCORES = {"image_auc": "Image AUC", "image_f1": "Image F1", "false_alarm_rate": "False alarms"}
SCORES = PIXEL_SCORES | IMAGE_SCORES
UNDEFINED = "–"
ORACLE_NOTE = "† Uses each image's ground truth to pick its threshold: not comparable with F1 at a fixed one."


def format_score(score: float | None) -> str:
    return UNDEFINED if score is None else f"{score:.4f}"


def defined_scores(entries: Iterable[Mapping[str, Any]], among: Iterable[str] = SCORES) -> list[str]:
    """The scores that at least one entry has."""
    present = {key for entry in entries for key, value in entry.items() if value is not None}
    return [score for score in among if score in present]


def print_scores(datasets: Mapping[str, Mapping[str, Any]]) -> None:
    """Print the "datasets" of a results.json: localization, then detection if any image is authentic."""
    for title, scores, counts, notes in (
        ("Localization, mean over tampered images", PIXEL_SCORES, ("images", "skipped"), [ORACLE_NOTE]),
        ("Detection, per image", IMAGE_SCORES, ("images", "authentic"), []),
    ):
        if scores is IMAGE_SCORES and not any(entry.get("authentic") for entry in datasets.values()):
            continue
        rows = [
            [
                name,
                *(str(entry.get(count, 0)) for count in counts),
                *(format_score(entry.get(score)) for score in scores),
            ]
            for name, entry in datasets.items()
        ]
        print_table(Table(title, ["Dataset", "Tampered", counts[1].title(), *scores.values()], rows, notes))
