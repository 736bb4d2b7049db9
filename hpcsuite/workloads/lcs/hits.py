"""The rows that the stages pass to each other, and how hits are sorted and merged."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.lcs.settings import ResolvedJob

Rows = NDArray[Any]

RECORD = np.dtype([("length", "i8"), ("name", "i8")])
"""A query, a subject or an empty line among them. `name` is the size of its name in bytes."""
SITE_COLUMNS = ("subject_start", "subject_end")


def hit_type(job: ResolvedJob, evalues: bool = False) -> np.dtype[Any]:
    """To be read again, a hit also has the byte ranges of its two records, counted through all the input files."""
    settings = job.settings
    fields = [("query", "i8"), ("subject", "i8"), ("lcs_length", "i8"), ("score", "i8"), ("strand", "i1")]
    if settings.ranking_column == "lcs_length" or job.statistics:
        fields += [("subject_length", "i4")]
    if settings.finds_sites:
        fields += [(name, "i8") for name in SITE_COLUMNS]
    if settings.alignments or job.adjusts_evalues:
        fields += [("query_bytes", "2i8"), ("subject_bytes", "2i8")]
    if evalues:
        fields += [("evalue", "f8"), ("bit_score", "f8")]
    return np.dtype(fields)


def _sort_keys(hits: Rows, column: str) -> list[NDArray[np.integer]]:
    lengths = [hits["subject_length"]] if column == "lcs_length" else []
    positions = [hits["subject_start"]] if "subject_start" in (hits.dtype.names or ()) else []
    return [hits["query"], -hits[column], *lengths, hits["subject"], -hits["strand"], *positions]


def sorted_hits(hits: Rows, column: str) -> Rows:
    """Sorts by query, then by descending `column`, then by subject, with the forward strand first, then by position.

    A tie in the LCS length goes to the shorter subject before that.
    """
    return np.take(hits, order_by(*_sort_keys(hits, column)))


def merge_sorted(
    sizes: Sequence[int], fetch: Callable[[int, int, int], Rows], column: str, capacity: int
) -> Iterator[Rows]:
    """Merges sorted lists of hits, about `capacity` rows at a time. `fetch(list, start, stop)` reads a list's rows."""

    def keys(source: int, stride: int = 1) -> Rows:
        return np.rec.fromarrays(_sort_keys(fetch(source, 0, sizes[source])[::stride], column))

    cuts = np.array([(0, size) for size in sizes], np.int64).reshape(-1, 2)
    if sum(sizes) > capacity:
        # Between two splitters from an even sample, each list has at most one stride more than the sample shows.
        stride = max(1, capacity // (2 * len(sizes)))
        sample = np.concatenate([keys(source, stride) for source in range(len(sizes))])
        splitters = sample[order_by(*(sample[name] for name in sample.dtype.names or ()))[:: capacity // 2 // stride]]
        cuts = np.array([[*keys(source).searchsorted(splitters), size] for source, size in enumerate(sizes)])
    for starts, stops in pairwise(cuts.T.tolist()):
        spans = enumerate(zip(starts, stops, strict=True))
        if parts := [fetch(source, start, stop) for source, (start, stop) in spans if start < stop]:
            yield sorted_hits(np.concatenate(parts), column)


def order_by(*columns: NDArray[np.integer]) -> NDArray[np.intp]:
    """Returns the ascending order of the rows, with the first column the most significant. Equal rows keep theirs."""
    count = len(columns[0])
    if count == 0:
        return np.empty(0, np.intp)

    # Sorting words that hold the leading columns and the row's number is many times as fast as np.lexsort.
    row_bits = used = count.bit_length()
    keys = np.zeros(count, np.int64)
    rest = list(columns)
    while rest:
        low = int(rest[0].min())
        width = (int(rest[0].max()) - low).bit_length()
        if (used := used + width) > 63:
            break
        keys <<= width
        keys += np.subtract(rest.pop(0), low, dtype=np.int64)
    if rest and len(columns) - len(rest) < 2:
        return np.lexsort(columns[::-1])
    keys <<= row_bits
    keys += np.arange(count)
    keys.sort()
    order = keys & (1 << row_bits) - 1

    # The other columns matter only among ties.
    if rest:
        groups = np.cumsum(np.diff(keys >> row_bits, prepend=-1) > 0, dtype=np.int64)
        tied = np.flatnonzero(np.bincount(groups)[groups] > 1)
        rows = order[tied]
        order[tied] = rows[order_by(groups[tied], *(column[rows] for column in rest))]
    return order


def pair_starts(hits: Rows) -> NDArray[np.intp]:
    """Returns the first row of each query and subject. A pair's rows must be neighbours."""
    is_first = np.ones(len(hits), bool)
    query, subject = hits["query"], hits["subject"]
    np.logical_or(query[1:] != query[:-1], subject[1:] != subject[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def ranks_in_groups(groups: NDArray[np.integer]) -> NDArray[np.int64]:
    """Numbers the rows of each group from 0. A group is a run of equal values, which must not be negative."""
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    return np.arange(len(groups)) - np.repeat(firsts, np.diff(firsts, append=len(groups)))
