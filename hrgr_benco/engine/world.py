"""The device, and the processes that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from hrgr_benco.errors import UserError

Item = TypeVar("Item")


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda", "mps") or (number and not number.isdigit()):
        raise UserError(f"--device is auto, cpu, cuda, cuda:N or mps, not {name}.")
    if kind == "cpu":
        return torch.device("cpu")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.get_device_module(kind).device_count():
        raise UserError(f"PyTorch finds no device {kind}:{index} here. Use --device cpu, or fewer processes.")
    return torch.device(kind, index)


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The first process prints and writes the shared files."""
        return self.rank == 0

    def gather(self, item: Item) -> list[Item]:
        """Every process's item, in rank order. Each process waits here for the others."""
        items: list[Any] = [item] * self.size
        if self.size > 1:
            distributed.all_gather_object(items, item)
        return items

    def say(self, message: str) -> None:
        if self.leads:
            print(message, flush=True)


@contextmanager
def out_of_memory_advice(advice: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        on_cpu = isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)
        if on_cpu or isinstance(error, torch.OutOfMemoryError):
            raise UserError(f"Out of memory. {advice}") from error
        raise


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    device = choose_device(device_name)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World(device)
        return
    # One process may take much longer than another over its share of a test set.
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=2))
    yield World(device, distributed.get_rank(), distributed.get_world_size())
    distributed.barrier()
    distributed.destroy_process_group()
