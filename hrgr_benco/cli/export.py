"""`benco export`."""

from hrgr_benco.cli.flags import read_settings
from hrgr_benco.config.settings import ExportSettings

USAGE = "export --checkpoint C --output FILE.onnx [flags]"


def main(argv: list[str]) -> None:
    settings = read_settings(argv, ExportSettings, USAGE)

    from hrgr_benco.engine.export import run_export

    run_export(settings)
