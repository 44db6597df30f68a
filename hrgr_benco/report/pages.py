"""Filling the HTML templates."""

from pathlib import Path
from typing import Any

import jinja2

from hrgr_benco.files import write_text
from hrgr_benco.report.table import Strong, printable


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hrgr_benco.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.tests["strong"] = lambda cell: isinstance(cell, Strong)
    write_text(path, environment.get_template(template).render(values))
