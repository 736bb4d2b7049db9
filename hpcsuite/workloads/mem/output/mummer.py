"""What mummer 3.23 prints without -c, -F, -L and -s.

A block is a header and the matches of one query on one strand. Blocks are numbered in the order of the text.
"""

from bisect import bisect_right
from collections.abc import Iterator
from typing import BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from hpcsuite.result.lookup import Lookup
from hpcsuite.result.numerals import BLANK, Numerals, integers
from hpcsuite.result.table import row_blocks
from hpcsuite.result.text import TextColumn, Texts, TextSelection
from hpcsuite.workloads.mem.output.lines import affordable_slices, as_texts, constant, interleaved, joined
from hpcsuite.workloads.mem.output.matches import Matches, MatchTable

_ROWS_SORTED_AT_ONCE = 1 << 15
_NUMBER_WIDTH = 8


def write_mummer(group: h5py.Group, stream: BinaryIO) -> None:
    text, table = _Text(group), MatchTable(group)
    headers_written = 0
    for matches in _in_reference_order(table) if group.attrs["matches"] == "unique" else _as_stored(table):
        blocks = text.blocks_of(matches)
        if np.any(np.diff(blocks, prepend=headers_written - 1) < 0):
            raise IndexError("its matches are not in the order of the queries")
        headers = range(headers_written, int(blocks[-1]) + 1)
        stream.writelines(text.pieces(headers, matches))
        headers_written = headers.stop
    stream.writelines(text.pieces(range(headers_written, text.blocks), table.between(0, 0)))


def _as_stored(table: MatchTable) -> Iterator[Matches]:
    return (table.between(start, stop) for start, stop in row_blocks(len(table)))


def _in_reference_order(table: MatchTable) -> Iterator[Matches]:
    """In chunks of whole blocks."""

    def block_at(row: int) -> tuple[int, int]:
        match = table.take(np.array([row]))
        return int(match.query[0]), -int(match.strand[0])

    rows, start = range(len(table)), 0
    while start < len(rows):
        last = min(start + _ROWS_SORTED_AT_ONCE, len(rows)) - 1
        stop = bisect_right(rows, block_at(last), lo=last + 1, key=block_at)
        matches = table.between(start, stop)
        order = np.lexsort((matches.reference_start, matches.reference, -matches.strand, matches.query))
        yield from (matches[order[first:end]] for first, end in row_blocks(order.size))
        start = stop


class _Text:
    def __init__(self, group: h5py.Group) -> None:
        self._query_names, self._query_lengths = TextColumn(group["queries/name"]), Lookup(group["queries/length"])
        self._reference_names = TextColumn(group["references/name"])
        self._names_references = len(self._reference_names) > 1
        self._name_width = _longest(self._reference_names) if self._names_references else 0
        strands = group.attrs["strands"]
        self._is_reverse = np.array([False, True] if strands == "both" else [strands == "reverse"])
        self.blocks = len(self._query_names) * self._is_reverse.size

    def blocks_of(self, matches: Matches) -> NDArray[np.int64]:
        return 2 * matches.query + (matches.strand < 0) if self._is_reverse.size == 2 else matches.query

    def pieces(self, headers: range, matches: Matches) -> Iterator[memoryview]:
        """The headers of these blocks, with the matches among them. The first may be of the block before."""
        match_lines = np.arange(len(matches)) + self.blocks_of(matches) + 1 - headers.start
        for start, stop in row_blocks(len(headers) + len(matches)):
            first_match, end_match = np.searchsorted(match_lines, [start, stop])
            is_header = np.ones(stop - start, bool)
            is_header[match_lines[first_match:end_match] - start] = False
            blocks = headers.start + np.arange(start - first_match, stop - end_match)
            yield from self._lines(blocks, matches[first_match:end_match], is_header)

    def _lines(self, blocks: NDArray[np.int64], matches: Matches, is_header: NDArray[np.bool_]) -> Iterator[memoryview]:
        queries, strands = np.divmod(blocks, self._is_reverse.size)
        names, is_reverse = self._query_names.take(queries), self._is_reverse[strands]
        name_sizes = np.full(is_header.size, self._name_width)
        name_sizes[is_header] = names.lengths
        headers_before = np.append(0, np.cumsum(is_header))
        for lines in affordable_slices(name_sizes):
            first, end = headers_before[lines.start], headers_before[lines.stop]
            headers = _headers(names[first:end], is_reverse[first:end])
            rows = self._rows(matches[lines.start - first : lines.stop - end])
            yield interleaved(headers, rows, is_header[lines]).data

    def _rows(self, matches: Matches) -> Texts:
        from_the_end = self._query_lengths.take(matches.query) - matches.query_start - matches.length
        along_strand = np.where(matches.strand < 0, from_the_end, matches.query_start)
        gap = constant("  ", len(matches))
        numbers = [_padded(matches.reference_start + 1), gap, _padded(along_strand + 1), gap, _padded(matches.length)]
        numbers.append(constant("\n", len(matches)))
        if not self._names_references:
            return as_texts(*numbers)
        return joined([self._name_columns(matches.reference), as_texts(*numbers)])

    def _name_columns(self, references: NDArray[np.int64]) -> Texts:
        """Each name, padded to the longest, between two gaps."""
        distinct, which = np.unique(references, return_inverse=True)
        columns = np.full((distinct.size, self._name_width + 4), ord(" "), np.uint8)
        names = self._reference_names.take(distinct).read()
        columns[:, 2:-2][np.arange(self._name_width) < names.lengths[:, None]] = names.bytes
        return Texts(columns[which].ravel(), np.full(which.size, columns.shape[1]))


def _headers(names: TextSelection, is_reverse: NDArray[np.bool_]) -> Texts:
    count = is_reverse.size
    ending = as_texts(constant(" Reverse", count) * is_reverse, constant("\n", count))
    return joined([as_texts(constant("> ", count)), names.read(), ending])


def _padded(values: NDArray[np.int64]) -> Numerals:
    """%8d"""
    places = integers(values)
    places = np.pad(places, ((max(_NUMBER_WIDTH - len(places), 0), 0), (0, 0)), constant_values=BLANK)
    np.maximum(places[-_NUMBER_WIDTH:], ord(" "), out=places[-_NUMBER_WIDTH:])
    return places


def _longest(names: TextColumn) -> int:
    return max(int(names.between(start, stop).lengths.max()) for start, stop in row_blocks(len(names)))
