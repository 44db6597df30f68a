"""`benco data`: check, index or synthesise a dataset."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hrgr_benco.cli.parsing import Parser
from hrgr_benco.errors import UserError, did_you_mean

_DATASET = "a dataset as downloaded, a Tp/ + Gt/ folder or a BenCo JSON list; may end in @train, @test, @tampered"
_ACTIONS = {
    "check": "report counts, defects, mask areas and leaks, with a contact sheet",
    "index": "write the pairing as a JSON list for stock BenCo",
    "synth": "make splice, copy-move and removal forgeries from photos",
}
_DEMO_SIZE = 256
_DUPLICATES_SHOWN = 5


def main(argv: Sequence[str]) -> int:
    action = argv[0] if argv else "--help"
    if action in ("-h", "--help"):
        listing = "\n".join(f"  {name}  {summary}" for name, summary in _ACTIONS.items())
        print(f"usage: benco data ACTION [flags]\n\n{listing}\n\n`benco data ACTION --help` lists its flags.")
        return 0
    if action not in _ACTIONS:
        raise UserError(f"Unknown action {action}: use check, index or synth.{did_you_mean(action, _ACTIONS)}")
    parser = Parser(prog=f"benco data {action}", description=_ACTIONS[action])
    return {"check": _check, "index": _index, "synth": _synth}[action](parser, argv[1:])


def _say(line: object, warning: bool = False) -> None:
    stream = sys.stderr if warning else sys.stdout
    # A file name need not be valid in the terminal's encoding.
    encoding = stream.encoding or "utf-8"
    print(str(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _check(parser: Parser, argv: Sequence[str]) -> int:
    parser.epilog = "Exits with 1 if any pair is unusable."
    parser.add_argument("path", help=_DATASET)
    parser.add_argument("--against", metavar="PATH", help="another dataset, to search for near-duplicates")
    parser.add_argument(
        "--output_dir",
        type=Path,
        default=Path("outputs/check"),
        help="for the contact sheet and the full report (default: %(default)s)",
    )
    args = parser.parse(argv)

    from hrgr_benco.data.images import write_png
    from hrgr_benco.data.outputs import file_names, refuse_among_images
    from hrgr_benco.data.sheet import contact_sheet
    from hrgr_benco.data.sources import open_sets
    from hrgr_benco.data.survey import survey
    from hrgr_benco.files import write_json

    sets = open_sets(args.path)
    other_sets = open_sets(args.against) if args.against else []
    refuse_among_images(args.output_dir, sets + other_sets)
    others = [survey(item, fingerprints=True) for item in other_sets]
    for problem in (problem for other in others for problem in other.usable.problems):
        _say(f"Not compared: {problem}", warning=True)

    unusable = 0
    for sample_set, name in zip(sets, file_names(sets), strict=True):
        found = survey(sample_set, fingerprints=bool(others))
        summary = found.summary()
        if others:
            summary |= {"against": args.against, "near_duplicates": found.duplicates_in(others)}
        _print_summary(sample_set.name, summary)
        if found.usable.samples:
            write_png(sheet := args.output_dir / f"{name}_sheet.png", contact_sheet(found.usable.samples))
            _say(f"  contact sheet: {sheet}")
        write_json(report := args.output_dir / f"{name}_check.json", summary)
        _say(f"  full report: {report}")
        unusable += summary["unusable"]
    return 1 if unusable else 0


def _print_summary(name: str, summary: dict[str, Any]) -> None:
    _say(f"{name} ({summary['layout']})")
    _say("  {tampered} tampered, {authentic} authentic, {unusable} unusable".format_map(summary))
    if sizes := summary["megapixels"]:
        _say("  megapixels: {min:.2f} to {max:.2f}, median {median:.2f}".format_map(sizes))
    if areas := summary["mask_area"]:
        _say("  mask area: {min:.2%} to {max:.2%}, median {median:.2%}".format_map(areas))
    for label, counts in summary["formats"].items():
        if counts:
            _say(f"  {label} formats: " + ", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    for correction in summary["corrections"]:
        _say(f"  corrected: {correction}")
    for problem in summary["problems"]:
        _say("  unusable: {path}: {cause}".format_map(problem))
    if 2 * summary["masks_over_half"] > summary["tampered"]:
        _say("  warning: most masks cover over half their image. See on the sheet whether they are inverted.")
    if accuracy := summary["format_leak"]:
        _say(f"  warning: the file format alone gives away the label ({accuracy:.0%} balanced accuracy).")
    if (duplicates := summary.get("near_duplicates")) is not None:
        total = summary["tampered"] + summary["authentic"]
        _say(f"  {len(duplicates)} of {total} images have a near-duplicate in {summary['against']}")
        for pair in duplicates[:_DUPLICATES_SHOWN]:
            _say("    {image} ~ {nearest} ({similarity:.2f})".format_map(pair))


def _index(parser: Parser, argv: Sequence[str]) -> int:
    parser.add_argument("path", help=_DATASET)
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.json", help="the list to write")
    for flag, meaning in (
        (
            "--turn_masks",
            "list an upright copy of CASIA v1's one sideways mask in place of the published file",
        ),
        ("--names_only", "do not open the files to see whether stock BenCo reads them correctly"),
        ("--overwrite", "replace a different file of that name"),
    ):
        parser.add_argument(flag, action="store_true", help=meaning)
    args = parser.parse(argv)

    from hrgr_benco.data.index import write_index
    from hrgr_benco.data.sources import open_sets

    options = {"turn_masks": args.turn_masks, "names_only": args.names_only, "overwrite": args.overwrite}
    indexes = write_index(open_sets(args.path), args.output, **options)
    for index in indexes:
        usable = index.usable
        tampered = sum(sample.mask is not None for sample in usable.samples)
        counts = f"{tampered} tampered, {len(usable.samples) - tampered} authentic"
        _say(f"Wrote {index.file}: {counts}, {len(usable.problems)} left out")
        unturned = tuple(f"{sample.image.name}:" for sample in index.unturned)
        for correction in usable.corrections:
            if not correction.startswith(unturned):
                _say(f"  corrected: {correction}")
        if index.copies:
            _say(f"  pairs that stock BenCo would misread: {len(index.copies)}, copied to {index.clean_folder}")
        for problem in usable.problems:
            _say(f"left out: {problem}", warning=True)
        for sample in index.unturned:
            _say(
                f"warning: {sample.mask} is listed as published, which is sideways. hrgr_benco turns it "
                "as it reads, but stock BenCo stops at it with a shape error. For stock BenCo, run this "
                "again with --turn_masks --overwrite, which lists an upright copy.",
                warning=True,
            )
    if len(indexes) > 1:
        _say(f"Wrote {args.output}, which names those lists")
    return 0


def _synth(parser: Parser, argv: Sequence[str]) -> int:
    parser.add_argument("photos", nargs="?", type=Path, help="a folder of photos (default: the demo's)")
    parser.add_argument("--output_dir", type=Path, required=True, help="a new folder for Tp/, Gt/ and Au/")
    parser.add_argument(
        "--count",
        type=_positive,
        default=300,
        help="forgeries; a third as many authentic images are added (300)",
    )
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same files (0)")
    parser.add_argument(
        "--image_size",
        "--size",
        type=_positive,
        help=f"cut square views of this side (default: whole photos, or {_DEMO_SIZE} for the demo's)",
    )
    parser.add_argument("--num_workers", "--workers", type=_positive, help="threads (one per core, up to 8)")
    args = parser.parse(argv)

    from hrgr_benco.data.parallel import WORKERS
    from hrgr_benco.data.synth import demo_photos, write_forgeries
    from hrgr_benco.data.vetting import readable_photos

    if args.photos is None:
        photos, size = demo_photos(), args.image_size or _DEMO_SIZE
    else:
        (photos, problems), size = readable_photos(args.photos), args.image_size
        for problem in problems:
            _say(f"left out: {problem}", warning=True)
    write_forgeries(photos, args.output_dir, args.count, args.seed, size, args.num_workers or WORKERS)
    _say(f"Wrote {args.count} forgeries, their masks and authentic images to {args.output_dir}")
    return 0


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text}")
    return int(text)
