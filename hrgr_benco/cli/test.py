"""`benco test`."""

from hrgr_benco.cli.flags import read_settings
from hrgr_benco.config.settings import TestSettings

USAGE = "test (--checkpoint C | --pred_dir D) --test_data_path P --output_dir D [flags]"


def main(argv: list[str]) -> None:
    settings = read_settings(argv, TestSettings, USAGE)

    from hrgr_benco.engine.testing import run_test

    run_test(settings)
