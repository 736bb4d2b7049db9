"""Searches the queries for their matches, and stores or prints those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np

from hpcsuite.framework.chunks import Chunk, ChunkIndex, ChunkRef
from hpcsuite.framework.inputs import Inputs
from hpcsuite.framework.stage import Compute, Context, Stage
from hpcsuite.framework.tables import Columns
from hpcsuite.framework.tiling import Shard
from hpcsuite.workloads.mem.matcher.batch import Matcher
from hpcsuite.workloads.mem.matcher.format import COLUMNS, MatchFormatter
from hpcsuite.workloads.mem.matcher.index import IndexSource
from hpcsuite.workloads.mem.matcher.queries import Piece, StoredQueries, StreamedQueries
from hpcsuite.workloads.mem.matcher.seed_extend import SeedExtender
from hpcsuite.workloads.mem.matcher.stored import SequenceReader, StoredSequences
from hpcsuite.workloads.mem.matcher.texts import STRAND_MASKS, number_type
from hpcsuite.workloads.mem.plan import Plan, shards_of, slices_of
from hpcsuite.workloads.mem.settings import MummerLayout, Settings
from hpcsuite.workloads.mem.stages.filtering import CANDIDATES, FILTERING, candidate_chunks, filtering_stage
from hpcsuite.workloads.mem.stages.sequences import QUERIES, stored_queries
from hpcsuite.workloads.mem.stages.trimming import REACH, TRIMMING, noted_chunks, trimmed, trimming_stage

MATCHING = "matching"
_WHOLE_QUERIES_PER_UNIT = 8  # a query that is shorter than this share of a unit is not sliced


def search_stages(
    settings: Settings,
    plan: Plan,
    layout: MummerLayout | None,
    inputs: Inputs,
    index: IndexSource,
    chunk_index: ChunkIndex,
) -> Iterator[Stage]:
    """With a `layout`, they print the matches."""
    if QUERIES not in chunk_index:
        yield _streaming_stage(settings, layout, inputs, index, shards_of(plan, inputs.sizes()))
        return
    queries = stored_queries(chunk_index)
    yield _slicing_stage(settings, plan, layout, queries, index)
    if _needs_only_trimming(settings, layout):
        yield trimming_stage(chunk_index.find(MATCHING, "matches"), chunk_index.find(MATCHING, REACH))
    elif settings.matches != "all":
        yield filtering_stage(settings, plan, layout, index.reference, queries, chunk_index.find(MATCHING, CANDIDATES))


def _needs_only_trimming(settings: Settings, layout: MummerLayout | None) -> bool:
    return settings.matches == "unique_in_reference" and layout is None


def _tools(context: Context, settings: Settings, index: IndexSource) -> tuple[Matcher, MatchFormatter]:
    reference = SequenceReader(context, index.reference)
    matcher = Matcher(context, SeedExtender(context, settings, reference, index), settings.matches, reference.size)
    return matcher, MatchFormatter(context, reference)


def _slicing_stage(
    settings: Settings, plan: Plan, layout: MummerLayout | None, queries: StoredSequences, index: IndexSource
) -> Stage:
    """A unit takes a range of the stored queries' strands through every segment."""
    size = queries.size * STRAND_MASKS[settings.strands].bit_count()
    ranges = slices_of(plan, size, index.reference.size)

    def start(context: Context) -> Compute:
        matcher, formatter = _tools(context, settings, index)
        stored = StoredQueries(context, settings, queries)

        def search(piece: Piece) -> Iterator[Chunk]:
            batch = stored.batch(piece)
            parts = matcher.candidates(batch) if piece.is_slice else matcher.matches(batch, layout is not None)
            if _needs_only_trimming(settings, layout):
                return noted_chunks(formatter.columns(batch, parts, piece.first_query), piece, batch.bases, matcher)
            if settings.matches != "all":
                return candidate_chunks(context, piece, parts, lambda: matcher.max_end)
            if layout:
                return formatter.text(batch, parts, layout)
            return formatter.columns(batch, parts, piece.first_query)

        def search_range(unit: int) -> Iterator[Chunk]:
            for piece in stored.pieces(ranges[unit], len(ranges[0]) // _WHOLE_QUERIES_PER_UNIT):
                yield from search(piece)

        return search_range

    return Stage(MATCHING, len(ranges), start, "bases", lambda unit: len(ranges[unit]), size)


def _streaming_stage(
    settings: Settings, layout: MummerLayout | None, inputs: Inputs, index: IndexSource, shards: Sequence[Shard]
) -> Stage:
    """A unit parses one shard of the queries, and takes it through every segment."""

    def start(context: Context) -> Compute:
        matcher, formatter = _tools(context, settings, index)
        reader = StreamedQueries(context, settings, as_mummer=layout is not None)
        opened = lru_cache(1)(partial(inputs.open, context))

        def search(unit: int) -> Iterator[Chunk]:
            batches = reader.batches(opened(shards[unit].file), shards[unit].bytes)
            count = 0
            while True:
                with context.timer.timing("parsing"):
                    batch = next(batches, None)
                if batch is None:
                    break
                parts = matcher.matches(batch, unique_by_reference=layout is not None)
                yield from formatter.text(batch, parts, layout) if layout else formatter.columns(batch, parts, count)
                yield from () if layout else formatter.records(batch)
                count += batch.strands.record_count
                del batch, parts  # the next batch needs their memory
            yield Chunk("count", np.empty(0, np.uint8), {"queries": count})

        return search

    sizes = [len(shard.bytes) for shard in shards]
    return Stage(MATCHING, len(sizes), start, "bytes", sizes.__getitem__, sum(sizes))


def query_count(chunk_index: ChunkIndex) -> int:
    if QUERIES in chunk_index:
        return sum(chunk_ref.notes["count"] for chunk_ref in stored_queries(chunk_index).records)
    return sum(_streamed_counts(chunk_index))


def query_records(chunk_index: ChunkIndex) -> tuple[list[ChunkRef], list[ChunkRef]]:
    """The chunks of the queries' records, and those of their names."""
    if QUERIES in chunk_index:
        queries = stored_queries(chunk_index)
        return queries.records, queries.names
    return chunk_index.find(MATCHING, "queries"), chunk_index.find(MATCHING, "queries names")


def _streamed_counts(chunk_index: ChunkIndex) -> list[int]:
    return [chunk_ref.notes["queries"] for chunk_ref in chunk_index.find(MATCHING, "count")]


@dataclass(frozen=True)
class StoredMatches:
    """A chunk of matches. Its query numbers count from `first_query`."""

    chunk_ref: ChunkRef
    first_query: int

    @property
    def count(self) -> int:
        return self.chunk_ref.notes["count"]

    def read(self, context: Context, dtype: str = "int64") -> Columns:
        """Returns the columns of the result's table of matches, on the host."""
        columns = self.read_part(context, range(self.count))
        return {**columns, **{name: columns[name].astype(dtype, copy=False) for name in COLUMNS}}

    def read_part(self, context: Context, rows: range) -> Columns:
        """Returns some rows of those columns, of int32 or of int64."""
        stored = np.dtype(number_type(self.chunk_ref.notes["wide"]))
        dtypes = dict.fromkeys(COLUMNS, stored) | {"strand": np.dtype(np.int8)}
        columns = {}
        for number, (name, dtype) in enumerate(dtypes.items()):
            start = number * self.count * stored.itemsize + rows.start * dtype.itemsize
            columns[name] = context.fetch(self.chunk_ref, np.uint8, start, start + len(rows) * dtype.itemsize).view(
                dtype
            )
        if self.first_query:
            columns |= {name: columns[name].astype(np.int64) for name in COLUMNS}
            columns["query"] += self.first_query
        return columns


def stored_matches(chunk_index: ChunkIndex) -> list[StoredMatches]:
    """All the matches, in the order of the result. No chunk is empty, and a query's matches may span several."""
    if QUERIES in chunk_index:
        stage = FILTERING if FILTERING in chunk_index else MATCHING
        chunk_refs = chunk_index.find(stage, "matches")
        if TRIMMING in chunk_index:
            chunk_refs = trimmed(chunk_refs, chunk_index.find(TRIMMING, "matches"))
        return [StoredMatches(chunk_ref, 0) for chunk_ref in chunk_refs]
    first_queries = accumulate(_streamed_counts(chunk_index), initial=0)
    return [
        StoredMatches(chunk_ref, first_query)
        for unit, first_query in enumerate(first_queries)
        for chunk_ref in chunk_index.find(MATCHING, "matches", [unit])
    ]
