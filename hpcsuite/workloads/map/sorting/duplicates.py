"""Finds duplicates among the reads' sorted signatures; see kernels/duplicates.cpp."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.backend.primitives import inclusive_scan
from hpcsuite.io.source import Bytes
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.read_groups import Libraries, id_table
from hpcsuite.workloads.map.sorting.rows import COPIES, RECORD_ROWS, SIGNATURES, Rows, sorted_order, sorted_rows

MAX_CONTIGS = 1 << 30
"""A signature can tell so many apart, counting each once for every library."""
_LOCATION = 2  # the word of a Copy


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
    host: Backend, data: Bytes, starts: NDArray[np.int64], rows: Rows, libraries: LibraryFinder, contigs: int
) -> Rows:
    """The records are those of whole templates, in input order."""
    launch = host.module(programs.DUPLICATES).launch
    offsets = np.zeros(len(starts) + 1, np.int64)
    records: dict[str, Any] = {"data": data, "starts": starts}
    launch("count_signatures", len(starts), **records, counts=offsets[1:])
    inclusive_scan(host, offsets)
    signatures = SIGNATURES.empty(int(offsets[-1]))
    records |= {"libraries": libraries.numbers(data, np.append(starts, len(data))), "contigs": contigs}
    launch("sign_records", len(starts), **records, count=len(starts), rows=rows, offsets=offsets, signatures=signatures)
    return signatures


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


def count_optical(host: Backend, copies: Rows, before: Rows, contigs: int, libraries: int) -> NDArray[np.int64]:
    """Returns each library's number of pairs that are optical duplicates."""
    copies = np.concatenate([before, sorted_rows(host, COPIES, copies)])
    found = np.empty(len(copies) - 1, np.int32)
    host.module(programs.DUPLICATES).launch("find_optical", len(found), copies=copies, contigs=contigs, libraries=found)
    return np.bincount(found[found >= 0], minlength=libraries)
