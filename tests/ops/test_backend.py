import subprocess
import sys
from pathlib import Path

import pytest
import torch

from hrgr_benco.errors import UserError
from hrgr_benco.ops.backend import backend_for, use_backend
from tests.ops.paths import GPU, KERNEL_DEVICE, needs_triton


@pytest.fixture(autouse=True)
def no_choice(monkeypatch):
    monkeypatch.delenv("HRGR_BACKEND", raising=False)


@needs_triton
def test_the_default_follows_the_device():
    assert backend_for(torch.zeros(1)) == "torch"
    assert backend_for(torch.zeros(1, device=KERNEL_DEVICE)) == ("triton" if GPU else "torch")


def test_code_beats_the_environment_and_is_undone_after_an_error(monkeypatch):
    monkeypatch.setenv("HRGR_BACKEND", "reference")
    with pytest.raises(KeyError), use_backend("torch"):
        assert backend_for(torch.zeros(1)) == "torch"
        raise KeyError
    assert backend_for(torch.zeros(1)) == "reference"


def test_a_mistyped_backend_suggests_the_nearest(monkeypatch):
    monkeypatch.setenv("HRGR_BACKEND", "pytorch")
    with pytest.raises(UserError, match=r"HRGR_BACKEND is 'pytorch'.*Did you mean torch"):
        backend_for(torch.zeros(1))
    with pytest.raises(UserError, match="Did you mean triton"), use_backend("tritno"):
        pass


@needs_triton
def test_triton_refuses_a_cpu_and_leaves_fp64_to_pytorch(monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    with use_backend("triton"):
        assert backend_for(torch.zeros(1, dtype=torch.float64)) == "torch"
        with pytest.raises(UserError, match="needs a CUDA device"):
            backend_for(torch.zeros(1))


@needs_triton
def test_a_launch_that_cannot_work_is_an_error():
    from hrgr_benco.ops.launch import launch
    from hrgr_benco.ops.spread.kernels import spread_forward

    small = torch.zeros(1, 1, device=KERNEL_DEVICE)
    with pytest.raises(RuntimeError, match=r"(?s)spread_forward failed.*HRGR_BACKEND=torch"):
        launch(spread_forward, (1,), small)
    with pytest.raises(ValueError, match="too large"):
        launch(spread_forward, (1,), small.expand(1, 2**31))
    with pytest.raises(ValueError, match="one device"):
        launch(spread_forward, (1,), small, small.to("meta"))


def test_operations_run_without_triton_and_benco():
    program = """
import sys
sys.modules["triton"] = sys.modules["IMDLBenCo"] = None
import torch
from hrgr_benco.ops import adjacency, dcnv3, partition
maps = torch.ones(1, 2, 2, 18)
nodes, labels = partition.partition(maps, maps, (1, 2))
partition.spread(maps, nodes, labels)
adjacency.region_adjacency(labels[None], 2)
dcnv3.dcnv3(maps, maps, maps[..., :9], 1)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
