"""Where a run lives, and whether it is new or continues an earlier one."""

import os
import shutil
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from hrgr_benco.config.settings import TrainSettings
from hrgr_benco.engine.checkpoints import Checkpoint, load_checkpoint
from hrgr_benco.errors import UserError
from hrgr_benco.files import write_text

_RUN_FILES = ("last.pth", "best.pth", "results.json", "robustness.json")
_DATA_SETTINGS = ("data_path", "val_data_path", "test_data_path", "synthetic_photos")
# Settings of one invocation, which a saved run does not carry over.
_NOT_SAVED = {"config", "resume", "overwrite", "output_dir", "model_arguments", "import_module", "device"}


def new_folder(name: str) -> Path:
    """outputs/NAME, or the first free one of NAME-2, NAME-3, ..."""
    candidates = (Path("outputs", name if number == 1 else f"{name}-{number}") for number in count(1))
    folder = next(candidate for candidate in candidates if not candidate.exists())
    folder.mkdir(parents=True)
    return folder


def checkpoint_to_resume(settings: TrainSettings) -> Path | None:
    resume = settings.resume
    if resume == "auto":
        if not settings.output_dir:
            raise UserError("--resume auto needs --output_dir.")
        path = settings.output_dir / "last.pth"
        return path if path.exists() and not settings.overwrite else None
    return (Path(resume) / "last.pth" if Path(resume).is_dir() else Path(resume)) if resume else None


def load_resumable(path: Path) -> Checkpoint:
    checkpoint = load_checkpoint(path)
    if checkpoint.progress is None:
        raise UserError(f"Only a last.pth of ours can be resumed. To start from {path}'s weights, use --init_from.")
    return checkpoint


def is_home_of(checkpoint: Path | None, folder: Path) -> bool:
    return checkpoint is not None and checkpoint.resolve().parent == folder.resolve()


def check_is_free(folder: Path, settings: TrainSettings, resumed: Path | None) -> None:
    if settings.overwrite or is_home_of(resumed, folder):
        return
    if any((folder / name).exists() for name in _RUN_FILES):
        raise UserError(
            f"{folder} already holds a run. Continue it with --resume auto, choose another --output_dir, "
            "or replace it with --overwrite."
        )


def start_in(folder: Path, resumed: Path | None, saved: dict[str, Any]) -> None:
    """Write config.yaml, and clear what would pass for this run's outcome."""
    at_home = is_home_of(resumed, folder)
    for name in _RUN_FILES[2:] if at_home else _RUN_FILES:
        (folder / name).unlink(missing_ok=True)
    write_text(folder / "config.yaml", yaml.safe_dump(saved, sort_keys=False, allow_unicode=True))
    if resumed and not at_home and resumed.with_name("best.pth").exists():
        shutil.copyfile(resumed.with_name("best.pth"), folder / "best.pth")


def settings_to_save(settings: TrainSettings, model: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A recipe that repeats the run, from any working directory."""
    saved = settings.model_dump(mode="json", exclude=_NOT_SAVED, exclude_none=True)
    for rivals in TrainSettings.rivals:
        if any(saved.get(name, False) is not False for name in rivals[1:]):
            saved.pop(rivals[0], None)
    for name in _DATA_SETTINGS:
        saved[name] = [os.path.abspath(path) for path in saved[name]]  # noqa: PTH100
    return {"model": model} | saved | arguments


def check_same_run(resumed: Checkpoint, current: Checkpoint, may_change_length: bool) -> None:
    """A resumed run must be the run that was interrupted, or its record would be false."""

    def facts(checkpoint: Checkpoint) -> dict[str, Any]:
        provenance = checkpoint.provenance
        return {
            "model": checkpoint.model_name,
            **checkpoint.model_arguments,
            **provenance["training"],
            "test input": checkpoint.geometry,
            "training data": [(part["images"], part["fingerprint"]) for part in provenance["training_data"]],
            "validation": provenance["validation_data"],
            "start": provenance["start"],
        }

    before, now = facts(resumed), facts(current)
    ignored = {"precision", *(("steps", "warmup_steps", "val_every") if may_change_length else ())}
    changes = [
        f"{name} was {before.get(name)} and is now {now.get(name)}"
        for name in before | now
        if name not in ignored and before.get(name) != now.get(name)
    ]
    if changes:
        raise UserError(
            f"This is not the run being resumed: {'; '.join(changes)}. "
            "Use the same settings, another --output_dir, or --overwrite to start again."
        )
