"""The batches in which queries are searched: as a file is read, or from the stored queries."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Array, Backend
from hpcsuite.framework.inputs import JoinedChunks
from hpcsuite.framework.stage import Context
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.sequences import DeviceReader, SequenceFile
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.matcher.letters import StoredLetters
from hpcsuite.workloads.mem.matcher.overflow import Overflow
from hpcsuite.workloads.mem.matcher.stored import StoredSequences, read_records
from hpcsuite.workloads.mem.matcher.texts import (
    FORWARD,
    QUERY_SEPARATOR,
    REVERSE,
    STRAND_MASKS,
    DeviceText,
    QueryBatch,
    RecordInfo,
    Strands,
    base_codes,
    lay_out,
)
from hpcsuite.workloads.mem.plan import MemoryBudget
from hpcsuite.workloads.mem.settings import Settings


class _Layout:
    """How a job's queries become texts on the device."""

    def __init__(self, context: Context, settings: Settings) -> None:
        self.backend: Backend = context.backend
        self.memory = MemoryBudget.of(context)
        self.strand_mask = STRAND_MASKS[settings.strands]
        self._codes = self.backend.upload(base_codes(settings.letters))

    def padded(self, bases: Array, strands: Strands, gap: int = 0) -> Array:
        return lay_out(self.backend, bases, strands, self._codes, QUERY_SEPARATOR, gap)


class _ResidentBatch(QueryBatch):
    """Any number of queries that fit the device together. In what `load` returns, `gap` bytes follow each."""

    def __init__(self, layout: _Layout, records: RecordInfo, bases: int, load: Callable[[], Array], gap: int) -> None:
        super().__init__(records, layout.strand_mask, bases)
        self._layout = layout
        self._load = load
        self._gap = gap

    def windows(self, positions: range) -> list[range]:
        return [positions]

    def text(self, position: int, behind: int, ahead: int) -> DeviceText:
        return self._text

    @cached_property
    def _text(self) -> DeviceText:
        padded = self._layout.padded(self._load(), self.strands, self._gap)
        return DeviceText.of(self._layout.backend, padded, self.size, 0)


class _LongQuery(QueryBatch):
    """One query that comes to the device in windows. `load` fills an array with its bases from a position on."""

    def __init__(self, layout: _Layout, record: RecordInfo, bases: int, load: Callable[[int, Array], None]) -> None:
        starts = layout.backend.upload(np.array([0, bases], np.int64))
        super().__init__(replace(record, starts=starts), layout.strand_mask, bases)
        self._layout = layout
        self._load = load

    def windows(self, positions: range) -> list[range]:
        return [
            strand[part.start : part.stop]
            for strand in _within_strands(positions, self.bases)
            for part in even_ranges(len(strand), self._layout.memory.window_bases)
        ]

    def text(self, position: int, behind: int, ahead: int) -> DeviceText:
        backend = self._layout.backend
        number, offset = divmod(position, self.bases + 1)
        strand = REVERSE if number or self.strands.strand_mask == REVERSE else FORWARD
        start, end = max(0, offset - behind), min(self.bases, offset + ahead)
        bases = backend.empty([end - start], np.uint8)
        self._load(start if strand == FORWARD else self.bases - end, bases)
        padded = self._layout.padded(bases, Strands(backend.upload(np.array([0, len(bases)], np.int64)), 1, strand))
        # Only the strand's true end counts as a separator. At any other, a match stays open.
        size = len(bases) + 1 if end == self.bases else len(bases)
        return DeviceText.of(backend, padded, size, position - offset + start)


def _within_strands(positions: range, bases: int) -> list[range]:
    """Divides positions of one query where its second strand begins."""
    first = range(positions.start, min(positions.stop, bases + 1))
    second = range(max(positions.start, bases + 1), positions.stop)
    return [part for part in (first, second) if part]


class StreamedQueries:
    """Searching as the file is parsed spares a copy of the queries, but each of them then goes to one rank."""

    def __init__(self, context: Context, settings: Settings, as_mummer: bool) -> None:
        self._context = context
        self._layout = _Layout(context, settings)
        self._reader = DeviceReader(context.backend, self._layout.memory.text_bytes, skips_blanks=not as_mummer)

    def batches(self, file: SequenceFile, byte_range: range) -> Iterator[QueryBatch]:
        """Each batch is valid until the next is asked for."""
        parts = self._reader.parts(file, byte_range.start, byte_range.stop)
        for records, goes_on in parts:
            info = RecordInfo.of(records)
            if not goes_on:
                yield _ResidentBatch(self._layout, info, len(records.letters), lambda: records.letters, 0)  # noqa: B023
                continue
            with Overflow(self._context, "a long query") as bases:
                bases.append(records.letters)
                while goes_on:
                    records, goes_on = next(parts)
                    bases.append(records.letters)
                yield _LongQuery(self._layout, info, bases.size, bases.load)


class Piece(NamedTuple):
    """A batch of the stored queries: some whole ones, or a slice of one strand of one."""

    first_query: int
    query_count: int
    strand: int = 0
    """This and the rest describe a slice. The positions count through the strands of its query."""
    start: int = 0
    stop: int = 0
    continues: int = 0
    """Whether an earlier piece has begun the strand."""

    @property
    def is_slice(self) -> bool:
        return self.stop > 0


class StoredQueries:
    """Any range of the positions that count through the searched strands of all the queries can be searched."""

    def __init__(self, context: Context, settings: Settings, queries: StoredSequences) -> None:
        self._layout = _Layout(context, settings)
        self._letters = StoredLetters(context, queries.letters)
        self._names = JoinedChunks(context, "the names", queries.names)
        self._strands = self._layout.strand_mask.bit_count()
        self._context = context
        self._records = queries.records
        notes = [chunk_ref.notes for chunk_ref in queries.records]
        sizes = (each["letters"] + each["continued"] + each["count"] for each in notes)
        self._first_positions = list(accumulate(sizes, initial=0))
        self._first_queries = list(accumulate((each["count"] for each in notes), initial=0))
        self._first_name_bytes = list(accumulate((each["name_bytes"] for each in notes), initial=0))
        self._starts = lru_cache(1)(self._read_starts)

    def pieces(self, positions: range, longest_whole: int) -> Iterator[Piece]:
        """A query of up to `longest_whole` positions belongs to the range in which it starts. Others are sliced."""
        first = bisect_right(self._first_positions, positions.start // self._strands) - 1
        stop = bisect_right(self._first_positions, (positions.stop - 1) // self._strands)
        for chunk in range(first, stop):
            yield from self._pieces_of_chunk(chunk, positions, longest_whole)

    def batch(self, piece: Piece) -> QueryBatch:
        backend = self._layout.backend
        chunk = bisect_right(self._first_queries, piece.first_query) - 1
        first = piece.first_query - self._first_queries[chunk]
        starts, name_starts = (values[first : first + piece.query_count + 1] for values in self._starts(chunk))
        position, size = int(starts[0]), int(starts[-1] - starts[0])
        names = np.append(self._names.read(int(name_starts[0]), int(name_starts[-1] - name_starts[0])), np.uint8(0))
        record_starts = starts - position - np.arange(len(starts))
        records = RecordInfo(*map(backend.upload, (record_starts, names, name_starts - name_starts[0])))

        def load_all() -> Array:
            bases = backend.empty([size], np.uint8)
            self._letters.load(position, bases)
            return bases

        if not piece.is_slice and (piece.query_count > 1 or size <= self._layout.memory.text_bytes):
            return _ResidentBatch(self._layout, records, size - piece.query_count, load_all, 1)
        batch = _LongQuery(self._layout, records, size - 1, lambda at, bases: self._letters.load(position + at, bases))
        if piece.is_slice:
            batch.positions = range(piece.start, piece.stop)
            batch.headers = range(piece.strand + piece.continues, piece.strand + 1)
        return batch

    def _read_starts(self, chunk: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where the bases and the names of a chunk's records start, and where the last ones end."""
        lengths, name_sizes = read_records(self._context, self._records[chunk])
        starts = self._first_positions[chunk] + starts_of(lengths + 1)
        return starts, self._first_name_bytes[chunk] + starts_of(name_sizes)

    def _pieces_of_chunk(self, chunk: int, positions: range, longest_whole: int) -> Iterator[Piece]:
        starts = self._strands * self._starts(chunk)[0]
        first_query = self._first_queries[chunk]

        def is_sliced(record: int, cut: int) -> bool:
            is_long = starts[record + 1] - starts[record] > longest_whole
            return bool(is_long and starts[record] < cut < starts[record + 1])

        def slices(record: int) -> Iterator[Piece]:
            start, stop = starts[record : record + 2].tolist()
            strand_size = (stop - start) // self._strands
            inside = range(max(positions.start, start) - start, min(positions.stop, stop) - start)
            for part in _within_strands(inside, strand_size - 1):
                strand, offset = divmod(part.start, strand_size)
                yield Piece(first_query + record, 1, strand, part.start, part.stop, int(offset > 0))

        first, stop = starts[:-1].searchsorted([positions.start, positions.stop]).tolist()
        if first > 0 and is_sliced(first - 1, positions.start):
            yield from slices(first - 1)
        ends_in_slice = stop > first and is_sliced(stop - 1, positions.stop)
        stop -= ends_in_slice
        while first < stop:
            fitting = starts.searchsorted(starts[first] + self._strands * self._layout.memory.text_bytes, "right") - 1
            count = max(1, min(int(fitting), stop) - first)
            yield Piece(first_query + first, count)
            first += count
        if ends_in_slice:
            yield from slices(stop)
