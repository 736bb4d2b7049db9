"""The rows that the steps of an alignment pass on. kernels/layout.h and kernels/join.cpp explain their fields.

Positions count through one text: the stored reference, then the stored queries, and then the reverse complement of
both. So an alignment to a query's reverse strand runs forwards too. A `strand` is twice the query's number, plus 1 for
its reverse.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend


def _row(wide: str, narrow: str = "") -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in wide.split()] + [(name, np.int32) for name in narrow.split()])


MATCH = _row("reference query length strand")
ANCHOR = _row("reference query length next_reference next_query strand joins_next")
EXTENSION = _row(
    "reference query operation_start",
    "rows columns mode status end_row end_column seen_row seen_column operation_count last_code",
)
PIECE = _row(
    "strand record reference query last_reference last_query next_reference next_query "
    "first_anchor anchor_count operation_start operation_count"
)
ANCHOR_OFFSET_WORDS = 3
PAIR = _row("first_piece piece_count reference last_reference query last_query")
JOINED = _row("strand record reference query last_reference last_query last_code")
SEGMENT = _row("alignment start count")


@dataclass(frozen=True)
class RecordStarts:
    """The position of each record in the text, and then where another would start."""

    references: NDArray[np.int64]
    queries: NDArray[np.int64]

    @property
    def size(self) -> int:
        return int(self.queries[-1])


def empty_rows(backend: Backend, count: int, row: np.dtype[np.void]) -> Array:
    """Kernels take rows as 64-bit words."""
    return backend.empty([count, row.itemsize // 8], np.int64)


def words_of(rows: NDArray[Any]) -> NDArray[np.int64]:
    return rows.view(np.int64).reshape(len(rows), rows.itemsize // 8)


def rows_of(words: NDArray[np.int64], row: np.dtype[np.void]) -> NDArray[np.void]:
    """The inverse of `words_of`. NumPy copies words many times faster than rows."""
    return words.reshape(-1).view(row)


def download_rows(backend: Backend, words: Array, row: np.dtype[np.void]) -> NDArray[np.void]:
    return rows_of(backend.download(words), row)
