"""Turns a part of the runs into its stretch of the sorted BAM file, and that stretch's groups for the index."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.chunks import Chunk
from hpcsuite.framework.stage import Context
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map.output.writer import BgzfCompressor
from hpcsuite.workloads.map.plan import SortBudget
from hpcsuite.workloads.map.programs import BAM_INDEX, DUPLICATES, SORT_RECORDS
from hpcsuite.workloads.map.read_groups import Libraries
from hpcsuite.workloads.map.sorting import bam_index
from hpcsuite.workloads.map.sorting.bam_index import GROUP_WORDS, Groups
from hpcsuite.workloads.map.sorting.duplicates import LibraryFinder
from hpcsuite.workloads.map.sorting.metrics import FLAG_VALUES, DuplicateCounts
from hpcsuite.workloads.map.sorting.records import SortedRecords

GROUPS = "groups"
"""The kind of chunk. Its offsets count from the start of its unit's text.

Its facts are the `DuplicateCounts` of each library, end to end.
"""
_PENDING_PER_WORKER = 2


class _Window(NamedTuple):
    compressed: Bytes
    groups: Groups
    """Their offsets count from the start of `compressed`."""
    flag_counts: NDArray[np.int64] | int


class Merger:
    """Its threads each gather and compress a window of the records, which the computing thread then puts in order."""

    def __init__(self, context: Context, libraries: Libraries, kind: str) -> None:
        """The compressed records go into chunks of that `kind`."""
        self._workers, self.window_bytes = SortBudget(context.host_budget).merging(context.host().threads)
        self._kind = kind
        self._host = context.host_for(self._workers, [SORT_RECORDS, DUPLICATES, BAM_INDEX])
        self._threads = ThreadPoolExecutor(self._workers, "merging")
        self._libraries = LibraryFinder(self._host, libraries)
        self._timer = context.timer
        self._windows = BufferPool(self.window_bytes)
        self._compressor = BgzfCompressor(self._host)

    def chunks(self, header: Iterable[Bytes], blocks: Iterable[SortedRecords]) -> Iterator[Chunk]:
        flag_counts = np.zeros((self._libraries.count, FLAG_VALUES), np.int64)
        groups = [_no_groups()]
        written = 0
        headers = (_Window(self._compressor.compress(window), _no_groups(), 0) for window in header)
        for window in chain(headers, chain.from_iterable(map(self._windows_of, blocks))):
            flag_counts += window.flag_counts
            groups.append(bam_index.moved(window.groups, written))
            written += len(window.compressed)
            yield Chunk(self._kind, window.compressed)
        counts = [count for row in flag_counts for count in DuplicateCounts.of(row)]
        yield Chunk(GROUPS, np.concatenate(groups).reshape(-1), {"text_bytes": written}, facts=counts)

    def _windows_of(self, records: SortedRecords) -> Iterator[_Window]:
        spans = records.windows(self.window_bytes)
        pending: deque[Future[_Window]] = deque()
        while True:
            more = islice(spans, _PENDING_PER_WORKER * self._workers - len(pending))
            pending.extend(self._threads.submit(self._compress, records, span) for span in more)
            if not pending:
                return
            with self._timer.timing("compression", on_device=False):
                window = pending.popleft().result()
            yield window

    def _compress(self, records: SortedRecords, span: range) -> _Window:
        starts = records.starts[span.start : span.stop + 1]
        window = self._windows.acquire(int(starts[-1] - starts[0]))
        records.copy(self._host, span, window)
        flag_counts = np.zeros((self._libraries.count, FLAG_VALUES), np.int64)
        libraries = self._libraries.numbers(window, starts)
        groups = bam_index.group_records(self._host, window, starts, libraries, flag_counts)
        compressed = self._compressor.compress(window)
        bam_index.make_offsets_virtual(self._host, groups, len(window), compressed)
        return _Window(compressed, groups, flag_counts)


def _no_groups() -> Groups:
    return np.empty((0, GROUP_WORDS), np.int64)
