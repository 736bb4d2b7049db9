"""Items of different sizes that lie end to end in one array."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.signedinteger[Any]]


def joined_ranges(starts: Integers, sizes: Integers, step: int = 1) -> NDArray[np.int64]:
    """Concatenates the ranges that begin at `starts[i]` and have `sizes[i]` steps."""
    indices: NDArray[np.int64] = np.repeat(starts - step * (np.cumsum(sizes, dtype=np.int64) - sizes), sizes)
    indices += np.arange(0, step * len(indices), step)
    return indices


def joined_rows(row_type: np.dtype[Any], parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """Concatenates whole rows. NumPy's own way, like its indexing but unlike `take` and `put`, goes field by field."""
    as_bytes = [part.view((np.void, row_type.itemsize)) for part in (np.empty(0, row_type), *parts)]
    return np.concatenate(as_bytes).view(row_type)


def fitting_runs(sizes: Integers, limit: int) -> Iterator[range]:
    """The longest runs of items whose sizes add up to at most `limit`. A larger item is a run by itself."""
    before = np.append(0, np.cumsum(sizes))
    start = 0
    while start < len(sizes):
        stop = max(start + 1, int(before.searchsorted(before[start] + limit, "right")) - 1)
        yield range(start, stop)
        start = stop
