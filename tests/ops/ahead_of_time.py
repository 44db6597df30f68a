"""Compiles every kernel for one GPU architecture, without a GPU, and prints what each build uses as JSON.

It is a program of its own because Triton chooses between compiling and interpreting when it is imported.
The operations' own launch code runs, on the model's shapes, so the builds are the ones that a GPU would get.

    python -m tests.ops.ahead_of_time 90
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from hrgr_benco.ops.adjacency import kernels as adjacency
from hrgr_benco.ops.dcnv3 import kernels as dcnv3
from hrgr_benco.ops.partition import kernels as partition
from hrgr_benco.ops.spread import kernels as spread
from reproductions.benchmarks.voxel_adjacency import voxel_adjacency


def launch_everything():
    for function in (adjacency.region_adjacency, voxel_adjacency):
        function(torch.empty(1, 3, 128, 128, dtype=torch.int64), 448)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        for groups in (4, 8, 16, 32):
            values, offsets, logits = (torch.empty(1, 16, 16, groups * n, dtype=dtype) for n in (16, 18, 9))
            dcnv3.forward(values, offsets, logits, groups)
            dcnv3.backward(values, values, offsets, logits, groups)
        for side, cells, channels in ((128, 16, 64), (64, 11, 128), (32, 8, 256)):
            features = torch.empty(1, side, side, channels, dtype=dtype)
            # Under autocast the embedding stays in fp32.
            for embedding_dtype in {dtype, torch.float32}:
                embedding = torch.empty(1, side, side, 20, dtype=embedding_dtype)
                centres = torch.empty(1, cells**2, 20)
                nodes, labels, *saved = partition.forward(embedding, features, centres, cells, cells, 5)
                partition.backward(nodes, embedding, features, nodes, *saved, cells, cells)
            spread.forward(features, nodes.to(dtype), labels)
            spread.backward(features, labels, cells**2)


def resources(build):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(build.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", file.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "kernel": build.name,
        "registers": int(usage["REG"]),
        "spilled_bytes": int(usage["STACK"]) + int(usage["LOCAL"]),
        "shared_bytes": build.metadata.shared,
        "uses_tf32": "tf32" in build.asm["ptx"],
    }


def compile_everything(architecture):
    builds = {}

    def compile_instead(kernel, grid):
        def compile_for(*arguments, **constants):
            build = kernel.warmup(*arguments, grid=grid, **constants)
            builds[build.hash] = build

        return compile_for

    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        )
    )
    with patch.object(triton.JITFunction, "__getitem__", compile_instead):
        launch_everything()
    return list(builds.values())


if __name__ == "__main__":
    json.dump([resources(build) for build in compile_everything(int(sys.argv[1]))], sys.stdout)
