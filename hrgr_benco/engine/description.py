"""The `model` and `protocol` parts of a results file."""

import statistics
import time
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from hrgr_benco import __version__
from hrgr_benco.config.settings import ScoringSettings
from hrgr_benco.engine.detector import Detector
from hrgr_benco.engine.saved_maps import benco_geometry_of
from hrgr_benco.metrics import THRESHOLD
from hrgr_benco.ops.backend import use_backend
from hrgr_benco.report.results import PROVENANCE

FORMAT_VERSION = 1


def describe_protocol(settings: ScoringSettings, detector: Detector | None) -> dict[str, Any]:
    """What is unknown, as for saved maps and foreign checkpoints, is None."""
    provenance = detector.checkpoint.provenance if detector else {}
    needs = dict(provenance.get("model_needs", {}))
    asked = detector.checkpoint.geometry if detector else benco_geometry_of(settings)
    if detector:
        if detector.geometry != asked:
            needs["input"] = f"{detector.geometry.resize} {detector.geometry.image_size}"
        if detector.checkpoint.stock_inputs and detector.spec.needs_targets:
            needs["preprocessing"] = "stock BenCo's"
    return {
        "name": settings.protocol,
        "threshold": THRESHOLD,
        "scoring_resolution": "original" if settings.protocol == "original" else "network input",
        "image_score": settings.image_score,
        "precision": settings.precision if detector else None,
        "resizing": {"mode": asked.resize, "image_size": asked.image_size} if asked else None,
        **{key: provenance.get(key) for key in PROVENANCE},
        "model_needs": needs,
        "versions": {
            "hrgr_benco": __version__,
            **{name: version(name) for name in ("IMDLBenCo", "torch", "timm")},
        },
    }


@torch.no_grad()
def _cost(detector: Detector) -> dict[str, Any]:
    """For one square image of the test size. FLOPs are those of the network as written, before our shortcuts."""
    side = detector.geometry.image_size
    image = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    inputs = detector.inputs([(image, None)], detector.geometry)
    with use_backend("reference"), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        detector.inference(**inputs)
    seconds: list[float] = []
    while len(seconds) < 2 or (len(seconds) < 10 and sum(seconds) < 1):
        start = time.perf_counter()
        detector.inference(**inputs)  # Its check that the map is finite waits for the GPU.
        seconds.append(time.perf_counter() - start)
    cuda = detector.device.type == "cuda"
    return {
        "parameters": sum(parameter.numel() for parameter in detector.model.parameters()),
        "flops": counter.get_total_flops(),
        "ms_per_image": round(1000 * statistics.median(seconds[1:]), 2),
        "device": torch.cuda.get_device_name()
        if cuda
        else f"{detector.device.type}, {torch.get_num_threads()} threads",
    }


def describe_model(settings: ScoringSettings, detector: Detector | None, fallback_name: str = "") -> dict[str, Any]:
    if detector:
        return {
            "name": detector.spec.name,
            "arguments": detector.checkpoint.model_arguments,
            **_cost(detector),
        }
    unknown = dict.fromkeys(("parameters", "flops", "ms_per_image", "device"))
    return {"name": settings.model or fallback_name, "arguments": {}, **unknown}
