import copy
import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import f1_score, roc_auc_score

from hrgr_benco.report.csv_text import write_csv
from hrgr_benco.report.scores import PIXEL_SCORES

PROTOCOL = {
    "name": "original",
    "threshold": 0.5,
    "scoring_resolution": "original",
    "resizing": {"mode": "square", "image_size": 64},
    "training_data": [{"name": "train", "images": 9, "skipped": 0, "fingerprint": "aa"}],
    "training": {"lr": 0.001, "seed": 0},
    "checkpoint_choice": "best validation F1",
    "starting_weights": "ImageNet",
    "model_needs": {},
    "versions": {"torch": "2.9"},
}


@pytest.fixture
def make_result(tmp_path):
    """Writes a folder as `benco test` and `benco robust` do. Every pixel score of an image is its `f1`."""

    def make(
        folder,
        f1=(0.2, 0.4, 0.9),
        *,
        model=None,
        authentic=(),
        datasets=("set",),
        fingerprint="f",
        names=None,
        pictures=False,
        tested=True,
        robust=False,
        **protocol,
    ):
        path = tmp_path / folder
        path.mkdir(parents=True)
        names = names or [f"{index}.jpg" for index in range(len(f1))]
        head = {
            "format_version": 1,
            "model": {"name": model or folder, "arguments": {}, "parameters": 1_500_000, "flops": 2 * 10**9},
            "protocol": copy.deepcopy(PROTOCOL) | protocol,
        }
        scores = dict.fromkeys(PIXEL_SCORES, float(np.mean(f1)))
        if len(authentic):
            labels, image_scores = [1] * len(f1) + [0] * len(authentic), np.array([*f1, *authentic])
            scores["image_auc"] = roc_auc_score(labels, image_scores)
            scores["image_f1"] = f1_score(labels, image_scores > 0.5)
            scores["false_alarm_rate"] = np.mean(np.array(authentic) > 0.5)
        rows = [
            {"name": name, "label": 1, "image_score": value, **dict.fromkeys(PIXEL_SCORES, value)}
            for name, value in zip(names, f1, strict=True)
        ] + [{"name": f"au{i}.jpg", "label": 0, "image_score": value} for i, value in enumerate(authentic)]
        rows = [{**row, "dataset": dataset} for dataset in datasets for row in rows]
        counts = {"images": len(f1), "authentic": len(authentic), "skipped": 0}
        prints = {name: {"fingerprint": f"{fingerprint}{i}"} for i, name in enumerate(datasets)}
        if tested:
            entries = {name: prints[name] | counts | scores for name in datasets}
            (path / "results.json").write_text(json.dumps(head | {"datasets": entries}))
            write_csv(path / "per_image.csv", rows, ["dataset", "name", "label", "image_score", *PIXEL_SCORES])
        if robust:
            point = {"suite": "hrgr", "kind": "jpeg", "level": 50, "label": "JPEG q=50", "f1": 0.0625}
            entries = {name: prints[name] | {"clean": scores, "curves": [point]} for name in datasets}
            (path / "robustness.json").write_text(json.dumps(head | {"seed": 0, "datasets": entries}))
        if pictures:
            listing = []
            for index, row in enumerate(rows):
                Image.new("L", (30, 20), round(row["image_score"] * 255)).save(path / f"{index}.png")
                files = {"image": str(path / f"{index}.png"), "truth": f"{index}.png", "map": f"{index}.png"}
                listing.append({"dataset": row["dataset"], "name": row["name"], **files})
            (path / "gallery.json").write_text(json.dumps(listing))
        return path

    return make
