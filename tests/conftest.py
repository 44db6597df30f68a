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
