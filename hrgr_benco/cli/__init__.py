"""The `benco` program. Each command is a module with `main(argv)` that imports what it needs when it runs."""

import importlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from hrgr_benco import __version__
from hrgr_benco.errors import UserError, did_you_mean

COMMANDS = {
    "train": "train a model, or run the demo when no data is given",
    "test": "score a checkpoint, or saved maps, on test sets",
    "predict": "find the tampered pixels of photos",
    "robust": "score a checkpoint on degraded copies of a test set",
    "compare": "tables and an HTML report over several results",
    "data": "check, index or synthesise a dataset",
    "export": "write a checkpoint as ONNX",
    "models": "list the models, or one model's flags",
}
BENCO_COMMANDS = {
    "init": "BenCo's own: write its template scripts here",
    "env": "BenCo's own: describe the environment",
}


def _usage() -> str:
    listing = "\n".join(f"  {name:<9}{summary}" for name, summary in (COMMANDS | BENCO_COMMANDS).items())
    return (
        f"usage: benco COMMAND [flags]\n\n{listing}\n\n"
        "`benco COMMAND --help` lists a command's flags. Add --traceback to see where an error arose."
    )


def _warn_if_benco_is_not_ours() -> None:
    """IMDLBenCo installs a program of the same name, and whichever package was installed last has it."""
    program = Path(sys.executable).with_name("benco")
    if program.is_file() and b"IMDLBenCo.cli" in program.read_bytes():
        print("`benco` is IMDLBenCo's own program here. Install hrgr_benco again to make it ours.", file=sys.stderr)


def _run(argv: list[str]) -> int:
    command = argv[0] if argv else "--help"
    if command in ("-h", "--help"):
        print(_usage())
    elif command in ("-v", "--version"):
        print(f"hrgr_benco {__version__}")
    elif command in COMMANDS:
        return importlib.import_module(f"{__name__}.{command}").main(argv[1:]) or 0
    elif command in BENCO_COMMANDS:
        from hrgr_benco.benco.passthrough import run_benco

        run_benco(argv)
    else:
        raise UserError(f"Unknown command {command}.{did_you_mean(command, COMMANDS | BENCO_COMMANDS)}")
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    _warn_if_benco_is_not_ours()
    if "--traceback" in words:
        words.remove("--traceback")
        return _run(words)
    try:
        return _run(words)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except Exception as error:
        print(f"error: {type(error).__name__}: {error}\nAdd --traceback to see where.", file=sys.stderr)
    return 1
