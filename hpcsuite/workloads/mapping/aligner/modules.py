"""The aligner's programs, and the constants that they share with the Python around them."""

from pathlib import Path

from hpcsuite.backend import Program, primitives

ANCHORS = 8
"""How many of its mate's alignments a read is looked for beside."""
GPU_SHARERS = 32
"""The threads that count a long read's edits together: a warp."""


def _program(name: str) -> Program:
    return Program(Path(__file__).parent / "kernels" / f"{name}.cu")


SEEDS, CHAINS, FILTERS, CIGARS, TABLES = map(_program, ("seeds", "chains", "filters", "cigars", "tables"))
BREAKS = _program("breaks")
CHOICE = _program("choice").define(ANCHORS=ANCHORS)
MYERS = _program("myers").define(GPU_SHARERS=GPU_SHARERS)
BANDS = tuple(_program("smith_waterman").define(BAND=band, BITS=f"u{band}") for band in (32, 64))


def programs() -> list[Program]:
    return [SEEDS, CHAINS, BREAKS, FILTERS, MYERS, CIGARS, TABLES, CHOICE, *BANDS, *primitives.programs()]
