"""One row of scores for each image of a set."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hrgr_benco.benco.datasets import TestingSet
from hrgr_benco.benco.loops import benco_scores, predict_on
from hrgr_benco.data.images import write_png
from hrgr_benco.data.parallel import WORKERS
from hrgr_benco.data.perturb import Perturbation
from hrgr_benco.data.samples import Sample, SampleSet
from hrgr_benco.engine.detector import Detector
from hrgr_benco.engine.loading import make_loader
from hrgr_benco.engine.progress import Progress
from hrgr_benco.engine.world import World
from hrgr_benco.errors import UserError
from hrgr_benco.metrics import as_bytes, full_scale, image_score, score_map

Row = dict[str, Any]


@dataclass(frozen=True)
class Scorer:
    """Scores maps of one set, and keeps them under `maps_dir` for the gallery if that is given."""

    found: SampleSet
    benco_protocol: bool = False
    use_head: bool = False
    maps_dir: Path | None = None

    def row(self, sample: Sample, probability: np.ndarray, truth: np.ndarray, head_score: float | None = None) -> Row:
        if self.use_head and head_score is None:
            raise UserError("There is no detection head to score images with. Use --image_score map.")
        row: Row = {"dataset": self.found.name, "name": sample.name, "label": int(sample.mask is not None)}
        row["image_score"] = head_score if self.use_head else image_score(probability)
        if row["label"]:
            row |= score_map(probability, truth)
            if self.benco_protocol:
                row |= benco_scores(probability / full_scale(probability), truth)
        if self.maps_dir:
            row |= {
                "image": str(sample.image),
                "map": f"maps/{self.found.name}/{sample.name}.png",
                "truth": None,
            }
            write_png(self.maps_dir / row["map"], as_bytes(probability))
            if row["label"]:
                row["truth"] = f"truths/{self.found.name}/{sample.name}.png"
                write_png(self.maps_dir / row["truth"], truth * np.uint8(255))
        return row


def in_set_order(rows: list[Row], found: SampleSet, world: World) -> list[Row]:
    """The rows of all processes, as one process would have made them."""
    by_name = {row["name"]: row for share in world.gather(rows) for row in share}
    return [by_name[sample.name] for sample in found.samples]


def score_detector(
    detector: Detector,
    scorer: Scorer,
    world: World,
    workers: int | None,
    perturbation: Perturbation | None = None,
    seed: int = 0,
    visible: bool = True,
) -> list[Row]:
    samples = scorer.found.samples
    dataset = TestingSet(samples, detector.spec, detector.geometry, scorer.benco_protocol, perturbation, seed)
    # Processes share out whole batches, so that each image has the batch mates it has in a single process.
    batch_size = detector.batch_size(detector.geometry)
    share = [index for index in range(len(samples)) if index // batch_size % world.size == world.rank]
    rows: list[Row] = []
    pending: deque[Future[Row]] = deque()
    title = f"{scorer.found.name} {perturbation.label}" if perturbation else scorer.found.name
    # Scoring runs in threads beside the network, and only a few maps wait at a time.
    with (
        ThreadPoolExecutor(WORKERS) as threads,
        Progress(title, len(share), visible and world.leads) as progress,
    ):

        def consume(index: int, probability: np.ndarray, truth: np.ndarray, head_score: float | None) -> None:
            pending.append(threads.submit(scorer.row, samples[index], probability, truth, head_score))
            if len(pending) > WORKERS:
                rows.append(pending.popleft().result())
            progress.advance()

        loader = make_loader(dataset, share, batch_size, workers, world.device)
        predict_on(loader, detector.inference, world.device, consume)
        rows += [future.result() for future in pending]
    return in_set_order(rows, scorer.found, world)
