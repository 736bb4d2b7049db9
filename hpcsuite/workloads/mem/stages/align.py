"""The stages from matches to alignments: cluster, join and extend in rounds, and assemble the operations.

Only joining needs a whole query at once. While a query lacks many extensions, joining leaves them to a stage of their
own, which spreads them over the ranks. Operations are stored as bytes where they are computed. They are numbered
through the chunks of clustering, then those of extending, and then the one of the unit that finishes the query.
A query that needs no such stage is assembled at once, if its operations fit the memory.
"""

import tempfile
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from hpcsuite.backend import Backend
from hpcsuite.errors import HpcsuiteError
from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef, row_offsets
from hpcsuite.framework.inputs import JoinedChunks
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tables import Columns
from hpcsuite.framework.tiling import even_ranges
from hpcsuite.numerics import ceil_div
from hpcsuite.sequences.records import starts_of
from hpcsuite.workloads.mem.alignment import clustering, layout
from hpcsuite.workloads.mem.alignment.assembly import assemble, read_stretches
from hpcsuite.workloads.mem.alignment.extension import Extender, letters_to_align
from hpcsuite.workloads.mem.alignment.joining import Joiner
from hpcsuite.workloads.mem.alignment.records import ALIGNMENT, OPERATION
from hpcsuite.workloads.mem.matcher.letters import StoredLetters
from hpcsuite.workloads.mem.matcher.stored import SequenceReader, StoredSequences
from hpcsuite.workloads.mem.plan import MemoryBudget, Plan
from hpcsuite.workloads.mem.settings import Alignment
from hpcsuite.workloads.mem.stages.matching import StoredMatches, stored_matches
from hpcsuite.workloads.mem.stages.sequences import stored_queries, stored_reference
from hpcsuite.workloads.mem.stages.threads import chain_ahead

_CLUSTERING = "clustering"
_EXTENDING = "extending"
_JOINING = "joining"
_ASSEMBLING = "assembling"

_GPU_BLOCKS_PER_UNIT, _MAX_CPU_BLOCKS_PER_UNIT = 256, 16
_UNITS_PER_CORE = 4
_GPU_LETTERS_PER_UNIT, _CPU_LETTERS_PER_THREAD = 1 << 30, 1 << 18  # of extensions
_GPU_PIECES_PER_UNIT = 1 << 25
_MAX_ROUNDS = 8
_JOINING_GROWTH = 3  # the memory that joining a group takes, against the size of its chunks
_BUDGET_PER_REQUEST = 4096
_OPERATIONS_PER_ROW = 32  # what a row and its segments weigh, in a chunk


def alignment_stages(settings: Alignment, plan: Plan, chunk_index: ChunkIndex) -> Iterator[Stage]:
    """They follow the stage that stores the matches."""
    ranks = _Ranks(settings, stored_reference(chunk_index), stored_queries(chunk_index))
    yield _clustering_stage(ranks, plan, stored_matches(chunk_index))
    clusters = _Clusters(*(chunk_index.find(_CLUSTERING, kind) for kind in ("pieces", "anchors", "operations")))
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


class _Rank:
    """What a rank keeps from one stage to the next, above all the letters on its device."""

    def __init__(self, context: Context, shared: "_Ranks") -> None:
        self.context = context
        self.settings = shared.settings
        self._sequences = shared.reference, shared.queries
        self._letters = StoredLetters(context, shared.reference.letters + shared.queries.letters)
        self._device_lock = threading.Lock()
        self.targets: dict[int, NDArray[np.int64]] = {}
        """Those of the joiner of each unfinished group that this rank has walked."""

    @cached_property
    def extender(self) -> Extender:
        return Extender(self.context, self._letters, self.settings.break_length)

    @cached_property
    def host(self) -> Backend:
        return self.context.host()

    @cached_property
    def starts(self) -> layout.RecordStarts:
        readers = (SequenceReader(self.context, sequences) for sequences in self._sequences)
        references, queries = (starts_of(reader.sizes[0] + 1) for reader in readers)
        return layout.RecordStarts(references, references[-1] + queries)

    def answers(self, requests: NDArray[np.void]) -> Iterator[tuple[NDArray[np.void], NDArray[np.uint32]]]:
        for part in even_ranges(len(requests), self.context.budget // _BUDGET_PER_REQUEST):
            with self._device_lock, self.context.timer.timing("extending"):
                answer = self.extender.answer(requests[part.start : part.stop])
            yield answer


@dataclass
class _Ranks:
    """Sets this process up once for all the stages."""

    settings: Alignment
    reference: StoredSequences
    queries: StoredSequences
    _rank: _Rank | None = None

    def of(self, context: Context) -> _Rank:
        if self._rank is None or self._rank.context is not context:
            context.backend.release_memory()  # of the stages before
            self._rank = _Rank(context, self)
        return self._rank

    def forget(self) -> None:
        self._rank = None


def _stage(name: str, start: Callable[[Context], Compute], noun: str, amounts: Sequence[int]) -> Stage:
    return Stage(name, len(amounts), start, noun, amounts.__getitem__, sum(amounts))


def _operation_chunk(operations: NDArray[np.uint32], notes: dict[str, int]) -> Chunk:
    return Chunk("operations", operations.view(np.uint8), notes)


def _operation_offsets(chunk_refs: Sequence[ChunkRef]) -> list[int]:
    return [offset // OPERATION.itemsize for offset in row_offsets(chunk_refs)]


def _clustering_stage(ranks: _Ranks, plan: Plan, stored: Sequence[StoredMatches]) -> Stage:
    """A unit takes some blocks of matches, whichever queries they belong to."""
    firsts = list(accumulate((matches.count for matches in stored), initial=0))
    count = firsts[-1]
    blocks = clustering.block_count(count)
    per_unit = _GPU_BLOCKS_PER_UNIT
    if plan.cores:
        per_unit = min(max(1, blocks // (_UNITS_PER_CORE * plan.cores)), _MAX_CPU_BLOCKS_PER_UNIT)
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
                    yield _operation_chunk(pieces.operations, {})

        return cluster

    amounts = [min(count, unit.stop * clustering.BLOCK) - unit.start * clustering.BLOCK for unit in units]
    return _stage(_CLUSTERING, start, "matches", amounts)


@dataclass(frozen=True)
class _Group:
    """Whole queries, and the chunks that have their pieces."""

    queries: range
    chunks: range


@dataclass(frozen=True)
class _Clusters:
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
        return _operation_offsets(self.operations)

    def piece_count(self, group: int) -> int:
        """Those in its chunks, which may belong to its neighbours too."""
        return sum(self.pieces[number].rows for number in self.groups[group].chunks)

    def memory_to_join(self, group: int) -> int:
        kinds = self.pieces, self.anchors, self.operations
        return _JOINING_GROWTH * sum(kind[number].size for kind in kinds for number in self.groups[group].chunks)

    def joiner(self, rank: _Rank, group: _Group) -> Joiner:
        context = rank.context
        offsets = row_offsets(self.anchors[number] for number in group.chunks)
        parts = []
        for number, start in zip(group.chunks, offsets, strict=False):
            pieces = context.fetch(self.pieces[number], layout.PIECE)
            is_own = (pieces["strand"] >= 2 * group.queries.start) & (pieces["strand"] < 2 * group.queries.stop)
            pieces = pieces.compress(is_own)
            pieces["first_anchor"] += start // layout.ANCHOR_OFFSET_WORDS
            pieces["operation_start"] += self.operation_offsets[number]
            parts.append(layout.words_of(pieces))
        anchors = _joined_anchors(context, [self.anchors[number] for number in group.chunks])
        return Joiner(
            rank.host, rank.settings, rank.starts, layout.rows_of(np.concatenate(parts), layout.PIECE), anchors
        )


def _read_words(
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
        return _read_words(context, chunk_refs)
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(context.fetch(chunk_ref, np.uint32).data for chunk_ref in chunk_refs)
            file.flush()
            return np.memmap(file, np.uint32, "r")
    except OSError as error:
        cause = f"the clusters of a long query cannot be kept in {tempfile.gettempdir()}: {error.strerror}"
        raise HpcsuiteError(f"{cause}; set TMPDIR, or give a larger --memory") from None


@dataclass
class _Progress:
    """What the rounds have stored so far."""

    operations: list[ChunkRef]
    unfinished: dict[int, list[tuple[ChunkRef, int]]]
    """For each such group, its chunks of extensions, each with the number of its first operation."""
    late_operations: dict[int, ChunkRef] = field(default_factory=dict)
    outlines: list[tuple[ChunkRef, ChunkRef]] = field(default_factory=list)

    def learn(self, extensions: Sequence[ChunkRef], operations: Sequence[ChunkRef]) -> None:
        offsets = _operation_offsets([*self.operations, *operations])[len(self.operations) :]
        self.operations += operations
        for chunk_ref, offset in zip(extensions, offsets, strict=False):
            self.unfinished[chunk_ref.notes["group"]].append((chunk_ref, offset))

    def finish(self, chunk_index: ChunkIndex, joining: str) -> None:
        asking = {chunk_ref.notes["group"] for chunk_ref in chunk_index.find(joining, "requests")}
        self.unfinished = {group: known for group, known in self.unfinished.items() if group in asking}
        self.late_operations |= {late.notes["group"]: late for late in chunk_index.find(joining, "operations")}
        self.outlines += zip(*(chunk_index.find(joining, kind) for kind in ("outlines", "segments")), strict=True)


def _moved(extensions: NDArray[np.void], offset: int) -> NDArray[np.void]:
    extensions = layout.rows_of(layout.words_of(extensions).copy(), layout.EXTENSION)
    extensions["operation_start"] += offset
    return extensions


def _cuts(weights: NDArray[np.int64], limit: int) -> list[slice]:
    """Cuts items into runs that weigh about `limit`."""
    firsts = np.flatnonzero(np.diff(starts_of(weights)[:-1] // limit, prepend=-1))
    return [slice(first, end) for first, end in pairwise([*firsts, len(weights)])]


def _joining_stage(
    name: str, ranks: _Ranks, plan: Plan, clusters: _Clusters, progress: _Progress, round_number: int
) -> Stage:
    """It walks the clusters of each group, and asks for the extensions that it lacks, or if they are few, finishes.

    A GPU's unit has many groups, so that the host walks some while the device extends for another.
    """
    groups = list(progress.unfinished)
    stored_chunks = len(progress.operations)
    stored_operations = _operation_offsets(progress.operations)[-1]

    def join(rank: _Rank, group: int) -> Iterator[Chunk]:
        context = rank.context
        notes = {"group": group}
        with context.timer.timing("joining", on_device=False):
            joiner = clusters.joiner(rank, clusters.groups[group])
            joiner.targets = rank.targets.pop(group, joiner.targets)
            known = progress.unfinished[group]
            requests = joiner.requests([_moved(context.fetch(ref, layout.EXTENSION), offset) for ref, offset in known])
        on_gpu = context.backend.name == "gpu"
        per_unit = _GPU_LETTERS_PER_UNIT if on_gpu else _CPU_LETTERS_PER_THREAD * context.backend.threads
        parts = _cuts(letters_to_align(requests), per_unit)
        if len(parts) > 1 and round_number < _MAX_ROUNDS:
            rank.targets[group] = joiner.targets
            yield from (Chunk("requests", requests[part], notes) for part in parts)
        elif round_number == 1 and clusters.memory_to_join(group) <= MemoryBudget.of(context).host_bytes:
            yield from _assembled_at_once(rank, clusters, group, joiner, requests)
        else:
            late, rows, segments = _finish(rank, joiner, requests, stored_operations)
            yield _operation_chunk(_read_words(context, [], late), notes | {"stored_chunks": stored_chunks})
            yield from _outline_chunks(context, rows, segments, notes)

    def join_unit(rank: _Rank, unit: int) -> Iterator[Chunk]:
        own = groups[units[unit]]
        streams = (join(rank, group) for group in own)
        return chain_ahead(rank.context, streams, max(map(clusters.memory_to_join, own)))

    counts = np.array(list(map(clusters.piece_count, groups)), np.int64)
    total = max(1, int(counts.sum()))
    units = _cuts(counts, 1 if plan.cores else ceil_div(total, ceil_div(total, _GPU_PIECES_PER_UNIT)))
    amounts = [int(counts[unit].sum()) for unit in units]
    return _stage(name, lambda context: partial(join_unit, ranks.of(context)), "clusters", amounts)


def _finish(
    rank: _Rank, joiner: Joiner, requests: NDArray[np.void], offset: int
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
    rank: _Rank, clusters: _Clusters, group: int, joiner: Joiner, requests: NDArray[np.void]
) -> Iterator[Chunk]:
    """The new operations are never stored. They are numbered on from the group's own chunks."""
    chunks = clusters.groups[group].chunks
    late, rows, segments = _finish(rank, joiner, requests, clusters.operation_offsets[chunks.stop])
    if not len(rows):
        return iter(())
    with rank.context.timer.timing("joining", on_device=False):
        stored = _read_words(rank.context, clusters.operations[chunks.start : chunks.stop], late)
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


def _extending_stage(name: str, ranks: _Ranks, requests: Sequence[ChunkRef]) -> Stage:
    def extend(rank: _Rank, unit: int) -> Iterator[Chunk]:
        for extensions, operations in rank.answers(rank.context.fetch(requests[unit], layout.EXTENSION)):
            yield Chunk("extensions", extensions, requests[unit].notes)
            yield _operation_chunk(operations, {})

    amounts = [chunk_ref.rows for chunk_ref in requests]
    return _stage(name, lambda context: partial(extend, ranks.of(context)), "extensions", amounts)


def _assembling_stage(ranks: _Ranks, progress: _Progress) -> Stage:
    outlines = progress.outlines

    def gather(rank: _Rank, unit: int) -> Iterator[Chunk]:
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
    return _stage(_ASSEMBLING, lambda context: partial(gather, ranks.of(context)), "alignments", amounts)
