"""DCNv3 in PyTorch, as weighted look-ups in a zero-padded table.

The table has a row for each pixel and group. A bag is the 9 taps that make one row of the output. The four
corners of a tap lie a fixed number of rows apart, so one index serves four shifted views of the table.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from hrgr_benco.ops.precision import wide_dtype

# With two zeros on each side, a tap that is clamped to the border has neither a value nor a slope.
_PAD = 2
# On a CPU each thread's part of a chunk should stay in its cache. Elsewhere a chunk only bounds the memory.
_CPU_BAGS = 8192
_ACCELERATOR_BAGS = 1 << 19


class _Taps(NamedTuple):
    """Where a chunk of bags samples. The tensors are (bags, 9)."""

    bags: slice
    rows: Tensor  # of the upper left corners
    fraction_x: Tensor
    fraction_y: Tensor
    weights: Tensor

    def corner_weights(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Upper left, upper right, lower left, lower right."""
        lower = self.weights * self.fraction_y
        upper = self.weights - lower
        upper_right, lower_right = upper * self.fraction_x, lower * self.fraction_x
        return upper.sub_(upper_right), upper_right, lower.sub_(lower_right), lower_right


def _table(values: Tensor, groups: int) -> tuple[Tensor, tuple[int, ...]]:
    """The table, and how many rows each corner lies after the upper left one."""
    padded = F.pad(values.to(wide_dtype(values)), (0, 0, _PAD, _PAD, _PAD, _PAD)).contiguous()
    line = padded.shape[2] * groups
    return padded.view(-1, values.shape[3] // groups), (0, groups, line, line + groups)


def _chunk_bags(tensor: Tensor) -> int:
    return _CPU_BAGS * torch.get_num_threads() if tensor.is_cpu else _ACCELERATOR_BAGS


def _softmax(logits: Tensor) -> Tensor:
    """Along the last axis. PyTorch's own is not vectorised for one this short, and takes four times as long."""
    terms = (logits - logits.amax(-1, keepdim=True)).contiguous().mul_(math.log2(math.e)).exp2_()
    return terms.mul_(terms.sum(-1, keepdim=True).reciprocal_())


def _chunks(offsets: Tensor, logits: Tensor, groups: int, dtype: torch.dtype) -> Iterator[_Taps]:
    """The taps, some lines of the batch at a time."""
    batch, height, width, _ = offsets.shape
    line_rows = (width + 2 * _PAD) * groups
    image_rows = (height + 2 * _PAD) * line_rows
    integer = torch.int32 if batch * image_rows < 2**31 else torch.int64
    entry = torch.arange(groups * 9, dtype=integer, device=offsets.device)
    line = torch.arange(batch * height, dtype=integer, device=offsets.device).view(-1, 1, 1)
    column = torch.arange(width, dtype=integer, device=offsets.device).view(-1, 1)
    rest_x = column + (entry % 9 // 3 + (_PAD - 1))
    rest_y = line % height + (entry % 3 + (_PAD - 1))
    first_row = line // height * image_rows + entry // 9

    offsets, logits = offsets.flatten(0, 1), logits.flatten(0, 1)
    line_bags = width * groups
    step = max(1, _chunk_bags(offsets) // line_bags)
    for start in range(0, batch * height, step):
        lines = slice(start, start + step)
        pairs = offsets[lines].unflatten(2, (-1, 2)).movedim(3, 0)
        fractions = pairs.new_empty(pairs.shape, dtype=dtype).copy_(pairs)
        whole = fractions.floor()
        fractions -= whole
        # Clamped as integers, so that the rows are in the table whatever a NaN or an overflow turned into.
        x, y = whole.to(integer)
        x.add_(rest_x).clamp_(0, width + _PAD)
        y.add_(rest_y[lines]).clamp_(0, height + _PAD)
        rows = first_row[lines].add(x, alpha=groups).add_(y, alpha=line_rows).view(-1, 9)
        weights = _softmax(logits[lines].unflatten(2, (-1, 9)).to(dtype)).view(-1, 9)
        fraction_x, fraction_y = fractions.view(2, -1, 9)
        bags = slice(start * line_bags, (start + step) * line_bags)
        yield _Taps(bags, rows, fraction_x, fraction_y, weights)


def forward(values: Tensor, offsets: Tensor, logits: Tensor, groups: int) -> Tensor:
    table, shifts = _table(values, groups)
    output = values.new_empty(values.shape)
    output_rows = output.view(-1, table.shape[1])
    for taps in _chunks(offsets, logits, groups, table.dtype):
        a, b, c, d = (
            F.embedding_bag(taps.rows, table[shift:], mode="sum", per_sample_weights=weights)
            for shift, weights in zip(shifts, taps.corner_weights(), strict=True)
        )
        torch.add(a.add_(b), c.add_(d), out=output_rows[taps.bags])
    return output


def backward(
    grad: Tensor, values: Tensor, offsets: Tensor, logits: Tensor, groups: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of the values, offsets and logits."""
    table, shifts = _table(values, groups)
    grad = grad.to(table.dtype).contiguous().view(-1, table.shape[1])
    grad_table = torch.zeros_like(table)
    grad_offsets, grad_logits = offsets.new_empty(offsets.shape), logits.new_empty(logits.shape)
    for taps in _chunks(offsets, logits, groups, table.dtype):
        a, b, c, d = (_dots(table[shift:], taps.rows, grad[taps.bags]) for shift in shifts)
        upper_slope, lower_slope = b.sub_(a), d.sub_(c)
        upper, lower = a.addcmul_(upper_slope, taps.fraction_x), c.addcmul_(lower_slope, taps.fraction_x)
        slope_x, slope_y = upper_slope.lerp_(lower_slope, taps.fraction_y), lower.sub_(upper)
        weighted = upper.addcmul_(slope_y, taps.fraction_y).mul_(taps.weights)
        weighted.addcmul_(taps.weights, weighted.sum(1, keepdim=True), value=-1)
        grad_logits.view(-1, 9)[taps.bags] = weighted
        grad_offsets.view(-1, 9, 2)[taps.bags, :, 0] = slope_x.mul_(taps.weights)
        grad_offsets.view(-1, 9, 2)[taps.bags, :, 1] = slope_y.mul_(taps.weights)
        _add_to_table(grad_table, shifts, taps, grad[taps.bags])
    batch, height, width, channels = values.shape
    padded = grad_table.view(batch, height + 2 * _PAD, width + 2 * _PAD, channels)
    return values.new_empty(values.shape).copy_(padded[:, _PAD:-_PAD, _PAD:-_PAD]), grad_offsets, grad_logits


def _dots(table: Tensor, rows: Tensor, grad: Tensor) -> Tensor:
    """Each bag's gradient (bags, channels) times the rows that it looked up: (bags, 9)."""
    step = _chunk_bags(table) // 8  # The rows are far larger than a chunk's other temporaries.
    dots = grad.new_empty(len(rows), 1, 9)
    for some_rows, some_grad, some_dots in zip(rows.split(step), grad.split(step), dots.split(step), strict=True):
        looked_up = table.index_select(0, some_rows.flatten()).unflatten(0, some_rows.shape)
        torch.bmm(some_grad[:, None], looked_up.mT, out=some_dots)
    return dots[:, 0]


def _add_to_table(grad_table: Tensor, shifts: tuple[int, ...], taps: _Taps, grad: Tensor) -> None:
    """The transposed look-up. Sorted by row, the taps form bags again, so the sums have a fixed order."""
    rows, order = taps.rows.flatten().sort(stable=True)
    first = int(rows[0])
    counts = torch.bincount(rows - first)
    starts = counts.cumsum(0).sub_(counts)
    bags = torch.arange(len(grad), device=grad.device)[:, None].expand(-1, 9).flatten().index_select(0, order)
    for shift, weights in zip(shifts, taps.corner_weights(), strict=True):
        sorted_weights = weights.flatten().index_select(0, order)
        sums = F.embedding_bag(bags, grad, starts, mode="sum", per_sample_weights=sorted_weights)
        grad_table[first + shift : first + shift + len(sums)].add_(sums)
