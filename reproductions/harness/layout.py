"""Our figures beside the published ones."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from harness.plans import PLANS, Plan
from harness.published import Column, Published, Row
from harness.runner import Failed, NotRun, Outcome
from hrgr_benco.data.perturb import SUITES
from hrgr_benco.report.curves import points
from hrgr_benco.report.scores import UNDEFINED
from hrgr_benco.report.table import Table

# For each row's id, what came of each column. None: left out by --datasets.
Outcomes = Mapping[str, Sequence[Outcome | NotRun | None]]


def plan_of(row: Row, column: Column) -> Plan:
    return PLANS[row.plan or column.plan][column.dataset]


def only_dataset(outcome: Outcome) -> dict[str, Any]:
    (entry,) = outcome.content["datasets"].values()
    return entry


def _rows(paper: Published, outcomes: Outcomes) -> list[Row]:
    return [row for row in paper.rows if row.id in outcomes]


def data_warnings(paper: Published, outcomes: Outcomes) -> Iterator[str]:
    """Every dataset that is not, or cannot be seen to be, the paper's in full."""
    for row in _rows(paper, outcomes):
        for column, outcome in zip(paper.columns, outcomes[row.id], strict=True):
            if not isinstance(outcome, Outcome):
                continue
            plan, entry = plan_of(row, column), only_dataset(outcome)
            counts = outcome.training_images | {plan.test: entry.get("clean", entry)["images"]}
            counts[plan.stages[-1].data] -= outcome.content["protocol"]["training_data"][-1]["skipped"]
            for source, count in counts.items():
                if source.images is None:
                    yield f"{source} has {outcome.training_images[source]} images. The paper gives no count."
                elif count != source.images:
                    yield f"Not the paper's data: {source} has {count} usable images, not {source.images}."


def _reasons(paper: Published, outcomes: Outcomes) -> list[str]:
    rows_by_reason: dict[str, dict[str, None]] = {}
    for row in _rows(paper, outcomes):
        for outcome in outcomes[row.id]:
            if isinstance(outcome, NotRun):
                rows_by_reason.setdefault(str(outcome), {})[row.id] = None
    return [f"No figure for {', '.join(rows)}: {reason}." for reason, rows in rows_by_reason.items()]


def _figure(value: float | None, decimals: int) -> str:
    return UNDEFINED if value is None else f"{value:.{decimals}f}"


def _absence(outcome: NotRun | None) -> str:
    return "failed" if isinstance(outcome, Failed) else "not run"


def _percent(entry: Mapping[str, Any], key: str) -> float | None:
    return None if entry.get(key) is None else 100 * entry[key]


def _ours(paper: Published, row: Row, outcomes: Sequence[Outcome | NotRun | None]) -> list[str]:
    """In the order of `row.published`."""
    keys = list((paper.scores | row.scores).values())
    cells, measured = [], []
    for outcome in outcomes:
        if isinstance(outcome, Outcome):
            model, entry = outcome.content["model"], only_dataset(outcome)
            measured.append([model[key] if key in model else _percent(entry, key) for key in keys])
            cells += [_figure(value, paper.decimals) for value in measured[-1]]
        else:
            cells += [_absence(outcome)] * len(keys)
    if paper.average and len(measured) == len(outcomes):
        means = [None if None in own else sum(own) / len(own) for own in zip(*measured, strict=True)]
        cells += [_figure(mean, paper.decimals) for mean in means]
    elif paper.average:
        cells += [_absence(None)] * len(keys)
    return cells


def score_table(paper: Published, outcomes: Outcomes, warnings: Sequence[str]) -> Table:
    groups = [column.heading or column.dataset for column in paper.columns] + ["Average"] * paper.average
    selected = [outcome is not None for outcome in next(iter(outcomes.values()))]
    shown = [keep for keep in selected + [all(selected)] * paper.average for _ in paper.scores]

    def kept(cells: Sequence[str]) -> list[str]:
        return [cell for cell, keep in zip(cells, shown, strict=True) if keep]

    rows = []
    for row in _rows(paper, outcomes):
        rows.append([row.name, "published", *kept([_figure(value, paper.decimals) for value in row.published])])
        rows.append([row.name, "ours", *kept(_ours(paper, row, outcomes[row.id]))])
    header = ["Method", "Source", *kept([f"{group}\n{score}" for group in groups for score in paper.scores])]
    return Table(paper.title, header, rows, [*paper.notes, *_reasons(paper, outcomes)], warnings, text_columns=2)


def robustness_table(paper: Published, outcomes: Outcomes, warnings: Sequence[str]) -> Table:
    labels = ["clean", *(perturbation.label for perturbation in SUITES[paper.suite or ""])]

    def cell(outcome: Outcome | NotRun | None, label: str, key: str) -> str:
        if not isinstance(outcome, Outcome):
            return _absence(outcome)
        point = next((point for point in points(only_dataset(outcome)) if point["label"] == label), {})
        return _figure(_percent(point, key), paper.decimals)

    rows = [
        [
            column.dataset,
            score,
            label,
            *(cell(own[index], label, key) for own in outcomes.values()),
            "plot only",
        ]
        for index, column in enumerate(paper.columns)
        if next(iter(outcomes.values()))[index] is not None
        for score, key in paper.scores.items()
        for label in labels
    ]
    header = [
        "Dataset",
        "Score",
        "Perturbation",
        *(f"{r.name}\nours" for r in _rows(paper, outcomes)),
        "Published",
    ]
    return Table(paper.title, header, rows, [*paper.notes, *_reasons(paper, outcomes)], warnings, text_columns=3)
