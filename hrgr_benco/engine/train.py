"""`benco train`: from settings to a trained, tested model."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hrgr_benco.benco import catalog
from hrgr_benco.benco.datasets import TrainingStream
from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.config.recipes import load_recipe
from hrgr_benco.config.settings import TestSettings, TrainSettings, merge, validate
from hrgr_benco.data.geometry import Geometry
from hrgr_benco.engine import run_folder, training_data
from hrgr_benco.engine.checkpoints import Checkpoint, load_checkpoint
from hrgr_benco.engine.demo import demo_data
from hrgr_benco.engine.detector import Detector, place, spec_of
from hrgr_benco.engine.learner import Learner, seed_everything
from hrgr_benco.engine.schedule import Schedule
from hrgr_benco.engine.sets import quick_fingerprint
from hrgr_benco.engine.testing import RESULTS_FILE, write_results
from hrgr_benco.engine.trainer import Trainer
from hrgr_benco.engine.world import World, join_world, out_of_memory_advice
from hrgr_benco.errors import UserError
from hrgr_benco.nn.backbones import WeightsUnavailable
from hrgr_benco.nn.hrgr import HRGR, VARIANTS
from hrgr_benco.nn.weights import load_strictly

_STEPS_THAT_REPAY_COMPILING = 2000
_MEMORY_ADVICE = (
    "Lower --batch_size and raise --accum_iter to match, lower --image_size or --test_batch_size, "
    "or use --precision bf16."
)


def _choose_model(settings: TrainSettings, start: Checkpoint | None) -> tuple[ModelSpec, dict[str, Any]]:
    catalog.import_user_modules(settings.import_module)
    name = settings.model or (start and start.model_name) or "HRGR_InternT"
    spec = spec_of(name, bool(start and start.stock_inputs))
    inherited = start.model_arguments if start and start.model_name == name else {}
    arguments = catalog.typed_arguments(
        spec, inherited | settings.model_arguments, TrainSettings.model_fields
    )
    if settings.batch_size < spec.min_batch_size:
        raise UserError(f"{name} needs a --batch_size of at least {spec.min_batch_size}.")
    if spec.edge_mask_width and settings.edge_mask_width:
        spec = replace(spec, edge_mask_width=settings.edge_mask_width)
    return spec, arguments


def _starting_model(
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
        imagenet = not spec.needs_targets and "dino" not in arguments.get("backbone", "")
        return model, "ImageNet backbone" if imagenet else "the model's default weights"
    return model, "random" if pretrained == "false" else f"backbone from {Path(pretrained or '').name}"


def _describe_checkpoint(start: Checkpoint, settings: TrainSettings) -> str:
    text, earlier = f"checkpoint {Path(settings.init_from or '').name}", start.provenance
    if earlier:
        data = ", ".join(part["name"] for part in earlier["training_data"])
        text += f" (step {earlier['chosen_step']} on {data}, from {earlier['starting_weights']})"
    return text


def _start_mark(settings: TrainSettings) -> str:
    """Tells one choice of starting weights from another."""
    if settings.init_from:
        return "checkpoint " + hashlib.sha256(settings.init_from.read_bytes()).hexdigest()[:16]
    return f"pretrained {Path(settings.pretrained or 'true').name}"


def _freeze_partition(model: nn.Module, spec: ModelSpec, settings: TrainSettings) -> bool:
    as_authors = bool(settings.init_from) and spec.name in ("HRGR_InternT", "HRGR_Res50", "HRGR_Res18")
    wanted = as_authors if settings.freeze_partition == "auto" else settings.freeze_partition == "true"
    if wanted and isinstance(model, HRGR) and model.neck:
        model.neck.embedders.requires_grad_(False)
        return True
    return False


def _training_record(
    settings: TrainSettings, schedule: Schedule, stream: TrainingStream, precision: str
) -> dict[str, Any]:
    """What must be equal for two runs to be compared."""
    shared = {
        "image_size",
        "batch_size",
        "weight_decay",
        "backbone_lr_scale",
        "clip_grad",
        "seed",
        "val_metric",
    }
    return {
        "optimiser": "AdamW",
        **{name: value for name, value in vars(schedule).items() if name != "steps_per_epoch"},
        **settings.model_dump(include=shared),
        "augmentation": settings.chosen_augmentation,
        "synthetic_fraction": stream.synthetic_fraction,
        "precision": precision,
    }


def _test_best(settings: TrainSettings, data: training_data.TrainingData, folder: Path, world: World) -> None:
    shared = settings.model_dump(include={"test_data_path", "test_batch_size", "num_workers"})
    testing = validate(TestSettings, shared | {"output_dir": folder})
    world.gather(None)  # best.pth is written by then.
    write_results(
        Detector.from_settings(folder / "best.pth", testing, world.device), data.testing, testing, world
    )


def _train(
    values: dict[str, Any], resumed_path: Path | None, resumed: Checkpoint | None, world: World
) -> int:
    demo = not (values.get("data_path") or values.get("synthetic_photos"))
    if demo:
        if values.get("config"):
            raise UserError(
                f"The recipe {values['config']} needs --data_path. Without --config, a demo runs."
            )
        values = merge(
            TrainSettings, load_recipe("demo_cpu" if world.device.type == "cpu" else "demo_gpu"), values
        )
    settings = validate(TrainSettings, values)
    start = resumed or (load_checkpoint(settings.init_from) if settings.init_from else None)
    spec, arguments = _choose_model(settings, start)
    sources = training_data.Sources.open(settings)
    if settings.output_dir:
        run_folder.check_is_free(settings.output_dir, settings, resumed_path)
    if demo:
        world.say("No --data_path was given, so this is a short demo on synthetic forgeries.")
    model, starting_weights = _starting_model(spec, arguments, settings, start, demo, world)
    name = f"demo_{spec.name}" if demo else spec.name
    folder = settings.output_dir or world.gather(run_folder.new_folder(name) if world.leads else Path())[0]
    if demo:
        settings = validate(
            TrainSettings, demo_data(folder, settings.image_size, settings.seed, world) | values
        )
        sources = training_data.Sources.open(settings)
    data = training_data.prepare(sources, settings, folder, world)

    cuda = world.device.type == "cuda"
    precision = "fp32" if settings.if_not_amp else settings.precision
    if precision == "auto":
        precision = "bf16" if cuda and torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    needs = {
        "precision": "fp32" if spec.needs_fp32 and precision != "fp32" else None,
        "edge_mask_width": spec.edge_mask_width,
        "frozen": "partition" if _freeze_partition(model, spec, settings) else None,
    }
    schedule = Schedule.of(settings, data.epoch_size, world.size)
    geometry = Geometry(settings.chosen_resize or "square", settings.image_size)
    stream = TrainingStream(
        data.pools,
        spec,
        geometry,
        settings.chosen_augmentation,
        settings.seed,
        data.photos,
        settings.synthetic_fraction,
    )
    validation = [sample for found in data.validation for sample in found.samples]
    provenance = {
        "training_data": data.record,
        "validation_data": quick_fingerprint(validation),
        "training": _training_record(settings, schedule, stream, precision),
        "starting_weights": resumed.provenance["starting_weights"] if resumed else starting_weights,
        "start": resumed.provenance["start"]
        if resumed and settings.resume != "auto"
        else _start_mark(settings),
        "checkpoint_choice": f"best {settings.val_metric} on {len(validation)} validation images",
        "model_needs": {need: value for need, value in needs.items() if value},
    }
    earlier_images = [start.seen_images] if start and start.seen_images is not None else []
    blank = Checkpoint(
        weights={},
        model_name=spec.name,
        model_arguments=arguments,
        image_size=settings.image_size,
        geometry=replace(geometry, image_size=settings.image_size * settings.test_scale),
        stock_inputs=bool(start and start.stock_inputs),
        provenance=provenance,
        seen_images=torch.cat([torch.from_numpy(data.marks), *earlier_images]).unique(),
    )
    if resumed:
        run_folder.check_same_run(resumed, blank, may_change_length=settings.resume != "auto")

    model = place(
        nn.SyncBatchNorm.convert_sync_batchnorm(model) if cuda and world.size > 1 else model,
        spec,
        world.device,
    )
    repays = cuda and spec.name in VARIANTS and schedule.steps >= _STEPS_THAT_REPAY_COMPILING
    compiled = repays if settings.compile == "auto" else settings.compile == "true"
    learner = Learner(model, spec, settings, world, precision == "bf16" and not spec.needs_fp32, compiled)
    detector = Detector(
        model, spec, blank, settings.model_copy(update={"precision": precision}), world.device
    )
    saved = run_folder.settings_to_save(settings, spec.name, arguments)
    trainer = Trainer(learner, detector, schedule, stream, data.validation, folder, saved)

    at_home = bool(resumed_path and resumed_path.resolve().parent == folder.resolve())
    finished = bool(at_home and resumed and resumed.progress and resumed.progress["step"] >= schedule.steps)
    if finished:
        world.say(f"The run in {folder} has finished its {schedule.steps} steps.")
    else:
        if world.leads:
            run_folder.start_in(folder, resumed_path, saved)
        world.gather(None)
        if resumed and resumed.progress:
            trainer.restore(resumed.progress)
        world.say(
            f"Training {spec.name} on {world.device.type} in {precision}, steps {trainer.step + 1} to {schedule.steps} "
            f"of {schedule.images_per_step} images, into {folder}. Starting weights: {provenance['starting_weights']}."
        )
        with torch.backends.cudnn.flags(enabled=True, benchmark=detector.geometry.has_one_size):
            trainer.run()
        if trainer.step < schedule.steps or trainer.signal_received:
            world.say(
                f"Stopped and saved at step {trainer.step}. Continue with: benco train --resume {folder / 'last.pth'}"
            )
            return 128 + (trainer.signal_received or 15)
        world.say(f"Wrote {folder / 'best.pth'}")
    if data.testing and not world.gather((folder / RESULTS_FILE).exists())[0]:
        _test_best(settings, data, folder, world)
    return 0


def run_train(values: dict[str, Any]) -> int:
    """Train on the settings in `values`, as flags and recipes give them. Returns the exit status."""
    given = validate(TrainSettings, values)
    path = run_folder.checkpoint_to_resume(given)
    resumed = run_folder.load_resumable(path) if path else None
    if path and resumed and resumed.progress and values["resume"] != "auto":
        values = merge(TrainSettings, resumed.progress["settings"] | {"output_dir": path.parent}, values)
    with join_world(given.device) as world, out_of_memory_advice(_MEMORY_ADVICE):
        return _train(values, path, resumed, world)
