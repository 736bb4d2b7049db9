"""The stages from matches to alignments: cluster, join and extend in rounds, and assemble the operations.

Only joining needs a whole query at once. While a query lacks many extensions, joining leaves them to a stage of their
own, which spreads them over the ranks. Operations are stored as bytes where they are computed. They are numbered
through the chunks of clustering, then those of extending, and then the one of the unit that finishes the query.
A query that needs no such stage is assembled at once, if its operations fit the memory.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.inputs import JoinedChunks
from hpcsuite.framework.stage import Context, Stage
from hpcsuite.numerics import ceil_div
from hpcsuite.result.ragged import joined_rows
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.alignment import layout
from hpcsuite.workloads.mem.alignment.assembly import assemble, read_stretches
from hpcsuite.workloads.mem.alignment.extension import letters_to_align
from hpcsuite.workloads.mem.alignment.joining import Joiner
from hpcsuite.workloads.mem.alignment.records import ALIGNMENT, OPERATION
from hpcsuite.workloads.mem.plan import MemoryBudget, Plan
from hpcsuite.workloads.mem.settings import Alignment
from hpcsuite.workloads.mem.stages.aligning_rank import Rank, Ranks, counted_stage
from hpcsuite.workloads.mem.stages.clusters import (
    Clusters,
    clustering_stage,
    operation_chunk,
    operation_offsets,
    read_words,
    stored_clusters,
)
from hpcsuite.workloads.mem.stages.matching import stored_matches
from hpcsuite.workloads.mem.stages.sequences import stored_queries, stored_reference
from hpcsuite.workloads.mem.stages.threads import chain_ahead

_EXTENDING = "extending"
_JOINING = "joining"
_ASSEMBLING = "assembling"

_GPU_LETTERS_PER_UNIT, _CPU_LETTERS_PER_THREAD = 1 << 31, 1 << 18  # of extensions
_GPU_PIECES_PER_UNIT = 1 << 25
_MAX_ROUNDS = 8
_OPERATIONS_PER_ROW = 32  # what a row and its segments weigh, in a chunk


def alignment_stages(settings: Alignment, plan: Plan, chunk_index: ChunkIndex) -> Iterator[Stage]:
    """They follow the stage that stores the matches."""
    ranks = Ranks(settings, stored_reference(chunk_index), stored_queries(chunk_index))
    yield clustering_stage(ranks, plan, stored_matches(chunk_index))
    clusters = stored_clusters(chunk_index)
    progress = _Progress(list(clusters.operations), {group: [] for group in range(len(clusters.groups))})
    for number in range(1, _MAX_ROUNDS + 1):
        joining, extending = (name if number == 1 else f"{name} {number}" for name in (_JOINING, _EXTENDING))
        yield _joining_stage(joining, ranks, plan, clusters, progress, number)
        progress.finish(chunk_index, joining)
        if not progress.unfinished:
            break
        yield _extending_stage(extending, ranks, chunk_index.find(joining, "requests"))
        progress.learn(*(chunk_index.find(extending, kind) for kind in ("extensions", "operations")))
    ranks.forget()
    yield _assembling_stage(ranks, progress)


def stored_alignments(chunk_index: ChunkIndex) -> list[tuple[ChunkRef, ChunkRef]]:
    """Chunks of ALIGNMENT rows, none empty, each with the chunk of its operations.

    They are in order of the query, then of the reference, and then about of their starts on the reference.
    """
    rows, operations = (
        chunk_index.find(_JOINING, kind) + chunk_index.find(_ASSEMBLING, kind) for kind in ("alignments", "assembled")
    )
    return sorted(zip(rows, operations, strict=True), key=lambda chunk_refs: chunk_refs[0].notes["group"])


@dataclass
class _Progress:
    """What the rounds have stored so far."""

    operations: list[ChunkRef]
    unfinished: dict[int, list[tuple[ChunkRef, int]]]
    """For each such group, its chunks of extensions, each with the number of its first operation."""
    late_operations: dict[int, ChunkRef] = field(default_factory=dict)
    outlines: list[tuple[ChunkRef, ChunkRef]] = field(default_factory=list)

    def learn(self, extensions: Sequence[ChunkRef], operations: Sequence[ChunkRef]) -> None:
        offsets = operation_offsets([*self.operations, *operations])[len(self.operations) :]
        self.operations += operations
        for chunk_ref, offset in zip(extensions, offsets, strict=False):
            self.unfinished[chunk_ref.notes["group"]].append((chunk_ref, offset))

    def finish(self, chunk_index: ChunkIndex, joining: str) -> None:
        asking = {chunk_ref.notes["group"] for chunk_ref in chunk_index.find(joining, "requests")}
        self.unfinished = {group: known for group, known in self.unfinished.items() if group in asking}
        self.late_operations |= {late.notes["group"]: late for late in chunk_index.find(joining, "operations")}
        self.outlines += zip(*(chunk_index.find(joining, kind) for kind in ("outlines", "segments")), strict=True)


def _moved(extensions: NDArray[np.void], offset: int) -> NDArray[np.void]:
    extensions = joined_rows(layout.EXTENSION, [extensions])  # a quick copy
    extensions["operation_start"] += offset
    return extensions


def _cuts(weights: NDArray[np.int64], limit: int) -> list[slice]:
    """Cuts items into runs that weigh about `limit`."""
    firsts = np.flatnonzero(np.diff(starts_of(weights)[:-1] // limit, prepend=-1))
    return [slice(first, end) for first, end in pairwise([*firsts, len(weights)])]


def _joining_stage(
    name: str, ranks: Ranks, plan: Plan, clusters: Clusters, progress: _Progress, round_number: int
) -> Stage:
    """It walks the clusters of each group, and asks for the extensions that it lacks, or if they are few, finishes.

    A GPU's unit has many groups, so that the host walks some while the device extends for another.
    """
    groups = list(progress.unfinished)
    stored_chunks = len(progress.operations)
    stored_operations = operation_offsets(progress.operations)[-1]

    def join(rank: Rank, group: int) -> Iterator[Chunk]:
        context = rank.context
        notes = {"group": group}
        with context.timer.timing("joining", on_device=False):
            joiner, seen = rank.kept or (clusters.joiner(rank, clusters.groups[group]), 0)
            joiner.targets = rank.targets.pop(group, joiner.targets)
            known = progress.unfinished[group]
            requests = joiner.requests([_moved(context.fetch(ref, layout.EXTENSION), at) for ref, at in known[seen:]])
        on_gpu = context.backend.name == "gpu"
        per_unit = _GPU_LETTERS_PER_UNIT if on_gpu else _CPU_LETTERS_PER_THREAD * context.backend.threads
        parts = _cuts(letters_to_align(requests), per_unit)
        if len(parts) > 1 and round_number < _MAX_ROUNDS:
            rank.targets[group] = joiner.targets
            rank.kept = (joiner, len(known)) if len(groups) == 1 else None
            yield from (Chunk("requests", requests[part], notes) for part in parts)
        elif round_number == 1 and clusters.memory_to_join(group) <= MemoryBudget.of(context).host_bytes:
            yield from _assembled_at_once(rank, clusters, group, joiner, requests)
        else:
            late, rows, segments = _finish(rank, joiner, requests, stored_operations)
            yield operation_chunk(read_words(context, [], late), notes | {"stored_chunks": stored_chunks})
            yield from _outline_chunks(context, rows, segments, notes)

    def join_unit(rank: Rank, unit: int) -> Iterator[Chunk]:
        own = groups[units[unit]]
        streams = (join(rank, group) for group in own)
        return chain_ahead(rank.context, streams, max(map(clusters.memory_to_join, own)))

    counts = np.array(list(map(clusters.piece_count, groups)), np.int64)
    total = max(1, int(counts.sum()))
    units = _cuts(counts, 1 if plan.cores else ceil_div(total, ceil_div(total, _GPU_PIECES_PER_UNIT)))
    amounts = [int(counts[unit].sum()) for unit in units]
    return counted_stage(name, lambda context: partial(join_unit, ranks.of(context)), "clusters", amounts)


def _finish(
    rank: Rank, joiner: Joiner, requests: NDArray[np.void], offset: int
) -> tuple[list[NDArray[np.uint32]], NDArray[np.void], NDArray[np.void]]:
    """Answers the joiner until it asks no more.

    Returns the new operations, which are numbered from `offset`, and the joiner's alignments and segments.
    """
    late = []
    while len(requests):
        learnt = []
        for extensions, operations in rank.answers(requests):
            learnt.append(_moved(extensions, offset))
            late.append(operations.copy())  # frees the pinned buffer for the next download
            offset += len(operations)
            del extensions, operations
        rank.context.check_stop()
        with rank.context.timer.timing("joining", on_device=False):
            requests = joiner.requests(learnt)
    with rank.context.timer.timing("joining", on_device=False):
        return late, *joiner.alignments()


def _assembled_at_once(
    rank: Rank, clusters: Clusters, group: int, joiner: Joiner, requests: NDArray[np.void]
) -> Iterator[Chunk]:
    """The new operations are never stored. They are numbered on from the group's own chunks."""
    chunks = clusters.groups[group].chunks
    late, rows, segments = _finish(rank, joiner, requests, clusters.operation_offsets[chunks.stop])
    if not len(rows):
        return iter(())
    with rank.context.timer.timing("joining", on_device=False):
        stored = read_words(rank.context, clusters.operations[chunks.start : chunks.stop], late)
        segments["start"] -= (segments["start"] >= 0) * clusters.operation_offsets[chunks.start]
        return _alignment_chunks(rank.context, *assemble(rank.host, rows, segments, stored), {"group": group})


def _chunk_cuts(context: Context, operation_counts: NDArray[np.int64]) -> list[slice]:
    return _cuts(operation_counts + _OPERATIONS_PER_ROW, MemoryBudget.of(context).chunk_bytes // OPERATION.itemsize)


def _outline_chunks(
    context: Context, rows: NDArray[np.void], segments: NDArray[np.void], notes: dict[str, int]
) -> Iterator[Chunk]:
    first_segments = np.searchsorted(segments["alignment"], np.arange(len(rows) + 1))
    for part in _chunk_cuts(context, np.diff(starts_of(segments["count"])[first_segments])):
        yield Chunk("outlines", rows[part], notes)
        yield Chunk("segments", segments[first_segments[part.start] : first_segments[part.stop]])


def _alignment_chunks(
    context: Context, rows: NDArray[np.void], operations: NDArray[np.uint32], notes: dict[str, int]
) -> Iterator[Chunk]:
    starts = starts_of(rows["operation_count"])
    for part in _chunk_cuts(context, rows["operation_count"]):
        yield Chunk("alignments", rows[part], notes)
        yield Chunk("assembled", operations[starts[part.start] : starts[part.stop]])


def _extending_stage(name: str, ranks: Ranks, requests: Sequence[ChunkRef]) -> Stage:
    def extend(rank: Rank, unit: int) -> Iterator[Chunk]:
        for extensions, operations in rank.answers(rank.context.fetch(requests[unit], layout.EXTENSION)):
            yield Chunk("extensions", extensions, requests[unit].notes)
            yield operation_chunk(operations, {})

    amounts = [chunk_ref.rows for chunk_ref in requests]
    return counted_stage(name, lambda context: partial(extend, ranks.of(context)), "extensions", amounts)


def _assembling_stage(ranks: Ranks, progress: _Progress) -> Stage:
    outlines = progress.outlines

    def gather(rank: Rank, unit: int) -> Iterator[Chunk]:
        context = rank.context
        notes = outlines[unit][0].notes
        rows, segments = map(context.fetch, outlines[unit], (ALIGNMENT, layout.SEGMENT))
        late = progress.late_operations[notes["group"]]
        stored = JoinedChunks(context, "the operations", [*progress.operations[: late.notes["stored_chunks"]], late])
        with context.timer.timing("joining", on_device=False):
            counted, operations = assemble(rank.host, rows, segments, read_stretches(segments, stored))
        yield Chunk("alignments", counted, notes)
        yield Chunk("assembled", operations)

    amounts = [rows.rows for rows, _ in outlines]
    return counted_stage(_ASSEMBLING, lambda context: partial(gather, ranks.of(context)), "alignments", amounts)
