"""A fixed sparse matrix applied to the rows of a table, by `embedding_bag`, the CPU's fastest weighted gather."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F


class SparseRows:
    """Output row r is the sum over k of weights[r, k] · table[sources[r, k]], for a table of `table_rows` rows."""

    def __init__(self, sources: Tensor, offsets: Tensor, weights: Tensor, table_rows: int) -> None:
        self.sources, self.offsets, self.weights = sources.int(), offsets.int(), weights.float()
        self.table_rows = table_rows

    @classmethod
    def from_bags(cls, sources: Tensor, weights: Tensor, table_rows: int) -> "SparseRows":
        """From sources and weights that broadcast to (..., K). Entries of weight 0 are dropped."""
        sources, weights = (x.flatten(0, -2) for x in torch.broadcast_tensors(sources, weights))
        kept = weights != 0
        return cls(sources[kept], F.pad(kept.sum(1).cumsum(0), (1, 0)), weights[kept], table_rows)

    @cached_property
    def transposed(self) -> "SparseRows":
        rows = torch.repeat_interleave(self.offsets.diff())
        order = self.sources.argsort(stable=True)
        counts = torch.bincount(self.sources, minlength=self.table_rows)
        return SparseRows(rows[order], F.pad(counts.cumsum(0), (1, 0)), self.weights[order], len(self.offsets) - 1)

    def __call__(self, table: Tensor) -> Tensor:
        return F.embedding_bag(
            self.sources,
            table.detach().contiguous(),
            self.offsets,
            mode="sum",
            per_sample_weights=self.weights,
            include_last_offset=True,
        )
