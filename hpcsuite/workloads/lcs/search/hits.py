"""The rows that the stages pass to each other, and their order. A hit is one site of a query and a subject."""

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.numerics import Floats
from hpcsuite.result.ragged import Integers
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.rows import put, take, take_runs
from hpcsuite.workloads.lcs.hits import Rows, order_by, pair_starts, ranks_in_groups
from hpcsuite.workloads.lcs.residues import RANGES, SITE
from hpcsuite.workloads.lcs.search.scheme import Scheme

SIDES = ("query", "subject")
HIT = np.dtype(
    [(side, "i8") for side in SIDES]
    + [(f"{side}_bytes", "2i8") for side in SIDES]
    + [("evalue", "f8"), ("bit_score", "f8")]
    + [(name, "i4") for name in ("query_length", "subject_length", "frame", "score", *RANGES)]
)
"""The ranges count within the frames, as a SITE's do. The bytes are the records', counted through all the files."""


def sites_of(scheme: Scheme, hits: Rows, queries: Integers, subjects: Integers) -> Rows:
    """Returns the hits as SITE rows, given their records' numbers among those on the device."""
    sites = np.empty(len(hits), SITE)
    sites["query"] = scheme.query_frames.sequences(queries, hits["frame"])
    sites["subject"] = scheme.subject_frames.sequences(subjects, hits["frame"])
    for name in ("score", *RANGES):
        sites[name] = hits[name]
    return sites


def range_in_record(scheme: Scheme, hits: Rows, side: str) -> tuple[Integers, Integers]:
    frames = scheme.query_frames if side == "query" else scheme.subject_frames
    return frames.in_record(hits["frame"], hits[f"{side}_start"], hits[f"{side}_end"], hits[f"{side}_length"])


def pair_numbers(hits: Rows) -> NDArray[np.int64]:
    firsts = pair_starts(hits)
    return np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(hits)))


def beyond_zero(evalues: Floats, bit_scores: Floats) -> Floats:
    """Continues the e-values below 0 by their bit scores, since those of long genes are too small for a double."""
    return np.where(evalues > 0, evalues, -bit_scores)


def among_lowest(groups: Integers, values: Floats, count: int) -> NDArray[np.bool_]:
    """Whether each value is among the `count` lowest of its group, or equals one of those to about six digits."""
    bits = (values.view(np.int64) >> 32).astype(np.int32)
    keys = (groups << 32) + np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)  # in the order of the values
    starts = starts_of(np.bincount(groups))
    lasts = starts[:-1] + np.minimum(np.diff(starts), count) - 1
    return np.asarray(keys <= np.sort(keys)[lasts][groups])


def _places(hits: Rows) -> Integers:
    """Numbers the distinct e-values, the best first. Whole numbers sort together with other columns far faster."""
    return np.unique(beyond_zero(hits["evalue"], hits["bit_score"]), return_inverse=True)[1]


def sorted_in_pairs(host: Backend, hits: Rows) -> Rows:
    """Sorts by query and subject. A pair's best site comes first, and of equal ones the first on the plus strand."""
    hits = take(host, hits, order_by(hits["query"], hits["subject"]))
    pairs = pair_numbers(hits)
    rows = np.flatnonzero(np.bincount(pairs)[pairs] > 1)
    several = take(host, hits, rows)
    frames = np.where(several["frame"] > 0, several["frame"], 3 - several["frame"])
    bounds = (several[name] for name in ("subject_start", "query_start", "subject_end", "query_end"))
    put(host, hits, rows, take(host, several, order_by(pairs[rows], _places(several), frames, *bounds)))
    return hits


def ranked(host: Backend, hits: Rows, top: int) -> tuple[Rows, Rows]:
    """Orders each query's subjects by their best sites, which come first in their pairs, and keeps `top` of them.

    Also returns the best site of the last subject, for each query that has so many.
    """
    firsts = pair_starts(hits)
    best = take(host, hits, firsts)
    order = order_by(best["query"], _places(best), best["subject"])
    ranks = ranks_in_groups(best["query"][order])
    kept = order[ranks < top]
    sizes = np.diff(firsts, append=len(hits))
    return take_runs(host, hits, firsts[kept], sizes[kept]), best.take(order[ranks == top - 1])


def covered_by_pair(hits: Rows, starts: Integers, ends: Integers) -> NDArray[np.int64]:
    """Returns for each hit how many letters the ranges of all its pair's hits cover together."""
    pairs = pair_numbers(hits)
    order = np.lexsort((starts, pairs))
    starts, ends = ((pairs << 32) + bounds[order] for bounds in (starts, ends))
    reached = np.append(0, np.maximum.accumulate(ends))
    added = reached[1:] - np.maximum(starts, reached[:-1])
    return np.bincount(pairs, added).astype(np.int64)[pairs]
