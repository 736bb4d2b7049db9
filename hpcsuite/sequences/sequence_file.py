"""Cuts a file into ranges of whole records, and reads them."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from hpcsuite.backend import Backend
from hpcsuite.errors import InputError
from hpcsuite.io.source import FIRST_WINDOW, MAX_WINDOW, Bytes, ByteSource, PlainFile
from hpcsuite.sequences.fastq import LINES_HINT, Fasta, Fastq, TextLines
from hpcsuite.sequences.faults import ParseError, error_at, record_error, shown
from hpcsuite.sequences.host_text import first_solid, line_from
from hpcsuite.sequences.parser import Format
from hpcsuite.sequences.records import Offsets, Records, no_records, starts_of

_GAP_WORTH_READING = 1 << 15
_GATHERING_THREADS = 6
_CONTEXT_OF_AN_ERROR = 1 << 16  # a malformed record is explained from the text that follows it


class SequenceFile:
    def __init__(self, source: ByteSource, lines: bool, is_whole: bool = True) -> None:
        self.source = source
        self.format = TextLines(source) if lines else _detect_format(source, is_whole)

    def boundary(self, offset: int) -> int:
        """The first record start at or after `offset`; 0 for 0, and the size if there is none."""
        if offset <= 0:
            return 0
        size = self.source.size
        batches = self.format.record_starts(offset, size) if offset < size else ()
        return next((int(starts[0]) for starts in batches if len(starts)), size)

    def blocks(self, begin: int, end: int, max_bytes: int) -> Iterator[tuple[int, int]]:
        """Ranges that cover the records which start between two offsets. One above `max_bytes` is a single record.

        The blank lines or comments that open a file may make a range without records.
        """
        begin, end = self.boundary(begin), self.boundary(end)
        while begin < end:
            limit = begin + max_bytes
            stop = end if end <= limit else self.last_start(begin, limit) or self.boundary(max(limit, begin) + 1)
            yield begin, stop
            begin = stop

    def read(self, backend: Backend, begin: int, end: int) -> Records:
        """The records between two boundaries."""
        if begin >= end:
            return no_records(backend, self.format.residue_type, end)
        return self.parse(backend, self.source.read(begin, end - begin), begin)

    def parse(self, backend: Backend, text: Bytes, begin: int) -> Records:
        """Parses whole records that have been read from the offset `begin` on."""
        try:
            records = self.format.parse(backend, text)
        except ParseError as error:
            raise self._error(begin + error.position, error.cause) from None
        np.add(records.offsets, begin, out=records.offsets)
        return records

    def read_records(self, backend: Backend, begins: ArrayLike, ends: ArrayLike) -> Records:
        """Distinct records in file order, each given by two neighbouring `offsets` of an earlier read."""
        begins, ends = np.asarray(begins, np.int64), np.asarray(ends, np.int64)
        if len(begins) == 0:
            return no_records(backend, self.format.residue_type, 0)
        try:
            return self.format.parse(backend, gather(self.source, begins, ends))
        except ParseError as error:
            starts = starts_of(ends - begins)
            record = np.searchsorted(starts, error.position, side="right") - 1
            raise self._error(int(begins[record] + error.position - starts[record]), error.cause) from None

    def last_start(self, after: int, limit: int) -> int | None:
        """The start of the last record that is above `after` and at most `limit`, if there is one."""
        end = limit + 1
        back = FIRST_WINDOW
        while end > after + 1:
            begin = max(end - back, after + 1)
            if lasts := [int(starts[-1]) for starts in self.format.record_starts(begin, end) if len(starts)]:
                return lasts[-1]
            end = begin
            back = 8 * back
        return None

    def _error(self, offset: int, cause: str) -> InputError:
        number = start = 0
        # Up to the next record, so that FASTQ's walk gets to see all of this one.
        for starts in self.format.record_starts(0, self.source.size):
            if passed := int(np.searchsorted(starts, offset, side="right")):
                number += passed
                start = int(starts[passed - 1])
            if passed < len(starts):
                break
        if number == 0:
            return error_at(self.source, offset, cause)
        return record_error(self.source, offset, number, self.format.name_at(start), cause)


def end_of_whole_records(source: ByteSource) -> int:
    """A record start near the end of FASTA or FASTQ that is cut off anywhere, or 0."""
    file = SequenceFile(source, lines=False, is_whole=False)
    return file.last_start(0, source.size - 1 - min(source.size // 16, _CONTEXT_OF_AN_ERROR)) or 0


def _detect_format(source: ByteSource, is_whole: bool) -> Format:
    first = first_solid(source)
    line = line_from(source, first)
    if line.startswith(b"@"):
        return Fastq(source, is_whole)
    if line[:1] in (b">", b";", b""):
        return Fasta(source, is_whole)
    cause = f"this is neither FASTA nor FASTQ, which begin with '>' or '@', but it begins with '{shown(line)}'"
    raise error_at(source, first, f"{cause}; {LINES_HINT}")


def gather(source: ByteSource, begins: Offsets, ends: Offsets) -> Bytes:
    """Reads ranges end to end, in few requests. They are sorted and do not overlap, and there is at least one."""
    lengths = ends - begins
    gaps = np.append(begins[1:] - ends[:-1], 0)
    starts = starts_of(lengths)
    is_cut = (gaps[:-1] > _GAP_WORTH_READING) | (np.diff(begins // MAX_WINDOW) > 0)
    text = np.empty(starts[-1], np.uint8)

    def read(windows: list[tuple[int, int]]) -> None:
        for first, stop in windows:
            span = source.read(int(begins[first]), int(ends[stop - 1] - begins[first]))
            if len(span) > starts[stop] - starts[first]:
                runs = np.stack([lengths[first:stop], gaps[first:stop]], axis=1).ravel()[:-1]
                span = span[np.repeat(np.arange(len(runs)) % 2 == 0, runs)]
            text[starts[first] : starts[stop]] = span

    windows = list(pairwise([0, *(np.flatnonzero(is_cut) + 1).tolist(), len(begins)]))
    is_dense = starts[-1] + gaps[:-1][~is_cut].sum() > len(windows) * MAX_WINDOW // 4
    # Threads pay only for long reads, and only a plain file may be read by several.
    if isinstance(source, PlainFile) and len(windows) > 1 and is_dense:
        with ThreadPoolExecutor(_GATHERING_THREADS) as threads:
            list(threads.map(read, (windows[each::_GATHERING_THREADS] for each in range(_GATHERING_THREADS))))
    else:
        read(windows)
    return text
