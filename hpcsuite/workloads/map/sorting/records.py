"""Puts BAM records that are in memory into coordinate order."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.backend.primitives import inclusive_scan
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.sorting.rows import RECORD_ROWS, Rows, sorted_order

_MIN_RECORD_BYTES = 36


def last_template_start(host: Backend, data: Bytes) -> int:
    """The data may end within a record."""
    start = np.zeros(1, np.int64)
    host.module(programs.SORT_RECORDS).launch("find_last_template", 1, data=data, size=len(data), start=start)
    return int(start[0])


def describe(
    host: Backend, data: Bytes, first_ordinal: int, contigs: int, pool: BufferPool
) -> tuple[NDArray[np.int64], Rows]:
    """Returns each record's start and its row. Its ordinal is its start plus `first_ordinal`."""
    starts = pool.acquire(len(data) // _MIN_RECORD_BYTES, np.int64)
    rows = RECORD_ROWS.view(pool.acquire(len(starts) * RECORD_ROWS.row_bytes))
    count = np.zeros(1, np.int64)
    outputs: dict[str, Any] = {"starts": starts, "rows": rows, "count": count}
    host.module(programs.SORT_RECORDS).launch(
        "describe_records", 1, data=data, size=len(data), first_ordinal=first_ordinal, contigs=contigs, **outputs
    )
    return starts[: count[0]], rows[: count[0]]


class SortedRecords:
    """The records of `data`, which lie in the order of their `rows`. A mark's row must come after its record's."""

    def __init__(self, host: Backend, rows: Rows, data: Bytes, scratch: BufferPool) -> None:
        launch = host.module(programs.SORT_RECORDS).launch
        self._data = data
        self.order = sorted_order(host, RECORD_ROWS, rows, scratch)
        self._sources = np.zeros(len(rows) + 1, np.int64)
        self.starts = np.zeros(len(rows) + 1, np.int64)
        """Where each lies once they are sorted, and then their size."""
        sizes: dict[str, Any] = {"sizes": self._sources[1:], "ordered_sizes": self.starts[1:]}
        launch("take_sizes", len(rows), rows=rows, order=self.order, **sizes)
        inclusive_scan(host, self._sources)
        inclusive_scan(host, self.starts)

    def windows(self, max_bytes: int) -> Iterator[range]:
        """Cuts the order into ranges of at most `max_bytes`, or else of one record."""
        first = 0
        while first < len(self.order):
            limit = max(self.starts[first] + max_bytes, self.starts[first + 1])
            stop = int(self.starts.searchsorted(limit, "right")) - 1
            yield range(first, stop)
            first = stop

    def copy(self, host: Backend, records: range, into: Bytes) -> None:
        """It flags the copies of those that have a mark."""
        arrays: dict[str, Any] = {
            "data": self._data,
            "sources": self._sources,
            "order": self.order,
            "targets": self.starts,
        }
        host.module(programs.SORT_RECORDS).launch(
            "copy_records", len(records), **arrays, count=len(self.order), first=records.start, window=into, grain=512
        )
