"""The size of the units, and how a rank divides its memory budget."""

from dataclasses import dataclass

from hpcsuite.backend import Backend
from hpcsuite.framework.stage import TILES_IN_FLIGHT, tile_bytes
from hpcsuite.framework.tiling import MAX_UNITS, balanced_units, ceil_div

CHUNKS_IN_FLIGHT = 12  # so that a whole batch's output can wait to be written while the next batch is aligned
# CPU units are small so that checkpoints are frequent. GPU units must be far larger to keep the device busy.
_CPU_UNIT_BYTES = (128 << 10, 30 << 20)
_GPU_UNIT_BYTES = (60 << 20, 240 << 20)
_MIN_UNITS = 16
_WINDOW_BYTES = 8 << 30  # a GPU maps it in some 8 s, beside which the pauses between rounds are short
_PAIRS_PER_SECTION = 1 << 22  # it decides the records, so every plan has the same
_BYTES_PER_CORE_SECOND = 1e6  # of reads, in a genome rich in repeats
# Beyond these sizes, more memory makes nothing faster.
_MAX_GPU_TEXT_BYTES, _MAX_TEXT_BYTES_PER_THREAD = 256 << 20, 2 << 20
_MAX_WORKING_BYTES = 8 << 30
_MAX_ALLOCATOR_SLACK = 2 << 30
_MIN_WINDOW_BYTES = 4 << 10
# Each part of a sort reads from every run, so both should be large.
_MIN_PART_BYTES, _MAX_PART_BYTES = 256 << 10, 512 << 20
_MAX_PARTS = 4096
_SORTED_BYTES_PER_CORE_SECOND = 2e8
_MAX_RUN_BYTES = 320 << 20  # holds the largest unit
_GPU_SORTERS = 4  # a GPU maps a unit faster than one core sorts it
_MIN_THREAD_WINDOW_BYTES, _MAX_THREAD_WINDOW_BYTES = 1 << 20, 8 << 20
_BUFFERS_PER_WINDOW = 4


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The sizes of compressed inputs are known only later, so this holds the rule rather than the cuts."""

    unit_bytes: tuple[int, int]
    """The minimum and the maximum."""
    cores: int = 0
    on_gpu: bool = False
    samples_all_reads: bool = False
    """For the insert sizes. The plans of 0.1 sample the first pairs alone."""
    pairs_per_section: int | None = None
    """Insert sizes are estimated for each section of a lane. None makes the lane one section."""
    window_bytes: int | None = None
    """About how much text a round maps. None has all the reads on disk before any is mapped."""

    @property
    def sorters(self) -> int:
        """How many runs a rank sorts at once."""
        return _GPU_SORTERS if self.on_gpu else 1

    def bytes_per_unit(self, total: int) -> int:
        min_bytes, max_bytes = self.unit_bytes
        units = max(_MIN_UNITS, int(balanced_units(total / _BYTES_PER_CORE_SECOND, self.cores)))
        return max(min_bytes, min(max_bytes, ceil_div(total, units)), ceil_div(total, MAX_UNITS))

    def sorted_parts(self, total: int) -> int:
        """The units of a sort that takes `total` bytes."""
        parts = max(_MIN_UNITS, int(balanced_units(total / _SORTED_BYTES_PER_CORE_SECOND, self.cores)))
        return max(1, min(max(parts, ceil_div(total, _MAX_PART_BYTES)), total // _MIN_PART_BYTES, _MAX_PARTS))


def make_plan(on_gpu: bool, cores: int = 0, streams: bool = False) -> Plan:
    return Plan(
        unit_bytes=_GPU_UNIT_BYTES if on_gpu else _CPU_UNIT_BYTES,
        cores=0 if on_gpu else cores,
        on_gpu=on_gpu,
        samples_all_reads=True,
        pairs_per_section=_PAIRS_PER_SECTION,
        window_bytes=_WINDOW_BYTES if streams else None,
    )


class MemoryBudget:
    """A rank's budget in bytes, divided among its uses. A window is one chunk of output, which waits on the host."""

    def __init__(self, budget: int, backend: Backend) -> None:
        max_text = _MAX_GPU_TEXT_BYTES if backend.name == "gpu" else _MAX_TEXT_BYTES_PER_THREAD * backend.threads
        self.text = min(budget // 64, max_text)  # the FASTQ that is parsed at once
        self.batch = min(budget // 8, _MAX_WORKING_BYTES)  # the arrays that grow with a batch's reads and bases
        self.scratch = min(budget // 5, _MAX_WORKING_BYTES)  # the aligner's hits and traces
        # Half of the output's share is left for the text that the driver holds until its offset is known.
        window = tile_bytes(budget * TILES_IN_FLIGHT // (2 * CHUNKS_IN_FLIGHT))
        self.window = min(window, max(self.text, _MIN_WINDOW_BYTES))
        self.unpacking = budget // 8  # of the host, for the streams that are decompressed meanwhile
        self.index = budget - self.batch - self.scratch - min(budget // 8, _MAX_ALLOCATOR_SLACK)


class SortBudget:
    """The bytes of host memory that the sort takes of a rank's `host_budget`."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        # After the mapping, the aligner's share is free. One block is read while the one before is used.
        self.block = min(budget // 8, 2 * _MAX_PART_BYTES)

    def run(self, sorters: int) -> int:
        """For each sorter, about six runs' worth takes the place of the windows that would wait to be written."""
        return min(self._budget // (48 * sorters), _MAX_RUN_BYTES)

    def merging(self, threads: int) -> tuple[int, int]:
        """Returns how many windows are compressed at once, and their size. A single one takes all the threads."""
        window = min(self._budget // (8 * _BUFFERS_PER_WINDOW * threads), _MAX_THREAD_WINDOW_BYTES)
        return (threads, window) if window >= _MIN_THREAD_WINDOW_BYTES else (1, tile_bytes(self._budget))
