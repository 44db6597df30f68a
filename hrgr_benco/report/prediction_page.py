"""The page that `benco predict` writes beside its maps."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hrgr_benco.report.pages import write_page
from hrgr_benco.report.table import printable


def _url(relative: str | Path) -> str:
    return quote(os.fsencode(Path(relative).as_posix()))


def _card(record: Mapping[str, Any]) -> dict[str, Any]:
    name = printable(record["name"])
    if record.get("error"):
        return {"name": name, "error": printable(record["error"])}
    return {
        "name": name,
        "image": Path(record["image"]).absolute().as_uri(),
        "graphs": [_url(graph) for graph in record.get("graphs", ())],
        **{key: _url(record[key]) for key in ("map", "overlay", "preview")},
        **{key: record[key] for key in ("width", "height", "score", "tampered_fraction", "regions")},
    }


def write_prediction_page(output_dir: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """Write index.html, which links to the pictures in `output_dir` and builds one page of cards at a time.

    A record has `name`, `image` (absolute), `width`, `height`, `score`, `tampered_fraction`, `regions` (from
    `suspect_regions`), and `map`, `overlay`, `preview` and `graphs` relative to `output_dir`. That of an
    image that failed has `name` and `error`.
    """
    cards = [_card(record) for record in records]
    failed = sum("error" in card for card in cards)
    write_page(output_dir / "index.html", "predictions.html", cards=cards, failed=failed)
