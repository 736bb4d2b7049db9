"""The stage that clusters the matches, and how its chunks are read back, a group of queries at a time."""

import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hpcsuite.errors import HpcsuiteError
from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef, row_offsets
from hpcsuite.framework.inputs import JoinedChunks
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tables import Columns
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.result.ragged import joined_rows
from hpcsuite.workloads.mem.alignment import clustering, layout
from hpcsuite.workloads.mem.alignment.joining import Joiner
from hpcsuite.workloads.mem.alignment.records import OPERATION
from hpcsuite.workloads.mem.plan import MemoryBudget, Plan
from hpcsuite.workloads.mem.stages.aligning_rank import Rank, Ranks, counted_stage
from hpcsuite.workloads.mem.stages.matching import StoredMatches
from hpcsuite.workloads.mem.stages.threads import chain_ahead

_CLUSTERING = "clustering"
_GPU_BLOCKS_PER_UNIT, _MAX_CPU_BLOCKS_PER_UNIT = 256, 16
_MIN_CPU_UNITS = 64
_JOINING_GROWTH = 3  # the memory that joining a group takes, against the size of its chunks


def operation_chunk(operations: NDArray[np.uint32], notes: dict[str, int]) -> Chunk:
    return Chunk("operations", operations.view(np.uint8), notes)


def operation_offsets(chunk_refs: Sequence[ChunkRef]) -> list[int]:
    return [offset // OPERATION.itemsize for offset in row_offsets(chunk_refs)]


def clustering_stage(ranks: Ranks, plan: Plan, stored: Sequence[StoredMatches]) -> Stage:
    """A unit takes some blocks of matches, whichever queries they belong to."""
    firsts = list(accumulate((matches.count for matches in stored), initial=0))
    count = firsts[-1]
    blocks = clustering.block_count(count)
    per_unit = _GPU_BLOCKS_PER_UNIT
    if plan.cores:
        per_unit = min(max(1, blocks // _MIN_CPU_UNITS), _MAX_CPU_BLOCKS_PER_UNIT)
    units = even_ranges(blocks, per_unit) if blocks else []

    def start(context: Context) -> Compute:
        rank = ranks.of(context)
        clusterer = clustering.Clusterer(context.backend, rank.settings, rank.starts, count)
        step = max(1, context.budget // 4 // clustering.BYTES_PER_BLOCK)

        def read(number: int, wanted: range) -> Iterator[Columns]:
            rows = range(stored[number].count)[max(0, wanted.start - firsts[number]) : wanted.stop - firsts[number]]
            yield stored[number].read_part(context, rows)

        def columns(wanted: range) -> Iterator[Columns]:
            numbers = range(bisect_right(firsts, wanted.start) - 1, bisect_right(firsts, wanted.stop - 1))
            largest = max(stored[number].chunk_ref.size for number in numbers)
            return chain_ahead(context, (read(number, wanted) for number in numbers), largest)

        def cluster(unit: int) -> Iterator[Chunk]:
            for first in range(0, len(units[unit]), step):
                batch = units[unit][first : first + step]
                with context.timer.timing("clustering"):
                    pieces = clusterer.pieces(batch, columns(clustering.seen_by(batch, count)), rank.extender)
                if pieces:
                    queries = pieces.rows["strand"] // 2
                    yield Chunk("pieces", pieces.rows, {"first": int(queries.min()), "last": int(queries.max())})
                    yield Chunk("anchors", pieces.anchors)
                    yield operation_chunk(pieces.operations, {})

        return cluster

    amounts = [min(count, unit.stop * clustering.BLOCK) - unit.start * clustering.BLOCK for unit in units]
    return counted_stage(_CLUSTERING, start, "matches", amounts)


@dataclass(frozen=True)
class _Group:
    """Whole queries, and the chunks that have their pieces."""

    queries: range
    chunks: range


@dataclass(frozen=True)
class Clusters:
    """The chunks of the clustering stage."""

    pieces: list[ChunkRef]
    anchors: list[ChunkRef]
    operations: list[ChunkRef]

    @cached_property
    def groups(self) -> list[_Group]:
        """A query belongs to the chunk in which it first appears."""
        firsts = [chunk_ref.notes["first"] for chunk_ref in self.pieces]
        lasts = [-1] + [chunk_ref.notes["last"] for chunk_ref in self.pieces]
        return [
            _Group(range(before + 1, last + 1), range(number, bisect_right(firsts, last)))
            for number, (before, last) in enumerate(pairwise(lasts))
            if last > before
        ]

    @cached_property
    def operation_offsets(self) -> list[int]:
        return operation_offsets(self.operations)

    def piece_count(self, group: int) -> int:
        """Those in its chunks, which may belong to its neighbours too."""
        return sum(self.pieces[number].rows for number in self.groups[group].chunks)

    def memory_to_join(self, group: int) -> int:
        kinds = self.pieces, self.anchors, self.operations
        return _JOINING_GROWTH * sum(kind[number].size for kind in kinds for number in self.groups[group].chunks)

    def joiner(self, rank: Rank, group: _Group) -> Joiner:
        context = rank.context
        offsets = row_offsets(self.anchors[number] for number in group.chunks)
        parts = []
        for number, start in zip(group.chunks, offsets, strict=False):
            pieces = context.fetch(self.pieces[number], layout.PIECE)
            is_own = (pieces["strand"] >= 2 * group.queries.start) & (pieces["strand"] < 2 * group.queries.stop)
            pieces = pieces.compress(is_own)
            pieces["first_anchor"] += start // layout.ANCHOR_OFFSET_WORDS
            pieces["operation_start"] += self.operation_offsets[number]
            parts.append(pieces)
        anchors = _joined_anchors(context, [self.anchors[number] for number in group.chunks])
        return Joiner(rank.host, rank.settings, rank.starts, joined_rows(layout.PIECE, parts), anchors)


def stored_clusters(chunk_index: ChunkIndex) -> Clusters:
    return Clusters(*(chunk_index.find(_CLUSTERING, kind) for kind in ("pieces", "anchors", "operations")))


def read_words(
    context: Context, chunk_refs: Sequence[ChunkRef], following: Sequence[NDArray[np.uint32]] = ()
) -> NDArray[np.uint32]:
    """The chunks and then some arrays, end to end."""
    stored = JoinedChunks(
        context, "the clusters", [chunk_ref._replace(rows=chunk_ref.size) for chunk_ref in chunk_refs]
    )
    count = stored.size // 4
    words = np.empty(count + sum(map(len, following)), np.uint32)
    stored.read_into(0, words[:count].view(np.uint8))
    np.concatenate([words[:0], *following], out=words[count:])
    return words


def _joined_anchors(context: Context, chunk_refs: Sequence[ChunkRef]) -> NDArray[np.uint32]:
    """Few of them are looked at, so if they are too many for memory, they are mapped from a temporary file."""
    if sum(chunk_ref.size for chunk_ref in chunk_refs) <= MemoryBudget.of(context).host_bytes // 2:
        return read_words(context, chunk_refs)
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(context.fetch(chunk_ref, np.uint32).data for chunk_ref in chunk_refs)
            file.flush()
            return np.memmap(file, np.uint32, "r")
    except OSError as error:
        cause = f"the clusters of a long query cannot be kept in {tempfile.gettempdir()}: {error.strerror}"
        raise HpcsuiteError(f"{cause}; set TMPDIR, or give a larger --memory") from None
