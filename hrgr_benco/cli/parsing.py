"""An argument parser whose errors are short and suggest the nearest flag."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from hrgr_benco.errors import UserError, did_you_mean


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # An abbreviation would silently take a model's own flag for one of ours.
        super().__init__(*args, **{**kwargs, "allow_abbrev": False})

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def parse(self, argv: Sequence[str]) -> argparse.Namespace:
        """Parse flags and positional arguments in any order, refusing unknown ones."""
        for word in argv:
            if word == "--":
                break
            flag = word.partition("=")[0]
            if flag.startswith("--") and flag not in self._option_string_actions:
                raise UserError(f"Unknown flag {flag}.{did_you_mean(flag, self._option_string_actions)}")
        return self.parse_intermixed_args(argv)
