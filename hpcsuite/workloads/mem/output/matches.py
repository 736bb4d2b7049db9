"""Reads rows of a result's matches."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.lookup import Lookup


@dataclass(frozen=True)
class Matches:
    query: NDArray[np.int64]
    reference: NDArray[np.int64]
    strand: NDArray[np.int64]
    query_start: NDArray[np.int64]
    reference_start: NDArray[np.int64]
    length: NDArray[np.int64]

    def __len__(self) -> int:
        return self.length.size

    def __getitem__(self, rows: slice | NDArray[np.int64]) -> "Matches":
        return Matches(*(getattr(self, field.name)[rows] for field in fields(self)))


class MatchTable:
    """Gives every column as int64, so that no sum of positions overflows."""

    def __init__(self, group: h5py.Group) -> None:
        self._columns = [Lookup(group["matches"][field.name]) for field in fields(Matches)]

    def __len__(self) -> int:
        return len(self._columns[0])

    def between(self, start: int, stop: int) -> Matches:
        return self._read(lambda column: column.between(start, stop))

    def take(self, rows: NDArray[np.int64]) -> Matches:
        return self._read(lambda column: column.take(rows))

    def _read(self, part_of: Callable[[Lookup], NDArray[Any]]) -> Matches:
        return Matches(*(part_of(column).astype(np.int64, copy=False) for column in self._columns))
