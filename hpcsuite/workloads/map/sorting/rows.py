"""Tables of uint64 rows, which are sorted in place of the records that they describe."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.backend.primitives import sort_pairs
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map import programs

Rows: TypeAlias = NDArray[np.uint64]
Order: TypeAlias = NDArray[np.uint32]


class Layout(NamedTuple):
    """The words of a row, and how many of the first ones order it."""

    width: int
    key_width: int
    has_records: bool
    """Whether the last word is the size of a record that goes with the row."""

    @property
    def row_bytes(self) -> int:
        return 8 * self.width

    def empty(self, count: int) -> Rows:
        return np.empty((count, self.width), np.uint64)

    def view(self, data: Bytes) -> Rows:
        return data.view(np.uint64).reshape(-1, self.width)


# A key ends in the record's ordinal, which grows in input order. So a sort can be cut between any two records.
RECORD_ROWS = Layout(width=3, key_width=2, has_records=True)  # RecordRow of kernels/bam_record.h
SIGNATURES = Layout(width=6, key_width=4, has_records=False)  # Signature of kernels/duplicates.cpp
COPIES = Layout(width=4, key_width=4, has_records=False)  # Copy, likewise


def sorted_order(host: Backend, layout: Layout, rows: Rows, scratch: BufferPool | None = None) -> Order:
    """Returns the rows' numbers in the order of their keys. It is stable."""
    launch = host.module(programs.SORT_ROWS).launch
    count = len(rows)
    order = np.empty(count, np.uint32)
    if count:
        words = (scratch or BufferPool()).acquire(2 * count + ceil_div(count, 2), np.uint64)
        keys, spare_keys, spare = words[:count], words[count : 2 * count], words[2 * count :].view(np.uint32)[:count]
        table: dict[str, Any] = {"rows": rows, "width": layout.width, "keys": keys, "order": order}
        launch("take_first_words", count, **table)
        keys -= keys.min()
        sort_pairs(host, keys, order, int(keys.max()).bit_length(), (spare_keys, spare))
        launch("sort_ties", count, **table, key_width=layout.key_width, count=count, spare=spare)
    return order


def take_rows(host: Backend, rows: Rows, order: Order, into: Rows) -> None:
    launch = host.module(programs.SORT_ROWS).launch
    launch("take_rows", len(order), rows=rows, width=rows.shape[1], order=order, count=len(order), taken=into)


def sorted_rows(host: Backend, layout: Layout, rows: Rows) -> Rows:
    result = np.empty_like(rows)
    take_rows(host, rows, sorted_order(host, layout, rows), result)
    return result
