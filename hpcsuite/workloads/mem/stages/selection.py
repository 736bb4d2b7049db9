"""Ranks the alignments of each query, and for a result chooses the one-to-one alignments and sums them up."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef, row_offsets
from hpcsuite.framework.inputs import JoinedChunks
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.result.ragged import fitting_runs
from hpcsuite.workloads.mem.alignment.records import ALIGNMENT, OPERATION
from hpcsuite.workloads.mem.matcher.stored import SequenceReader
from hpcsuite.workloads.mem.output import selection
from hpcsuite.workloads.mem.output.pieces import Take, gather, piece_counts
from hpcsuite.workloads.mem.output.records import StoredRecords
from hpcsuite.workloads.mem.output.selection import RANKED, SIDES, Integers, Rows, Side
from hpcsuite.workloads.mem.plan import MemoryBudget, Plan
from hpcsuite.workloads.mem.stages.align import stored_alignments
from hpcsuite.workloads.mem.stages.sequences import stored_queries, stored_reference
from hpcsuite.workloads.mem.stages.threads import chain_ahead

BatchCompute: TypeAlias = Callable[[Rows], Iterator[Chunk]]

_RANKING, _CHOOSING = "ranking", "one-to-one"
_BYTES_PER_PIECE = 256
_MAX_CPU_BATCH_PIECES = 1 << 13  # so that many ranks share a chromosome
_MAX_SPAN = 1 << 20
_GPU_CHUNKS_PER_UNIT = 64
_BYTES_PER_RANKED_ROW = 4 * RANKED.itemsize
_CHUNKS_PER_BATCH = 4  # the memory that the work on a batch takes


class JoinedRows:
    """Chunks of one type, read as one array."""

    def __init__(self, context: Context, chunk_refs: Sequence[ChunkRef], dtype: DTypeLike) -> None:
        self._bytes = JoinedChunks(context, "", [chunk_ref._replace(rows=chunk_ref.size) for chunk_ref in chunk_refs])
        self._dtype = np.dtype(dtype)

    def __len__(self) -> int:
        return self._bytes.size // self._dtype.itemsize

    def read(self, start: int = 0, count: int | None = None) -> NDArray[Any]:
        size = self._dtype.itemsize
        return self._bytes.read(start * size, (len(self) if count is None else count) * size).view(self._dtype)


def stored_records(context: Context, chunk_index: ChunkIndex) -> tuple[StoredRecords, StoredRecords]:
    """Those of the reference and of the queries."""
    reference, queries = stored_reference(chunk_index), stored_queries(chunk_index)
    span = _span(context)
    return StoredRecords(SequenceReader(context, reference), span), StoredRecords(
        SequenceReader(context, queries), span
    )


def operations_taker(context: Context, chunk_index: ChunkIndex) -> Take:
    operations = JoinedRows(context, [pair[1] for pair in stored_alignments(chunk_index)], OPERATION)
    return partial(gather, operations.read, _span(context) // OPERATION.itemsize)


def _span(context: Context) -> int:
    return min(MemoryBudget.of(context).chunk_bytes, _MAX_SPAN)


def chunks_per_unit(plan: Plan) -> int:
    """Enough for the threads of a rank."""
    return plan.cores or _GPU_CHUNKS_PER_UNIT


def ranking_stage(plan: Plan, chunk_index: ChunkIndex) -> Stage:
    """A unit ranks the alignments of the queries that begin in some stored chunks."""
    pairs = stored_alignments(chunk_index)
    first_rows = [size // ALIGNMENT.itemsize for size in _byte_offsets([pair[0] for pair in pairs])]
    first_operations = [size // OPERATION.itemsize for size in _byte_offsets([pair[1] for pair in pairs])]
    units = even_ranges(len(pairs), chunks_per_unit(plan)) if pairs else []

    def start(context: Context) -> Compute:
        stored = JoinedRows(context, [pair[0] for pair in pairs], ALIGNMENT)

        def query_at(row: int) -> int:
            return int(stored.read(row, 1)["query"][0])

        def next_query(row: int, least: int) -> int:
            """The first row from this one on that begins a query. `least` is that of an earlier row."""
            if row <= least:
                return least
            return bisect_right(range(len(stored)), query_at(row - 1), lo=row, key=query_at)

        def rank(number: int, begin: int, end: int) -> Iterator[Chunk]:
            skipped = stored.read(first_rows[number], begin - first_rows[number])["operation_count"].sum()
            rows = stored.read(begin, end - begin)
            yield from _batches(context, selection.ranked(context.host(), rows, first_operations[number] + skipped))

        def rank_unit(unit: int) -> Iterator[Chunk]:
            numbers = units[unit]
            borders = [0]
            for row in first_rows[numbers.start : numbers.stop + 1]:
                borders.append(next_query(row, borders[-1]))
            spans = zip(numbers, pairwise(borders[1:]), strict=True)
            streams = [rank(number, begin, end) for number, (begin, end) in spans if begin < end]
            return chain_ahead(context, streams, _BYTES_PER_RANKED_ROW * int(np.diff(borders[1:]).max()))

        return rank_unit

    counts = [first_rows[unit.stop] - first_rows[unit.start] for unit in units]
    return Stage(_RANKING, len(units), start, "alignments", counts.__getitem__, sum(counts))


def _byte_offsets(chunk_refs: Sequence[ChunkRef]) -> list[int]:
    return row_offsets(chunk_ref._replace(rows=chunk_ref.size) for chunk_ref in chunk_refs)


def _batches(context: Context, rows: Rows) -> Iterator[Chunk]:
    """Each is a unit of the later stages."""
    pieces = MemoryBudget.of(context).chunk_bytes // _BYTES_PER_PIECE
    limit = pieces if context.backend.name == "gpu" else min(pieces, _MAX_CPU_BATCH_PIECES)
    return (Chunk("batch", rows[run.start : run.stop]) for run in fitting_runs(piece_counts(rows), limit))


def ranked_batches(chunk_index: ChunkIndex) -> list[ChunkRef]:
    """All the alignments in their order, as rows of RANKED."""
    return chunk_index.find(_RANKING, "batch")


def choosing_stage(chunk_index: ChunkIndex) -> Stage:
    """Its one unit sees the rows of all the alignments, though none of their operations."""

    def choose(context: Context) -> Iterator[Chunk]:
        rows = JoinedRows(context, ranked_batches(chunk_index), RANKED).read()
        is_chosen = selection.one_to_one(context.host(), rows)
        yield from _in_chunks(context, "chosen", is_chosen)
        chosen = rows[is_chosen]
        yield from _batches(context, chosen[np.lexsort((chosen["reference_start"], chosen["reference"]))])

        summary = {"alignments": len(rows), "one_to_one": len(chosen), "identity": selection.mean_identity(chosen)}
        for side, records in zip(SIDES, stored_records(context, chunk_index), strict=True):
            yield from _in_chunks(
                context, f"{side} overlaps", selection.covered_ranges(chosen, side, records.starts, 2)
            )
            borders = selection.covered_ranges(rows, side, records.starts, 1)
            total, aligned = int(records.starts[-1]) - len(records), int((borders[1::2] - borders[::2]).sum())
            summary[f"{side}_bases"] = total
            summary[f"{side}_aligned_bases"] = aligned
            summary[f"{side}_coverage"] = aligned / max(total, 1)
        yield Chunk("summary", np.empty(0, np.uint8), facts=summary)

    total = sum(chunk_ref.rows for chunk_ref in ranked_batches(chunk_index))
    return Stage(_CHOOSING, 1, lambda context: lambda _: choose(context), "alignments", lambda _: total, total)


def _in_chunks(context: Context, kind: str, values: NDArray[Any]) -> Iterator[Chunk]:
    step = MemoryBudget.of(context).chunk_bytes // values.itemsize
    return (Chunk(kind, values[first : first + step]) for first in range(0, len(values), step))


def chosen_batches(chunk_index: ChunkIndex) -> list[ChunkRef]:
    """The one-to-one alignments in the order of the reference."""
    return chunk_index.find(_CHOOSING, "batch")


def chosen_flags(context: Context, chunk_index: ChunkIndex) -> JoinedRows:
    return JoinedRows(context, chunk_index.find(_CHOOSING, "chosen"), np.uint8)


def overlaps(context: Context, chunk_index: ChunkIndex, side: Side) -> Integers:
    return JoinedRows(context, chunk_index.find(_CHOOSING, f"{side} overlaps"), np.int64).read()


def summary_of(chunk_index: ChunkIndex) -> dict[str, Any]:
    return dict(chunk_index.find(_CHOOSING, "summary")[0].facts)


def batch_stage(
    name: str, batches: Sequence[ChunkRef], start: Callable[[Context], BatchCompute], per_unit: int = 1
) -> Stage:
    """A unit takes the rows of some batches, each on a thread."""
    units = [batches[part.start : part.stop] for part in even_ranges(len(batches), per_unit)] if batches else []

    def start_rank(context: Context) -> Compute:
        compute = start(context)
        bytes_each = _CHUNKS_PER_BATCH * MemoryBudget.of(context).chunk_bytes

        def compute_batch(batch: ChunkRef) -> Iterator[Chunk]:
            yield from compute(context.fetch(batch, RANKED))

        return lambda unit: chain_ahead(context, map(compute_batch, units[unit]), bytes_each)

    counts = [sum(batch.rows for batch in unit) for unit in units]
    return Stage(name, len(counts), start_rank, "alignments", counts.__getitem__, sum(counts))
