"""Progress with the time left: a live bar on a terminal, and a line now and then in a log file."""

import sys
import time
from datetime import timedelta
from types import TracebackType

from rich import progress as bars

_SECONDS_BETWEEN_LINES = 20


class Progress:
    def __init__(self, title: str, total: int, visible: bool = True, done: int = 0) -> None:
        self.title, self.total, self.visible = title, total, visible
        self.done = self.done_at_start = done
        self.start = self.last_line = time.monotonic()
        self.bar = bars.Progress(
            bars.BarColumn(),
            bars.TextColumn("{task.description}", markup=False),
            transient=True,
            disable=not (visible and sys.stdout.isatty()),
        )
        self.task = self.bar.add_task(title, total=total, completed=done)

    def advance(self, note: str = "") -> None:
        self.done += 1
        now = time.monotonic()
        left = (now - self.start) / (self.done - self.done_at_start) * (self.total - self.done)
        line = f"{self.title} {self.done}/{self.total}  {note}{timedelta(seconds=round(left))} left"
        self.bar.update(self.task, completed=self.done, description=line)
        if self.visible and self.bar.disable and now - self.last_line > _SECONDS_BETWEEN_LINES:
            self.last_line = now
            print(line, flush=True)

    def __enter__(self) -> "Progress":
        self.bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if not self.bar.disable:
            self.bar.stop()
