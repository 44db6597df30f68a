import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

# Without a GPU the kernels run in Triton's interpreter, which must be chosen before Triton is imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
# Some versions of PyTorch refuse deterministic matrix products on CUDA without this.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real forgeries named by HRGR_DATA."""
    if not os.environ.get("HRGR_DATA"):
        pytest.skip("HRGR_DATA is not set")
    return Path(os.environ["HRGR_DATA"]).resolve()


@pytest.fixture(scope="session")
def forgeries(tmp_path_factory):
    """A Tp/ + Gt/ + Au/ folder of nine forgeries and three authentic images, 48 pixels a side."""
    from hrgr_benco.data.synth import demo_photos, write_forgeries

    folder = tmp_path_factory.mktemp("data") / "forgeries"
    write_forgeries(demo_photos()[:4], folder, count=9, seed=0, size=48, workers=1)
    return folder


@pytest.fixture(scope="session")
def trained(forgeries, tmp_path_factory):
    """The folder of a short run of HRGR_Res18, tested on its own training data."""
    from tests.commands import SMALL_HRGR, benco

    folder = tmp_path_factory.mktemp("runs") / "hrgr"
    data = ("--data_path", forgeries, "--test_data_path", forgeries)
    assert benco("train", *SMALL_HRGR, "--max_iters", 3, *data, "--output_dir", folder) == 0
    return folder


@pytest.fixture
def no_hub(monkeypatch):
    """Every download of weights fails, without touching the network."""

    def refuse(*args, **kwargs):
        raise ConnectionError("no network")

    monkeypatch.setattr("hrgr_benco.nn.backbones.hf_hub_download", refuse)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", refuse)
