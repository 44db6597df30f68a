"""A run's log: JSON Lines and TensorBoard events."""

import json
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from hrgr_benco.files import write_text

LOG_FILE = "log.jsonl"


class RunLog:
    def __init__(self, output_dir: Path, events_dir: Path, resumed_step: int) -> None:
        """Drops what an interrupted run logged after its last checkpoint, since those steps will run again."""
        self.path = output_dir / LOG_FILE
        earlier = self.path.read_text("utf-8").splitlines(keepends=True) if resumed_step and self.path.exists() else []
        whole = (line for line in earlier if line.endswith("\n"))
        write_text(self.path, "".join(line for line in whole if json.loads(line)["step"] <= resumed_step))
        self.events = SummaryWriter(str(events_dir), purge_step=resumed_step + 1)

    def write(self, step: int, event: str, values: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, "event": event, **values}) + "\n")
        for name, value in values.items():
            if isinstance(value, float):
                self.events.add_scalar(f"{event}/{name}", value, step)

    def close(self) -> None:
        self.events.close()
