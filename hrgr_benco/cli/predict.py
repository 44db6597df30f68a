"""`benco predict`."""

from hrgr_benco.cli.flags import read_settings
from hrgr_benco.config.settings import PredictSettings
from hrgr_benco.errors import UserError

USAGE = "predict --checkpoint C IMAGE_OR_FOLDER... --output_dir D [flags]"


def main(argv: list[str]) -> None:
    inputs: list[str] = []
    settings = read_settings(argv, PredictSettings, USAGE, inputs)
    if not inputs:
        raise UserError(f"Name at least one image or folder. Usage: benco {USAGE}")

    from hrgr_benco.engine.predict import run_predict

    if failures := run_predict(inputs, settings):
        raise UserError(f"{failures} image(s) could not be read; see above.")
