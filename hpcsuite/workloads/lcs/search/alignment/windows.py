"""Where in a pair's table to look: overlapping blocks of it, or the surroundings of anchors."""

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.lcs.engine.blocks import Integers
from hpcsuite.workloads.lcs.engine.rows import Rows, as_numbers, pair_bounds, put, take
from hpcsuite.workloads.lcs.engine.tiles import Scores, whole, with_all_diagonals
from hpcsuite.workloads.lcs.hits import order_by, ranks_in_groups
from hpcsuite.workloads.lcs.residues import AMINO_ACIDS, RANGES, SITE, Residues
from hpcsuite.workloads.lcs.search.alignment.programs import REGIONS

MAX_BANDS = 64
"""For each square that a table holds, so that a short sequence finds all its copies in a long one."""
BAND_MARGIN = 48
_BAND_STEP = 32
_BLOCK = 8192
_MAX_BLOCK_OVERLAP = 4096
_MAX_STACKED = 256
_OBLONG = 4  # the least ratio of the sides at which a half is much smaller than the whole
# The X-drop, in typical scores of a match. With BLAST's default scores it is at least BLAST's final one.
_PROTEIN_DROP = 20
_DNA_DROP = 56


def most_blocks(tables: Rows) -> Integers:
    step = _BLOCK - _MAX_BLOCK_OVERLAP
    return np.asarray((tables["query_end"] // step + 1).astype(np.int64) * (tables["subject_end"] // step + 1))


def blocks(windows: Rows) -> Rows:
    """Cuts whole tables into blocks that overlap by twice the shorter sequence, up to a limit."""
    for role in ("query", "subject"):
        start, end = f"{role}_start", f"{role}_end"
        shorter = np.minimum(windows["query_end"] - windows["query_start"], windows["subject_end"]).astype(np.int64)
        overlap = np.minimum(2 * shorter, _MAX_BLOCK_OVERLAP)
        counts = np.maximum(1, -((overlap - windows[end]) // (_BLOCK - overlap)))
        windows = np.repeat(windows, counts)
        numbers = np.arange(len(windows)) - np.repeat(starts_of(counts)[:-1], counts)
        windows[start] = numbers * np.repeat(_BLOCK - overlap, counts)
        windows[end] = np.minimum(windows[end], windows[start].astype(np.int64) + _BLOCK)
    return with_all_diagonals(windows)


def halves(windows: Rows) -> Rows:
    """Cuts oblong windows across their longer sides, with an overlap of twice the shorter, and drops the others."""
    parts = []
    for long, short in (("query", "subject"), ("subject", "query")):
        length, width = (windows[f"{role}_end"] - windows[f"{role}_start"] for role in (long, short))
        is_oblong = length >= _OBLONG * width
        middle, width = (windows[f"{long}_start"] + length // 2)[is_oblong], width[is_oblong]
        first, second = windows[is_oblong], windows[is_oblong]
        first[f"{long}_end"] = middle + width
        second[f"{long}_start"] = middle - width
        parts += [first, second]
    return with_all_diagonals(np.concatenate(parts))


def are_open(host: Backend, anchors: Rows, owners: Integers, sites: Rows, hides_nested: bool) -> NDArray[np.bool_]:
    """Whether each anchor lies outside all of `sites[owner]`, which is a row of sites."""
    is_open = np.empty(len(anchors), np.uint8)
    host.module(REGIONS).launch(
        "find_open_anchors", len(anchors), anchors=as_numbers(anchors), owners=owners, sites=as_numbers(sites),
        count=sites.shape[1], hides_nested=int(hides_nested), is_open=is_open,
    )  # fmt: skip
    return is_open > 0


def beside_best(host: Backend, anchors: Rows, starts: Integers, best: Rows, hides_nested: bool) -> Integers:
    """The anchors whose pair has a best site, and that lie outside it. `starts` are the pairs' bounds."""
    is_open = np.empty(len(anchors), np.uint8)
    host.module(REGIONS).launch(
        "find_anchors_beside_best", len(best), anchors=as_numbers(anchors), anchor_starts=starts,
        sites=as_numbers(best), hides_nested=int(hides_nested), is_open=is_open, grain=1024,
    )  # fmt: skip
    return np.flatnonzero(is_open.view(bool))


def bands(host: Backend, tables: Rows, anchors: Rows, owners: Integers) -> tuple[Rows, Integers, Integers]:
    """Bands of whole tables around their anchors, of which those on nearby diagonals share one.

    Returns the bands, each band's table, and each anchor's band. That is -1 beyond a table's best ones.
    """
    groups = (anchors["subject_start"] - anchors["query_start"]).astype(np.int64) // _BAND_STEP
    _, firsts, numbers = np.unique((owners << 32) + groups, return_index=True, return_inverse=True)
    best = np.zeros(len(firsts), np.int32)
    np.maximum.at(best, numbers, anchors["score"])
    order = order_by(owners[firsts], -best)
    sides = tables["query_end"], tables["subject_end"]
    squares = np.maximum(*sides) // np.minimum(*sides)
    kept = order[ranks_in_groups(owners[firsts]) // MAX_BANDS < squares[owners[firsts]]]
    places = np.full(len(firsts), -1)
    places[kept] = np.arange(len(kept))

    table = owners[firsts[kept]]
    windows = take(host, tables, table)
    low = groups[firsts[kept]] * _BAND_STEP - BAND_MARGIN
    high = low + _BAND_STEP - 1 + 2 * BAND_MARGIN
    rows, columns = windows["query_end"].copy(), windows["subject_end"].copy()
    windows["query_start"] = np.maximum(0, -high)
    windows["query_end"] = np.minimum(rows, columns - low)
    windows["subject_start"] = np.maximum(0, low)
    windows["subject_end"] = np.minimum(columns, rows + high)
    windows["low_diagonal"] = np.maximum(low, windows["low_diagonal"])
    windows["high_diagonal"] = np.minimum(high, windows["high_diagonal"])
    return windows, table, places[numbers]


def extended(host: Backend, scores: Scores, queries: Residues, subjects: Residues, anchors: Rows) -> Rows:
    """The regions that X-drop extensions of the anchors reach, with their scores. The residues are on the host."""
    keys = ("length", "query_start", "subject_start", "subject", "query")
    anchors = anchors[np.lexsort([anchors[key] for key in keys])]
    starts = pair_bounds(host, anchors)
    regions = np.zeros(len(anchors), SITE)
    is_protein = queries.alphabet == AMINO_ACIDS
    match = max(1, int(np.median(scores.table.diagonal())))
    host.module(REGIONS).launch(
        "extend_anchors", len(starts) - 1, anchors=as_numbers(anchors), anchor_starts=starts,
        query_codes=queries.codes, query_starts=queries.starts, codes=subjects.codes, starts=subjects.starts,
        table=scores.table, **scores.arguments(), max_drop=match * (_PROTEIN_DROP if is_protein else _DNA_DROP),
        max_stacked=_MAX_STACKED, sites=as_numbers(regions), grain=1,
    )  # fmt: skip
    return regions[regions["score"] > 0]


def widened(queries: Residues, subjects: Residues, regions: Rows, margin: int) -> Rows:
    """Adds the margin on every side, as far as the table goes."""
    limits = whole(queries, subjects, regions["query"], regions["subject"])
    windows = regions.copy()
    for low, high in zip(RANGES[::2], RANGES[1::2], strict=True):
        windows[low] = np.maximum(regions[low].astype(np.int64) - margin, limits[low])
        windows[high] = np.minimum(regions[high].astype(np.int64) + margin, limits[high])
    return windows


def are_cramped(
    host: Backend, queries: Residues, subjects: Residues, sites: Rows, windows: Rows, margin: int
) -> NDArray[np.bool_]:
    """Whether each site, once it is `widened`, leaves its window."""
    is_cramped = np.empty(len(sites), np.uint8)
    host.module(REGIONS).launch(
        "find_cramped_sites", len(sites), sites=as_numbers(sites), windows=as_numbers(windows),
        query_lengths=queries.lengths, lengths=subjects.lengths, margin=margin, is_cramped=is_cramped,
    )  # fmt: skip
    return is_cramped.view(bool)


def distinct(host: Backend, sites: Rows, hides_nested: bool) -> Rows:
    """Sorts by pair, the best first, and leaves out the sites that a better one hides; see `hides` in site.h."""
    ties = ("subject_end", "query_end", "subject_start", "query_start", "high_diagonal", "low_diagonal")
    sites = take(host, sites, order_by(sites["query"], sites["subject"]))
    sizes = np.diff(pair_bounds(host, sites))
    # Most pairs have one site, and need none of this.
    shared = np.flatnonzero(np.repeat(sizes > 1, sizes))
    starts = starts_of(sizes[sizes > 1])
    pairs = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    some = take(host, sites, shared)
    some = take(host, some, order_by(pairs, -some["score"], *(some[name] for name in ties)))
    put(host, sites, shared, some)
    ranks = order_by(pairs, some["subject_start"])
    some = take(host, some, ranks)
    is_hidden = np.zeros(len(some), np.uint8)
    host.module(REGIONS).launch(
        "find_hidden_sites", len(starts) - 1, sites=as_numbers(some), site_starts=starts, ranks=ranks,
        hides_nested=int(hides_nested), is_hidden=is_hidden, grain=256,
    )  # fmt: skip
    return take(host, sites, np.delete(np.arange(len(sites)), shared[ranks[is_hidden > 0]]))
