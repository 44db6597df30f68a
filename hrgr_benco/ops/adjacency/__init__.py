"""Which regions touch, within a level and between neighbouring levels."""

from types import ModuleType

import torch
from torch import Tensor

from hrgr_benco.ops.adjacency import pytorch, reference
from hrgr_benco.ops.backend import backend_for, is_exporting


def region_adjacency(labels: Tensor, num_nodes: int) -> Tensor:
    """Join the nodes that meet in a 3×3×3 window of a stack of label maps.

    labels: integers (B, L, H, W). A label outside [0, num_nodes) belongs to no node.
    Returns bool (B, num_nodes, num_nodes), symmetric. A node in the stack is adjacent to itself, and one
    that is absent has no edges.
    """
    if labels.ndim != 4 or labels.is_floating_point() or num_nodes < 1:
        raise ValueError(
            "region_adjacency needs integer labels (B, L, H, W) and at least one node, "
            f"not {labels.dtype} {tuple(labels.shape)} and {num_nodes}."
        )
    backend = backend_for(labels)
    if is_exporting():
        return pytorch.region_adjacency(labels, num_nodes)
    if backend == "reference":
        return reference.region_adjacency(labels, num_nodes)
    return _region_adjacency(labels, num_nodes, backend)


def _implementation(backend: str) -> ModuleType:
    if backend == "torch":
        return pytorch
    from hrgr_benco.ops.adjacency import kernels

    return kernels


@torch.library.custom_op("hrgr::region_adjacency", mutates_args=())
def _region_adjacency(labels: Tensor, num_nodes: int, backend: str) -> Tensor:
    return _implementation(backend).region_adjacency(labels, num_nodes)


@_region_adjacency.register_fake
def _(labels: Tensor, num_nodes: int, backend: str) -> Tensor:
    return labels.new_empty(labels.shape[0], num_nodes, num_nodes, dtype=torch.bool)
