"""Writing a comparison in every format."""

from pathlib import Path
from typing import Any

from hrgr_benco.files import write_text
from hrgr_benco.report import comparison_tables as tables
from hrgr_benco.report.bootstrap import Estimate
from hrgr_benco.report.comparison import Comparison
from hrgr_benco.report.csv_text import write_csv
from hrgr_benco.report.curves import CSV_COLUMNS, points, write_plots
from hrgr_benco.report.gallery import data_uri, gallery
from hrgr_benco.report.pages import write_page
from hrgr_benco.report.results import dataset_names
from hrgr_benco.report.table import as_latex_document, as_markdown, print_table


def _cells(estimate: Estimate) -> dict[str, float | None]:
    low, high = estimate.interval or (None, None)
    return {"value": estimate.value, "low": low, "high": high}


def _write_csv_files(comparison: Comparison, output_dir: Path) -> None:
    def write(name: str, rows: list[dict[str, Any]], *columns: str) -> None:
        warnings = " ".join(comparison.warnings)
        write_csv(output_dir / name, ({**row, "warnings": warnings} for row in rows), [*columns, "warnings"])

    scores = [
        {"dataset": section.dataset, "model": label, "score": name, **_cells(estimate)}
        for section in comparison.sections
        for label, estimates in section.scores.items()
        for name, estimate in estimates.items()
    ]
    write("comparison.csv", scores, "dataset", "model", "score", "value", "low", "high")
    paired = [
        {"dataset": section.dataset, "model": first, "minus": second, "score": name, **_cells(estimate)}
        for section in comparison.sections
        for (first, second), estimates in section.paired.items()
        for name, estimate in estimates.items()
    ]
    write("comparison_paired.csv", paired, "dataset", "model", "minus", "score", "value", "low", "high")
    costs = [{**result.model, "model": result.label} for result in tables.models_of(comparison)]
    write("comparison_cost.csv", costs, "model", "parameters", "flops", "ms_per_image", "device")
    robustness = [
        {**point, "model": result.label, "dataset": dataset}
        for result in comparison.robust
        for dataset, entry in result.datasets.items()
        for point in points(entry)
    ]
    write("comparison_robustness.csv", robustness, "model", *CSV_COLUMNS)


def _write_plots(comparison: Comparison, folder: Path) -> list[Path]:
    paths = [
        path
        for dataset in dataset_names(comparison.robust)
        for path in write_plots(dataset, tables.robustness_by_model(comparison, dataset), folder, comparison.warnings)
    ]
    for earlier in set(folder.glob("robustness_*.png")) - set(paths):
        earlier.unlink()
    return paths


def write_comparison(comparison: Comparison, output_dir: Path, cases: int = 4) -> None:
    """Write report.html and comparison.{md,tex,csv} with their companions, and print the tables."""
    scores, robustness = list(tables.score_tables(comparison)), list(tables.robustness_tables(comparison))
    cost, protocol = tables.cost_table(comparison), tables.protocol_table(comparison)
    figures = [*scores, cost, *robustness]
    write_text(output_dir / "comparison.md", "\n".join(map(as_markdown, [*figures, protocol])))
    write_text(output_dir / "comparison.tex", as_latex_document([*figures, protocol]))
    _write_csv_files(comparison, output_dir)
    plots = _write_plots(comparison, output_dir / "comparison_curves")
    groups = gallery(comparison, cases)
    missing = sum(not picture.uri for group in groups for _, pictures in group.cases for picture in pictures)
    write_page(
        output_dir / "report.html",
        "comparison.html",
        comparison=comparison,
        scores=scores,
        cost=cost,
        robustness=robustness,
        protocol=protocol,
        plots=[data_uri(path.read_bytes(), "png") for path in plots],
        groups=groups,
        missing=missing,
    )
    for table in [*figures, protocol]:
        print_table(table)
    if missing:
        print(f"{missing} pictures of the gallery were not saved, have moved or cannot be read.")
