"""`benco compare`: tables and an HTML report over several results."""

from collections.abc import Sequence
from pathlib import Path

from hrgr_benco.cli.parsing import Parser
from hrgr_benco.report.scores import SCORES


def _parser() -> Parser:
    parser = Parser(
        prog="benco compare",
        description="Compare results, with 95% intervals, in the terminal, Markdown, LaTeX, CSV and HTML.",
    )
    add = parser.add_argument
    add(
        "results",
        nargs="+",
        type=Path,
        metavar="RESULT_DIR",
        help="written by `benco test` or `benco robust`",
    )
    add("--output_dir", type=Path, required=True, help="gets report.html and the comparison* files")
    add("--labels", nargs="+", metavar="LABEL", help="a name for each folder (default: its model's name)")
    add("--datasets", nargs="+", metavar="NAME", help="compare only these test sets")
    add("--reference", metavar="LABEL", help="the model that paired differences subtract (default: the first)")
    add("--rank_by", choices=SCORES, default="f1", help="orders the rows and picks the cases (default: f1)")
    add(
        "--side_by_side",
        action="store_true",
        help="list results whose protocol or images differ, unranked, with the differences on every table",
    )
    add("--resamples", type=int, default=2000, help="bootstrap resamples (default: 2000)")
    add("--seed", type=int, default=0, help="of the resampling (default: 0)")
    add("--cases", type=int, default=4, help="images in each group of the gallery, 0 for none (default: 4)")
    return parser


def main(argv: Sequence[str]) -> None:
    parser = _parser()
    args = parser.parse(argv)
    for flag, least in (("resamples", 100), ("seed", 0), ("cases", 0)):
        if getattr(args, flag) < least:
            parser.error(f"--{flag} must be at least {least}")

    from hrgr_benco.report.comparison import compare
    from hrgr_benco.report.comparison_files import write_comparison
    from hrgr_benco.report.results import read_results

    comparison = compare(
        *read_results(args.results, args.labels, args.datasets),
        side_by_side=args.side_by_side,
        reference=args.reference,
        rank_by=args.rank_by,
        resamples=args.resamples,
        seed=args.seed,
    )
    write_comparison(comparison, args.output_dir, args.cases)
    print(f"Open {args.output_dir / 'report.html'}. The Markdown, LaTeX and CSV tables are beside it.")
