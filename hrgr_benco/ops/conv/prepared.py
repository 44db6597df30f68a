"""Rearranged weights, kept between inference calls for as long as the weight stays the same."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from hrgr_benco.ops.conv import onednn

Result = TypeVar("Result")

_cache = WeakIdKeyDictionary()


def _packed(result: Any) -> Any:
    """With every matrix in it packed for `onednn.product`, which is worth its cost only for repeated use."""
    if isinstance(result, Tensor):
        return onednn.pack(result) if result.ndim == 2 else result
    return [_packed(part) for part in result]


def prepared(weight: Tensor, training: bool, rearrange: Callable[..., Result], *arguments: Any) -> Result:
    """`rearrange(weight, *arguments)`, computed once outside training."""
    if training or weight.is_inference():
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
        results[key] = _packed(rearrange(weight.detach(), *arguments))
    return results[key]
