"""Proteins and DNA on the device, as codes of a fixed alphabet, and the rows that describe their local alignments."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array

AMINO_ACIDS = "ARNDCQEGHILKMFPSTWYVBZX*"
BASES = "ACGTN"
"""A residue's code is its place in one of these. Any other letter is X or N, and U is T."""
MASKED = 0x80
"""This bit of a code marks low complexity. Such a residue starts no seed, but is aligned like any other."""

RANGES = ("query_start", "query_end", "subject_start", "subject_end", "low_diagonal", "high_diagonal")
SITE = np.dtype([(name, "i4") for name in ("query", "subject", "score", *RANGES)])
"""A local alignment. Its ranges are half-open. A diagonal is a subject position less a query position, and the
alignment touches those from `low_diagonal` to `high_diagonal`, both included. The traceback needs them."""


@dataclass(frozen=True, eq=False)
class Residues:
    codes: Array
    """uint8, all sequences end to end."""
    device_starts: Array
    starts: NDArray[np.int64]
    """[n + 1], into `codes`."""
    alphabet: str

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)
