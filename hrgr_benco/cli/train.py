"""`benco train`."""

from hrgr_benco.cli.flags import read_flags
from hrgr_benco.config.recipes import load_recipe
from hrgr_benco.config.settings import TrainSettings, merge, validate

USAGE = "train --model NAME [--config RECIPE] [--data_path P] [flags]"


def main(argv: list[str]) -> int:
    flags = read_flags(argv, TrainSettings, USAGE)
    values = merge(TrainSettings, load_recipe(flags["config"]) if "config" in flags else {}, flags)
    validate(TrainSettings, values)

    from hrgr_benco.engine.train import run_train

    return run_train(values)
