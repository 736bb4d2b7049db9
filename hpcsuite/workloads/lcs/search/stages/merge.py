"""The merge stage. A unit ranks the subjects of one batch of queries across all the shards."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.stage import Context, Stage
from hpcsuite.result.ragged import fitting_runs, joined_rows
from hpcsuite.workloads.lcs.hits import Rows
from hpcsuite.workloads.lcs.plan import UnitGrid
from hpcsuite.workloads.lcs.search.hits import HIT, SIDES, covered_by_pair, range_in_record, ranked
from hpcsuite.workloads.lcs.search.plan import Plan
from hpcsuite.workloads.lcs.search.scheme import Scheme
from hpcsuite.workloads.lcs.search.settings import limit_of
from hpcsuite.workloads.lcs.search.stages import search
from hpcsuite.workloads.lcs.search.stages.survey import SurveyedSide

STAGE = "merging"
_MAX_ROWS_AT_ONCE = 1 << 22
_MAX_TRACED_BYTES = 512 << 20
_BYTES_FOR_A_HIT = 400  # its rows and its title


def merge_stage(scheme: Scheme, plan: Plan, grid: UnitGrid, queries: SurveyedSide, chunk_index: ChunkIndex) -> Stage:
    def merge(context: Context, batch: int) -> Iterator[Chunk]:
        chunk_refs = chunk_index.find(search.STAGE, "hits", grid.units_of(batch))
        for found in _by_queries(context, chunk_refs, range(*queries.firsts[batch : batch + 2])):
            context.check_stop()
            hits, _ = ranked(context.host(), found, limit_of(scheme.settings.top))
            covered = covered_by_pair(hits, *range_in_record(scheme, hits, "query"))
            for start, stop in pairwise(_cuts(hits, plan, context.budget)):
                yield Chunk("hits", hits[start:stop])
                yield Chunk("covered", covered[start:stop])

    counts = np.diff(queries.firsts).tolist()
    return Stage(
        STAGE, len(counts), lambda context: partial(merge, context), "queries", counts.__getitem__, sum(counts)
    )


def _by_queries(context: Context, chunk_refs: Sequence[ChunkRef], queries: range) -> Iterator[Rows]:
    """Yields all the hits of as many queries as fit the budget. Each chunk is sorted by query."""
    capacity = min(context.budget // 16 // HIT.itemsize, _MAX_ROWS_AT_ONCE)
    cuts = [[0, chunk_ref.rows] for chunk_ref in chunk_refs]
    if sum(chunk_ref.rows for chunk_ref in chunk_refs) > capacity:
        counts = np.zeros(len(queries), np.int64)
        for chunk_ref in chunk_refs:
            np.add.at(counts, context.fetch(chunk_ref, HIT)["query"] - queries.start, 1)
        bounds = [*(queries.start + run.start for run in fitting_runs(counts, capacity)), queries.stop]
        cuts = [context.fetch(chunk_ref, HIT)["query"].searchsorted(bounds).tolist() for chunk_ref in chunk_refs]
    for starts, stops in pairwise(np.array(cuts).T.tolist()):
        spans = zip(chunk_refs, starts, stops, strict=True)
        if parts := [context.fetch(chunk_ref, HIT, start, stop) for chunk_ref, start, stop in spans if start < stop]:
            yield joined_rows(HIT, parts)


def _cuts(hits: Rows, plan: Plan, budget: int) -> list[int]:
    """Cuts the hits where their shares of a unit of the tracing add up to 1."""
    query, subject = ((hits[f"{side}_end"] - hits[f"{side}_start"]).astype(float) for side in SIDES)
    memory = (_BYTES_FOR_A_HIT + 2 * (query + subject)) / min(budget // 16, _MAX_TRACED_BYTES)
    share = np.maximum(memory, query * subject / plan.traced_cells)
    return [*np.flatnonzero(np.diff((np.cumsum(share) - share).astype(np.int64), prepend=-1)).tolist(), len(hits)]
