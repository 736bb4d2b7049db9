"""The scoring as numbers, with its matrix read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.lcs.scoring.matrix import Matrix
from hpcsuite.workloads.lcs.scoring.matrix_file import read_matrix
from hpcsuite.workloads.lcs.scoring.named_matrices import named_matrix
from hpcsuite.workloads.lcs.scoring.settings import Scoring

Mode = Literal["global", "semiglobal", "infix", "local"]


@dataclass(frozen=True)
class Weights:
    """A gap of k letters scores gap_open + k * gap_extend. With a matrix, match and mismatch are 0."""

    match: int
    mismatch: int
    matrix: Matrix | None
    gap_open: int
    gap_extend: int
    mode: Mode

    @property
    def letters(self) -> NDArray[np.uint32]:
        """The matrix's symbols, sorted."""
        return self.matrix.letters if self.matrix else np.empty(0, np.uint32)

    @property
    def highest(self) -> int:
        return self.matrix.highest if self.matrix else max(self.match, self.mismatch)

    @property
    def lowest(self) -> int:
        return self.matrix.lowest if self.matrix else min(self.match, self.mismatch)

    def table(self, query_symbols: NDArray[np.uint32], subject_symbols: NDArray[np.uint32]) -> NDArray[np.int64]:
        """[q, s]: the score of each pair of byte values or code points."""
        if self.matrix:
            return self.matrix.table(query_symbols, subject_symbols)
        return np.where(np.equal.outer(query_symbols, subject_symbols), np.int64(self.match), np.int64(self.mismatch))


LCS_WEIGHTS = Weights(match=1, mismatch=0, matrix=None, gap_open=0, gap_extend=0, mode="global")


def weights_of(scoring: Scoring) -> Weights:
    """Reads the matrix file, if one is named. Raises InputError."""
    return Weights(
        match=scoring.match or 0,
        mismatch=scoring.mismatch or 0,
        matrix=_matrix(scoring.matrix),
        gap_open=scoring.gap_open or 0,
        gap_extend=scoring.gap or scoring.gap_extend or 0,
        mode=cast(Mode, scoring.mode),
    )


def _matrix(source: str | Path | None) -> Matrix | None:
    if source is None:
        return None
    return read_matrix(source) if isinstance(source, Path) else named_matrix(source)
