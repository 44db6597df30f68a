"""Running `benco` from tests."""

import json
import sys
from pathlib import Path

import torch

from hrgr_benco.cli import main

SMALL_HRGR = "--model HRGR_Res18 --head_channels 16 --pretrained false --image_size 32 --batch_size 2".split()  # noqa: SIM905
# A user's own model, with batch norm and dropout, so small that a run of it takes a moment.
TOY_MODULE = ["--import_module", str(Path(__file__).with_name("toy_model.py"))]
TOY = [
    "--model",
    "Toy",
    *TOY_MODULE,
    "--image_size",
    "32",
    "--batch_size",
    "2",
    "--lr",
    "0.01",
    "--device",
    "cpu",
]
PROGRAM = [sys.executable, "-m", "hrgr_benco"]


def benco(*words):
    return main([str(word) for word in words])


def results(folder):
    return json.loads((folder / "results.json").read_text())


def scores(folder):
    (only,) = results(folder)["datasets"].values()
    return only


def log(folder, event):
    lines = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"].startswith(event)]


def weights(path):
    return torch.load(path, weights_only=True)["model"]


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)
