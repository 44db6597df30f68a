"""Every kernel builds for real GPUs, whether or not one is present."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ops.paths import needs_triton

ROOT = Path(__file__).parents[2]
KERNELS = {
    "adjacency_forward",
    "voxel_adjacency_forward",
    "dcnv3_forward",
    "dcnv3_backward",
    "partition_forward",
    "partition_collect",
    "partition_backward",
    "spread_forward",
    "spread_backward",
}


@needs_triton
@pytest.mark.parametrize("architecture", ["86", "90"])
def test_kernels_compile_without_spills(architecture):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.ops.ahead_of_time", architecture]
    builds = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert {build["kernel"] for build in builds} == KERNELS
    for build in builds:
        assert build["spilled_bytes"] == 0, build
        assert build["shared_bytes"] <= 48 * 1024, build
        assert not build["uses_tf32"], build
