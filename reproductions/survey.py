"""Time the Python interface for each backbone and size, and each command on 1 and on 1,000 images."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

from hrgr_benco.benco import catalog
from hrgr_benco.config.settings import Settings
from hrgr_benco.data.geometry import Geometry
from hrgr_benco.data.synth import demo_photos, write_forgeries
from hrgr_benco.engine.checkpoints import Checkpoint
from hrgr_benco.engine.detector import Detector
from hrgr_benco.engine.world import choose_device
from reproductions.benchmarks.timing import literally, median_seconds
from tests.reference import seeded

MODELS = ("HRGR_Res18", "HRGR_InternT", "HRGR_Res50", "HRGR_EffB4", "HRGR_HRNet", "HRGR_DINO")
SIZES = ((256, 256), (512, 512), (1024, 1024), (352, 608))


def backbones() -> Iterator[str]:
    """One photo to its map, in seconds, and how many times longer the literal network takes."""
    yield "| Model | " + " | ".join(f"{width}×{height}" for height, width in SIZES) + " |\n" + "|---" * 5 + "|"
    device = choose_device("auto")
    for name in MODELS:
        spec = catalog.OURS[name]
        model = spec.build(pretrained="false").to(device).eval()
        detector = Detector(model, spec, Checkpoint({}, name, geometry=Geometry("native", 512)), Settings(), device)
        cells = []
        for size in SIZES:
            job = partial(detector, seeded.image(*size))
            (ours,) = median_seconds(job, repeats=3 if size[0] < 1024 else 1)
            (literal,) = median_seconds(literally(job), repeats=1, warmups=size[0] < 512)
            cells.append(f"{ours:.2f} s ({literal / ours:.1f}×)")
        yield f"| `{name}` | {' | '.join(cells)} |"


def commands() -> Iterator[str]:
    """Whole processes, start-up included, with HRGR_Res18 at 256 pixels."""
    yield "| Command | 1 image | 1,000 images |\n|---|---|---|"
    with tempfile.TemporaryDirectory() as folder:

        def run(words: str) -> str:
            start = time.perf_counter()
            command = [sys.executable, "-m", "hrgr_benco", *words.split()]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            return f"{time.perf_counter() - start:.1f} s"

        write_forgeries(demo_photos(), Path(folder, "few"), 20, seed=0, size=256)
        model = "--model HRGR_Res18 --pretrained false --image_size 256"
        run(f"train {model} --max_iters 1 --data_path few --output_dir run")
        for name, words in {
            "data synth": "data synth --count {n} --output_dir data{n}",
            "data check": "data check data{n}@tampered --output_dir check{n}",
            "data index": "data index data{n}@tampered --output index{n}.json",
            "predict": "predict --checkpoint run/best.pth data{n}/Tp --output_dir maps{n}",
            "test": "test --checkpoint run/best.pth --test_data_path data{n}@tampered --output_dir test{n}",
            "test --pred_dir": "test --pred_dir maps{n} --test_data_path data{n}@tampered --output_dir saved{n}",
            "compare": "compare test{n} saved{n} --output_dir report{n}",
        }.items():
            yield f"| `{name}` | {run(words.format(n=1))} | {run(words.format(n=1000))} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["backbones", "commands"])
    only = parser.parse_args().only
    print(f"torch {torch.__version__}, {choose_device('auto')}, {torch.get_num_threads()} threads")
    for table in (backbones, commands):
        if only in (None, table.__name__):
            print()
            for line in table():
                print(line, flush=True)
