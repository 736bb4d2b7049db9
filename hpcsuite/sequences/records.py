"""What a reader returns."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hpcsuite.backend import Array, Backend

Offsets: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Records:
    letters: Array
    """On the device, all records end to end: upper-case uint8, or for lines uint32 code points."""
    starts: Offsets
    """[n + 1], into `letters`."""
    name_bytes: NDArray[np.uint8]
    name_starts: Offsets
    """[n + 1], into `name_bytes`."""
    offsets: Offsets
    """[n + 1]: where each record starts in the source, then where the range ends."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Offsets:
        return np.diff(self.starts)


def no_records(backend: Backend, letter_type: DTypeLike, end: int) -> Records:
    starts, name_starts, offsets = np.array([[0], [0], [end]], np.int64)
    return Records(backend.empty((0,), letter_type), starts, np.empty(0, np.uint8), name_starts, offsets)


def starts_of(lengths: NDArray[Any]) -> Offsets:
    """Where pieces start when laid end to end, and then their total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts
