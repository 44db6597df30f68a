"""CSV files whose text stays text in a spreadsheet and reads back unchanged."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hrgr_benco.files import write_text

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first. Text that already has
# apostrophes there gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> None:
    """Write `columns` of each row as UTF-8. None and absent keys give empty cells; numbers stay numbers."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_guarded, columns))
    writer.writerows([_guarded(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a file from `write_csv`, every cell as text."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        lines = ([_unguarded(cell) for cell in line] for line in csv.reader(file) if line)
        columns = next(lines, [])
        return [dict(zip(columns, line, strict=False)) for line in lines]
