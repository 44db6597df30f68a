"""`benco robust`."""

from hrgr_benco.cli.flags import read_settings
from hrgr_benco.config.settings import RobustSettings

USAGE = "robust --checkpoint C --test_data_path P --output_dir D [flags]"


def main(argv: list[str]) -> None:
    settings = read_settings(argv, RobustSettings, USAGE)

    from hrgr_benco.engine.robust import run_robust

    run_robust(settings)
