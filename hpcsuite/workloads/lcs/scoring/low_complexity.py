"""Masks of low complexity: SEG for proteins and DUST for DNA. A sequence's mask depends on that sequence alone."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcsuite.backend import Array, Backend, Program
from hpcsuite.backend.primitives import last_of
from hpcsuite.numerics import ceil_div
from hpcsuite.workloads.lcs.residues import BASES, MASKED, Residues

_UNIT = 1 << 28  # of logarithms in fixed point
_TABULATED = 1024
_RESIDUES_FOR_A_RUN = 128  # a first guess, which real proteins exceed
_LOGARITHMS = np.rint(np.log(np.maximum(np.arange(_TABULATED), 1)) * _UNIT).astype(np.int64)

_KERNELS = Path(__file__).parent / "kernels"
_SEG = Program(_KERNELS / "seg.cu").define(MASKED=MASKED, UNIT=_UNIT, TABULATED=_TABULATED)
_DUST = Program(_KERNELS / "dust.cu").define(MASKED=MASKED)


class Seg(NamedTuple):
    """The entropies are in bits. The defaults are those of segmasker and blastx."""

    window: int = 12
    trigger: float = 2.2
    extension: float = 2.5


def programs() -> list[Program]:
    return [_SEG, _DUST]


def low_complexity(backend: Backend, residues: Residues) -> Array:
    """Returns a copy of the codes, in which those of low complexity, and no others, have the bit MASKED."""
    return dust(backend, residues) if residues.alphabet == BASES else seg(backend, residues, Seg())


def seg(backend: Backend, residues: Residues, parameters: Seg) -> Array:
    size = int(residues.starts[-1])
    tile = 64 if backend.name == "gpu" else 4096
    low, high = (round(bits * math.log(2) * _UNIT) for bits in (parameters.trigger, parameters.extension))
    marked = backend.zeros(residues.codes.shape, np.uint8)
    levels = backend.empty([size], np.uint8)
    common = {"codes": residues.codes, "window": parameters.window, "levels": levels, "marked": marked}
    launch = backend.module(_SEG).launch
    launch(
        "grade_windows", ceil_div(size, tile), **common, size=size, tile=tile, starts=residues.device_starts,
        count=len(residues), entropy_terms=backend.upload(_LOGARITHMS * np.arange(_TABULATED)), low=low, high=high,
        grain=4,
    )  # fmt: skip

    # The runs are few and costly. Taken where they lie, each would keep the rest of its warp waiting.
    count = size // _RESIDUES_FOR_A_RUN + 1
    runs = backend.empty([0], np.int64)
    while count > len(runs):
        runs, counter = backend.empty([count], np.int64), backend.zeros([1], np.uint64)
        launch(
            "list_runs", ceil_div(size, tile), levels=levels, size=size, tile=tile, runs=runs, counter=counter,
            capacity=count, grain=4,
        )  # fmt: skip
        count = last_of(backend, counter)
    launch("mask_runs", count, **common, runs=runs, logarithms=backend.upload(_LOGARITHMS), grain=16)
    return marked


def dust(backend: Backend, residues: Residues) -> Array:
    size = int(residues.starts[-1])
    tile = 256 if backend.name == "gpu" else 8192
    marked = backend.zeros(residues.codes.shape, np.uint8)
    backend.module(_DUST).launch(
        "dust", ceil_div(size, tile), codes=residues.codes, starts=residues.device_starts, count=len(residues),
        size=size, tile=tile, marked=marked, grain=2,
    )  # fmt: skip
    return marked
