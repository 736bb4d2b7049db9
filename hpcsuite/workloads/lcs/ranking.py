"""Sorting by several columns, and keeping the first few of each group."""

import numpy as np
from numpy.typing import NDArray


def order_by(*columns: NDArray[np.integer]) -> NDArray[np.intp]:
    """Rising, with the first column the most significant. No two rows are equal in all."""
    if len(columns[0]) == 0:
        return np.empty(0, np.intp)
    lows = [int(column.min()) for column in columns]
    widths = [(int(column.max()) - low).bit_length() for column, low in zip(columns, lows, strict=True)]
    if sum(widths) > 63:
        return np.lexsort(columns[::-1])
    # One sort of packed keys is several times as fast.
    keys = np.zeros(len(columns[0]), np.int64)
    for column, low, width in zip(columns, lows, widths, strict=True):
        keys <<= width
        keys |= column.astype(np.int64) - low
    return np.argsort(keys)


def places_in_groups(groups: NDArray[np.integer]) -> NDArray[np.int64]:
    """Each row's place, from 0, among those of its group. Groups are consecutive and not negative."""
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.arange(len(groups)) - np.repeat(firsts, np.diff(firsts, append=len(groups)))
