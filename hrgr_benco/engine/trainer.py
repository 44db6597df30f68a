"""The training loop: BenCo's `train_one_epoch` from one validation to the next, with checkpoints on the way."""

import signal
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from hrgr_benco.benco.datasets import TrainingStream
from hrgr_benco.benco.loops import train_on
from hrgr_benco.data.samples import SampleSet
from hrgr_benco.engine.checkpoints import save_checkpoint
from hrgr_benco.engine.detector import Detector
from hrgr_benco.engine.learner import Learner, seed_everything
from hrgr_benco.engine.loading import make_loader, to_device
from hrgr_benco.engine.progress import Progress
from hrgr_benco.engine.run_log import RunLog
from hrgr_benco.engine.schedule import Schedule
from hrgr_benco.engine.scoring import Scorer, score_detector
from hrgr_benco.errors import UserError
from hrgr_benco.metrics import LOCALIZATION_SCORES, summarise

_SECONDS_BETWEEN_SAVES = 300


class Trainer:
    """Everything random in a step is seeded by the step's number, so resuming needs no generator states."""

    def __init__(
        self,
        learner: Learner,
        detector: Detector,
        schedule: Schedule,
        stream: TrainingStream,
        validation: list[SampleSet],
        folder: Path,
        saved_settings: dict[str, Any],
    ) -> None:
        self.learner, self.detector, self.schedule = learner, detector, schedule
        self.stream, self.validation, self.folder, self.saved_settings = (
            stream,
            validation,
            folder,
            saved_settings,
        )
        self.settings, self.world = learner.settings, learner.world
        self.step = self.skipped_steps = 0
        self.best_score: float | None = None
        self.signal_received: int | None = None
        self._stopping = False
        self._log: RunLog | None = None
        self._upcoming: dict[str, Any] | None = None
        self._saved_at = time.monotonic()

    def restore(self, progress: dict[str, Any]) -> None:
        self.learner.optimizer.load_state_dict(progress["optimizer"])
        self.step, self.skipped_steps = progress["step"], progress["skipped_steps"]
        self.best_score = progress["best_score"] if (self.folder / "best.pth").exists() else None

    def run(self) -> None:
        """Train to the end of the schedule, or until a signal arrives. Either way last.pth is up to date."""
        settings = self.settings
        loader = make_loader(
            self.stream, self._positions(), settings.batch_size, settings.num_workers, self.world.device
        )
        self._batches = iter(loader)
        self._progress = Progress("Training", self.schedule.steps, self.world.leads, done=self.step)
        with ExitStack() as scope:
            scope.callback(delattr, self, "_batches")  # Dropping the iterator ends its processes.
            if self.world.leads:
                self._log = scope.enter_context(
                    closing(RunLog(self.folder, settings.log_dir or self.folder, self.step))
                )
            scope.enter_context(self._catching_signals())
            scope.enter_context(self._progress)
            if not self.step:  # From here on the folder is taken, and any interruption can be resumed.
                self._save_last()
            self._prefetch()
            while self.step < self.schedule.steps and not self._stopping:
                learner = self.learner
                train_on(
                    self,
                    learner,
                    learner.optimizer,
                    self._learn,
                    self.world.device,
                    settings.accum_iter,
                    settings.if_predict_label,
                )
                improved = self._validation_is_due() and self._validate()
                if improved or self._stopping or self.step == self.schedule.steps or self._saving_is_due():
                    self._save_last()

    def _positions(self) -> Iterator[int]:
        """This process's places in the stream of samples."""
        size, world = self.settings.batch_size, self.world
        first, end = (step * self.schedule.images_per_step for step in (self.step, self.schedule.steps))
        return (start + i for start in range(first + world.rank * size, end, world.size * size) for i in range(size))

    def _prefetch(self) -> None:
        batch = next(self._batches, None)
        self._upcoming = batch and to_device(batch, self.world.device)

    def _validation_is_due(self) -> bool:
        return self.step % self.schedule.val_every == 0 or self.step == self.schedule.steps

    def _saving_is_due(self) -> bool:
        every = self.settings.save_every
        return bool(every and self.step % every == 0) or time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES

    def __len__(self) -> int:
        return self.schedule.val_every * self.settings.accum_iter

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The batches up to the next validation: an epoch, to BenCo."""
        while True:
            seed_everything(self.settings.seed, self.world.rank, self.step)
            for _ in range(self.settings.accum_iter):
                assert self._upcoming
                yield self._upcoming
            if self._stopping or self._validation_is_due():
                return
            if self._saving_is_due():
                self._save_last()

    def _learn(self, loss: Tensor, optimizer: Any, parameters: Any, update_grad: bool) -> None:
        loss.backward()
        self._prefetch()  # While a GPU is still busy with the backward pass.
        if not update_grad:
            return
        lr = self.schedule.lr_at(self.step)
        losses, self._stopping = self.learner.step(lr, self.signal_received is not None)
        self.step += 1
        if losses is None:
            self.skipped_steps += 1
            self.world.say(f"Step {self.step} was skipped: its loss or gradient was not finite.")
        if self._log:
            self._log.write(self.step, "train" if losses else "skipped", {"lr": lr, **(losses or {})})
        self._progress.advance(f"loss {losses['loss']:.4f}  " if losses else "")

    def _validate(self) -> bool:
        """Returns whether these weights are the best so far."""
        if self.skipped_steps == self.step == self.schedule.steps:
            raise UserError("The loss was not finite in any step. Try a lower --lr or --precision fp32.")
        self.learner.share_statistics()
        metric, scores = self.settings.val_metric, []
        for found in self.validation:
            rows = score_detector(self.detector, Scorer(found), self.world, self.settings.num_workers, visible=False)
            summary = summarise(rows)
            if summary[metric] is not None:
                scores.append(summary[metric])
            if self._log:
                values = {name: summary[name] for name in LOCALIZATION_SCORES}
                self._log.write(self.step, f"validation {found.name}", values)
        if not scores:
            raise UserError(f"No validation image has a defined {metric}. Choose another --val_metric.")
        score = statistics.fmean(scores)
        improved = self.best_score is None or score > self.best_score
        self.world.say(f"Step {self.step}/{self.schedule.steps}: validation {metric} {score:.4f}{' *' * improved}")
        if improved:
            self.best_score = score
            self._save("best.pth", chosen_step=self.step, validation_score=score)
        return improved

    def _save_last(self) -> None:
        progress = {
            "step": self.step,
            "skipped_steps": self.skipped_steps,
            "best_score": self.best_score,
            "optimizer": self.learner.optimizer.state_dict(),
            "settings": self.saved_settings,
        }
        self._save("last.pth", progress, chosen_step=self.step, checkpoint_choice="the last step")
        self._saved_at = time.monotonic()

    def _save(self, name: str, progress: dict[str, Any] | None = None, **facts: Any) -> None:
        if self.world.leads:
            blank = self.detector.checkpoint
            provenance = blank.provenance | facts | {"skipped_steps": self.skipped_steps}
            weights = self.learner.model.state_dict()
            save_checkpoint(
                replace(blank, weights=weights, provenance=provenance, progress=progress), self.folder / name
            )

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def note(number: int, frame: Any) -> None:
            # Under torchrun one Ctrl-C arrives twice, from the terminal and from the launcher.
            if self.signal_received == number == signal.SIGINT and self.world.size == 1:
                raise KeyboardInterrupt
            self.signal_received = number

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
