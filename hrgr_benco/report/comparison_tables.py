"""A comparison laid out as tables."""

from collections.abc import Iterator, Mapping, Sequence

from hrgr_benco.report.bootstrap import Estimate
from hrgr_benco.report.comparison import Comparison, Scores, Section, merit
from hrgr_benco.report.curves import points
from hrgr_benco.report.fairness import describe, describe_setting
from hrgr_benco.report.results import Result, dataset_names
from hrgr_benco.report.scores import (
    IMAGE_SCORES,
    ORACLE_NOTE,
    PIXEL_SCORES,
    SCORES,
    UNDEFINED,
    defined_scores,
    format_score,
)
from hrgr_benco.report.table import Strong, Table


def _cell(estimate: Estimate | None, strong: bool, sign: str = "") -> str:
    if estimate is None:
        return UNDEFINED
    text = f"{estimate.value:{sign}.4f}"
    if interval := estimate.interval:
        text += f"\n[{interval[0]:{sign}.3f}, {interval[1]:{sign}.3f}]"
    return Strong(text) if strong else text


def _notes(columns: Sequence[str], *notes: str) -> list[str]:
    return [*notes, ORACLE_NOTE] if {"f1_eer", "f1_best"} & {*columns} else list(notes)


def _score_table(comparison: Comparison, section: Section, kind: str, columns: Sequence[str]) -> Table:
    ranked = not comparison.differences and len(section.scores) > 1
    best = {
        name: max(merit(name, scores[name].value) for scores in section.scores.values() if name in scores)
        for name in columns
    }

    def cell(scores: Scores, name: str) -> str:
        return _cell(scores.get(name), ranked and name in scores and merit(name, scores[name].value) == best[name])

    rows = [[label, *(cell(scores, name) for name in columns)] for label, scores in section.scores.items()]
    title = f"{section.dataset}: {kind}"
    entries = [test.datasets[section.dataset] for test in comparison.tests if section.dataset in test.datasets]
    sizes = {(entry["images"], entry["authentic"], entry["skipped"]) for entry in entries}
    if len(sizes) == 1:
        tampered, authentic, skipped = sizes.pop()
        counts = [f"{tampered} tampered", f"{authentic} authentic" * (kind == "detection")]
        title += f" ({', '.join(filter(None, [*counts, f'{skipped} skipped' * bool(skipped)]))})"
    note = f"In brackets: 95% interval over {comparison.resamples} resamples of the images."
    if ranked:
        note += " Bold: the best figure, whether or not its lead is significant."
    header = ["Model", *(SCORES[name] for name in columns)]
    return Table(title, header, rows, _notes(columns, note), comparison.warnings)


def _excludes_zero(estimate: Estimate | None) -> bool:
    interval = estimate.interval if estimate else None
    return interval is not None and not interval[0] <= 0 <= interval[1]


def _paired_table(comparison: Comparison, section: Section, kind: str, columns: Sequence[str]) -> Table:
    rows = [
        [label, *(_cell(paired.get(name), _excludes_zero(paired.get(name)), "+") for name in columns)]
        for label in section.scores
        if (paired := section.paired.get((label, comparison.reference or ""))) is not None
    ]
    note = "Paired image by image, with 95% intervals. Bold: the interval excludes 0."
    title = f"{section.dataset}: {kind}, each model minus {comparison.reference}"
    header = ["Model", *(SCORES[name] for name in columns)]
    return Table(title, header, rows, _notes(columns, note), comparison.warnings)


def score_tables(comparison: Comparison) -> Iterator[Table]:
    for section in comparison.sections:
        for kind, group in (("localization", PIXEL_SCORES), ("detection", IMAGE_SCORES)):
            if columns := defined_scores(section.scores.values(), group):
                yield _score_table(comparison, section, kind, columns)
                if (paired := _paired_table(comparison, section, kind, columns)).rows:
                    yield paired


def models_of(comparison: Comparison) -> list[Result]:
    """One result for each label."""
    tested = {test.label for test in comparison.tests}
    return [*comparison.tests, *(result for result in comparison.robust if result.label not in tested)]


def cost_table(comparison: Comparison) -> Table:
    def scaled(value: float | None, unit: float) -> str:
        return "unknown" if value is None else f"{value / unit:.2f}"

    rows = [
        [
            result.label,
            result.model["device"] or "unknown",
            scaled(result.model["parameters"], 1e6),
            scaled(result.model["flops"], 1e9),
            scaled(result.model["ms_per_image"], 1),
        ]
        for result in models_of(comparison)
    ]
    notes = ["FLOPs are per image at the test size, two for each multiply-add."]
    if len({result.model["device"] for result in models_of(comparison)} - {None}) > 1:
        notes.append("The times come from different devices and cannot be compared.")
    header = ["Model", "Device", "Parameters (M)", "GFLOPs", "ms per image"]
    return Table("Cost", header, rows, notes, comparison.warnings, text_columns=2)


def protocol_table(comparison: Comparison) -> Table:
    """Each setting once for every value that it takes."""
    settings: dict[str, dict[str, list[str]]] = {}
    models = models_of(comparison)
    for result in models:
        described = {key: describe_setting(key, value) for key, value in result.protocol.items()}
        for key, text in (described | {"arguments": describe(result.model["arguments"] or {})}).items():
            if text:
                settings.setdefault("protocol" if key == "name" else key, {}).setdefault(text, []).append(result.label)
    rows = [
        [key, "all" if len(labels) == len(models) else ", ".join(labels), text]
        for key, values in settings.items()
        for text, labels in values.items()
    ]
    return Table("Protocol", ["Setting", "Models", "Value"], rows, (), comparison.warnings, text_columns=3)


def robustness_by_model(comparison: Comparison, dataset: str) -> dict[str, Mapping]:
    return {result.label: result.datasets[dataset] for result in comparison.robust if dataset in result.datasets}


def robustness_tables(comparison: Comparison) -> Iterator[Table]:
    score = comparison.rank_by
    for dataset in dataset_names(comparison.robust):
        by_model = robustness_by_model(comparison, dataset)
        figures: dict[tuple[str, str], dict[str, float | None]] = {}
        for label, entry in by_model.items():
            for point in points(entry):
                figures.setdefault((point["suite"], point["label"]), {})[label] = point.get(score)
        rows = [[*key, *(format_score(own.get(label)) for label in by_model)] for key, own in figures.items()]
        title, header = f"{dataset}: {SCORES[score]} under perturbation", ["Suite", "Perturbation", *by_model]
        yield Table(title, header, rows, _notes([score]), comparison.warnings, text_columns=2)
