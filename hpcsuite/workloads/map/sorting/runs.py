"""The first half of the external sort: a unit's records are stored as sorted runs.

A run's chunk holds the rows of its records, their signatures, and the records themselves, each sorted.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from hpcsuite.backend import primitives
from hpcsuite.errors import InputError
from hpcsuite.framework.chunks import Chunk, ChunkRef, LazyChunk
from hpcsuite.framework.stage import Context
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map.plan import SortBudget
from hpcsuite.workloads.map.programs import DUPLICATES, SORT_RECORDS, SORT_ROWS
from hpcsuite.workloads.map.read_groups import ONE_LIBRARY, Libraries
from hpcsuite.workloads.map.sorting.duplicates import MAX_CONTIGS, LibraryFinder, signatures_of
from hpcsuite.workloads.map.sorting.records import SortedRecords, describe, last_template_start
from hpcsuite.workloads.map.sorting.rows import RECORD_ROWS, SIGNATURES, Rows, sorted_order, take_rows

RUN = "run"  # the kind of chunk
RUNS_IN_FLIGHT = 4  # for each sorter, so that a unit's run and statistics can wait while the next unit is aligned
_OFFSET_BITS = 40  # an ordinal is a unit's number, and then an offset in the unit's records


class Run(NamedTuple):
    """Sorted rows at an offset in a chunk. The records that go with them, if any, end the chunk."""

    chunk_ref: ChunkRef
    rows: int
    rows_offset: int = 0
    record_bytes: int = 0

    @classmethod
    def of_records(cls, chunk_ref: ChunkRef) -> "Run":
        return cls(chunk_ref, chunk_ref.notes["records"], record_bytes=chunk_ref.notes["record_bytes"])

    @classmethod
    def of_signatures(cls, chunk_ref: ChunkRef) -> "Run":
        return cls(chunk_ref, chunk_ref.notes["signatures"], chunk_ref.notes["records"] * RECORD_ROWS.row_bytes)

    @property
    def records_offset(self) -> int:
        return self.chunk_ref.size - self.record_bytes


def run_of_marks(marks: Rows) -> Chunk:
    return Chunk(RUN, marks.reshape(-1).view(np.uint8), {"records": len(marks), "record_bytes": 0})


class RunWriter:
    """Collects records on the computing thread. The writing thread sorts them on all cores, or each sorter on one."""

    def __init__(
        self, context: Context, sorters: int, contigs: int, marks_duplicates: bool, libraries: Libraries = ONE_LIBRARY
    ) -> None:
        if marks_duplicates and contigs * len(libraries.names) > MAX_CONTIGS:
            counts = f"{len(libraries.names):,} libraries on {contigs:,} contigs"
            raise InputError(f"{counts} are too many to mark duplicates; map fewer libraries at a time")
        self._host = context.host_for(sorters, [SORT_RECORDS, SORT_ROWS, DUPLICATES, *primitives.programs()])
        self._sorters = ThreadPoolExecutor(sorters, "sorting") if sorters > 1 else None
        self._libraries = LibraryFinder(self._host, libraries)
        self._timer = context.timer
        self._run_bytes = SortBudget(context.host_budget).run(sorters)
        self._contigs = contigs
        self._marks_duplicates = marks_duplicates
        self._unsorted = BufferPool(self._run_bytes)
        self._sorted = BufferPool()
        self._tables = BufferPool()
        self._scratch = BufferPool()

    def runs(self, unit: int, windows: Iterable[Bytes]) -> Iterator[LazyChunk]:
        """The windows hold uncompressed BAM records, cut anywhere, and must not change. A run holds whole templates."""
        ordinal = unit << _OFFSET_BITS
        pieces: list[Bytes] = []
        room = self._run_bytes
        for window in windows:
            while len(window) > room:
                data = self._joined([*pieces, window[:room]])
                window = window[room:]
                cut = last_template_start(self._host, data)
                pieces = [data[cut:].copy()]
                room = self._run_bytes - len(pieces[0])
                room = room if room > 0 else len(pieces[0])  # one template is larger than a run
                if cut:
                    yield self._sorting([data[:cut]], ordinal)
                ordinal += cut
                del data
            pieces.append(window)
            room -= len(window)
            del window
        if any(map(len, pieces)):
            yield self._sorting(pieces, ordinal)

    def _sorting(self, pieces: list[Bytes], first_ordinal: int) -> LazyChunk:
        sort = partial(self._sort, pieces, first_ordinal)
        return self._sorters.submit(sort).result if self._sorters else sort

    def _joined(self, pieces: list[Bytes]) -> Bytes:
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate(pieces, out=self._unsorted.acquire(sum(map(len, pieces))))

    def _sort(self, pieces: list[Bytes], first_ordinal: int) -> Chunk:
        host = self._host
        with self._timer.timing("sorting", on_device=False):
            data = self._joined(pieces)
            pieces.clear()  # frees the windows for the next unit
            starts, rows = describe(host, data, first_ordinal, self._contigs, self._tables)
            signatures = SIGNATURES.empty(0)
            if self._marks_duplicates:
                signatures = signatures_of(host, data, starts, rows, self._libraries, self._contigs, self._tables)
            del starts
            run = self._sorted.acquire(rows.nbytes + signatures.nbytes + len(data))
            for_rows, for_signatures, for_records = np.split(run, [rows.nbytes, rows.nbytes + signatures.nbytes])
            order = sorted_order(host, SIGNATURES, signatures, self._scratch)
            take_rows(host, signatures, order, SIGNATURES.view(for_signatures))
            records = SortedRecords(host, rows, data, self._scratch)
            take_rows(host, rows, records.order, RECORD_ROWS.view(for_rows))
            records.copy(host, range(len(rows)), for_records)
        return Chunk(RUN, run, {"records": len(rows), "signatures": len(signatures), "record_bytes": len(data)})
