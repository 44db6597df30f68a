"""Rearranged weights, kept between inference calls for as long as the weight stays the same."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

Result = TypeVar("Result")

_cache = WeakIdKeyDictionary()


def prepared(weight: Tensor, rearrange: Callable[..., Result], *arguments: Any) -> Result:
    """`rearrange(weight, *arguments)`, computed once where a CPU runs without gradients."""
    if torch.compiler.is_compiling() or weight.device.type != "cpu" or weight.is_inference():
        return rearrange(weight, *arguments)
    if torch.is_grad_enabled():
        _cache.pop(weight, None)
        return rearrange(weight, *arguments)

    # Writes through `.data`, as weight averaging does them, leave the version alone, so values are compared too.
    stamp = (weight._version, weight.data_ptr(), weight.dtype)
    probe = weight[::7, ::13]
    entry = _cache.get(weight)
    if entry is None or entry[0] != stamp or not torch.equal(entry[1], probe):
        entry = _cache[weight] = (stamp, probe.clone(), {})
    results, key = entry[2], (rearrange, arguments)
    if key not in results:
        results[key] = rearrange(weight.detach(), *arguments)
    return results[key]
