"""The workload's kernel programs, and the constants that they share with the Python that launches them."""

from pathlib import Path

from hpcsuite import sequences
from hpcsuite.backend import Backend, Program, primitives
from hpcsuite.framework.workload import Kernels
from hpcsuite.io.bgzf import BGZF_BLOCK_BYTES
from hpcsuite.workloads.map import statistics

MAX_READ = 1 << 20  # bases, since a seed's offset has 20 bits
MAX_NAME = 254  # SAM's limit for a read's name
MAX_RECORD_BYTES = 16 * MAX_READ  # of a read as text
MATE_BITS = 2  # of a read's label; see unaligned_bam.py
GROUP_SHIFT = 40  # insert sizes are looked up by a read group's number << GROUP_SHIFT | a pair's number
SUFFIX_TILE = 128  # the positions from which one item selects suffixes; a multiple of 32
ANCHORS = 8  # mate rescue and the search for long gaps start from at most so many of a read's alignments
QUOTA_PARTS, QUOTA_RANKS = 3, 40  # see aligner/kernels/quotas.cu
STATE_COUNT_ROWS = 512  # copies of the counts of candidates, since threads that add to the same number take turns
BGZF_SLOT_BYTES = 1 << 16
INDEX_INTERVAL_BITS = 14  # of the positions in a smallest bin of a BAM index
PIXEL_BITS = 19  # of a cluster's x or y on its tile
OPTICAL_DISTANCE = 100  # pixels, as Picard's default
_GPU_WARP_SIZE = 32


def warp_size(backend: Backend) -> int:
    """The items of a launch that share one task; see kernels/warp.h."""
    return _GPU_WARP_SIZE if backend.name == "gpu" else 1


def _program(path: str, **macros: int | str) -> Program:
    return Program(Path(__file__).parent / path).define(**macros)


RECORDS = _program("kernels/records.cu", MAX_READ=MAX_READ, MAX_NAME=MAX_NAME)
UNALIGNED_BAM = _program(
    "kernels/unaligned_bam.cpp", MAX_READ=MAX_READ, MAX_RECORD_BYTES=MAX_RECORD_BYTES, MATE_BITS=MATE_BITS
)

INDEX_TABLES = _program("index/kernels/index_tables.cu")
SORTING = _program("index/kernels/sorting.cu", TILE=SUFFIX_TILE)
RESAMPLING = _program("index/kernels/resampling.cu")

SEEDS = _program("aligner/kernels/seeds.cu")
CHAINS = _program("aligner/kernels/chains.cu")
BREAKS = _program("aligner/kernels/breaks.cu")
FILTERS = _program("aligner/kernels/filters.cu", TALLY_ROWS=STATE_COUNT_ROWS)
QUOTAS = _program("aligner/kernels/quotas.cu", PARTS=QUOTA_PARTS, RANKS=QUOTA_RANKS)
MYERS = _program("aligner/kernels/myers.cu", GPU_WARP_SIZE=_GPU_WARP_SIZE)
SMITH_WATERMAN = [_program("aligner/kernels/smith_waterman.cu", BAND=band, BITS=f"u{band}") for band in (32, 64)]
SMITH_WATERMAN.append(SMITH_WATERMAN[-1].define(TAKES_LONG_READS=1))
LONG_GAPS = _program("aligner/kernels/long_gaps.cu", ANCHORS=ANCHORS, GPU_WARP_SIZE=_GPU_WARP_SIZE)
CIGARS = _program("aligner/kernels/cigars.cu")
TABLES = _program("aligner/kernels/tables.cu", GROUP_SHIFT=GROUP_SHIFT)
RESCUE = _program("aligner/kernels/rescue.cu", ANCHORS=ANCHORS, GPU_WARP_SIZE=_GPU_WARP_SIZE)
CHOICE = _program("aligner/kernels/choice.cu")

PRINT_SAM = _program("output/kernels/print.cu", IS_BAM=0, GPU_WARP_SIZE=_GPU_WARP_SIZE)
PRINT_BAM = PRINT_SAM.define(IS_BAM=1)
TALLY = _program("output/kernels/tally.cu", **statistics.MACROS)
BGZF = _program("output/kernels/bgzf.cpp", BLOCK_BYTES=BGZF_BLOCK_BYTES, SLOT_BYTES=BGZF_SLOT_BYTES)

SORT_ROWS = _program("sorting/kernels/row_order.cpp")
SORT_RECORDS = _program("sorting/kernels/records.cpp")
DUPLICATES = _program("sorting/kernels/duplicates.cpp", PIXEL_BITS=PIXEL_BITS, OPTICAL_DISTANCE=OPTICAL_DISTANCE)
BAM_INDEX = _program("sorting/kernels/bam_index.cpp", INTERVAL_BITS=INDEX_INTERVAL_BITS)


def for_run(is_bam: bool, builds_index: bool, **scores: str) -> list[Program]:
    """The programs that a run launches on its device."""
    reader = [RECORDS, *sequences.reader_programs()]
    scored = [SEEDS, CHAINS, BREAKS, FILTERS, QUOTAS, MYERS, LONG_GAPS, TABLES, RESCUE, CHOICE, *SMITH_WATERMAN]
    aligner = [*(program.define(**scores) for program in scored), CIGARS, *primitives.programs()]
    builder = [INDEX_TABLES, SORTING] if builds_index else []
    return [*reader, *aligner, PRINT_BAM if is_bam else PRINT_SAM, TALLY, *builder, RESAMPLING]


def kernels() -> list[Kernels]:
    on_device = [*for_run(is_bam=False, builds_index=True), PRINT_BAM, *sequences.programs()]
    return [
        Kernels(on_device),
        Kernels([SORT_ROWS, SORT_RECORDS, DUPLICATES, BAM_INDEX, BGZF, UNALIGNED_BAM], gpu=False),
    ]
