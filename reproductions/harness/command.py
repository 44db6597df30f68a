"""The command line that every table's script shares."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from harness import layout
from harness.published import Published, read_published
from harness.runner import Failed, NotRun, Outcome, Runner
from hrgr_benco.cli.parsing import Parser
from hrgr_benco.errors import UserError, did_you_mean
from hrgr_benco.files import write_text
from hrgr_benco.report.csv_text import write_csv
from hrgr_benco.report.curves import write_plots
from hrgr_benco.report.table import Table, as_latex_document, as_markdown, print_table

_SET_BY_THE_SCRIPT = (
    "--model",
    "--config",
    "--data_path",
    "--test_data_path",
    "--init_from",
    "--resume",
    "--overwrite",
)
_MACHINE_FLAGS = ("--device", "--num_workers", "--test_batch_size", "--traceback")


def _parser(name: str, paper: Published) -> Parser:
    parser = Parser(
        prog=f"python reproductions/{name}.py",
        description=f"{paper.title}. Runs whatever is not finished, on the datasets in DATA_ROOT.",
        epilog="Any other flag goes to `benco train` and is printed above the table.",
    )
    add = parser.add_argument
    for flag, metavar, choices in (
        ("--rows", "ROW", [row.id for row in paper.rows]),
        ("--datasets", "NAME", list(dict.fromkeys(column.dataset for column in paper.columns))),
    ):
        add(
            flag,
            nargs="+",
            metavar=metavar,
            choices=choices,
            default=choices,
            help=f"of {', '.join(choices)}",
        )
    add("--report_only", action="store_true", help="run nothing; print what is finished with these flags")
    add("--output_dir", type=Path, default=Path("outputs/reproductions"), help="default: %(default)s")
    add("--starting_weights", nargs="+", default=[], metavar="MODEL=FILE", help="--pretrained for one model")
    return parser


def _group_flags(words: Sequence[str]) -> dict[str, list[str]]:
    """Each flag with its values, sorted, so that their order and spelling do not make a run another run."""
    flags: dict[str, list[str]] = {}
    values = None
    for word in words:
        if word.startswith("--"):
            flag, equals, value = word.partition("=")
            values = flags[flag] = [value] if equals else []
        elif values is None:
            raise UserError(f"{word} follows no flag. To choose rows, write --rows {word}.")
        else:
            values.append(word)
    return dict(sorted(flags.items()))


def _starting_weights(pairs: Sequence[str], paper: Published) -> dict[str, Path]:
    models, weights = {row.model for row in paper.rows if row.model}, {}
    for model, _, file in (pair.partition("=") for pair in pairs):
        if model not in models:
            raise UserError(f"--starting_weights: this table has no {model}.{did_you_mean(model, models)}")
        weights[model] = Path(file).expanduser().resolve()
        if not weights[model].is_file():
            raise UserError(f"--starting_weights: {weights[model]} is not a file. Write {model}=FILE.")
    return weights


def _runner(args: argparse.Namespace, extra: Sequence[str], paper: Published) -> Runner:
    flags = _group_flags(extra)
    taken = {*_SET_BY_THE_SCRIPT, *(word for row in paper.rows for word in row.flags)}
    if clashes := taken & flags.keys():
        raise UserError(f"This table sets {', '.join(sorted(clashes))} itself. For your own, use `benco train`.")
    if args.starting_weights and "--pretrained" in flags:
        raise UserError("Give either --starting_weights or --pretrained.")
    root = Path(os.environ["DATA_ROOT"]).expanduser().resolve() if os.environ.get("DATA_ROOT") else None
    if root and not root.is_dir():
        raise UserError(f"DATA_ROOT is {root}, which is not a folder.")
    machine = [word for flag in _MACHINE_FLAGS if flag in flags for word in (flag, *flags.pop(flag))]
    overrides = [word for flag, values in flags.items() for word in (flag, *values)]
    weights = _starting_weights(args.starting_weights, paper)
    return Runner(root, args.output_dir.resolve(), overrides, machine, weights, args.report_only)


def _warnings(runner: Runner, paper: Published, outcomes: layout.Outcomes) -> list[str]:
    warnings = [f"{model} started from {file.name}." for model, file in runner.starting_weights.items()]
    if runner.overrides:
        warnings.insert(0, f"Not a reproduction: trained with {shlex.join(runner.overrides)}.")
    return [*warnings, *dict.fromkeys(layout.data_warnings(paper, outcomes))]


def _write(table: Table, stem: Path) -> None:
    write_text(stem.with_suffix(".md"), as_markdown(table))
    write_text(stem.with_suffix(".tex"), as_latex_document([table]))
    columns = [*(heading.replace("\n", " ") for heading in table.header), "warnings"]
    rows = [dict(zip(columns, [*row, " ".join(table.warnings)], strict=True)) for row in table.rows]
    write_csv(stem.with_suffix(".csv"), rows, columns)


def _plot(paper: Published, outcomes: layout.Outcomes, warnings: Sequence[str], folder: Path) -> None:
    for earlier in folder.glob("robustness_*.png"):
        earlier.unlink()
    for index, column in enumerate(paper.columns):
        by_model = {
            row.name: layout.only_dataset(outcome)
            for row in paper.rows
            if row.id in outcomes and isinstance(outcome := outcomes[row.id][index], Outcome)
        }
        for path in write_plots(column.dataset, by_model, folder, warnings):
            print(f"Curves: {path}")


def _reproduce(name: str, argv: Sequence[str]) -> int:
    paper = read_published(name)
    args, extra = _parser(name, paper).parse_known_args(argv)
    runner = _runner(args, extra, paper)
    outcomes: dict[str, list[Outcome | NotRun | None]] = {}
    for row in (row for row in paper.rows if row.id in args.rows):
        outcomes[row.id] = [None] * len(paper.columns)
        for index, column in enumerate(paper.columns):
            if column.dataset in args.datasets:
                try:
                    outcomes[row.id][index] = runner.outcome(row, layout.plan_of(row, column), paper.suite)
                except NotRun as reason:
                    outcomes[row.id][index] = reason.with_traceback(None)

    warnings = _warnings(runner, paper, outcomes)
    table = (layout.robustness_table if paper.suite else layout.score_table)(paper, outcomes, warnings)
    print_table(table)
    _write(table, runner.output_dir / name)
    if paper.suite:
        _plot(paper, outcomes, warnings, runner.output_dir / name)
    print(f"Saved as {runner.output_dir / name}.md, .tex and .csv")
    return int(any(isinstance(outcome, Failed) for own in outcomes.values() for outcome in own))


def reproduce(name: str, argv: Sequence[str] | None = None) -> int:
    """Run published/<name>.yaml. Missing data or methods give status 0, a failed command 1."""
    try:
        return _reproduce(name, sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        print("Interrupted. The same command continues from here.", file=sys.stderr)
        return 130
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
