"""The GPU benchmark's own code, at a toy size on whatever device there is. Nothing here judges speed."""

import pytest
import torch

from reproductions.benchmarks import gpu, timing

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def test_every_gpu_row_is_produced(monkeypatch):
    monkeypatch.setattr(gpu, "median_seconds", lambda *jobs, **_: timing.median_seconds(*jobs, repeats=1, warmups=0))
    monkeypatch.setattr(
        gpu,
        "seeded_model",
        lambda: gpu.catalog.OURS["HRGR"].build(backbone="test_resnet", pretrained="false", head_channels=8),
    )
    rows = [
        *gpu.adjacency(DEVICE, 1, 16),
        *gpu.operations(DEVICE, 1, 16),
        *gpu.inference(DEVICE, (1,), 64),
        *gpu.training(DEVICE, 1, 64, compiled=False),
    ]
    assert [row.target for row in rows if row.target] == [
        "2×",
        "10×",
        "5×",
        "5×",
        "4×",
        "4×",
        "4×",
        "half",
        "90%",
    ]


def test_unequal_outputs_are_not_timed():
    with pytest.raises(SystemExit, match="differs"):
        timing.require_equal("HRGR", torch.ones(3), torch.full((3,), 1.01), 1e-4)
