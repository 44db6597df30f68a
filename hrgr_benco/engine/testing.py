"""`benco test`: scores of a checkpoint or of saved maps, written as a result folder."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hrgr_benco.config.settings import TestSettings
from hrgr_benco.data.parallel import map_in_threads
from hrgr_benco.data.samples import SampleSet
from hrgr_benco.engine.description import FORMAT_VERSION, describe_model, describe_protocol
from hrgr_benco.engine.detector import Detector
from hrgr_benco.engine.saved_maps import SavedMaps, benco_geometry_of
from hrgr_benco.engine.scoring import Row, Scorer, in_set_order, score_detector
from hrgr_benco.engine.sets import content_fingerprint, image_marks, open_all, require_testable, vet_all
from hrgr_benco.engine.world import World, join_world, out_of_memory_advice
from hrgr_benco.errors import UserError, did_you_mean
from hrgr_benco.files import refuse_to_overwrite, write_json
from hrgr_benco.metrics import LOCALIZATION_SCORES, summarise
from hrgr_benco.report.csv_text import write_csv
from hrgr_benco.report.scores import print_scores

RESULTS_FILE = "results.json"
MEMORY_ADVICE = "Lower --test_batch_size or --image_size, or use --precision bf16."


def _score_saved_maps(maps: SavedMaps, scorer: Scorer, settings: TestSettings, world: World) -> list[Row]:
    geometry = benco_geometry_of(settings)
    rows = map_in_threads(
        lambda sample: scorer.row(sample, *maps.pair(sample, scorer.found.name, geometry)),
        scorer.found.samples[world.rank :: world.size],
    )
    return in_set_order(list(rows), scorer.found, world)


def _seen_in_training(found: SampleSet, source: Detector | SavedMaps) -> int | None:
    if isinstance(source, SavedMaps) or source.checkpoint.seen_images is None:
        return None
    return int(np.isin(image_marks(found.samples), source.checkpoint.seen_images.numpy()).sum())


def write_results(
    source: Detector | SavedMaps, sets: Sequence[SampleSet], settings: TestSettings, world: World
) -> None:
    """Score vetted sets, and write and print the results."""
    folder = settings.output_dir
    # results.json goes first and comes last, so that a folder that has one is whole.
    (folder / RESULTS_FILE).unlink(missing_ok=True)
    rows: list[Row] = []
    datasets: dict[str, Any] = {}
    for found in sets:
        maps_dir = folder if settings.save_maps else None
        scorer = Scorer(found, settings.protocol == "benco", settings.image_score == "head", maps_dir)
        if isinstance(source, SavedMaps):
            set_rows = _score_saved_maps(source, scorer, settings, world)
        else:
            set_rows = score_detector(source, scorer, world, settings.num_workers)
        rows += set_rows
        if world.leads:
            datasets[found.name] = summarise(set_rows) | {
                "skipped": len(found.problems),
                "seen_in_training": _seen_in_training(found, source),
                "fingerprint": content_fingerprint(found.samples),
            }
    if not world.leads:
        return

    detector = source if isinstance(source, Detector) else None
    model = describe_model(settings, detector, Path(settings.pred_dir or "").resolve().name)
    write_csv(folder / "per_image.csv", rows, ("dataset", "name", "label", "image_score", *LOCALIZATION_SCORES))
    pictures = ("dataset", "name", "image", "truth", "map")
    write_json(folder / "gallery.json", [{key: row[key] for key in pictures} for row in rows if "map" in row])
    protocol = describe_protocol(settings, detector)
    results = {"format_version": FORMAT_VERSION, "model": model, "protocol": protocol, "datasets": datasets}
    write_json(folder / RESULTS_FILE, results)
    print_scores(datasets)
    for name, scores in datasets.items():
        if scores["seen_in_training"]:
            print(f"Warning: {scores['seen_in_training']} images of {name} were in the training or validation data.")
    print(f"Wrote {folder / RESULTS_FILE}")


def has_results(folder: Path, sets: Sequence[SampleSet]) -> bool:
    """Whether `folder` holds the scores of exactly these sets. Scores of other sets are not replaced unasked."""
    path = folder / RESULTS_FILE
    if not path.exists():
        return False
    scored = {scores["fingerprint"] for scores in json.loads(path.read_bytes())["datasets"].values()}
    if scored != {content_fingerprint(found.samples) for found in sets}:
        raise UserError(f"{path} holds the scores of other test images. Use `benco test` with a new --output_dir.")
    return True


def run_test(settings: TestSettings) -> None:
    if (settings.checkpoint is None) == (settings.pred_dir is None):
        raise UserError("Give either --checkpoint or --pred_dir.")
    if settings.pred_dir and (unknown := next(iter(settings.model_arguments), None)):
        raise UserError(f"Unknown flag --{unknown}.{did_you_mean(unknown, TestSettings.model_fields)}")
    with join_world(settings.device) as world, out_of_memory_advice(MEMORY_ADVICE):
        refuse_to_overwrite([settings.output_dir / RESULTS_FILE], settings.overwrite)
        sets = open_all(settings.test_data_path)
        source: Detector | SavedMaps
        if settings.checkpoint:
            source = Detector.from_settings(settings.checkpoint, settings, world.device)
        else:
            source = SavedMaps(Path(settings.pred_dir or "").absolute(), settings.pred_frame)
            sets = [source.match(found) for found in sets]
        sets = vet_all(sets, world)
        require_testable(sets, settings.skip_bad)
        write_results(source, sets, settings, world)
