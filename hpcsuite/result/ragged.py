"""Items of different sizes that lie end to end in one array."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.signedinteger[Any]]


def joined_ranges(starts: Integers, sizes: Integers, step: int = 1) -> NDArray[np.int64]:
    """`sizes[i]` steps from `starts[i]`, for one i after the other."""
    places: NDArray[np.int64] = np.repeat(starts - step * (np.cumsum(sizes, dtype=np.int64) - sizes), sizes)
    places += np.arange(0, step * len(places), step)
    return places


def fitting_runs(sizes: Integers, most: int) -> Iterator[range]:
    """The longest runs of items whose sizes add up to at most so much. A larger item is a run by itself."""
    before, start = np.append(0, np.cumsum(sizes)), 0
    while start < len(sizes):
        stop = max(start + 1, int(before.searchsorted(before[start] + most, "right")) - 1)
        yield range(start, stop)
        start = stop
