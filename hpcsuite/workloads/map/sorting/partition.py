"""The second half of the external sort: splitters cut all runs into parts, each of which is then sorted in memory."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.stage import Context
from hpcsuite.framework.tiling import ceil_div
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.sorting.rows import Layout, Rows, sorted_rows
from hpcsuite.workloads.map.sorting.runs import Run
from hpcsuite.workloads.map.sorting.spool_reads import Read, read_all

_SAMPLES_PER_PART = 32  # a part's size then varies by 18%
_MAX_PARTS_AT_ONCE = 32  # of a part that is too large for the budget
_WORKING_BYTES_PER_ROW = 48
_MAX_SCANNED_BYTES = 4 << 20


class Part(NamedTuple):
    """A range of keys, as a slice of each run. A start or a stop is a row number and an offset in the records."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    before: Rows
    """The row that precedes the part, or none."""

    @classmethod
    def whole(cls, layout: Layout, runs: Sequence[Run]) -> "Part":
        stops = np.array([(run.rows, run.record_bytes) for run in runs], np.int64).reshape(-1, 2)
        return cls(np.zeros_like(stops), stops, layout.empty(0))

    @property
    def rows(self) -> int:
        return int((self.stops - self.starts)[:, 0].sum())

    @property
    def record_bytes(self) -> int:
        return int((self.stops - self.starts)[:, 1].sum())

    def memory(self, layout: Layout) -> int:
        """The bytes that it takes to sort it."""
        return self.record_bytes + self.rows * (layout.row_bytes + _WORKING_BYTES_PER_ROW)


class RunReader:
    """Reads and divides parts of some runs, within `max_bytes`."""

    def __init__(self, context: Context, layout: Layout, runs: Sequence[Run], max_bytes: int) -> None:
        self._context = context
        self._host = context.host()
        self._layout = layout
        self._runs = runs
        self._max_bytes = max_bytes
        self._buffers = BufferPool(max_bytes)

    def splitters(self, part: Part, parts: int, random: np.random.Generator) -> Rows:
        """Returns the rows that end all but the last of about equal parts. They change no output."""
        layout = self._layout
        if parts == 1:
            return layout.empty(0)
        ends = (part.stops - part.starts)[:, 0].cumsum()
        drawn = np.sort(random.integers(ends[-1], size=parts * _SAMPLES_PER_PART))
        numbers = ends.searchsorted(drawn, "right")
        sample = layout.empty(len(drawn))
        rows = part.stops[numbers, 0] - (ends[numbers] - drawn)
        read_all(self._context, [self._rows_at(numbers[k], rows[k], sample[k : k + 1]) for k in range(len(sample))])
        return sorted_rows(self._host, layout, sample)[_SAMPLES_PER_PART::_SAMPLES_PER_PART].copy()

    def cuts(self, part: Part, splitters: Rows) -> NDArray[np.int64]:
        """Returns the `starts` of each of the parts that the splitters make, and then the `stops` of the last."""
        layout = self._layout
        if not len(splitters):
            return np.stack([part.starts, part.stops])
        launch = self._host.module(programs.SORT_ROWS).launch
        common: dict[str, Any] = {**layout._asdict(), "splitters": splitters, "splitter_count": len(splitters)}
        sizes = np.zeros((len(self._runs), len(splitters) + 2, 2), np.int64)
        sizes[:, 0] = part.starts
        scanned_bytes = min(self._max_bytes, _MAX_SCANNED_BYTES)
        step = scanned_bytes // layout.row_bytes

        def measure_run(number: int) -> None:
            start, stop = int(part.starts[number, 0]), int(part.stops[number, 0])
            buffer = layout.empty(min(step, stop - start))
            for first in range(start, stop, step):
                rows = buffer[: stop - first]
                read_all(self._context, [self._rows_at(number, first, rows)])
                launch("measure_parts", 1, rows=rows, count=len(rows), **common, sizes=sizes[number, 1:])

        with ThreadPoolExecutor(min(self._host.threads, self._max_bytes // scanned_bytes)) as threads:
            list(threads.map(measure_run, range(len(self._runs))))
        return np.ascontiguousarray(sizes.cumsum(axis=1).swapaxes(0, 1))

    def blocks(self, part: Part) -> Iterator[Part]:
        """Yields the part in order, in pieces that fit the memory and are not empty."""
        random = np.random.default_rng(0)
        waiting = [part]
        while waiting:
            part = waiting.pop()
            memory = part.memory(self._layout)
            # Two rows may be a record and its mark, which no splitter separates.
            if memory > self._max_bytes and part.rows > 2:
                count = min(ceil_div(3 * memory // 2, self._max_bytes), _MAX_PARTS_AT_ONCE, part.rows)
                splitters = self.splitters(part, count, random)
                befores = [part.before, *splitters[:, np.newaxis]]
                bounds = pairwise(self.cuts(part, splitters))
                waiting += reversed([Part(*pair, before) for pair, before in zip(bounds, befores, strict=True)])
                self._context.check_stop()
            elif part.rows:
                yield part

    def load(self, block: Part) -> tuple[Rows, Bytes]:
        """Returns the rows and the records, run after run."""
        row_bytes = block.rows * self._layout.row_bytes
        for_rows, records = np.split(self._buffers.acquire(row_bytes + block.record_bytes), [row_bytes])
        rows = self._layout.view(for_rows)
        sizes = block.stops - block.starts
        numbers = np.flatnonzero(sizes[:, 0])
        slices = np.column_stack([numbers, block.starts[numbers], sizes[numbers]]).tolist()
        reads = []
        row = offset = 0
        for number, first_row, first_byte, count, size in slices:
            run = self._runs[number]
            reads.append(self._rows_at(number, first_row, rows[row : row + count]))
            if size:
                reads.append(Read(run.chunk_ref, run.records_offset + first_byte, records[offset : offset + size]))
            row += count
            offset += size
        read_all(self._context, reads)
        return rows, records

    def _rows_at(self, number: int, first: int, into: Rows) -> Read:
        run = self._runs[number]
        start = run.rows_offset + int(first) * self._layout.row_bytes
        return Read(run.chunk_ref, start, into.reshape(-1).view(np.uint8))
