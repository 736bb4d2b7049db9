"""The arrays that the aligner keeps on the device. kernels/strands.h and candidates.h give their layouts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcsuite.backend import Array, Backend, Module, Program
from hpcsuite.backend.primitives import inclusive_scan, last_of
from hpcsuite.framework.timer import Timer
from hpcsuite.workloads.map import programs
from hpcsuite.workloads.map.aligner.insert_size import InsertModel
from hpcsuite.workloads.map.aligner.options import Options
from hpcsuite.workloads.map.index.fm_index import FmIndex
from hpcsuite.workloads.map.reads import Reads

MAX_ALIGNMENTS = 16
_MIN_SEED = 12
# The sizes of the kernels' structs, in int32 words but for a Candidate's, which are int64.
ALIGNMENT_WORDS, OUTCOME_WORDS, SEED_STATS_WORDS, LINK_WORDS, BREAK_WORDS, CANDIDATE_WORDS = 12, 4, 2, 4, 3, 8
STATES = (
    "", "", "nearly exact", "few words", "no gaps", "many edits", "weak chain", "narrow band", "wide band", "long gap",
)  # fmt: skip
"""The result's names for the values of State."""


def min_seed_length(reference_size: int) -> int:
    """Three bases more than log4 of the size, so that at most one seed in 64 occurs by chance."""
    return max(_MIN_SEED, (reference_size.bit_length() + 1) // 2 + 3)


@dataclass(frozen=True)
class Alignments:
    """The records of a batch; see kernels/alignment.h in the folder above."""

    table: Array  # int32 [read, MAX_ALIGNMENTS, ALIGNMENT_WORDS]
    outcomes: Array  # int32 [read, OUTCOME_WORDS]
    cigars: Array  # uint32


class Candidates:
    """The candidates of some reads, with space for their alignments."""

    def __init__(self, backend: Backend, active: Array, count: int, hits: dict[str, Array]) -> None:
        self.active = active
        self.count = count
        self.hits = hits
        """The kernel arguments `keys`, `seeds`, `links` and `breaks`."""
        self.table = backend.empty([count, CANDIDATE_WORDS], np.int64)
        self.offsets = backend.empty([len(active) + 1], np.int32)
        self.extensions = backend.empty([count, ALIGNMENT_WORDS], np.int32)
        self.slots = {"active": active, "offsets": self.offsets, "candidates": self.table}
        """The arguments of the kernels that take the candidates read by read."""


class Batch:
    """A batch of reads while it is aligned."""

    def __init__(
        self, backend: Backend, timer: Timer, index: FmIndex, reads: Reads, inserts: InsertModel, options: Options
    ) -> None:
        self.backend = backend
        self.position_bits = max(32, (index.size - 1).bit_length())
        self._macros = options.scoring.macros()
        if self.position_bits > 32:
            self._macros["POSITION_BITS"] = str(self.position_bits)
        self.min_seed = max(options.min_seed or min_seed_length(index.size), index.layout.prefix_length)
        self.timer = timer
        self.index = index
        self.count = count = reads.count
        self.bases = len(reads.bases)
        self.starts = reads.starts
        self.packed = backend.empty([2 * (len(reads.bases) // 16 + count + 1)], np.uint64)
        self.alignments = backend.empty([count, MAX_ALIGNMENTS, ALIGNMENT_WORDS], np.int32)
        self.outcomes = backend.empty([count, OUTCOME_WORDS], np.int32)
        self.seed_stats = backend.empty([count, 2, SEED_STATS_WORDS], np.int32)
        self.all_reads = backend.empty([count], np.int32)
        self.min_edits = backend.empty([count], np.int32)
        self.salts = backend.empty([count], np.uint32)
        self.state_counts = backend.zeros([programs.STATE_COUNT_ROWS, len(STATES)], np.uint64)
        self.cigars = backend.empty([1], np.uint32)
        self._cigars_used = 0
        # Groups of kernel arguments: what is aligned, what has been found so far, and the Reads of kernels/pairs.h.
        self.sequences = {"fm_index": index.struct, "packed": self.packed, "starts": self.starts}
        self.results = {"alignments": self.alignments, "outcomes": self.outcomes, "seed_stats": self.seed_stats}
        self.pairs = {**self.results, "starts": self.starts, "insert_sizes": backend.upload(inserts.table())}

        launch = self.module(programs.SEEDS).launch
        launch("pack_strands", 2 * count, bases=reads.bases, starts=self.starts, packed=self.packed, grain=1024)
        flag = backend.zeros([1], np.uint32)
        self.module(programs.TABLES).launch(
            "clear_reads", count, starts=self.starts, names=reads.names, name_starts=reads.name_starts,
            records=self.all_reads if reads.records is None else reads.records, has_records=reads.records is not None,
            groups=self.all_reads if reads.groups is None else reads.groups, has_groups=reads.groups is not None,
            first_pair=reads.first_pair, stretch_starts=backend.upload(np.array(inserts.starts, np.int64)),
            stretches=len(inserts.starts), active=self.all_reads, min_edits=self.min_edits, salts=self.salts,
            outcomes=self.outcomes, has_long_reads=flag,
        )  # fmt: skip
        self.has_long_reads = bool(last_of(backend, flag))

    def module(self, program: Program) -> Module:
        """Compiled with the user's scores, and for the reference's size."""
        return self.backend.module(program.define(**self._macros) if self._macros else program)

    def select(self, marks: Array) -> Array:
        """Returns the numbers of the reads whose mark is 1. The marks are overwritten."""
        inclusive_scan(self.backend, marks)
        active = self.backend.empty([last_of(self.backend, marks)], np.int32)
        if len(active):
            self.module(programs.TABLES).launch("list_marked", self.count, marks=marks, active=active)
        return active

    def reserve_cigars(self, size: int) -> int:
        """Makes space for so many more operations, and returns their offset."""
        offset = self._cigars_used
        self._cigars_used += size
        if self._cigars_used > len(self.cigars):
            larger = self.backend.empty([self._cigars_used * 3 // 2], np.uint32)
            launch = self.module(programs.SMITH_WATERMAN[0]).launch
            launch("copy_words", offset, source=self.cigars, target=larger, grain=1 << 18)
            self.cigars = larger
        return offset


def runs_within(backend: Backend, ends: Array, total: int, limit: int, stride: int = 1) -> Iterator[tuple[range, int]]:
    """Cuts items into runs whose size is at most `limit`, or that have one item. Each comes with its size.

    `ends` is the inclusive scan of the sizes, with `stride` entries for an item, and ends with `total`.
    """
    if total <= limit:
        yield range(len(ends) // stride), total
        return
    offsets = np.append(0, backend.download(ends)[stride - 1 :: stride])
    first = 0
    while first < len(offsets) - 1:
        stop = max(first + 1, int(offsets.searchsorted(offsets[first] + limit, "right")) - 1)
        yield range(first, stop), int(offsets[stop] - offsets[first])
        first = stop
