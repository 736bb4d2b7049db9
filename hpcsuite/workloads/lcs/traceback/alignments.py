"""What the traceback returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.sequences.records import starts_of


@dataclass(frozen=True, eq=False)
class Alignments:
    """An entry for each pair. Ranges count from 0, are half-open, and leave out free end gaps.

    The CIGAR of pair k is `cigar_bytes[cigar_starts[k] : cigar_starts[k + 1]]`, over =, X, I (a query letter alone)
    and D (a subject letter alone). The subsequence, in UTF-8, is a longest common one of the two whole sequences.
    """

    score: NDArray[np.int64]
    query_start: NDArray[np.int64]
    query_end: NDArray[np.int64]
    subject_start: NDArray[np.int64]
    subject_end: NDArray[np.int64]
    matches: NDArray[np.int64]
    mismatches: NDArray[np.int64]
    gap_opens: NDArray[np.int64]
    alignment_length: NDArray[np.int64]
    cigar_bytes: NDArray[np.uint8]
    cigar_starts: NDArray[np.int64]
    subsequence_bytes: NDArray[np.uint8]
    subsequence_starts: NDArray[np.int64]


def joined(parts: Sequence[Alignments]) -> Alignments:
    columns: dict[str, NDArray[Any]] = {}
    for field in fields(Alignments):
        pieces = [getattr(part, field.name) for part in parts]
        if field.name.endswith("_starts"):
            columns[field.name] = starts_of(np.concatenate([np.diff(piece) for piece in pieces]))
        else:
            columns[field.name] = np.concatenate(pieces)
    return Alignments(**columns)
