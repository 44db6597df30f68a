"""The model that a run starts from, and where its weights come from."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from hrgr_benco.benco import catalog
from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.config.settings import TrainSettings
from hrgr_benco.engine.checkpoints import Checkpoint
from hrgr_benco.engine.detector import spec_of
from hrgr_benco.engine.learner import seed_everything
from hrgr_benco.engine.world import World
from hrgr_benco.errors import UserError
from hrgr_benco.nn.backbones import WeightsUnavailable
from hrgr_benco.nn.hrgr import HRGR
from hrgr_benco.nn.weights import load_strictly


def choose_model(settings: TrainSettings, start: Checkpoint | None) -> tuple[ModelSpec, dict[str, Any]]:
    catalog.import_user_modules(settings.import_module)
    name = settings.model or (start and start.model_name) or "HRGR_InternT"
    spec = spec_of(name, bool(start and start.stock_inputs))
    inherited = start.model_arguments if start and start.model_name == name else {}
    arguments = catalog.typed_arguments(spec, inherited | settings.model_arguments, TrainSettings.model_fields)
    if settings.batch_size < spec.min_batch_size:
        raise UserError(f"{name} needs a --batch_size of at least {spec.min_batch_size}.")
    if spec.edge_mask_width and settings.edge_mask_width:
        spec = replace(spec, edge_mask_width=settings.edge_mask_width)
    return spec, arguments


def starting_model(
    spec: ModelSpec,
    arguments: dict[str, Any],
    settings: TrainSettings,
    start: Checkpoint | None,
    demo: bool,
    world: World,
) -> tuple[nn.Module, str]:
    """The model, and where its weights came from."""
    seed_everything(settings.seed)
    pretrained = "false" if start else settings.pretrained
    try:
        model = catalog.build_model(spec, arguments, settings.image_size, pretrained)
    except WeightsUnavailable:
        if not demo or settings.pretrained:
            raise
        world.say("The ImageNet weights could not be downloaded. The demo goes on from random weights.")
        pretrained = "false"
        model = catalog.build_model(spec, arguments, settings.image_size, pretrained)
    if start:
        load_strictly(model, start.weights, settings.resume or settings.init_from or "")
        return model, _describe_checkpoint(start, settings)
    if pretrained in (None, "true"):
        if spec.needs_targets:
            return model, "the model's default weights"
        return (
            model,
            f"published weights of {arguments['backbone']}" if "backbone" in arguments else "ImageNet backbone",
        )
    return model, "random" if pretrained == "false" else f"backbone from {Path(pretrained or '').name}"


def _describe_checkpoint(start: Checkpoint, settings: TrainSettings) -> str:
    text, earlier = f"checkpoint {Path(settings.init_from or '').name}", start.provenance
    if earlier:
        data = ", ".join(part["name"] for part in earlier["training_data"])
        text += f" (step {earlier['chosen_step']} on {data}, from {earlier['starting_weights']})"
    return text


def start_mark(settings: TrainSettings) -> str:
    """Tells one choice of starting weights from another."""
    if settings.init_from:
        return "checkpoint " + hashlib.sha256(settings.init_from.read_bytes()).hexdigest()[:16]
    return f"pretrained {Path(settings.pretrained or 'true').name}"


def freeze_partition(model: nn.Module, spec: ModelSpec, settings: TrainSettings) -> bool:
    as_authors = bool(settings.init_from) and spec.name in ("HRGR_InternT", "HRGR_Res50", "HRGR_Res18")
    wanted = as_authors if settings.freeze_partition == "auto" else settings.freeze_partition == "true"
    if wanted and isinstance(model, HRGR) and model.neck:
        model.neck.embedders.requires_grad_(False)
        return True
    return False
