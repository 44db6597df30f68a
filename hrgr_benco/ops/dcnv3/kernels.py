"""DCNv3 in Triton. A program takes a block of bags, a bag being one group of one pixel."""

# Triton reads a kernel's annotations as instructions, so only its constants have them.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from hrgr_benco.ops.launch import launch


@triton.jit
def _locate(height, width, GROUPS: tl.constexpr, CHANNELS: tl.constexpr, BAGS: tl.constexpr, LANES: tl.constexpr):
    """The image's first pixel; each bag's pixel, group and mask (BAGS,); its channels and mask (BAGS, LANES).

    What belongs to a whole bag stays one-dimensional: a (BAGS, 1) block would be loaded once per lane.
    """
    bag, lane = tl.program_id(0) * BAGS + tl.arange(0, BAGS), tl.arange(0, LANES)[None, :]
    pixel, group = bag // GROUPS, bag % GROUPS
    live = pixel < height * width
    first = tl.program_id(1).to(tl.int64) * height * width
    return first, pixel, group, live, group[:, None] * CHANNELS + lane, live[:, None] & (lane < CHANNELS)


@triton.jit
def _softmax_terms(logits, live):
    """Each bag's largest logit, and one over the sum of its exponentials."""
    largest = tl.load(logits, live, 0.0).to(tl.float32)
    for tap in tl.static_range(1, 9):
        largest = tl.maximum(largest, tl.load(logits + tap, live, 0.0).to(tl.float32))
    total = tl.zeros_like(largest)
    for tap in tl.static_range(9):
        total += tl.exp(tl.load(logits + tap, live, 0.0).to(tl.float32) - largest)
    return largest, 1.0 / total


@triton.jit
def _position(offset_pointer, rest, live):
    """The whole and fractional parts of a tap's position along one axis."""
    offset = tl.load(offset_pointer, live, 0.0).to(tl.float32)
    whole = tl.floor(offset)
    # An offset too large for an integer is outside the image. So is a NaN, which lives on in the fraction.
    return tl.where(tl.abs(whole) < 1e9, whole, -1e9).to(tl.int32) + rest, offset - whole


@triton.jit
def _corner(x, y, height, width, mask, PIXEL_STRIDE: tl.constexpr):
    """Where the pixel at (x, y) starts, and whether it exists."""
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return (y * width + x)[:, None] * PIXEL_STRIDE, mask & inside[:, None]


@triton.jit(do_not_specialize=["height", "width", "offsets_stride", "logits_stride"])
def dcnv3_forward(
    values, offsets, logits, output, height, width, offsets_stride, logits_stride,
    GROUPS: tl.constexpr, CHANNELS: tl.constexpr, BAGS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    STRIDE: tl.constexpr = GROUPS * CHANNELS
    first, pixel, group, live, channel, mask = _locate(height, width, GROUPS, CHANNELS, BAGS, LANES)
    values += first * STRIDE
    offsets += (first + pixel) * offsets_stride + group * 18
    logits += (first + pixel) * logits_stride + group * 9
    largest, scale = _softmax_terms(logits, live)

    total = tl.zeros((BAGS, LANES), tl.float32)
    for tap in range(9):
        x, fraction_x = _position(offsets + 2 * tap, pixel % width + tap // 3 - 1, live)
        y, fraction_y = _position(offsets + 2 * tap + 1, pixel // width + tap % 3 - 1, live)
        weight = tl.exp(tl.load(logits + tap, live, 0.0).to(tl.float32) - largest)
        for down in tl.static_range(2):
            for right in tl.static_range(2):
                start, inside = _corner(x + right, y + down, height, width, mask, STRIDE)
                share_x = fraction_x if right else 1 - fraction_x
                share_y = fraction_y if down else 1 - fraction_y
                value = tl.load(values + (start + channel), inside, 0.0).to(tl.float32)
                total += (weight * share_y * share_x)[:, None] * value
    tl.store(output + (first + pixel)[:, None] * STRIDE + channel, total * scale[:, None], mask)


@triton.jit(do_not_specialize=["height", "width", "offsets_stride", "logits_stride"])
def dcnv3_backward(
    values, offsets, logits, grad_output, grad_values, grad_offsets, grad_logits,
    height, width, offsets_stride, logits_stride,
    GROUPS: tl.constexpr, CHANNELS: tl.constexpr, BAGS: tl.constexpr, LANES: tl.constexpr,
):  # fmt: skip
    STRIDE: tl.constexpr = GROUPS * CHANNELS
    first, pixel, group, live, channel, mask = _locate(height, width, GROUPS, CHANNELS, BAGS, LANES)
    values += first * STRIDE
    grad_values += first * STRIDE
    offsets += (first + pixel) * offsets_stride + group * 18
    logits += (first + pixel) * logits_stride + group * 9
    largest, scale = _softmax_terms(logits, live)
    grad = tl.load(grad_output + (first + pixel)[:, None] * STRIDE + channel, mask, 0.0).to(tl.float32)

    # Each tap fills one column of these, so that they are stored once and side by side.
    taps = tl.arange(0, 16)[None, :]
    weights = tl.zeros((BAGS, 16), tl.float32)
    samples = tl.zeros((BAGS, 16), tl.float32)
    slopes_x = tl.zeros((BAGS, 16), tl.float32)
    slopes_y = tl.zeros((BAGS, 16), tl.float32)
    for tap in range(9):
        x, fraction_x = _position(offsets + 2 * tap, pixel % width + tap // 3 - 1, live)
        y, fraction_y = _position(offsets + 2 * tap + 1, pixel // width + tap % 3 - 1, live)
        weight = tl.exp(tl.load(logits + tap, live, 0.0).to(tl.float32) - largest) * scale
        sample = tl.zeros((BAGS, LANES), tl.float32)
        slope_x = tl.zeros((BAGS, LANES), tl.float32)
        slope_y = tl.zeros((BAGS, LANES), tl.float32)
        for down in tl.static_range(2):
            for right in tl.static_range(2):
                start, inside = _corner(x + right, y + down, height, width, mask, STRIDE)
                share_x = fraction_x if right else 1 - fraction_x
                share_y = fraction_y if down else 1 - fraction_y
                value = tl.load(values + (start + channel), inside, 0.0).to(tl.float32)
                sample += (share_y * share_x)[:, None] * value
                slope_x += (2 * right - 1) * share_y[:, None] * value
                slope_y += (2 * down - 1) * share_x[:, None] * value
                share = (weight * share_y * share_x)[:, None]
                tl.atomic_add(grad_values + (start + channel), share * grad, inside, sem="relaxed")
        weights = tl.where(taps == tap, weight[:, None], weights)
        samples = tl.where(taps == tap, tl.sum(sample * grad, 1, keep_dims=True), samples)
        slopes_x = tl.where(taps == tap, tl.sum(slope_x * grad, 1, keep_dims=True), slopes_x)
        slopes_y = tl.where(taps == tap, tl.sum(slope_y * grad, 1, keep_dims=True), slopes_y)

    entry, stored = ((first + pixel) * GROUPS + group)[:, None] * 9 + taps, live[:, None] & (taps < 9)
    tl.store(grad_logits + entry, weights * (samples - tl.sum(weights * samples, 1, keep_dims=True)), stored)
    tl.store(grad_offsets + 2 * entry, weights * slopes_x, stored)
    tl.store(grad_offsets + 2 * entry + 1, weights * slopes_y, stored)


def _pixel_rows(maps: Tensor) -> Tensor:
    """(B, H, W, C) as (B·H·W, C) with adjacent channels. A slice of channels is not copied."""
    pixels = maps.flatten(0, 2)
    return pixels if pixels.stride(1) == 1 else pixels.contiguous()


def _launch(
    kernel: triton.JITFunction,
    values: Tensor,
    offsets: Tensor,
    logits: Tensor,
    *others: Tensor,
    groups: int,
    per_thread: int,
) -> None:
    batch, height, width, channels = values.shape
    offsets, logits = _pixel_rows(offsets), _pixel_rows(logits)
    lanes = triton.next_power_of_2(channels // groups)
    bags = max(1, 128 * per_thread // max(lanes, 16))
    launch(
        kernel, (triton.cdiv(height * width * groups, bags), batch),
        values.contiguous(), offsets, logits, *others, height, width, offsets.stride(0), logits.stride(0),
        GROUPS=groups, CHANNELS=channels // groups, BAGS=bags, LANES=lanes, num_warps=4, num_stages=1,
    )  # fmt: skip


def forward(values: Tensor, offsets: Tensor, logits: Tensor, groups: int) -> Tensor:
    output = values.new_empty(values.shape)
    # One 16-byte load per thread and corner.
    _launch(dcnv3_forward, values, offsets, logits, output, groups=groups, per_thread=16 // values.element_size())
    return output


def backward(
    grad: Tensor, values: Tensor, offsets: Tensor, logits: Tensor, groups: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the values, offsets and logits."""
    grad_values = values.new_zeros(values.shape, dtype=torch.float32)
    grad_offsets, grad_logits = offsets.new_empty(offsets.shape), logits.new_empty(logits.shape)
    # One 16-byte atomic addition per thread and corner.
    others = grad.contiguous(), grad_values, grad_offsets, grad_logits
    _launch(dcnv3_backward, values, offsets, logits, *others, groups=groups, per_thread=4)
    return grad_values.to(values.dtype), grad_offsets, grad_logits
