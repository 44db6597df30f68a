"""Mapping back in Triton. Maps here are (B, H, W, C)."""

# Triton reads a kernel's annotations as instructions, so only its constants have them.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from hrgr_benco.ops.launch import launch

_PIXELS = 32
_SIDE = 8
_LANES = 64


@triton.jit(do_not_specialize=["area", "num_nodes"])
def spread_forward(
    features, nodes, labels, output, area, num_nodes, channels, PIXELS: tl.constexpr, LANES: tl.constexpr
):
    image = tl.program_id(1).to(tl.int64)
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)
    channel = tl.program_id(2) * LANES + tl.arange(0, LANES)[None, :]
    mask = (pixel < area)[:, None] & (channel < channels)
    label = tl.load(labels + image * area + pixel, pixel < area, -1)[:, None]
    known = (label >= 0) & (label < num_nodes)
    node = tl.load(nodes + (image * num_nodes + label) * channels + channel, mask & known, 0.0)
    entry = (image * area + pixel)[:, None] * channels + channel
    total = tl.load(features + entry, mask, 0.0).to(tl.float32) + node.to(tl.float32)
    tl.store(output + entry, tl.where(known, total, float("nan")), mask)


@triton.jit(do_not_specialize=["height", "width", "num_nodes"])
def spread_backward(
    grad_output,
    labels,
    grad_nodes,
    height,
    width,
    num_nodes,
    channels,
    SIDE: tl.constexpr,
    LANES: tl.constexpr,
):
    """A square of pixels holds few regions, so each is summed here and costs one atomic addition."""
    image, across = tl.program_id(1).to(tl.int64), tl.cdiv(width, SIDE)
    y = tl.program_id(0) // across * SIDE + tl.arange(0, SIDE * SIDE) // SIDE
    x = tl.program_id(0) % across * SIDE + tl.arange(0, SIDE * SIDE) % SIDE
    pixel, live = (image * height + y) * width + x, (y < height) & (x < width)
    channel = tl.program_id(2) * LANES + tl.arange(0, LANES)
    mask = live[:, None] & (channel < channels)[None, :]
    grad = tl.load(grad_output + pixel[:, None] * channels + channel[None, :], mask, 0.0).to(tl.float32)
    label = tl.load(labels + pixel, live, -1)
    waiting = tl.where((label >= 0) & (label < num_nodes), label, num_nodes).to(tl.int32)
    node = tl.min(waiting, 0)
    while node < num_nodes:
        total = tl.sum(tl.where((waiting == node)[:, None], grad, 0.0), 0)
        row = grad_nodes + (image * num_nodes + node) * channels
        tl.atomic_add(row + channel, total, channel < channels, sem="relaxed")
        node = tl.min(tl.where(waiting > node, waiting, num_nodes), 0)


def forward(features: Tensor, nodes: Tensor, labels: Tensor) -> Tensor:
    batch, height, width, channels = features.shape
    output = features.new_empty(features.shape, dtype=torch.promote_types(features.dtype, nodes.dtype))
    launch(
        spread_forward, (triton.cdiv(height * width, _PIXELS), batch, triton.cdiv(channels, _LANES)),
        features.contiguous(), nodes.contiguous(), labels.long().contiguous(), output,
        height * width, nodes.shape[1], channels, PIXELS=_PIXELS, LANES=_LANES, num_warps=4,
    )  # fmt: skip
    return output


def backward(grad: Tensor, labels: Tensor, num_nodes: int) -> Tensor:
    """The gradient of the nodes, (B, N, C) in fp32."""
    batch, height, width, channels = grad.shape
    grad_nodes = grad.new_zeros(batch, num_nodes, channels, dtype=torch.float32)
    squares = triton.cdiv(height, _SIDE) * triton.cdiv(width, _SIDE)
    launch(
        spread_backward, (squares, batch, triton.cdiv(channels, _LANES)),
        grad.contiguous(), labels.long().contiguous(), grad_nodes, height, width, num_nodes, channels,
        SIDE=_SIDE, LANES=_LANES, num_warps=4,
    )  # fmt: skip
    return grad_nodes
