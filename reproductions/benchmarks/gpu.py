"""The GPU rows. The baseline is the literal network in eager fp32 on the reference operations."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from hrgr_benco.benco import catalog
from hrgr_benco.benco.inference import Inference
from hrgr_benco.config.settings import TrainSettings
from hrgr_benco.engine.learner import Learner
from hrgr_benco.engine.loading import make_loader, to_device
from hrgr_benco.engine.world import World
from hrgr_benco.ops.adjacency import region_adjacency
from hrgr_benco.ops.dcnv3 import dcnv3
from hrgr_benco.ops.partition import home_cells, partition
from reproductions.benchmarks.timing import (
    Row,
    literally,
    median_seconds,
    require_equal,
    seeded_batch,
    seeded_model,
    speedup,
)

SPEC = catalog.OURS["HRGR_InternT"]


def _without_cudnn(job: Callable[[], object]) -> Callable[[], object]:
    return torch.backends.cudnn.flags(enabled=False)(job)


def _time_and_memory(job: Callable[[], object], repeats: int) -> tuple[float, float]:
    """Median seconds, and peak gigabytes. The first calls, which compile and tune, count for neither."""
    median_seconds(job, repeats=1, warmups=1)
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    (seconds,) = median_seconds(job, repeats=repeats, warmups=0)
    return seconds, torch.cuda.max_memory_allocated() / 1e9


def _training_step(device: torch.device, bf16: bool, compiled: bool) -> Callable[[dict[str, Tensor]], None]:
    learner = Learner(seeded_model().to(device).train(), SPEC, TrainSettings(), World(device), bf16, compiled)

    def step(batch: dict[str, Tensor]) -> None:
        learner(**batch)["backward_loss"].backward()
        learner.step(1e-6, wants_to_stop=False)
        learner.optimizer.zero_grad()

    return step


def _loader_share(step: Callable[[dict[str, Tensor]], None], device: torch.device, count: int, side: int) -> float:
    """Seconds per step when batches come from CASIA-size files."""
    from hrgr_benco.benco.datasets import TrainingStream
    from hrgr_benco.data.geometry import Geometry
    from hrgr_benco.data.sources import open_sets
    from hrgr_benco.data.synth import demo_photos, write_forgeries

    with tempfile.TemporaryDirectory() as folder:
        write_forgeries(demo_photos(), Path(folder), 40, seed=0, size=320)
        stream = TrainingStream([open_sets(folder)[0].samples], SPEC, Geometry("square", side), "paper", seed=0)
        stamps = []
        for batch in make_loader(stream, range(6 * count**2), count, None, device):
            step(to_device(batch, device))
            stamps.append(time.perf_counter())
    settled = stamps[len(stamps) // 3 :]  # After the batches that were loaded ahead.
    return (settled[-1] - settled[0]) / (len(settled) - 1)


def training(device: torch.device, count: int, side: int, compiled: bool) -> Iterator[Row]:
    image, mask = (x.to(device) for x in seeded_batch(count, side))
    batch = {"image": image, "mask": mask, "shape_mask": torch.ones_like(mask)}
    literal = literally(partial(_training_step(device, bf16=False, compiled=False), batch))
    baseline, baseline_memory = _time_and_memory(literal, 3)
    as_benco, _ = _time_and_memory(_without_cudnn(literal), 1)
    del literal
    step = _training_step(device, bf16=True, compiled=compiled)
    ours, memory = _time_and_memory(partial(step, batch), count)
    work = f"Training step, {side}×{side}, batch {count}, bf16{', compiled' * compiled}"
    yield speedup(work, ours, baseline, "literal", 4)
    yield speedup("The same, against cuDNN off", ours, as_benco, "literal")
    yield Row(
        "Its peak memory",
        f"{memory:.1f} GB; literal {baseline_memory:.1f} GB",
        "half",
        2 * memory <= baseline_memory,
    )
    busy = ours / _loader_share(step, device, count, side)
    yield Row("Its speed when fed by the loader", f"{busy:.0%}", "90%", busy >= 0.9)


@torch.no_grad()
def inference(device: torch.device, counts: tuple[int, ...], side: int) -> Iterator[Row]:
    model = seeded_model().to(device).eval()
    for count in counts:
        image = seeded_batch(count, side)[0].to(device)
        inputs = {"image": image, "shape": torch.full((count, 2), side)}
        fp32, bf16 = (partial(Inference(model, half), **inputs) for half in (False, True))
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            require_equal("HRGR", fp32()["pred_mask"].values, literally(fp32)()["pred_mask"].values, 5e-3)
        literal, as_benco, *ours = median_seconds(literally(fp32), _without_cudnn(literally(fp32)), fp32, bf16)
        for name, seconds in zip(("fp32", "bf16"), ours, strict=True):
            yield speedup(f"Inference, batch {count}, {name}", seconds, literal, "literal", 4)
        yield speedup("The same, against cuDNN off", ours[1], as_benco, "literal")


def adjacency(device: torch.device, count: int, side: int) -> Iterator[Row]:
    from reproductions.benchmarks.voxel_adjacency import voxel_adjacency

    levels = [home_cells((side, side), (n, n), device) + first for n, first in ((16, 0), (11, 256), (8, 384))]
    # Wavy borders, as learned regions have.
    wave = (3 * torch.sin(torch.arange(side, device=device) / 3)).long()
    columns = (torch.arange(side, device=device) + wave[:, None]).clamp(0, side - 1)
    labels = torch.stack([level.gather(1, columns) for level in levels]).repeat(count, 1, 1, 1)
    ours, by_voxel = (partial(function, labels, 448) for function in (region_adjacency, voxel_adjacency))
    for other in (by_voxel, literally(ours)):
        require_equal("The adjacency", ours(), other(), 0)
    times = median_seconds(ours, by_voxel, literally(ours), repeats=5 * count)
    yield speedup("Adjacency, 448 nodes", times[0], times[1], "a thread per voxel", 2)
    yield speedup("The same", times[0], times[2], "reference", 10)


def operations(device: torch.device, count: int, side: int) -> Iterator[Row]:
    source = torch.empty(count * side**2 * 400, device=device)
    (copying,) = median_seconds(source.clone)
    bytes_per_second = 2 * source.nbytes / copying

    def maps(*widths: int) -> list[Tensor]:
        return [torch.randn(count, side, side, width, device=device, requires_grad=True) for width in widths]

    cases = {
        "DCNv3": (lambda *x: dcnv3(*x, 4), maps(64, 72, 36)),
        "Partition": (
            lambda *x: partition(*(t.permute(0, 3, 1, 2) for t in x), (side // 8,) * 2).nodes,
            maps(20, 64),
        ),
    }
    for name, (operation, inputs) in cases.items():

        def both_passes(operation: Callable[..., Tensor] = operation, inputs: list[Tensor] = inputs) -> list[Tensor]:
            output = operation(*inputs)
            return [output, *torch.autograd.grad(output, inputs, output.detach())]

        for found, expected in zip(both_passes(), literally(both_passes)(), strict=True):
            require_equal(name, found, expected, 2e-2)
        ours, reference = median_seconds(both_passes, literally(both_passes), repeats=count)
        yield speedup(f"{name}, forward and backward", ours, reference, "reference", 5)
        # Inputs are read in each pass and their gradients written; the output is written and its gradient read.
        floor = (3 * sum(x.nbytes for x in inputs) + 2 * both_passes()[0].nbytes) / bytes_per_second
        yield Row("Its bandwidth floor, at the speed of a copy", f"{floor / ours:.0%} of its time")


def groups(device: torch.device) -> dict[str, Callable[[], Iterator[Row]]]:
    torch.backends.cudnn.benchmark = True
    return {
        "adjacency": partial(adjacency, device, 10, 128),
        "operations": partial(operations, device, 10, 128),
        "inference": partial(inference, device, (1, 16), 512),
        "training": partial(training, device, 10, 512, compiled=False),
        "compiled_training": partial(training, device, 10, 512, compiled=True),
    }
