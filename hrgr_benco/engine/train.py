"""`benco train`: from settings to a trained, tested model."""

import shlex
import signal
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hrgr_benco.benco.datasets import TrainingStream
from hrgr_benco.benco.spec import ModelSpec
from hrgr_benco.config.recipes import load_recipe
from hrgr_benco.config.settings import TestSettings, TrainSettings, merge, validate
from hrgr_benco.data.geometry import Geometry
from hrgr_benco.engine import run_folder, starting_point, training_data
from hrgr_benco.engine.checkpoints import Checkpoint, load_checkpoint
from hrgr_benco.engine.demo import demo_data
from hrgr_benco.engine.detector import Detector, place
from hrgr_benco.engine.learner import Learner
from hrgr_benco.engine.schedule import Schedule
from hrgr_benco.engine.sets import quick_fingerprint
from hrgr_benco.engine.testing import has_results, write_results
from hrgr_benco.engine.trainer import Trainer
from hrgr_benco.engine.world import World, join_world, out_of_memory_advice
from hrgr_benco.errors import UserError
from hrgr_benco.nn.hrgr import VARIANTS

_STEPS_THAT_REPAY_COMPILING = 2000
_MEMORY_ADVICE = (
    "Lower --batch_size and raise --accum_iter to match, lower --image_size or --test_batch_size, "
    "or use --precision bf16."
)


@dataclass(frozen=True)
class _Run:
    """A run that has passed every check of its inputs."""

    settings: TrainSettings
    world: World
    folder: Path
    spec: ModelSpec
    arguments: dict[str, Any]
    model: nn.Module
    starting_weights: str
    start: Checkpoint | None
    """The checkpoint that is resumed or fine-tuned."""
    data: training_data.TrainingData


def _prepare(values: dict[str, Any], resumed_path: Path | None, resumed: Checkpoint | None, world: World) -> _Run:
    """Cheap checks come first, and reading every image comes last."""
    demo = not (values.get("data_path") or values.get("synthetic_photos"))
    if demo:
        if values.get("config"):
            raise UserError(f"The recipe {values['config']} needs --data_path. Without --config, a demo runs.")
        values = merge(TrainSettings, load_recipe("demo_cpu" if world.device.type == "cpu" else "demo_gpu"), values)
    settings = validate(TrainSettings, values)
    start = resumed or (load_checkpoint(settings.init_from) if settings.init_from else None)
    spec, arguments = starting_point.choose_model(settings, start)
    sources = training_data.Sources.open(settings)
    if settings.output_dir:
        run_folder.check_is_free(settings.output_dir, settings, resumed_path)
    if demo:
        world.say("No --data_path was given, so this is a short demo on synthetic forgeries.")
    model, starting_weights = starting_point.starting_model(spec, arguments, settings, start, demo, world)
    name = f"demo_{spec.name}" if demo else spec.name
    folder = settings.output_dir or world.gather(run_folder.new_folder(name) if world.leads else Path())[0]
    if demo:
        settings = validate(TrainSettings, demo_data(folder, settings.image_size, settings.seed, world) | values)
        sources = training_data.Sources.open(settings)
    data = training_data.prepare(sources, settings, folder, world)

    return _Run(settings, world, folder, spec, arguments, model, starting_weights, start, data)


def _precision(settings: TrainSettings, device: torch.device) -> str:
    if settings.precision != "auto":
        return settings.precision
    capable = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bf16" if capable and not settings.if_not_amp else "fp32"


def _blank_checkpoint(run: _Run, schedule: Schedule, stream: TrainingStream, frozen: bool) -> Checkpoint:
    """All that the run's checkpoints hold besides weights. Under `training` is what comparable runs share."""
    settings, spec, precision = run.settings, run.spec, _precision(run.settings, run.world.device)
    shared = {"image_size", "batch_size", "weight_decay", "backbone_lr_scale", "clip_grad", "seed", "val_metric"}
    needs = {
        "precision": "fp32" if spec.needs_fp32 and precision != "fp32" else None,
        "edge_mask_width": spec.edge_mask_width,
        "frozen": "partition" if frozen else None,
    }
    validation = [sample for found in run.data.validation for sample in found.samples]
    provenance = {
        "training_data": run.data.record,
        "validation_data": quick_fingerprint(validation),
        "training": {
            "optimiser": "AdamW",
            **{name: value for name, value in vars(schedule).items() if name != "steps_per_epoch"},
            **settings.model_dump(include=shared),
            "augmentation": settings.chosen_augmentation,
            "synthetic_fraction": stream.synthetic_fraction,
            "precision": precision,
        },
        "starting_weights": run.starting_weights,
        "checkpoint_choice": f"best {settings.val_metric} on {len(validation)} validation images",
        "model_needs": {need: value for need, value in needs.items() if value},
    }
    earlier_images = [run.start.seen_images] if run.start and run.start.seen_images is not None else []
    return Checkpoint(
        weights={},
        model_name=spec.name,
        model_arguments=run.arguments,
        image_size=settings.image_size,
        geometry=replace(stream.geometry, image_size=settings.image_size * settings.test_scale),
        stock_inputs=bool(run.start and run.start.stock_inputs),
        provenance=provenance,
        seen_images=torch.cat([torch.from_numpy(run.data.marks), *earlier_images]).unique(),
    )


def _trainer(run: _Run, resumed: Checkpoint | None) -> Trainer:
    settings, spec, world, data = run.settings, run.spec, run.world, run.data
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
    blank = _blank_checkpoint(run, schedule, stream, starting_point.freeze_partition(run.model, spec, settings))
    # A named checkpoint brings its own history. With auto, the flags must describe the run that is found.
    by_name = resumed and settings.resume != "auto"
    blank.provenance["start"] = (
        resumed.provenance["start"] if resumed and by_name else starting_point.start_mark(settings)
    )
    if resumed:
        blank.provenance["starting_weights"] = resumed.provenance["starting_weights"]
        run_folder.check_same_run(resumed, blank, may_change_length=bool(by_name))

    cuda, precision = world.device.type == "cuda", _precision(settings, world.device)
    model = nn.SyncBatchNorm.convert_sync_batchnorm(run.model) if cuda and world.size > 1 else run.model
    model = place(model, spec, world.device)
    repays = cuda and spec.name in VARIANTS and schedule.steps >= _STEPS_THAT_REPAY_COMPILING
    compiled = repays if settings.compile == "auto" else settings.compile == "true"
    learner = Learner(model, spec, settings, world, precision == "bf16" and not spec.needs_fp32, compiled)
    detector = Detector(model, spec, blank, settings.model_copy(update={"precision": precision}), world.device)
    saved = run_folder.settings_to_save(settings, spec.name, run.arguments)
    return Trainer(learner, detector, schedule, stream, data.validation, run.folder, saved)


def _fit(run: _Run, resumed_path: Path | None, resumed: Checkpoint | None) -> int:
    """Run the steps that are left. Returns the exit status."""
    trainer, world, folder = _trainer(run, resumed), run.world, run.folder
    schedule, progress = trainer.schedule, resumed.progress if resumed else None
    if progress and progress["step"] >= schedule.steps and run_folder.is_home_of(resumed_path, folder):
        world.say(f"The run in {folder} has finished its {progress['step']} steps.")
        return 0
    if world.leads:
        run_folder.start_in(folder, resumed_path, trainer.saved_settings)
    world.gather(None)
    if progress:
        trainer.restore(progress)
    world.say(
        f"Training {run.spec.name} on {world.device.type} in {'bf16' if trainer.learner.bf16 else 'fp32'}, "
        f"steps {trainer.step + 1} to {schedule.steps} of {schedule.images_per_step} images, into {folder}. "
        f"Starting weights: {trainer.detector.checkpoint.provenance['starting_weights']}."
    )
    with torch.backends.cudnn.flags(enabled=True, benchmark=trainer.detector.geometry.has_one_size):
        trainer.run()
    if trainer.step < schedule.steps or any(world.gather(trainer.signal_received)):
        command = shlex.join(["benco", "train", "--resume", str(folder / "last.pth")])
        world.say(f"Stopped and saved at step {trainer.step}. Continue with: {command}")
        return 128 + (trainer.signal_received or signal.SIGTERM)
    world.say(f"Wrote {folder / 'best.pth'}")
    return 0


def _test_best(run: _Run) -> None:
    shared = run.settings.model_dump(include={"test_data_path", "test_batch_size", "num_workers"})
    settings = validate(TestSettings, shared | {"output_dir": run.folder})
    detector = Detector.from_settings(run.folder / "best.pth", settings, run.world.device)
    write_results(detector, run.data.testing, settings, run.world)


def run_train(values: dict[str, Any]) -> int:
    """Train on the settings in `values`, as flags and recipes give them. Returns the exit status."""
    given = validate(TrainSettings, values)
    path = run_folder.checkpoint_to_resume(given)
    resumed = run_folder.load_resumable(path) if path else None
    if path and resumed and resumed.progress and values["resume"] != "auto":
        values = merge(TrainSettings, resumed.progress["settings"] | {"output_dir": path.parent}, values)
    with join_world(given.device) as world, out_of_memory_advice(_MEMORY_ADVICE):
        run = _prepare(values, path, resumed, world)
        status = _fit(run, path, resumed)
        if not status and run.data.testing and not world.gather(has_results(run.folder, run.data.testing))[0]:
            _test_best(run)
        return status
