"""Turns sorted matches into chunks, either of the result's columns or of mummer's text; see kernels/report.cu."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from hpcsuite.backend import Array
from hpcsuite.backend.primitives import inclusive_scan, last_of
from hpcsuite.framework.chunks import TEXT_OUTPUT, Chunk
from hpcsuite.framework.stage import Context
from hpcsuite.framework.tables import Columns
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.mem.matcher.order import SortedMatches
from hpcsuite.workloads.mem.matcher.stored import SequenceReader
from hpcsuite.workloads.mem.matcher.texts import MAX_INT32, DeviceText, QueryBatch, number_type
from hpcsuite.workloads.mem.plan import MemoryBudget
from hpcsuite.workloads.mem.programs import REPORT
from hpcsuite.workloads.mem.settings import MummerLayout

COLUMNS = {"query": "1", "reference": "1", "query_start": "letters", "reference_start": "letters", "length": "letters"}
"""The columns with their units. A chunk of matches holds each column in turn, and then the strands."""


def columns_in(data: Bytes, notes: Mapping[str, int]) -> Columns:
    """Views the bytes of a chunk of matches."""
    count = notes["count"]
    numbers = data[:-count].view(number_type(notes["wide"])).reshape(len(COLUMNS), count)
    return dict(zip(COLUMNS, numbers, strict=True)) | {"strand": data[-count:].view(np.int8)}


def chunk_of(columns: Columns) -> Chunk:
    """The reverse of `columns_in`."""
    notes = {"count": len(columns["strand"]), "wide": int(columns["length"].dtype == np.int64)}
    return Chunk("matches", np.concatenate([column.view(np.uint8) for column in columns.values()]), notes)


class MatchFormatter:
    def __init__(self, context: Context, reference: SequenceReader) -> None:
        self._backend = context.backend
        self._timing = context.timer.timing
        self._launch = context.backend.module(REPORT).launch
        self._reference = reference
        self._longest_record = int(reference.sizes[0].max())
        self._chunk_bytes = MemoryBudget.of(context).chunk_bytes

    def columns(self, batch: QueryBatch, parts: Iterable[SortedMatches], first_query: int) -> Iterator[Chunk]:
        """`first_query` is the number of the batch's first query within its unit."""
        references = self._reference.starts
        largest = max(batch.bases, first_query + batch.strands.record_count, len(references), self._longest_record)
        wide = int(largest > MAX_INT32)
        row_bytes = len(COLUMNS) * (8 if wide else 4) + 1
        step = self._chunk_bytes // row_bytes
        for rows, _ in parts:
            for first in range(0, len(rows), step):
                with self._timing("post_processing"):
                    count = min(step, len(rows) - first)
                    out = self._backend.empty([count * row_bytes], np.uint8)
                    self._launch(
                        "make_columns", count, rows=rows[first:], **batch.strands.arguments(), first_query=first_query,
                        reference_starts=references, reference_count=len(references), count=count, wide=wide, out=out,
                    )  # fmt: skip
                yield self._chunk("matches", out, {"count": count, "wide": wide})

    def records(self, batch: QueryBatch) -> list[Chunk]:
        with self._timing("transfer"):
            return list(batch.records.chunks(self._backend, "queries", self._chunk_bytes))

    def text(self, batch: QueryBatch, parts: Iterable[SortedMatches], layout: MummerLayout) -> Iterator[Chunk]:
        """Every strand gets a header line, with or without matches. A part prints the headers up to its last match."""
        headers = batch.headers[:0]
        for rows, is_last in parts:
            with self._timing("post_processing"):
                numbers = self._backend.empty([len(rows) + 1], np.uint32)
                self._launch("find_strands", len(rows), rows=rows, **batch.strands.arguments(), strand_numbers=numbers)
                stop = headers.stop
                if is_last:
                    stop = batch.headers.stop
                elif len(rows):
                    stop = int(self._backend.download(numbers[-2:])[0]) + 1
            headers = range(headers.stop, stop)
            if len(rows) or headers:
                yield from self._print(batch, rows, numbers, headers, layout)

    def _print(
        self, batch: QueryBatch, rows: Array, numbers: Array, headers: range, layout: MummerLayout
    ) -> Iterator[Chunk]:
        references = self._reference.starts
        has_names = layout.always_names or len(references) > 1
        ends = self._backend.empty([len(rows) + len(headers)], np.int64)
        lines = {"rows": rows, "strand_numbers": numbers, "first_strand": headers.start, "ends": ends}

        def print_lines(**window: Array) -> None:
            flags = layout.forward_positions | has_names << 1 | layout.query_lengths << 2 | layout.strings << 3
            self._launch(
                "print_lines", len(ends), **lines, count=len(rows), **batch.strands.arguments(),
                query_names=batch.records.names, query_name_starts=batch.records.name_starts,
                reference_starts=references, reference_count=len(references), **self._reference.name_arguments,
                layout=flags, **window, grain=1024,
            )  # fmt: skip

        # A first pass measures the lines. Then each chunk is one window of the text.
        with self._timing("post_processing"):
            print_lines(window_start=0, window_size=0, window=batch.records.names)
            inclusive_scan(self._backend, ends)
            total = last_of(self._backend, ends)
        threads = 32 if self._backend.name == "gpu" else 1  # a warp copies each matched string
        for start in range(0, total, self._chunk_bytes):
            with self._timing("post_processing"):
                out = self._backend.empty([min(self._chunk_bytes, total - start)], np.uint8)
                window = {"window_start": start, "window_size": len(out), "window": out}
                print_lines(**window)
                for text in self._texts_of(batch, rows) if layout.strings and len(rows) else ():
                    self._launch(
                        "print_strings", threads * len(rows), **lines, query=text.bases, query_start=text.start,
                        query_size=text.size, threads_per_match=threads, **window, grain=256,
                    )  # fmt: skip
            yield self._chunk(TEXT_OUTPUT, out, {})

    def _texts_of(self, batch: QueryBatch, rows: Array) -> Iterator[DeviceText]:
        """The texts of the query that hold the strings of these matches."""
        windows = batch.windows(range(batch.size))
        if len(windows) > 1:
            positions, _, lengths = self._backend.download(rows).T
            windows = batch.windows(range(int(positions.min()), int((positions + lengths).max())))
        return (batch.text(window.start, 0, len(window)) for window in windows)

    def _chunk(self, kind: str, array: Array, notes: dict[str, int]) -> Chunk:
        with self._timing("transfer"):
            return Chunk(kind, self._backend.download(array), notes)
