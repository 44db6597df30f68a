"""Training and testing through the command line, once for all tables.

A run's folder is named after all that the command line says about it, so runs with other flags lie side
by side. What the name cannot hold, the data and the recipes, is in a stamp file beside the folder.
"""

import gc
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from harness.plans import Plan, Source, Stage
from harness.published import Row
from hrgr_benco import cli
from hrgr_benco.data.sources import open_sets
from hrgr_benco.files import write_json

_INTERRUPTED = 130
_IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"}


class NotRun(Exception):
    """There is no figure. The message says why."""


class Failed(NotRun):
    """A command ended in an error."""


@dataclass(frozen=True)
class Outcome:
    content: dict[str, Any]
    """The results.json or robustness.json."""
    training_images: dict[Source, int]
    """How many images each training set listed, before any were set aside for validation or as unusable."""


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:12]


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return _digest(iter(lambda: file.read(1 << 20), b""))


def _recipes_digest() -> str:
    recipes = [item for item in resources.files("hrgr_benco.configs").iterdir() if item.name.endswith(".yaml")]
    return _digest(item.read_bytes() for item in sorted(recipes, key=lambda item: item.name))


def _slug(words: Iterable[object]) -> str:
    return re.sub(r"[^\w.]+", "-", " ".join(map(str, words))).strip("-")


def _read_stamp(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


@dataclass
class Runner:
    data_root: Path | None
    output_dir: Path
    overrides: Sequence[str] = ()
    """Training flags that change the result."""
    machine_flags: Sequence[str] = ()
    """Flags for every command that only say where and how fast to run."""
    starting_weights: Mapping[str, Path] = field(default_factory=dict)
    report_only: bool = False
    _listings: dict[str, str] = field(default_factory=dict)
    _failures: set[Path] = field(default_factory=set)

    def _path(self, source: Source) -> str:
        return f"{(self.data_root or Path()) / source.folder}{source.selection}"

    def _listing(self, source: Source) -> str | None:
        """A digest of the names and sizes of a dataset's images and masks, or None if it is absent."""
        if self.data_root is None or not (folder := self.data_root / source.folder).is_dir():
            return None
        if source.folder not in self._listings:
            files = sorted(
                (Path(parent, name).relative_to(folder).as_posix(), Path(parent, name).stat().st_size)
                for parent, _, names in os.walk(folder, followlinks=True)
                for name in names
                if Path(name).suffix.lower() in _IMAGE_SUFFIXES and not name.startswith(".")
            )
            self._listings[source.folder] = _digest([json.dumps(files).encode()])
        return self._listings[source.folder]

    def _call(self, folder: Path, *words: object) -> None:
        command = [*map(str, words), "--output_dir", str(folder), *self.machine_flags]
        if folder not in self._failures:
            print(f"+ benco {shlex.join(command)}", flush=True)
            status = cli.main(command)
            gc.collect()  # The next run needs this one's GPU memory.
            if status == _INTERRUPTED:
                raise KeyboardInterrupt
            if status == 0:
                return
        self._failures.add(folder)
        raise Failed(f"`benco {command[0]}` failed for {folder}; its message is above")

    def _train(self, row: Row, stage: Stage, parent: Path | None, obstacle: str) -> tuple[Path, int]:
        """The best checkpoint of a finished stage, and the number of images in its training set."""
        flags, start = list(self.overrides), ""
        if parent:
            flags, start = [*flags, "--init_from", str(parent)], _file_digest(parent)
        elif weights := self.starting_weights.get(row.model or ""):
            flags, start = [*flags, "--pretrained", str(weights)], _file_digest(weights)
        key = _digest([json.dumps([row.flags, str(stage.data), list(self.overrides), start]).encode()])
        run = self.output_dir / "runs" / _slug([row.model, *row.flags]) / f"{stage.recipe}-{key}"
        folder, stamp_path, checkpoint = run / "train", run / "train.json", run / "train" / "best.pth"

        stamp, data, recipes = _read_stamp(stamp_path), self._listing(stage.data), _recipes_digest()
        if data and any(folder.glob("*.pth")) and stamp.get("data") != data:
            raise Failed(f"{stage.data.folder} has changed since {run} was trained; move that folder away")
        finished = stamp.get("finished") and checkpoint.is_file()
        if finished and stamp["recipes"] == recipes:
            return checkpoint, stamp["images"]
        if obstacle or not data:
            raise NotRun(f"a recipe has changed since training, and {obstacle}" if finished else obstacle)

        # After a change of recipe, `--resume auto` refuses a run whose own settings have changed.
        stamp = {"overrides": list(self.overrides), "data": data, "recipes": recipes}
        write_json(stamp_path, stamp | {"finished": False})
        settings = ["--config", stage.recipe, "--model", row.model, *row.flags]
        self._call(folder, "train", *settings, "--data_path", self._path(stage.data), "--resume", "auto", *flags)
        images = sum(len(found.samples) + len(found.problems) for found in open_sets(self._path(stage.data)))
        write_json(stamp_path, stamp | {"finished": True, "images": images})
        return checkpoint, images

    def _score(self, checkpoint: Path, source: Source, flags: list[str], suite: str | None, obstacle: str) -> Path:
        """The finished results.json, or with a `suite` the robustness.json."""
        command = ["robust", "--suite", suite] if suite else ["test"]
        folder = checkpoint.parent.parent / _slug([*command, source, *flags])
        stamp_path, result = Path(f"{folder}.json"), folder / ("robustness.json" if suite else "results.json")
        stamp = _read_stamp(stamp_path)
        wanted = {"checkpoint": _file_digest(checkpoint), "data": self._listing(source) or stamp.get("data")}
        if stamp == wanted and result.is_file():
            return result
        if obstacle:
            raise NotRun(obstacle)
        stamp_path.unlink(missing_ok=True)
        inputs = ["--checkpoint", checkpoint, "--test_data_path", self._path(source)]
        self._call(folder, *command, *inputs, *flags, "--skip_bad", "--overwrite")
        write_json(stamp_path, wanted)
        return result

    def outcome(self, row: Row, plan: Plan, suite: str | None = None) -> Outcome:
        """Run what is left of a plan. Nothing starts unless all of its data is there."""
        if row.model is None:
            raise NotRun("this package has no such method, or the figure is quoted from another paper")
        missing = list(dict.fromkeys(source.folder for source in plan.sources if not self._listing(source)))
        obstacle = ""
        if self.report_only:
            obstacle = "--report_only runs nothing"
        elif missing:
            obstacle = f"{self.data_root} lacks {', '.join(missing)}" if self.data_root else "DATA_ROOT is not set"

        checkpoint, images = None, {}
        for stage in plan.stages:
            checkpoint, images[stage.data] = self._train(row, stage, checkpoint, obstacle)
        assert checkpoint is not None
        own_size = "--image_size" in self.overrides
        result = self._score(checkpoint, plan.test, [] if own_size else list(plan.test_size), suite, obstacle)
        return Outcome(json.loads(result.read_bytes()), images)
