"""Robustness as curves, a CSV file and a terminal table."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hrgr_benco.data.perturb import KINDS
from hrgr_benco.files import atomic_write
from hrgr_benco.report.csv_text import write_csv
from hrgr_benco.report.scores import ORACLE_NOTE, SCORES, defined_scores, format_score
from hrgr_benco.report.table import Table, print_table, printable

CSV_COLUMNS = ("dataset", "suite", "kind", "level", "label", *SCORES)
_PLOTTED = ("f1", "auc", "f1_eer")
_MARKERS = "os^Dv<>PX"


def points(dataset: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A dataset of a robustness.json as rows, the clean images first."""
    return [{"suite": "", "kind": "clean", "label": "clean", **dataset["clean"]}, *dataset["curves"]]


def suites_of(datasets: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(point["suite"] for entry in datasets.values() for point in entry["curves"]))


def plot_curves(title: Sequence[str], by_model: Mapping[str, Mapping[str, Any]], suite: str) -> bytes:
    """A PNG with a panel for each score and kind of perturbation, and a line for each model.

    `by_model` holds each model's entry for one dataset of a robustness.json.
    """
    measured = {
        model: {(point["kind"], point["level"]): point for point in entry["curves"] if point["suite"] == suite}
        for model, entry in by_model.items()
    }
    levels: dict[str, list[float]] = {}
    for kind, level in dict.fromkeys(key for own in measured.values() for key in own):
        levels.setdefault(kind, []).append(level)
    scores = defined_scores((entry["clean"] for entry in by_model.values()), _PLOTTED) or ["false_alarm_rate"]

    lines = [line for text in title for line in textwrap.wrap(printable(text), 100)]
    size = (2.9 * max(len(levels), 3), 2.1 * len(scores) + 0.2 * len(lines) + 1)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots(len(scores), len(levels), sharey="row", sharex="col", squeeze=False)
    styles: list[dict[str, Any]] = [
        {"color": f"C{index % 10}", "marker": _MARKERS[index % len(_MARKERS)], "markersize": 4}
        for index in range(len(by_model))
    ]
    for row, score in zip(axes, scores, strict=True):
        row[0].set_ylabel(SCORES[score])
        for panel, (kind, own_levels) in zip(row, levels.items(), strict=True):
            for (model, entry), style in zip(by_model.items(), styles, strict=True):
                line = [entry["clean"], *(measured[model].get((kind, level), {}) for level in own_levels)]
                panel.plot([math.nan if p.get(score) is None else p[score] for p in line], **style)
            panel.set_xticks(range(len(own_levels) + 1), ["clean", *(f"{level:g}" for level in own_levels)])
            panel.grid(alpha=0.3)
    for panel, kind in zip(axes[-1], levels, strict=True):
        panel.set_xlabel(KINDS[kind].axis if kind in KINDS else printable(kind), parse_math=False)
    figure.suptitle("\n".join(lines), fontsize="medium", parse_math=False)
    legend = figure.legend(
        [Line2D([], [], **style) for style in styles],
        [f" {printable(model)}" for model in by_model],  # Matplotlib hides a label that starts with _.
        loc="outside lower center",
        ncols=min(len(by_model), 4),
        title=ORACLE_NOTE if "f1_eer" in scores else None,
        title_fontsize="small",
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(png, format="png", dpi=110)
    return png.getvalue()


def write_plots(
    dataset: str, by_model: Mapping[str, Mapping[str, Any]], output_dir: Path, caveats: Sequence[str] = ()
) -> list[Path]:
    """Write robustness_<dataset>_<suite>.png for each suite that was run, with `caveats` under its title."""
    paths = []
    for suite in suites_of(by_model):
        stem = re.sub(r'[/\\:*?"<>|%]', lambda match: f"%{ord(match[0]):02X}", f"{dataset}_{suite}")
        paths.append(output_dir / f"robustness_{stem}.png")
        with atomic_write(paths[-1]) as file:
            file.write(plot_curves([f"{dataset}, {suite} suite", *caveats], by_model, suite))
    return paths


def write_curves(robustness: Mapping[str, Any], output_dir: Path) -> None:
    """Write robustness.csv and the curves of a robustness.json."""
    datasets = robustness["datasets"]
    rows = [{**point, "dataset": name} for name, entry in datasets.items() for point in points(entry)]
    write_csv(output_dir / "robustness.csv", rows, CSV_COLUMNS)
    for name, entry in datasets.items():
        write_plots(name, {robustness["model"]["name"]: entry}, output_dir)


def print_robustness(robustness: Mapping[str, Any]) -> None:
    for name, entry in robustness["datasets"].items():
        scores = defined_scores(points(entry))
        rows = [
            [point["suite"], point["label"], *(format_score(point.get(score)) for score in scores)]
            for point in points(entry)
        ]
        header = ["Suite", "Perturbation", *(SCORES[score] for score in scores)]
        print_table(Table(f"Robustness on {name}", header, rows, [ORACLE_NOTE], text_columns=2))
