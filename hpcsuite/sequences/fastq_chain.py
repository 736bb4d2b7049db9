"""Tells FASTQ's headers from quality lines that begin like them.

A record is an `@` line, sequence lines, a `+` line, and as many quality letters as the sequence has. So each `@` line
says where the next header must be if it is a header itself, and the true headers are the chain from the first one.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from hpcsuite.sequences.marked_lines import Lines

Indices: TypeAlias = NDArray[np.intp]

HEADER, SEPARATOR = MARKERS = b"@+"


class Chains:
    """The lines that could be headers, linked. `lines` must hold only those that begin with `@` or `+`."""

    def __init__(self, lines: Lines, is_whole: bool) -> None:
        """Unless the text `is_whole`, its last record may be unfinished."""
        is_header = lines.markers == HEADER
        self._lines = lines
        self._candidates = np.flatnonzero(is_header[:-1] & ~is_header[1:])
        separators = self._candidates + 1
        end_ranks = lines.end_ranks[separators] + lines.ranks[separators] - lines.end_ranks[self._candidates]
        if not is_whole:
            end_ranks = np.minimum(end_ranks, lines.solid_bytes)
            if is_header[-1:].any():
                self._candidates = np.append(self._candidates, len(is_header) - 1)
                end_ranks = np.append(end_ranks, lines.solid_bytes)
        self._end_ranks = end_ranks
        self._ranks = np.append(lines.ranks[self._candidates], lines.solid_bytes)
        # Two more nodes, which lead to themselves.
        self._finished, self._broken = len(self._candidates), len(self._candidates) + 1

    def from_start(self) -> tuple[Indices, int | None]:
        """The headers' lines, and the rank at which a malformed record starts, if one does. It is not among them."""
        if self._ranks[0] != 0:
            return self._candidates[:0], 0
        if np.array_equal(self._end_ranks, self._ranks[1:]):  # always so for four lines to a record
            return self._candidates, None
        links = self._links()
        chain = self._follow(links, 0)
        last = chain[-1]
        if links[last] == self._finished:
            return self._candidates[chain], None
        end_rank = int(self._end_ranks[last])
        if np.any((self._lines.ranks == end_rank) & (self._lines.markers == HEADER)):
            return self._candidates[chain], end_rank
        return self._candidates[chain[:-1]], int(self._ranks[last])

    def earliest_unbroken(self) -> Indices:
        """The headers' lines in the first chain that reaches the end of a text which may begin anywhere."""
        ends = links = self._links()
        while ends.min() < self._finished:
            ends = ends[ends]
        return self._candidates[self._follow(links, int(np.argmax(ends == self._finished)))]

    def _links(self) -> Indices:
        following = np.minimum(np.searchsorted(self._ranks, self._end_ranks), self._finished)
        links = np.where(self._ranks[following] == self._end_ranks, following, self._broken)
        return np.append(links, [self._finished, self._broken])

    def _follow(self, links: Indices, first: int) -> Indices:
        # Each round doubles both the known part of the chain and the stride of the links.
        chain = np.array([first], np.intp)
        while chain[-1] < self._finished:
            chain, links = np.append(chain, links[chain]), links[links]
        return chain[chain < self._finished]


def only_marked(lines: Lines) -> Lines:
    kept = (lines.markers == HEADER) | (lines.markers == SEPARATOR)
    return Lines(lines.solid_bytes, lines.markers[kept], lines.places[kept], lines.ranks[kept], lines.end_ranks[kept])
