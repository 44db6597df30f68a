"""Several results set against each other: the figures, before any layout."""

from collections.abc import Sequence
from dataclasses import dataclass

from hrgr_benco.errors import UserError, did_you_mean
from hrgr_benco.report.bootstrap import Estimate, estimate_scores, mean_of
from hrgr_benco.report.fairness import differences, same_images, unknowns
from hrgr_benco.report.results import Result, dataset_names
from hrgr_benco.report.scores import SCORES
from hrgr_benco.report.table import printable

Scores = dict[str, Estimate]


@dataclass(frozen=True)
class Section:
    """One dataset, or the mean of all. Models are in the order of their rank, or as given if unranked."""

    dataset: str
    scores: dict[str, Scores]
    paired: dict[tuple[str, str], Scores]
    """The first model minus the second, for every two that saw the same images."""


@dataclass(frozen=True)
class Comparison:
    tests: Sequence[Result]
    robust: Sequence[Result]
    sections: list[Section]
    reference: str | None
    rank_by: str
    resamples: int
    seed: int
    differences: list[str]
    caveats: list[str]

    @property
    def warnings(self) -> list[str]:
        """What goes above every table."""
        return [f"Not ranked. These results differ in {text}." for text in self.differences] + self.caveats


def merit(score: str, value: float) -> float:
    return -value if score == "false_alarm_rate" else value


def _section(
    title: str, scores: dict[str, Scores], tests: Sequence[Result], over: Sequence[str], rank_by: str | None
) -> Section:
    paired = {
        (first.label, second.label): {
            name: estimate - scores[second.label][name]
            for name, estimate in scores[first.label].items()
            if name in scores[second.label]
        }
        for first in tests
        for second in tests
        if first is not second and all(same_images(first, second, dataset) for dataset in over)
    }
    if rank_by and all(rank_by in own for own in scores.values()):
        scores = dict(sorted(scores.items(), key=lambda item: -merit(rank_by, item[1][rank_by].value)))
    return Section(title, scores, paired)


def compare(
    tests: Sequence[Result],
    robust: Sequence[Result] = (),
    *,
    side_by_side: bool = False,
    reference: str | None = None,
    rank_by: str = "f1",
    resamples: int = 2000,
    seed: int = 0,
) -> Comparison:
    """Intervals and paired differences. Results that differ are refused, unless wanted `side_by_side`."""
    labels = [test.label for test in tests]
    if reference is not None and reference not in labels:
        raise UserError(f"--reference {reference} is not among the labels.{did_you_mean(reference, labels)}")
    found = differences(tests)
    found += [f"robustness runs, {text}" for text in differences(robust) if text not in found]
    if found and not side_by_side:
        listing = "".join(f"\n  - {printable(text)}" for text in found)
        raise UserError(
            f"These results cannot be ranked. They differ in:{listing}\n"
            "Run them alike, keep only shared test sets with --datasets, or add --side_by_side to list them "
            "unranked with these differences on every table."
        )

    caveats = list(dict.fromkeys(unknowns(tests) + unknowns(robust)))
    datasets, order = dataset_names(tests), None if found else rank_by
    sections = []
    for dataset in datasets:
        scores = {}
        for test in (test for test in tests if dataset in test.datasets):
            scores[test.label], inconsistent = estimate_scores(test, dataset, resamples, seed)
            if inconsistent:
                caveats.append(
                    f"{test.label} on {dataset}: per_image.csv does not add up to the "
                    f"{', '.join(inconsistent)} of results.json, so there is no interval."
                )
        sections.append(_section(dataset, scores, tests, [dataset], order))

    complete = [test for test in tests if len(test.datasets) == len(datasets)]
    if len(datasets) > 1 and complete:
        means = {
            test.label: {
                name: mean_of([section.scores[test.label][name] for section in sections])
                for name in SCORES
                if all(name in section.scores[test.label] for section in sections)
            }
            for test in complete
        }
        sections.append(_section(f"Mean of {len(datasets)} datasets", means, complete, datasets, order))
    reference = reference or next(iter(labels), None)
    return Comparison(tests, robust, sections, reference, rank_by, resamples, seed, found, caveats)
