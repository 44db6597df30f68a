"""`benco robust`: scores of a checkpoint on degraded copies of the test images."""

from typing import Any

from hrgr_benco.config.settings import RobustSettings
from hrgr_benco.data.perturb import SUITES
from hrgr_benco.engine.description import FORMAT_VERSION, describe_model, describe_protocol
from hrgr_benco.engine.detector import Detector
from hrgr_benco.engine.scoring import Scorer, score_detector
from hrgr_benco.engine.sets import content_fingerprint, open_all, require_testable, vet_all
from hrgr_benco.engine.testing import MEMORY_ADVICE
from hrgr_benco.engine.world import join_world, out_of_memory_advice
from hrgr_benco.errors import check_choice
from hrgr_benco.files import refuse_to_overwrite, write_json
from hrgr_benco.metrics import summarise
from hrgr_benco.report.curves import print_robustness, write_curves


def run_robust(settings: RobustSettings) -> None:
    for suite in settings.suite:
        check_choice("suite", suite, SUITES)
    perturbations = [perturbation for suite in dict.fromkeys(settings.suite) for perturbation in SUITES[suite]]
    path = settings.output_dir / "robustness.json"
    with join_world(settings.device) as world, out_of_memory_advice(MEMORY_ADVICE):
        refuse_to_overwrite([path], settings.overwrite)
        sets = open_all(settings.test_data_path)
        detector = Detector.from_settings(settings.checkpoint, settings, world.device)
        sets = vet_all(sets, world)
        require_testable(sets, settings.skip_bad)

        datasets: dict[str, Any] = {}
        for found in sets:
            scorer = Scorer(found, settings.protocol == "benco", settings.image_score == "head")
            clean, *degraded = (
                summarise(score_detector(detector, scorer, world, settings.num_workers, perturbation, settings.seed))
                | {"skipped": len(found.problems)}
                for perturbation in (None, *perturbations)
            )
            curves = [
                {**vars(perturbation), "label": perturbation.label, **scores}
                for perturbation, scores in zip(perturbations, degraded, strict=True)
            ]
            datasets[found.name] = {
                "fingerprint": content_fingerprint(found.samples),
                "clean": clean,
                "curves": curves,
            }
        if world.leads:
            robustness = {
                "format_version": FORMAT_VERSION,
                "model": describe_model(settings, detector),
                "protocol": describe_protocol(settings, detector),
                "seed": settings.seed,
                "datasets": datasets,
            }
            write_curves(robustness, settings.output_dir)
            write_json(path, robustness)
            print_robustness(robustness)
            print(f"Wrote {path}")
