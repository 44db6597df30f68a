import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real forgeries named by HRGR_DATA."""
    if not os.environ.get("HRGR_DATA"):
        pytest.skip("HRGR_DATA is not set")
    return Path(os.environ["HRGR_DATA"]).resolve()
