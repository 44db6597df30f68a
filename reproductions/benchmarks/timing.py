"""Timing, equality checks and the table that both benchmarks print."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import torch

from hrgr_benco.nn.hrgr import HRGR
from hrgr_benco.nn.weights import load_strictly, rename_release_keys
from hrgr_benco.ops.backend import use_backend
from tests.reference import seeded


class Row(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool | None = None


def median_seconds(*jobs: Callable[[], object], repeats: int = 7, warmups: int = 1) -> list[float]:
    """Each job's median time. Jobs take turns, so that a change in the machine's speed hits them alike."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(warmups + repeats):
        for job, seconds in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds[warmups:]) for seconds in times]


def literally(job: Callable[[], object]) -> Callable[[], object]:
    """`job` on the reference operations."""

    def run() -> object:
        with use_backend("reference"):
            return job()

    return run


def require_equal(what: str, ours: torch.Tensor, expected: torch.Tensor, tolerance: float) -> float:
    error = float((ours.detach().float() - expected.detach().float()).norm() / expected.detach().float().norm())
    if not error <= tolerance:
        raise SystemExit(f"{what} differs from its reference by {error:.1e} (relative L2), so it is not timed.")
    return error


def speedup(work: str, ours: float, baseline: float, name: str, target: float | None = None) -> Row:
    measured = f"{ours * 1e3:.3g} ms; {name} {baseline * 1e3:.4g} ms; {baseline / ours:.1f}×"
    return Row(work, measured, f"{target}×" if target else "", baseline / ours >= target if target else None)


def seeded_model() -> HRGR:
    """HRGR_InternT with the weights of the recorded outputs, whose offsets and regions are far from the grid."""
    model = HRGR(pretrained="false")
    load_strictly(model, rename_release_keys(seeded.state_dict()), "the seeded weights")
    return model


def seeded_batch(count: int, side: int = 512) -> tuple[torch.Tensor, torch.Tensor]:
    pictures = [seeded.image(side, side, seed) for seed in range(count)]
    return torch.cat([*map(seeded.network_input, pictures)]), torch.cat([*map(seeded.target, pictures)]).float()


def print_table(on_gpu: bool, rows: Iterable[Row]) -> None:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    processor = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "CPU")
    hardware = torch.cuda.get_device_name() if on_gpu else f"{processor}, {torch.get_num_threads()} threads"
    print(f"{hardware}, torch {torch.__version__}\n\n| Work | Measured | Target | Met |\n|---|---|---|---|")
    for row in rows:
        met = "" if row.met is None else "yes" if row.met else "no"
        print(f"| {row.work} | {row.measured} | {row.target} | {met} |", flush=True)
