"""A run's length, learning rates and validation steps, with epochs turned into optimiser steps."""

import math
from dataclasses import dataclass

from hrgr_benco.config.settings import TrainSettings

_WARMUP_START_LR = 1e-6
_DECAY_PER_TWO_EPOCHS = 0.94


@dataclass(frozen=True)
class Schedule:
    steps: int
    images_per_step: int
    steps_per_epoch: float
    warmup_steps: int
    lr: float
    min_lr: float
    decay: str
    val_every: int

    @classmethod
    def of(cls, settings: TrainSettings, epoch_size: int, processes: int) -> "Schedule":
        images_per_step = settings.batch_size * settings.accum_iter * processes
        per_epoch = epoch_size / images_per_step
        steps = math.ceil(settings.epochs * per_epoch) if settings.epochs else settings.max_iters
        warmup = settings.warmup_iters
        if settings.warmup_epochs is not None:
            warmup = round(settings.warmup_epochs * per_epoch)
        val_every = math.ceil(settings.test_period * per_epoch) if settings.test_period else settings.val_every
        return cls(
            steps=steps,
            images_per_step=images_per_step,
            steps_per_epoch=per_epoch,
            warmup_steps=min(1500, steps // 10) if warmup is None else min(warmup, steps // 2),
            lr=settings.blr * images_per_step / 256 if settings.blr else settings.lr,
            min_lr=settings.min_lr,
            decay=settings.schedule or ("cosine" if settings.in_benco_style else "linear"),
            val_every=val_every or math.ceil(steps / 10),
        )

    def lr_at(self, step: int) -> float:
        """The learning rate of the step with `step` steps before it."""
        if step < self.warmup_steps:
            start = min(_WARMUP_START_LR, self.lr)
            return start + (self.lr - start) * step / self.warmup_steps
        if self.decay == "step":
            return max(self.min_lr, self.lr * _DECAY_PER_TWO_EPOCHS ** (step // (2 * self.steps_per_epoch)))
        done = (step - self.warmup_steps) / (self.steps - self.warmup_steps)
        left = 1 - done if self.decay == "linear" else (1 + math.cos(math.pi * done)) / 2
        return self.min_lr + (self.lr - self.min_lr) * left
