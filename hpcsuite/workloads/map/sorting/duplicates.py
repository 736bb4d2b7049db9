"""Finds duplicates among the reads' sorted signatures; see kernels/duplicates.cpp."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.io.buffers import BufferPool
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.programs import OPTICAL_DISTANCE, PIXEL_BITS
from hpcsuite.workloads.map.read_groups import Libraries, id_table
from hpcsuite.workloads.map.sorting.rows import COPIES, RECORD_ROWS, SIGNATURES, Rows, sorted_order, sorted_rows

MAX_CONTIGS = 1 << 30
"""A signature can tell so many apart, counting each once for every library."""
_MAX_SIGNATURES_PER_RECORD = 2
_LOCATION, _ORDINAL = 2, 3  # words of a Copy


class LibraryFinder:
    """Tells each record's library by its RG tag."""

    def __init__(self, host: Backend, libraries: Libraries) -> None:
        self._host = host
        self._table = id_table(libraries.numbers)
        self.count = len(libraries.names)

    def numbers(self, data: Bytes, starts: NDArray[np.int64]) -> NDArray[np.int32]:
        """Record k lies from starts[k] to starts[k + 1], less starts[0]."""
        numbers = np.zeros(len(starts) - 1, np.int32)
        if self.count > 1:
            launch = self._host.module(programs.DUPLICATES).launch
            launch("find_libraries", len(numbers), data=data, starts=starts, **self._table, libraries=numbers)
        return numbers


def signatures_of(
    host: Backend, data: Bytes, starts: NDArray[np.int64], rows: Rows, libraries: LibraryFinder, contigs: int,
    pool: BufferPool,
) -> Rows:  # fmt: skip
    """The records are those of whole templates, in input order."""
    signatures = SIGNATURES.view(pool.acquire(_MAX_SIGNATURES_PER_RECORD * len(starts) * SIGNATURES.row_bytes))
    used = np.zeros(1, np.int64)
    records: dict[str, Any] = {"data": data, "size": len(data), "starts": starts, "count": len(starts), "rows": rows}
    records |= {"libraries": libraries.numbers(data, np.append(starts, len(data))), "contigs": contigs}
    host.module(programs.DUPLICATES).launch("sign_records", 1, **records, signatures=signatures, used=used)
    return signatures[: used[0]]


def marks_of(host: Backend, signatures: Rows, before: Rows) -> tuple[Rows, Rows]:
    """Returns the duplicates' marks and the located copies, each sorted.

    `before` holds the signature that precedes all these, if any.
    """
    launch = host.module(programs.DUPLICATES).launch
    order = sorted_order(host, SIGNATURES, signatures)
    is_duplicate = np.empty(len(order), np.uint8)
    previous: dict[str, Any] = {"before": before, "has_before": len(before)}
    launch("find_duplicates", len(order), signatures=signatures, order=order, **previous, is_duplicate=is_duplicate)
    places = np.flatnonzero(is_duplicate)
    duplicates = order[places]
    marks = RECORD_ROWS.empty(len(duplicates))
    launch("make_marks", len(marks), signatures=signatures, duplicates=duplicates, marks=marks)
    copies = COPIES.empty(2 * len(places))
    launch("list_copies", len(places), signatures=signatures, order=order, before=before, places=places, copies=copies)
    copies = copies[copies[:, _LOCATION] != 0]
    return sorted_rows(host, RECORD_ROWS, marks), sorted_rows(host, COPIES, copies)


def at_ends_of_tiles(splitters: Rows) -> Rows:
    """Moves splitters of copies, in place, so that none separates a pair's copies on one tile."""
    splitters[:, _LOCATION] |= np.uint64((1 << 2 * PIXEL_BITS) - 1)
    splitters[:, _ORDINAL] = np.iinfo(np.uint64).max
    return splitters


def count_optical(host: Backend, blocks: Iterable[Rows], contigs: int, libraries: int) -> NDArray[np.int64]:
    """Returns each library's number of pairs that are optical duplicates. The blocks are successive ranges of keys."""
    launch = host.module(programs.DUPLICATES).launch
    joins = np.zeros(libraries, np.int64)
    copies, parents = COPIES.empty(0), np.empty(0, np.int64)
    for block in blocks:
        copies = np.concatenate([copies, sorted_rows(host, COPIES, block)])
        parents = np.concatenate([parents, np.arange(len(parents), len(copies))])
        sets: dict[str, Any] = {"parents": parents, "earlier": np.empty_like(parents), "joins": joins}
        launch("join_optical", 1, copies=copies, count=len(copies), contigs=contigs, **sets)

        # Keep the copies that the next block may reach, each with the first of its set as its parent.
        tile_and_x = (copies[:, _LOCATION] >> np.uint64(PIXEL_BITS)).view(np.int64)
        is_kept = (copies[:, :_LOCATION] == copies[-1, :_LOCATION]).all(axis=1)
        is_kept &= tile_and_x >= tile_and_x[-1] - OPTICAL_DISTANCE
        _, firsts, numbers = np.unique(parents[is_kept], return_index=True, return_inverse=True)
        copies, parents = copies[is_kept], firsts[numbers]
    return joins
