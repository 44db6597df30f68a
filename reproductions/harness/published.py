"""The files in published/: a paper's figures, and what to run for each row."""

from pathlib import Path

import pydantic
import yaml

FOLDER = Path(__file__).parent.parent / "published"


class _Strict(pydantic.BaseModel, extra="forbid"):
    pass


class Column(_Strict):
    dataset: str
    plan: str
    """A key of PLANS."""
    heading: str = ""


class Row(_Strict):
    id: str
    name: str
    model: str | None = None
    """None for a method that this package lacks."""
    flags: list[str] = []
    published: list[float | None] = []
    """Each score of each column in turn, then of the average."""
    plan: str | None = None
    """In place of the columns'."""
    scores: dict[str, str] = {}
    """In place of the table's."""


class Published(_Strict):
    title: str
    columns: list[Column]
    rows: list[Row]
    scores: dict[str, str]
    """From the paper's heading to the key in results.json."""
    average: bool = False
    decimals: int = 1
    suite: str | None = None
    """Set for a robustness figure."""
    notes: list[str] = []


def read_published(name: str) -> Published:
    return Published.model_validate(yaml.safe_load((FOLDER / f"{name}.yaml").read_bytes()))
