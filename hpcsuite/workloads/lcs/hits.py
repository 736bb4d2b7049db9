"""The rows that the stages hand each other, and their order."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcsuite.workloads.lcs.ranking import order_by

Rows = NDArray[Any]

RECORD = np.dtype([("length", "i8"), ("name", "i8")])
"""`name` is its size in bytes."""


def hit_type(alignments: bool, evalues: bool = False) -> np.dtype[Any]:
    """For alignments, a hit also says where its two records lie, in the bytes of all the files end to end."""
    fields = [("query", "i8"), ("subject", "i8"), ("lcs_length", "i8"), ("score", "i8"), ("strand", "i1")]
    fields += [("query_bytes", "2i8"), ("subject_bytes", "2i8")] if alignments else []
    return np.dtype(fields + ([("evalue", "f8"), ("bit_score", "f8")] if evalues else []))


def ranks(hits: Rows, column: str) -> list[NDArray[np.integer]]:
    """Hits rise in these: the query, falling `column`, the subject, and the forward strand first."""
    return [hits["query"], -hits[column], hits["subject"], -hits["strand"]]


def ranked(hits: Rows, column: str) -> Rows:
    return np.take(hits, order_by(*ranks(hits, column)))


def merged(sizes: Sequence[int], fetch: Callable[[int, int, int], Rows], column: str, room: int) -> Iterator[Rows]:
    """Ranked lists as one, about `room` rows at a time. `fetch` takes a list's number, a start and a stop."""

    def keys(source: int, stride: int = 1) -> Rows:
        return np.rec.fromarrays(ranks(fetch(source, 0, sizes[source])[::stride], column))

    cuts = np.array([(0, size) for size in sizes], np.int64).reshape(-1, 2)
    if sum(sizes) > room:
        # Between two splitters from an even sample, each list has at most one stride more than the sample shows.
        stride = max(1, room // (2 * len(sizes)))
        sample = np.concatenate([keys(source, stride) for source in range(len(sizes))])
        splitters = sample[order_by(*(sample[name] for name in sample.dtype.names or ()))[:: room // 2 // stride]]
        cuts = np.array([[*keys(source).searchsorted(splitters), size] for source, size in enumerate(sizes)])
    for starts, stops in pairwise(cuts.T.tolist()):
        spans = enumerate(zip(starts, stops, strict=True))
        if parts := [fetch(source, start, stop) for source, (start, stop) in spans if start < stop]:
            yield ranked(np.concatenate(parts), column)
