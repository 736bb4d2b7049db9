"""Cuts the reference into segments and the queries into shards, and divides a rank's budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hpcsuite.framework.stage import Context, tile_bytes
from hpcsuite.framework.tiling import MAX_UNITS, Shard, balanced_units, ceil_div, even_ranges

OVERLAP = 256
"""The bases by which a text reaches past the positions that it is searched for: more than a seed and a step."""
MAX_SEGMENT = (1 << 30) - 2 * OVERLAP
_BUDGET_PER_BASE = 72  # bytes, while a segment's index is built
_MIN_SHARDS = 16
_BYTES_PER_CORE_SECOND = 3e7
_MIN_GPU_SLICE = 64 << 20
_MIN_SLICE_PER_CORE = 256 << 10
_SLICES_PER_THREAD = 4  # several threads need more work each, to finish together
_POSITIONS_PER_CANDIDATE = 16  # filtering one takes about as long as searching so many
_PARSED_PER_SEARCHED = 4  # bytes in the smallest unit of parsing, for each position in that of the search
_UNITS_OF_PARSING, _UNITS_OF_SEARCH, _UNITS_OF_FILTERING = 64, 256, 16  # for ranks of one core

# The working memory of the search. Query text may take about a seventh of the budget, and so may the matches.
_WORKING_BYTES_PER_TEXT_BYTE = 14
_BUDGET_PER_TEXT_BYTE = 96
_WORKING_BYTES_PER_MATCH = 100
_BUDGET_PER_MATCH = 640
_BUDGET_PER_LOOKAHEAD_BASE, _MAX_LOOKAHEAD = 48, 1 << 28
_USABLE_SHARE = 0.85  # the rest is a margin for small arrays and for chunks that wait to be written


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The rule for the cuts. The cuts themselves must wait until the sizes of compressed inputs are known."""

    segment_letters: int
    shard_bytes: tuple[int, int]
    """The minimum and the maximum."""
    cores: int = 0
    min_slice: int = 0
    """The fewest positions of the stored queries that a unit searches. With 0, as in 0.1.0, no record is divided."""
    pooled_segment_letters: int = 0
    """The longest segment of an index that the ranks of a node share."""


def longest_segment(budget: int) -> int:
    """The most bases whose index can be built within the budget."""
    return min(budget // _BUDGET_PER_BASE, MAX_SEGMENT)


def make_plan(budget: int, on_gpu: bool, cores: int = 0, pooled_budget: int = 0) -> Plan:
    shard_bytes = (64 << 20, 256 << 20) if on_gpu else (64 << 10, 32 << 20)
    return Plan(
        segment_letters=longest_segment(budget),
        pooled_segment_letters=longest_segment(pooled_budget),
        shard_bytes=shard_bytes,
        cores=0 if on_gpu else cores,
        min_slice=_MIN_GPU_SLICE if on_gpu else _MIN_SLICE_PER_CORE * max(1, cores * min(cores, _SLICES_PER_THREAD)),
    )


def shards_of(plan: Plan, sizes: Sequence[int]) -> list[Shard]:
    """`sizes` are the bytes of the reference file, and then of each query file."""
    total = sum(sizes[1:])
    min_bytes, max_bytes = plan.shard_bytes
    min_shards = max(_MIN_SHARDS, int(balanced_units(total / _BYTES_PER_CORE_SECOND, plan.cores)))
    longest = max(min_bytes, min(max_bytes, ceil_div(total, min_shards)), ceil_div(total, MAX_UNITS))
    return [Shard(file, part) for file, size in enumerate(sizes[1:], 1) for part in even_ranges(size, longest)]


def parsing_shards(plan: Plan, sizes: Mapping[int, int]) -> list[Shard]:
    """Cuts the files that are stored, given by their numbers. A unit takes the lines that start in a shard."""
    total = sum(sizes.values())
    longest = _unit_length(plan, total, _PARSED_PER_SEARCHED * plan.min_slice, _UNITS_OF_PARSING)
    return [Shard(file, part) for file, size in sizes.items() for part in even_ranges(size, longest)]


def slices_of(plan: Plan, positions: int, reference_size: int) -> list[range]:
    """Cuts the positions of the stored queries. Each slice visits all segments, and may have to load them."""
    segments = ceil_div(reference_size, max(plan.segment_letters, plan.pooled_segment_letters))
    return even_ranges(positions, _unit_length(plan, positions, segments * plan.min_slice, _UNITS_OF_SEARCH))


def filtering_units(plan: Plan, share: float, candidates: int) -> int:
    """Says how many units filter a strand that has this share of all candidates. Each must read all of the strand's."""
    repaid = candidates * _POSITIONS_PER_CANDIDATE // plan.min_slice
    return max(1, min(round(share * _UNITS_OF_FILTERING / plan.cores), repaid)) if plan.cores else 1


def _unit_length(plan: Plan, total: int, shortest: int, units_for_single_cores: int) -> int:
    if not plan.min_slice:
        return max(1, total)
    units = max(_MIN_SHARDS, units_for_single_cores // plan.cores if plan.cores else 0)
    return max(shortest, min(plan.shard_bytes[1], ceil_div(total, units)), ceil_div(total, MAX_UNITS))


@dataclass(frozen=True)
class MemoryBudget:
    text_bytes: int
    """The bytes of a file that are parsed at once."""
    window_bases: int
    """A query that is longer than `text_bytes` is searched in windows of this length."""
    max_matches: int
    chunk_bytes: int
    index_bytes: int
    host_bytes: int
    """It limits the work of the host's threads. A longer query than this waits in a temporary file."""
    lookahead_bases: int
    """How far a window's text may reach past it, to the end of a tandem repeat."""

    @classmethod
    def of(cls, context: Context) -> "MemoryBudget":
        budget = context.budget
        on_gpu = context.backend.name == "gpu"
        text = min(budget // _BUDGET_PER_TEXT_BYTE, 64 << 20 if on_gpu else (2 << 20) * context.backend.threads)
        matches = min(budget // _BUDGET_PER_MATCH, 1 << (24 if on_gpu else 22))
        index = int(_USABLE_SHARE * budget) - _WORKING_BYTES_PER_TEXT_BYTE * text - _WORKING_BYTES_PER_MATCH * matches
        lookahead = min(budget // _BUDGET_PER_LOOKAHEAD_BASE, _MAX_LOOKAHEAD)
        chunk = min(tile_bytes(budget), 16 << 20)
        return cls(text, 2 * text, matches, chunk, index, context.host_budget // 8, lookahead)
