"""The kernels of the search and of the traceback, and their compile-time variants."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from hpcsuite import sequences
from hpcsuite.backend import Program, primitives
from hpcsuite.framework.workload import Kernels
from hpcsuite.workloads.lcs.scoring import best_sites, composition, low_complexity

Recurrence: TypeAlias = Literal["LINEAR", "AFFINE", "LOCAL"]
_RECURRENCES: tuple[Recurrence, ...] = ("LINEAR", "AFFINE", "LOCAL")

WARP_SIZE = 32
GPU_BLOCK = 128
DP_ROWS = 16
"""The rows of the dynamic programming table that one GPU thread holds in registers."""
INTER_SEQUENCE = 0
"""The CPU kernel that gives each SIMD lane a pair of its own (Rognes 2011)."""
STRIPED = -1
"""The CPU kernel that spreads one pair over all lanes (Farrar 2007)."""


def _program(name: str, wide_codes: bool = False) -> Program:
    return Program(Path(__file__).parent / "kernels" / name).define(CODE="u16" if wide_codes else "u8")


def encode(code_points: bool, wide_codes: bool) -> Program:
    return _program("encode.cu", wide_codes).define(LETTER="u32" if code_points else "u8")


@dataclass(frozen=True)
class Steps:
    """The scores of a match and of a mismatch, less twice the gap score, and divided by their common factor."""

    match: int
    mismatch: int


LCS_STEPS = Steps(1, 0)
EDIT_STEPS = Steps(2, 1)


def bit_vectors(on_gpu: bool, steps: Steps, words: int, pitch: int) -> Program:
    return _program("bit_vectors.cu", pitch > 256).define(
        Word="u32" if on_gpu else "u64",
        MATCH_STEP=steps.match,
        MISMATCH_STEP=steps.mismatch,
        WORDS=words,
        PITCH=pitch,
        BUNDLE=4 if on_gpu and pitch == 8 and words % 4 == 0 else 1,
        STAGED=int(on_gpu and pitch == 8),  # larger tables come as fast through the L1 cache
    )


@dataclass(frozen=True)
class DpVariant:
    """One variant of the dynamic programming kernels."""

    recurrence: Recurrence
    matrix: bool
    cell_bits: int
    wide_scores: bool
    wide_codes: bool
    group: int
    """On a GPU, the number of threads that share a pair. On a CPU, INTER_SEQUENCE or STRIPED."""
    staged: bool
    """Whether the query profile is kept in the GPU's shared memory."""

    @property
    def resident_blocks(self) -> int:
        """The most blocks on each multiprocessor of a GPU that still leave the inner loop its registers."""
        if self.cell_bits == 64:
            return 2
        if not self.staged:
            return 4
        return 6 if self.recurrence == "LINEAR" else 5

    def program(self) -> Program:
        file = {INTER_SEQUENCE: "dynamic_cpu.cpp", STRIPED: "dynamic_striped.cpp"}.get(self.group, "dynamic_gpu.cu")
        return _program(file, self.wide_codes).define(
            RECURRENCE=self.recurrence,
            MATRIX=int(self.matrix),
            CELL_BITS=self.cell_bits,
            CELL_TYPE={16: "u16", 32: "i32", 64: "i64"}[self.cell_bits],
            SCORE="i64" if self.wide_scores else "i32",
            GROUP=min(self.group, WARP_SIZE),
            RELAY=int(self.group > WARP_SIZE),
            RESIDENT_BLOCKS=self.resident_blocks,
            STAGED=int(self.staged),
        )


SCAN_GROUP = 8
"""The threads that share a text in the local scan."""
SCAN_MARGIN = 16
"""The columns that the local scan may run beyond either end of a text."""


def local_scan(gap_open: int, gap_extend: int) -> Program:
    program = Program(Path(__file__).parent / "kernels" / "local_scan.cu").define(
        GAP_OPEN=gap_open, GAP_EXTEND=gap_extend, GROUP=SCAN_GROUP, MARGIN=SCAN_MARGIN, RESIDENT_BLOCKS=4
    )
    return program.tunable(ROWS=(32, 24, 28, 36, 40), STEPS=(2, 1, 4))


SHORT_LCS = _program("short_lcs.cpp")


def select(wide_scores: bool, run: int = 1) -> Program:
    return _program("select.cu").define(SCORE="i64" if wide_scores else "i32", RUN=run)


def sites(wide_codes: bool, wide_scores: bool) -> Program:
    return _program("sites.cpp", wide_codes).define(KEY="__int128" if wide_scores else "i64")


def traceback(code_points: bool, wide_scores: bool) -> Program:
    program = Program(Path(__file__).parent / "kernels" / "traceback" / "traceback.cpp")
    return program.define(LETTER="u32" if code_points else "u8", SCORE="i64" if wide_scores else "i32")


TILE = 64
"""The side of a tile of kernels/tiles/, in cells."""
PROFILE_ROWS = 16
"""The query positions in a word of the tiles' profile."""
FILL = Program(Path(__file__).parent / "kernels" / "tiles" / "fill.cu").define(TILE=TILE, RESIDENT_BLOCKS=4)
WALK = Program(Path(__file__).parent / "kernels" / "tiles" / "walk.cu").define(TILE=TILE)
ROWS = Program(Path(__file__).parent / "kernels" / "rows.cpp").define(TILE=TILE, PROFILE_ROWS=PROFILE_ROWS)


def kernels() -> list[Kernels]:
    tracebacks = itertools.starmap(traceback, itertools.product((False, True), repeat=2))
    cpu_only = [*(select(False, run) for run in (16, 64, 128)), SHORT_LCS, ROWS, sites(False, False), *tracebacks]
    return [
        Kernels([FILL, WALK, *primitives.programs()]),
        Kernels(sequences.programs()),
        Kernels([*best_sites.programs(), *composition.programs(), *low_complexity.programs()]),
        Kernels([*_usual_programs(on_gpu=True), local_scan(-11, -1), local_scan(-5, -2)], host=False),
        Kernels([*_usual_programs(on_gpu=False), *cpu_only], gpu=False),
        Kernels(_sample_of_gpu_programs(), host=False, precompile=False),
    ]


def _usual_programs(on_gpu: bool) -> list[Program]:
    """The variants for up to 127 symbols and 32-bit scores. Of the bit vectors, only the LCS and the edit distance."""
    strips = {LCS_STEPS: (64, 16, 4), EDIT_STEPS: (16, 4)} if on_gpu else {LCS_STEPS: (8, 4), EDIT_STEPS: (4, 2)}
    groups = (1, 8, WARP_SIZE, GPU_BLOCK) if on_gpu else (INTER_SEQUENCE, STRIPED)
    programs = [encode(False, False), encode(True, False), select(False)]
    for steps, pitch in itertools.product(strips, (8, 32, 128)):
        programs += [bit_vectors(on_gpu, steps, words, pitch) for words in strips[steps]]
    for recurrence, matrix, bits, group in itertools.product(_RECURRENCES, (False, True), (16, 32), groups):
        programs.append(DpVariant(recurrence, matrix, bits, False, False, group, staged=on_gpu).program())
    return programs


def _sample_of_gpu_programs() -> list[Program]:
    """A few variants that together take every branch of the kernels' macros."""
    shapes = [(False, 16, False, False, 8, True), (True, 32, False, False, 1, True), (True, 64, True, True, 128, False)]
    return [
        *(encode(code_points, code_points) for code_points in (False, True)),
        *(select(wide) for wide in (False, True)),
        bit_vectors(True, LCS_STEPS, 64, 8),
        bit_vectors(True, LCS_STEPS, 4, 2048),
        bit_vectors(True, EDIT_STEPS, 16, 32),
        bit_vectors(True, Steps(12, 7), 2, 8),
        *(DpVariant(recurrence, *shape).program() for recurrence in _RECURRENCES for shape in shapes),
    ]
