"""A scoring as the dynamic programme's kernels take it, and how wide their cells must be."""

from dataclasses import dataclass, replace

import numpy as np

from hpcsuite.workloads.lcs.engine.blocks import Alphabet, Integers
from hpcsuite.workloads.lcs.engine.programs import Recurrence
from hpcsuite.workloads.lcs.scoring import Weights


@dataclass(frozen=True)
class Rules:
    """As kernels/dynamic.h has them. Global scores have the gap's extension taken out of every step."""

    recurrence: Recurrence
    open: int
    extend: int
    free_top: bool
    free_left: bool
    match: int
    mismatch: int
    table: Integers | None

    @classmethod
    def of(cls, weights: Weights, alphabet: Alphabet) -> "Rules":
        taken_out = weights.gap_extend if weights.mode == "global" else 0
        extend = weights.gap_extend - taken_out
        # Two gaps are as good as any worse substitution.
        worst = 2 * (weights.gap_open + extend)
        table = None
        if weights.matrix:
            symbols = np.insert(alphabet.symbols, 0, 0)
            table = np.maximum(weights.table(symbols, symbols) - 2 * taken_out, worst)
        match, mismatch = (max(score - 2 * taken_out, worst) for score in (weights.match, weights.mismatch))
        is_linear = weights.mode == "global" and weights.gap_open == 0
        recurrence: Recurrence = "LOCAL" if weights.mode == "local" else "LINEAR" if is_linear else "AFFINE"
        free_top, free_left = weights.mode != "global", weights.mode in ("semiglobal", "local")
        return cls(recurrence, weights.gap_open, extend, free_top, free_left, match, mismatch, table)

    def transposed(self) -> "Rules":
        table = None if self.table is None else self.table.T
        return replace(self, free_top=self.free_left, free_left=self.free_top, table=table)

    def packed(self, bias: int, letters: int) -> Integers:
        head = [self.open, self.extend, bias, self.free_top, self.free_left, self.match, self.mismatch, letters]
        return np.append(np.array(head, np.int64), np.empty(0, np.int64) if self.table is None else self.table)

    def gains(self) -> tuple[int, int]:
        """The lowest and the highest."""
        scores = np.array([self.match, self.mismatch]) if self.table is None else self.table
        return int(scores.min()), int(scores.max())

    def bias(self, rows: Integers, columns: int) -> Integers:
        """Enough to keep every cell, and every sum on the way to one, from being negative."""
        if self.recurrence == "LOCAL":
            deepest = np.zeros_like(rows)
        elif self.free_top or self.free_left:
            to_border = np.minimum(rows if self.free_top else columns, columns if self.free_left else rows)
            deepest = self.open + self.extend * np.broadcast_to(to_border, rows.shape)
        else:
            deepest = np.full_like(rows, 2 * self.open)
        # The striped kernel may open two gaps from the deepest cell, and extend one, before it learns better.
        return -deepest - min(2 * self.open + 3 * self.extend, self.gains()[0])

    def cell_bits(self, rows: Integers, columns: int) -> Integers:
        largest = self.bias(rows, columns) + max(self.gains()[1], 0) * np.minimum(rows, columns)
        return np.where(largest < 2**16, 16, np.where(largest < 2**31, 32, 64))
