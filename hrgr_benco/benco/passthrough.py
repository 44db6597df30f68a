"""BenCo's own `benco init` and `benco env`, whose program name we took over."""

import sys
from unittest import mock

from hrgr_benco.benco.quiet import quietly


def run_benco(argv: list[str]) -> None:
    with quietly():
        from IMDLBenCo.cli import main
    with mock.patch.object(sys, "argv", ["benco", *argv]):
        main()
