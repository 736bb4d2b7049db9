"""The search's kernels, and their variants."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from hpcsuite.backend import Program

Recurrence: TypeAlias = Literal["LINEAR", "AFFINE", "LOCAL"]
_RECURRENCES: tuple[Recurrence, ...] = ("LINEAR", "AFFINE", "LOCAL")

GPU_BLOCK = 128
DP_ROWS = 16
ACROSS_PAIRS, STRIPED = 0, -1


def _program(name: str, wide_codes: bool = False) -> Program:
    return Program(Path(__file__).parent / "kernels" / name).define(CODE="u16" if wide_codes else "u8")


def encode(code_points: bool, wide_codes: bool) -> Program:
    return _program("encode.cu", wide_codes).define(LETTER="u32" if code_points else "u8")


@dataclass(frozen=True)
class Steps:
    """What a match and a mismatch are worth once the gap score is taken out, in lowest terms."""

    match: int
    mismatch: int


LCS_STEPS, EDIT_STEPS = Steps(1, 0), Steps(2, 1)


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
class DynamicVariant:
    recurrence: Recurrence
    matrix: bool
    cell_bits: int
    wide_scores: bool
    wide_codes: bool
    group: int = ACROSS_PAIRS
    """The threads that share a pair on a GPU. On a CPU, ACROSS_PAIRS or STRIPED."""
    staged: bool = False

    @property
    def resident_blocks(self) -> int:
        """On each multiprocessor of a GPU: as many as leave the inner loop its registers."""
        return 2 if self.cell_bits == 64 else 4 if not self.staged else 6 if self.recurrence == "LINEAR" else 5

    def program(self) -> Program:
        file = {ACROSS_PAIRS: "dynamic_cpu.cpp", STRIPED: "dynamic_striped.cpp"}.get(self.group, "dynamic_gpu.cu")
        return _program(file, self.wide_codes).define(
            RECURRENCE=self.recurrence,
            MATRIX=int(self.matrix),
            CELL_BITS=self.cell_bits,
            CELL_TYPE={16: "u16", 32: "i32", 64: "i64"}[self.cell_bits],
            SCORE="i64" if self.wide_scores else "i32",
            GROUP=min(self.group, 32),
            RELAY=int(self.group > 32),
            RESIDENT_BLOCKS=self.resident_blocks,
            STAGED=int(self.staged),
        )


def short_lcs() -> Program:
    return _program("short_lcs.cpp")


def select(wide_scores: bool, run: int = 1) -> Program:
    return _program("select.cu").define(SCORE="i64" if wide_scores else "i32", RUN=run)


def usual_programs(on_gpu: bool) -> list[Program]:
    """For up to 127 letters and scores within 32 bits. Bit vectors have a variant for every set of weights, so only
    those of the LCS and the edit distance are here."""
    strips = {LCS_STEPS: (64, 16, 4), EDIT_STEPS: (16, 4)} if on_gpu else {LCS_STEPS: (8, 4), EDIT_STEPS: (4, 2)}
    groups = (1, 8, 32, GPU_BLOCK) if on_gpu else (ACROSS_PAIRS, STRIPED)
    return [
        encode(False, False),
        encode(True, False),
        *([select(False)] if on_gpu else [select(False, 16), select(False, 128), select(False), short_lcs()]),
        *(
            bit_vectors(on_gpu, steps, words, pitch)
            for steps in strips
            for words, pitch in itertools.product(strips[steps], (8, 32, 128))
        ),
        *(
            DynamicVariant(recurrence, matrix, bits, False, False, group, staged=on_gpu).program()
            for recurrence, matrix, bits, group in itertools.product(_RECURRENCES, (False, True), (16, 32), groups)
        ),
    ]


def sample_of_gpu_programs() -> list[Program]:
    """Between them, these take every branch of the kernels' macros."""
    shapes = [(False, 16, False, False, 8, True), (True, 32, False, False, 1, True), (True, 64, True, True, 128, False)]
    return [
        *(encode(code_points, code_points) for code_points in (False, True)),
        *(select(wide) for wide in (False, True)),
        bit_vectors(True, LCS_STEPS, 64, 8),
        bit_vectors(True, LCS_STEPS, 4, 2048),
        bit_vectors(True, EDIT_STEPS, 16, 32),
        bit_vectors(True, Steps(12, 7), 2, 8),
        *(
            DynamicVariant(recurrence, *shape).program()
            for recurrence, shape in itertools.product(_RECURRENCES, shapes)
        ),
    ]
