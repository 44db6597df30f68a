"""Check that the fast paths compute the literal network, then time every speed target on this device."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    parser.add_argument("--rows", nargs="+", help="only these groups of rows; an unknown name lists them")
    arguments = parser.parse_args()

    import torch

    from reproductions.benchmarks import cpu, gpu, timing

    on_gpu = arguments.device == "cuda" or (not arguments.device and torch.cuda.is_available())
    groups = gpu.groups(torch.device("cuda")) if on_gpu else cpu.GROUPS
    if unknown := set(arguments.rows or ()) - set(groups):
        parser.error(f"unknown rows {', '.join(unknown)}; there are {', '.join(groups)}")
    timing.print_table(on_gpu, (row for name in arguments.rows or groups for row in groups[name]()))
