"""The kernels of maximal matches, and the constants that they share with the Python code."""

from functools import cache
from pathlib import Path

from hpcsuite import sequences
from hpcsuite.backend import Program
from hpcsuite.framework.workload import Kernels
from hpcsuite.sequences import prefix_table, suffix_array
from hpcsuite.workloads.mem.alignment import programs as alignment

PADDING = 128  # bytes on each side of a text
FINGERPRINT_BLOCK = 64  # bases for each entry of a text's table of fingerprints
SQUARES = 40  # that table also holds this many repeated squares
MAX_SHORT_SEED = 128  # such a seed and a step together stay within plan.OVERLAP
PACKED_LETTERS = b"ACGTN\0"  # three of these fit a byte
CPU_BATCH = 32  # positions of a query that a CPU looks up together, so that their cache misses overlap


def _program(name: str) -> Program:
    program = Program(Path(__file__).parent / "kernels" / f"{name}.cu")
    return program.define(PADDING=PADDING, FINGERPRINT_BLOCK=FINGERPRINT_BLOCK, SQUARES=SQUARES)


TEXTS, ORDER, REPORT = map(_program, ("texts", "order", "report"))
FINGERPRINTS = _program("fingerprints")
PACKING = _program("packing").define(RADIX=len(PACKED_LETTERS))
ALIGNMENT_TEXT = Program(Path(__file__).parent / "output" / "kernels" / "alignment_text.cu")
CHAIN = Program(Path(__file__).parent / "output" / "kernels" / "chain.cpp")


@cache
def find(search: str) -> Program:
    return _program("find").define(SEARCH=search, MAX_SHORT_SEED=MAX_SHORT_SEED, CPU_BATCH=CPU_BATCH)


def common() -> list[Program]:
    return [TEXTS, ORDER, REPORT, FINGERPRINTS, PACKING, prefix_table.PROGRAM, *suffix_array.programs()]


def kernels() -> list[Kernels]:
    searches = map(find, ("all_matches", "longest_matches", "at_reference_end", "at_query_end"))
    outputs = [Kernels([ALIGNMENT_TEXT]), Kernels([CHAIN], gpu=False)]
    return [Kernels([*common(), *sequences.programs(), *searches]), *alignment.kernels(), *outputs]
